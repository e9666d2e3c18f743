"""A directory of images as a table of paths and labels. Its output is that table, as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from lisse import limits
from lisse.cells.content import IMAGE_SUFFIXES
from lisse.cells.text import escape_formula, normalize_category
from lisse.errors import SELECT_COMMAND, InputError, format_list
from lisse.io.directories import PathParts, walk_files
from lisse.io.output import Copy, Output
from lisse.io.paths import get_relative_path
from lisse.io.table_file import ReadOptions, RowChunk, TableFile, get_chunk_size

PATH_COLUMN, LABEL_COLUMN = "path", "label"
_UNLABELED_NAMES = frozenset({"unlabeled", "unlabelled", "unsorted"})
_TRAINING_SPLIT = re.compile(r"(.*_)?(train(ing)?|labell?ed)([\W_\d].*)?", re.IGNORECASE)
_OTHER_SPLIT = re.compile(r"(.*_)?(val|valid|validation|dev|test|testing|pred)([\W_\d].*)?", re.IGNORECASE)
_FIRST_LINE_NUMBER = 2


class ImageDirectory(TableFile):
    """A row's number is its line in the output."""

    row_noun = "line"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        self.header, self.column_count = [PATH_COLUMN, LABEL_COLUMN], 2
        self.base_directory, self.output_path = path, options.output_path
        self.files: list[PathParts] = []
        others: list[PathParts] = []
        for parts in walk_files(path, self._note_unreadable_directory):
            (self.files if parts[-1].lower().endswith(IMAGE_SUFFIXES) else others).append(parts)
            limits.check_limit(len(self.files) + len(others), limits.MAX_ROWS, "entries")
        if not self.files:
            raise InputError("the directory holds no images; for a table, give the file itself")
        if others:
            listed = format_list(["/".join(parts) for parts in others], 3)
            self.add_note(f"Skipped, as they are not named like images: {listed}.")
        self.labels = _infer_labels(self.files)

    def check_classes(self, *, has_other_labels: bool = False) -> None:
        """Raise InputError if the subdirectories are ambiguous, or are the only labels and too few."""
        training, others = _find_training_splits(self.files)
        if training and others:
            raise InputError(
                f"cannot tell if {min(training)!r} is a class like {min(others)!r} or holds the classes; "
                f"rename it if it is one, or else move {min(others)!r} into a directory named 'unlabeled'"
            )
        if len(classes := set(map(normalize_category, self.labels)) - {""}) < 2 and not has_other_labels:
            cause = f"only the subdirectory {max(self.labels)!r} has images"
            raise InputError(
                f"{cause if classes else 'no image is in a subdirectory'}; put a few images of each class "
                f"in a subdirectory named after it and leave the rest outside, or run {SELECT_COMMAND}"
            )

    def keep_classes(self, names: Iterable[str]) -> None:
        """Drop every other label: among new images, a subdirectory such as 2024 is not a class."""
        keys = set(map(normalize_category, names))
        self.labels = [label if normalize_category(label) in keys else "" for label in self.labels]

    def read_chunks(self) -> Iterator[RowChunk]:
        size = get_chunk_size(self.column_count)
        for start in range(0, len(self.files), size):
            # With the dot, no name is taken for a missing marker or a home directory.
            paths = ["/".join((".", *parts)) for parts in self.files[start : start + size]]
            first = start + _FIRST_LINE_NUMBER
            yield RowChunk(range(first, first + len(paths)), [paths, self.labels[start : start + size]])

    def _note_unreadable_directory(self, parts: PathParts, error: OSError) -> None:
        self.add_note(f"Skipped the directory {'/'.join(parts)}: {error.strerror}.")

    def _write(self, file: BinaryIO, output: Output) -> None:
        root = get_relative_path(self.path.resolve(), (self.output_path or self.path).resolve().parent)
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([PATH_COLUMN, *map(escape_formula, [output.target_name, *output.column_names])])
        for parts, label, (_, added) in zip(self.files, self.labels, output.generate_rows(), strict=True):
            path = root.joinpath(*parts).as_posix()
            cells = [label, *(label if isinstance(cell, Copy) else cell for cell in added)]
            texts = [output.format_scalar(c) if isinstance(c, int | float) else c or "" for c in cells]
            writer.writerow(
                [path if escape_formula(path) == path else f"./{path}", *map(escape_formula, texts)]
            )
        text.detach()

    def _get_state(self) -> None:
        """Each prediction is written beside its path, so files may be added or removed meanwhile."""


def _find_training_splits(files: list[PathParts]) -> tuple[set[str], set[str]]:
    """The subdirectories such as train that hold only class directories, and those that are not splits."""
    names = {parts[0] for parts in files if len(parts) > 1}
    candidates = set(filter(_TRAINING_SPLIT.fullmatch, names)) - {p[0] for p in files if len(p) == 2}
    training = {name for name in candidates if len({parts[1] for parts in files if parts[0] == name}) > 1}
    others = {name for name in names - training if name.lower() not in _UNLABELED_NAMES}
    return training, {name for name in others if not _OTHER_SPLIT.fullmatch(name)}


def _infer_labels(files: list[PathParts]) -> list[str]:
    """The first directory names the class; the second does if the first ones are all splits."""
    training, others = _find_training_splits(files)
    depth = bool(training) and not others
    labels = [
        parts[depth]
        if len(parts) > depth + 1 and _UNLABELED_NAMES.isdisjoint(map(str.lower, parts[: depth + 1]))
        else ""
        for parts in files
    ]
    classes = {label for parts, label in zip(files, labels, strict=True) if not depth or parts[0] in training}
    return [label if label in classes else "" for label in labels]  # test/images is not a class
