"""What the workbook formats share: the choice of a sheet, its cells as text, and the values to add."""

import datetime
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lisse import limits
from lisse.cells.text import format_value, normalize_name, normalize_text
from lisse.errors import InputError, format_option
from lisse.io.grid_file import GridFile
from lisse.io.layout import sample_records, vote_decimal_mark
from lisse.io.output import AddedCell, Copy, Output
from lisse.io.records import Record
from lisse.io.table_file import ReadOptions
from lisse.io.values import format_duration, parse_class_name

HEADER_SEARCH_ROW_COUNT = 20
_LOOKS_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class CellRange(NamedTuple):
    """Inclusive and counted from 1, in the order that openpyxl uses."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int


@dataclass
class Sheet:
    title: str
    is_visible: bool
    rows: dict[int, Sequence[Any]] = field(default_factory=dict)  # the non-empty ones, by number
    merged_ranges: list[CellRange] = field(default_factory=list)

    def add_row(self, row_number: int, values: list[Any]) -> None:
        while values and values[-1] is None:
            values.pop()
        if values:
            self.rows[row_number] = tuple(values)


class AddedRow(NamedTuple):
    row_number: int
    values: Sequence[Any]
    is_header: bool = False


class SheetFile(GridFile):
    def read_records(self) -> Iterator[Record]:
        for row_number, values in self._rows.items():
            yield Record(row_number, [*map(format_cell, values), *[""] * (self.column_count - len(values))])

    def _select_sheet(self, sheets: Sequence[Sheet], sizes: Sequence[int], options: ReadOptions) -> int:
        """The index of the requested sheet, or else of the largest visible one with an expected column."""
        if not sheets:
            raise InputError("the workbook has no worksheet")
        if options.sheet is not None:
            titles = [normalize_name(sheet.title) for sheet in sheets]
            if normalize_name(options.sheet) not in titles:
                listed = ", ".join(repr(sheet.title) for sheet in sheets)
                raise InputError(f"no sheet {options.sheet!r}; the sheets are {listed}")
            return titles.index(normalize_name(options.sheet))
        index = max(
            range(len(sheets)),
            key=lambda i: (sheets[i].is_visible, _has_header(sheets[i], options), sizes[i]),
        )
        if len(sheets) > 1:
            self.add_note(
                f"Read the sheet {sheets[index].title!r}; {format_option('sheet')} chooses another."
            )
        return index

    def _load_sheet(self, sheet: Sheet, options: ReadOptions) -> None:
        self._rows = dict(sheet.rows)
        self.column_count = max(map(len, self._rows.values()), default=0)
        limits.check_limit(self.column_count, limits.MAX_COLUMNS, "columns")
        limits.check_limit(self.column_count * len(self._rows), limits.MAX_SHEET_CELLS, "cells in a sheet")
        if not (sample := list(sample_records(self.read_records()))):
            raise InputError("the sheet is empty")
        self._find_table(sample, options)
        texts = (v for record in sample for v in self._rows[record.row_number] if isinstance(v, str))
        self.decimal_mark = vote_decimal_mark(map(normalize_text, texts))
        self._fill_merged_cells(sheet.merged_ranges)
        # A cell under a merged one is not displayed.
        header_numbers = {record.row_number for record in self.layout.header_records}
        edges = [merged.last_column for merged in sheet.merged_ranges if merged.first_row in header_numbers]
        self._first_free_index = max([self.column_count, *edges])

    def _fill_merged_cells(self, merged_ranges: Iterable[CellRange]) -> None:
        """Below the header, a cell that is merged vertically belongs to each of its rows."""
        row_numbers = list(self._rows)
        for column_number, first_row, _, last_row in merged_ranges:
            value = self._get_value(first_row, column_number - 1)
            if first_row < self.layout.first_row_number or value is None:
                continue
            for number in row_numbers[
                bisect_right(row_numbers, first_row) : bisect_right(row_numbers, last_row)
            ]:
                self._rows[number] = set_values(self._rows[number], [column_number - 1], [value])

    def _get_value(self, row_number: int, column_index: int) -> Any:
        values = self._rows.get(row_number, ())
        return values[column_index] if column_index < len(values) else None

    def _get_added_header(self, output: Output) -> AddedRow | None:
        if self.header is None:
            return None
        names = [self._get_target_header(output) + suffix for suffix in output.all_suffixes]
        return AddedRow(self.layout.header_records[0].row_number, names, is_header=True)

    def _generate_added_rows(self, output: Output) -> Iterator[AddedRow]:
        examples = {}
        for name, row_number in output.example_row_numbers.items():
            value = self._get_value(row_number, output.get_label_index(row_number))
            examples[name] = value.strip("\r\n") if isinstance(value, str) else value

        def get_typed_value(cell: AddedCell, row_number: int) -> Any:
            if isinstance(cell, Copy):
                return self._get_value(row_number, cell.column_index)
            if isinstance(cell, str):
                return examples[cell] if cell in examples else parse_class_name(cell)
            return cell

        if header := self._get_added_header(output):
            yield header
        for row_number, cells in output.generate_rows():
            yield AddedRow(row_number, [get_typed_value(cell, row_number) for cell in cells])


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        text = format_value(value)
        return text + "0" * bool(_LOOKS_LIKE_THOUSANDS.fullmatch(text))  # even beside typed decimal commas
    if isinstance(value, datetime.timedelta):
        return format_duration(value // datetime.timedelta(microseconds=1))
    return "" if value is None else str(value).replace("\0", "")


def set_values(row: Sequence[Any], indices: Sequence[int], values: Sequence[Any]) -> list[Any]:
    """`row` with `values` at `indices`, padded with None if they are past its end."""
    result = [*row, *[None] * (max(indices, default=0) + 1 - len(row))]
    for index, value in zip(indices, values, strict=True):
        result[index] = value
    return result


@contextmanager
def report_damaged_workbook(description: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the readers pass on a dozen types from zip, zlib and XML
        raise InputError(
            f"this is not {description}, or it is damaged or has a password ({error}); "
            "save it as .xlsx without a password, or as CSV"
        ) from error


def _has_header(sheet: Sheet, options: ReadOptions) -> bool:
    values = (value for number in range(HEADER_SEARCH_ROW_COUNT) for value in sheet.rows.get(number + 1, ()))
    return any(isinstance(value, str) and normalize_name(value) in options.header_names for value in values)
