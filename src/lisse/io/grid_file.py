"""A table among titles, remarks and summary rows, as text files and sheets hold it."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched

import numpy as np

from lisse.cells.arrow_column import ArrowColumn
from lisse.errors import InputError, format_rows
from lisse.io.layout import Layout, infer_layout
from lisse.io.output import Output
from lisse.io.plain_lines import PlainLines
from lisse.io.records import Record
from lisse.io.summary_rows import find_caption, find_summary_rows
from lisse.io.table_file import ReadOptions, RowChunk, TableFile, get_chunk_size


class _RowTally:
    """Row numbers for a note, in bounded memory."""

    def __init__(self) -> None:
        self.count = 0
        self.first_numbers: list[int] = []

    def add(self, row_number: int) -> None:
        self.count += 1
        if self.count <= 5:
            self.first_numbers.append(row_number)


class GridFile(TableFile):
    @abstractmethod
    def read_records(self) -> Iterator[Record]:
        """Every line or row of the file."""

    def read_chunks(self) -> Iterator[RowChunk]:
        skipped, short = _RowTally(), _RowTally()
        for block in self._read_blocks():
            if isinstance(block, PlainLines):
                yield from self._read_plain_lines(block, skipped, short)
                continue
            for rows in batched(self._select_data_rows(block, skipped, short), self._chunk_size):
                row_numbers, cells, _ = zip(*rows, strict=True)
                yield RowChunk(row_numbers, list(zip(*cells, strict=True)))
        for tally, text in (
            (skipped, "Not part of the table, and copied as they are"),
            (short, "Rows that stop short are read as ending in empty cells"),
        ):
            if tally.count:
                self.add_note(f"{text}: {format_rows(self.row_noun, tally.first_numbers, tally.count)}.")

    @property
    def _chunk_size(self) -> int:
        return get_chunk_size(self.column_count)

    def _read_blocks(self) -> Iterator[PlainLines | Iterator[Record]]:
        """`read_records` in consecutive parts."""
        yield self.read_records()

    def _read_plain_lines(
        self, block: PlainLines, skipped: _RowTally, short: _RowTally
    ) -> Iterator[RowChunk]:
        """A line is data if its first two cells show it. Only the others are examined as records."""
        columns, row_numbers = block.split_columns(), block.first_row_number + np.arange(len(block.lines))
        is_data = row_numbers >= self.layout.first_row_number
        for index, column in enumerate(columns[:2]):
            names = {
                cell for record in self.layout.header_records for cell in record.cells[index : index + 1]
            }
            if doubtful := {cell for cell in set(column) if cell in names or not _is_ordinary_cell(cell)}:
                is_data &= np.array([cell not in doubtful for cell in column])
        records = map(block.parse_line, np.flatnonzero(~is_data).tolist())
        for record in self._select_data_rows(records, skipped, short):
            is_data[record.row_number - block.first_row_number] = True
        if is_data.any():
            if not is_data.all():
                columns = [ArrowColumn(column.array.filter(is_data)) for column in columns]
            yield RowChunk(row_numbers[is_data].tolist(), columns)

    def _find_table(self, sample: Sequence[Record], options: ReadOptions) -> None:
        self.layout = infer_layout(sample, options)
        self.header, self.column_count = self.layout.header, self.layout.column_count
        if self.header is None:
            self.add_note("The file has no header, so columns go by number.")

    def _get_target_header(self, output: Output) -> str:
        """The label column's name as the file spells it."""
        name = "" if self.header is None or output.target_index is None else self.header[output.target_index]
        return name.rstrip() or output.target_name

    @cached_property
    def _summary_row_numbers(self) -> set[int]:
        """Costs one more pass, which only a file with a caption such as Total needs."""
        return find_summary_rows(
            self._select_rows(self.read_records(), _RowTally(), _RowTally()), self.layout
        )

    def _select_data_rows(
        self, records: Iterable[Record], skipped: _RowTally, short: _RowTally
    ) -> Iterator[Record]:
        for record in self._select_rows(records, skipped, short):
            if find_caption(record.cells) and record.row_number in self._summary_row_numbers:
                skipped.add(record.row_number)
            else:
                yield record

    def _select_rows(
        self, records: Iterable[Record], skipped: _RowTally, short: _RowTally
    ) -> Iterator[Record]:
        """The data and summary rows, each with one cell per column."""
        layout, column_count = self.layout, self.column_count
        header_rows = {record.row_number: record.cells for record in layout.header_records}
        repeated_headers = list(header_rows.values())
        for record in records:
            row_number, cells, _ = record
            if row_number in header_rows or not any(map(str.strip, cells)):
                continue
            if row_number < layout.first_row_number or cells in repeated_headers or _is_remark(cells, layout):
                skipped.add(row_number)
                continue
            if len(cells) < column_count:
                short.add(row_number)
                cells.extend([""] * (column_count - len(cells)))
            elif len(cells) > column_count:
                # Even an empty extra cell can be a blank label, shifted by an unquoted separator.
                if len(cells) > layout.usual_cell_count or any(map(str.strip, cells[column_count:])):
                    raise InputError(
                        f"{self.row_noun} {row_number} has {len(cells)} cells but the table has "
                        f"{column_count} columns; name every column, and put quotes around cells that "
                        "contain the separator"
                    )
                del cells[column_count:]
            yield record


def _is_ordinary_cell(cell: str) -> bool:
    """A row that starts with two such cells is neither blank, nor a remark, nor a summary."""
    return bool(cell.strip(" :.*").strip()) and not find_caption([cell])


def _is_remark(cells: list[str], layout: Layout) -> bool:
    column_count = layout.column_count
    if len(cells) == 1:
        is_text = column_count == 1 or layout.is_free_text_column(0)
        return cells[0].startswith("```") or (not is_text and (column_count > 2 or cells[0].startswith("#")))
    if column_count <= 2 or cells.count("") != len(cells) - 1:
        return False
    text = "".join(cells)
    is_text = layout.is_free_text_column(cells.index(text))  # there, a sentence alone in its row is data
    return not is_text and len(re.findall(r"\w\w ", text)) > 2
