"""What every file format implements: chunks of text cells, and a copy of the file with columns added."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lisse.cells.text import strip_cell
from lisse.errors import InputError
from lisse.io.output import Output


@dataclass(frozen=True)
class ReadOptions:
    """What is known about a file before it is opened."""

    header_names: Collection[str] = ()  # normalized column names that identify the header, and its sheet
    sheet: str | None = None
    encoding: str | None = None
    decimal_mark: str | None = None  # overrides what the file shows
    expects_header: bool = True  # decides if the cells cannot
    is_streamed: bool = False  # a file that is never held in memory may have any length
    output_path: Path | None = None  # its suffix may choose a format, and image paths are relative to it


class RowChunk(NamedTuple):
    """Consecutive rows of the table. No cell holds a NUL."""

    row_numbers: Sequence[int]  # as the user sees them
    columns: Sequence[Sequence[str]]


def get_chunk_size(column_count: int) -> int:
    return min(20_000, 250_000 // column_count + 1)


class TableFile(ABC):
    row_noun = "row"  # what a row number counts
    header: Sequence[str] | None
    column_count: int
    decimal_mark: str | None = "."  # None if the file does not show it
    output_path: Path | None = None  # set by the registry

    def __init__(self, path: Path) -> None:
        self.path = path
        self.base_directory = path.parent  # of the relative paths in its cells
        self.notes: list[str] = []  # decisions of the reader that the user should know
        self._state = self._get_state()

    @abstractmethod
    def read_chunks(self) -> Iterator[RowChunk]:
        """The table's rows. Each call starts at the first."""

    def check_output(self, output: Output) -> None:  # noqa: B027
        """Raise InputError now if `write` would, so that no training is wasted. `output` has no rows yet."""

    def write(self, file: BinaryIO, output: Output) -> None:
        """The whole file again, with the columns of `output` beside the table."""
        self._check_unchanged()
        self._write(file, output)
        self._check_unchanged()

    @abstractmethod
    def _write(self, file: BinaryIO, output: Output) -> None: ...

    @cached_property
    def column_names(self) -> list[str]:
        """Distinct names. A column without one is named by its number."""
        names: dict[str, None] = {}
        for number, cell in enumerate(self.header or [""] * self.column_count, start=1):
            name = strip_cell(cell) or f"column {number}"
            while name in names:
                name += f" (column {number})"
            names[name] = None
        return list(names)

    @property
    def index_columns(self) -> Collection[int]:
        """The columns that the file itself declares to be a row index, which is not a feature."""
        return ()

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _get_state(self) -> object:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        # Rows may have moved, and would get each other's predictions.
        if self._get_state() != self._state:
            raise InputError("the file changed while lisse was working; run it again")
