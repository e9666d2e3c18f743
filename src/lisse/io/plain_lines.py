"""The fast path for delimited text: blocks of lines whose cells are just what lies between separators."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lisse.cells.arrow_column import ArrowColumn
from lisse.io.records import Record, parse_records
from lisse.io.text_file import BOM


class PlainLines(NamedTuple):
    """Consecutive lines, each a whole record with `column_count` cells."""

    first_row_number: int
    lines: list[str]
    separator: str
    column_count: int

    def split_columns(self) -> list[ArrowColumn]:
        """The cells that `parse_records` would give."""
        texts = pc.ascii_rtrim(pa.array(self.lines, pa.large_string()), "\r\n")
        cells: Any = pc.split_pattern(texts, self.separator).values
        if ArrowColumn(texts).contains('"'):
            cells = pc.ascii_trim(cells, '"')
        cell_indices = np.arange(len(cells)).reshape(-1, self.column_count).T.copy()
        return [ArrowColumn(cells.take(column_indices)) for column_indices in cell_indices]

    def parse_line(self, index: int) -> Record:
        return next(parse_records([self.lines[index]], self.separator, self.first_row_number + index))


def split_blocks(
    lines: Iterable[str], separator: str, column_count: int, block_size: int
) -> Iterator[PlainLines | Iterator[Record]]:
    """About `block_size` lines at a time. An iterator of records must be exhausted before the next block."""
    lines, row_number = iter(lines), 1

    def parse_block(block: list[str]) -> Iterator[Record]:
        nonlocal row_number
        first_row_number = row_number

        def count_lines() -> Iterator[str]:
            nonlocal row_number
            for line in chain(block, lines):  # a quoted cell may continue past the block
                row_number += 1
                yield line

        for record in parse_records(count_lines(), separator, first_row_number):
            yield record
            if row_number - first_row_number >= len(block):
                return

    while block := list(islice(lines, block_size)):
        if _are_plain(block, separator, column_count):
            yield PlainLines(row_number, block, separator, column_count)
            row_number += len(block)
        else:
            yield parse_block(block)


def _are_plain(lines: list[str], separator: str, column_count: int) -> bool:
    if column_count < 2 or max(map(len, lines)) > csv.field_size_limit():
        return False
    if {line.count(separator) for line in lines} != {column_count - 1}:
        return False
    text = "".join(lines)
    if "\0" in text or BOM in text:
        return False
    try:
        if '"' not in text and " " not in text:
            return text.isascii() or bool(text.encode())
        # Quotes only enclose a cell that needs none. No cell starts with a space, which the reader skips.
        cell = f'(?:"[^"{separator}\r\n]*"|[^ "{separator}][^"{separator}]*|)'
        pattern = f"^{cell}(?:[{separator}]{cell})*[\r\n]*$"
        return bool(pc.all(pc.match_substring_regex(pa.array(lines, pa.large_string()), pattern)).as_py())
    except UnicodeEncodeError:  # codecs such as UTF-7 can decode to a lone surrogate
        return False
