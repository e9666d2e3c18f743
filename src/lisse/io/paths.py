"""Output paths: how they are named, and whether they can be written."""

import errno
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from lisse.cells.content import IMAGE_SUFFIXES
from lisse.errors import InputError
from lisse.io.atomic import get_temporary_path


def add_name_tag(path: Path, tag: str) -> Path:
    """`path` with `tag` between its stem and its suffixes.

    >>> add_name_tag(Path("data.csv.gz"), "labeled").name
    'data.labeled.csv.gz'
    """
    compression = path.suffix if path.suffix.lower() == ".gz" else ""
    plain = Path(path.name.removesuffix(compression))
    return path.parent / f"{plain.stem}.{tag}{plain.suffix}{compression}"


def get_relative_path(path: Path, start: Path) -> Path:
    """`path` relative to the directory `start`, or absolute if they are on different Windows drives."""
    try:
        return Path(os.path.relpath(path, start))
    except ValueError:
        return path.absolute()


def check_output_paths(output_paths: Sequence[Path], input_paths: Sequence[Path]) -> None:
    """Raise InputError before training if an output cannot or must not be written."""
    real_paths = [Path(os.path.realpath(path)) for path in output_paths]
    for path, real_path in zip(output_paths, real_paths, strict=True):
        if real_paths.count(real_path) > 1:
            raise InputError(f"{path} is named for two outputs; give each its own file")
        try:
            _check_replaceable(path, input_paths)
            temporary_path = get_temporary_path(real_path)
            temporary_path.touch(exist_ok=False)
            temporary_path.unlink()
        except FileNotFoundError as error:
            raise InputError(f"cannot write {path}: its directory does not exist") from error
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error


def _check_replaceable(path: Path, input_paths: Sequence[Path]) -> None:
    try:
        mode = path.stat().st_mode  # also fails for a name that is too long
    except FileNotFoundError:
        return
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"{path} is an input, which is never overwritten; choose another name")
    if path.resolve().suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{path} is an image, which is never overwritten; choose another name")
    if not stat.S_ISREG(mode):
        raise InputError(f"cannot write {path}: it is a directory or a device; give a file name")
    try:
        if not mode & 0o222:  # root could open it
            raise PermissionError(errno.EACCES, "read-only")
        path.open("r+b").close()  # on Windows, this fails while a spreadsheet has the file open
    except PermissionError as error:
        raise InputError(f"cannot write {path}: it is read-only, or open in another program") from error
