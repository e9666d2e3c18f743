"""Replace an existing file only if it is lisse's own, unchanged. Any other is refused or kept as a backup."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from lisse.errors import InputError, format_option
from lisse.io.paths import add_name_tag
from lisse.io.registry import open_table_file
from lisse.io.table_file import ReadOptions
from lisse.preprocessing.conventions import Conventions
from lisse.workflow.edits.detection import EditConflictError, find_edits
from lisse.workflow.edits.manifest import digest_file, read_own_manifest
from lisse.workflow.previous_output import (
    CLASS_SUFFIXES,
    NUMBER_SUFFIXES,
    choose_columns,
    find_named_output,
    find_suffixed_columns,
)


class EditedOutputError(InputError):
    """Replacing the file at `path` would lose what was typed into it."""

    def __init__(self, path: Path, remedy: str = "pass that file as the input") -> None:
        super().__init__(
            f"{path} was edited after lisse wrote it, and replacing it would lose the edits. To use the "
            f"labels typed there, {remedy}. To leave it as it is, name another file with "
            f"{format_option('output')}. To discard the edits, add {format_option('overwrite', True)}"
        )
        self.path = path


class Replacement:
    """Created before training, so that it also notices a file that a person saves in the meantime.

    Args:
        is_disposable: whether the existing file at `path` holds nothing that a person typed.
    """

    def __init__(self, path: Path, is_disposable: Callable[[Path], bool]) -> None:
        self.path = path
        self.notes: list[str] = []
        state = self._get_state()
        self._disposable_state = state if state and is_disposable(path) else None

    def back_up(self) -> None:
        """Call immediately before `path` is replaced."""
        if self._get_state() in (None, self._disposable_state):
            return
        real = self.path.resolve()
        backups = (add_name_tag(real, f"backup-{number}") for number in count(1))
        backup = next(path for path in backups if not path.exists(follow_symlinks=False))
        shutil.copy2(real, backup)
        self.notes.append(
            f"The previous {self.path} may hold something that was typed, so it is kept as {backup.name}."
        )

    def _get_state(self) -> tuple[int, int, int] | None:
        """None for a file that is missing or empty."""
        with suppress(FileNotFoundError):
            if (status := self.path.stat()).st_size:
                return status.st_ino, status.st_size, status.st_mtime_ns
        return None


def is_untouched_output(path: Path) -> bool:
    """False if that cannot be verified. Raises EditedOutputError if `path` is an output that was edited."""
    manifest = read_own_manifest(path)
    if manifest and manifest.file_digest == digest_file(path):
        return True
    if manifest or _has_typed_labels(path):
        raise EditedOutputError(path)
    return False


def _has_typed_labels(path: Path) -> bool:
    try:
        file = open_table_file(path, ReadOptions(is_streamed=True))
        targets = {(c.target_name, c.target_index) for c in find_named_output(file.column_names).values()}
        for name, index in targets:
            for suffixes in (CLASS_SUFFIXES, NUMBER_SUFFIXES):
                columns = choose_columns(find_suffixed_columns(file.column_names, name), suffixes)
                conventions = Conventions(decimal_mark=file.decimal_mark)
                edits = find_edits(file, name, index, columns, conventions, has_annotations=True)
                if edits.corrections or edits.new_label_count:
                    return True
    except InputError as error:  # otherwise it is not a table
        return isinstance(error, EditConflictError)
    return False
