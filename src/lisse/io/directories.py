"""The files below a directory, and whether they are the parts of a Parquet dataset."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from lisse.cells.content import IMAGE_SUFFIXES

#: The components of a path, relative to the directory that was given.
type PathParts = tuple[str, ...]

_SYSTEM_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})


def walk_files(
    directory: Path,
    on_error: Callable[[PathParts, OSError], None] | None = None,
    _parts: PathParts = (),
    _ancestors: frozenset[Path] = frozenset(),
) -> Iterator[PathParts]:
    """All but hidden and system files, in natural order. `on_error` gets each unreadable subdirectory."""
    if (real_path := directory.resolve()) in _ancestors:  # a cycle of symbolic links
        return
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: _get_natural_sort_key(entry.name))
    except OSError as error:
        if not (_parts and on_error):
            raise
        on_error(_parts, error)
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            continue
        if os.path.isdir(entry):  # noqa: PTH112  # unlike `is_dir`, it never raises
            yield from walk_files(Path(entry), on_error, (*_parts, entry.name), _ancestors | {real_path})
        else:
            yield (*_parts, entry.name)


def is_parquet_directory(directory: Path) -> bool:
    """Whether it holds a Parquet file and no image."""
    has_parquet_file = False
    for parts in walk_files(directory, lambda *_: None):
        if parts[-1].lower().endswith(IMAGE_SUFFIXES):
            return False
        has_parquet_file = has_parquet_file or is_parquet_file(directory.joinpath(*parts))
    return has_parquet_file


def is_parquet_file(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if path.is_file():  # Hive gives its parts no suffix
        with suppress(OSError), path.open("rb") as file:
            return file.read(4) == b"PAR1"
    return False


def _get_natural_sort_key(name: str) -> list[str]:
    parts = re.split(r"(\d+)", name.lower())
    return [*(part.zfill(20) if part.isdecimal() else part for part in parts), name]
