"""CSV and its dialects. The output is the input, character for character, with cells added to each row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, islice, repeat
from pathlib import Path
from statistics import mode
from typing import BinaryIO

from lisse import limits
from lisse.cells.text import escape_formula, normalize_name
from lisse.errors import InputError
from lisse.io.grid_file import GridFile
from lisse.io.layout import sample_records
from lisse.io.output import Copy, Output
from lisse.io.plain_lines import PlainLines, split_blocks
from lisse.io.records import QuoteError, Record, parse_records, split_verbatim
from lisse.io.table_file import ReadOptions
from lisse.io.text_file import BOM, TextFile

_SEPARATORS = "\t;|,"  # the comma loses ties, as it is the likeliest to be part of a cell
_ANY_SEPARATOR = re.compile(r"[\t;|]|,(?<!\d,)|,(?!\d)")
_FORMATTED_CELL_COUNT = 16_384


class DelimitedFile(GridFile):
    row_noun = "line"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        self._text = TextFile(path, options)
        self.notes += self._text.notes
        samples = {separator: self._read_sample(separator) for separator in _SEPARATORS}
        scores = {separator: _score_separator(sample) for separator, sample in samples.items()}
        best = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
        self.separator = _choose_separator(best, samples, options)
        if not any(scores.values()):
            for separator in _SEPARATORS:  # a QuoteError that ended the sample is the better message
                list(islice(parse_records(self._text.read_lines(), separator), 2))
        if not samples[self.separator]:
            raise InputError("the file is empty")
        self._find_table(samples[self.separator], options)
        # Commas between cells suggest decimal points, but a model's training file is better evidence.
        has_points = not options.is_streamed or any("." in record.text for record in samples[","][1:])
        self.decimal_mark = self.layout.decimal_mark or (
            "." if self.separator == "," and has_points else None
        )
        if not options.is_streamed:
            limits.check_limit(self._text.line_count * self.column_count, limits.MAX_CELLS, "cells")

    def read_records(self) -> Iterator[Record]:
        return parse_records(self._text.read_lines(), self.separator)

    def check_output(self, output: Output) -> None:
        if self.header is not None:
            self._text.encode(self._get_target_header(output))
        for name in output.class_names or ():
            if name not in output.example_row_numbers:
                self._text.encode(name)

    def _read_blocks(self) -> Iterator[PlainLines | Iterator[Record]]:
        return split_blocks(self._text.read_lines(), self.separator, self.column_count, self._chunk_size)

    def _read_texts(self) -> Iterator[tuple[int, str, int]]:
        """The row number, the text and the cell count of every record."""
        for block in self._read_blocks():
            if isinstance(block, PlainLines):
                yield from zip(count(block.first_row_number), block.lines, repeat(block.column_count))
            else:
                yield from ((row_number, text, len(cells)) for row_number, cells, text in block)

    def _read_sample(self, separator: str) -> list[Record]:
        sample = []
        with suppress(QuoteError):  # a wrong separator breaks quotes; the full read reports real errors
            for record in sample_records(parse_records(self._text.read_lines(), separator)):
                sample.append(record)
        return sample

    def _write(self, file: BinaryIO, output: Output) -> None:
        self._text.write_edited(file, self._generate_edits(output))

    def _generate_edits(self, output: Output) -> Iterator[tuple[str, str]]:
        """The old and the new text of every record."""
        spellings = self._read_class_spellings(output)
        indices = output.get_column_indices(self.column_count)
        header_cells = self._format_header_cells(output)

        @lru_cache(_FORMATTED_CELL_COUNT, typed=True)  # classes and rounded confidences repeat
        def format_cell(cell: bool | float | str | None) -> str:
            if cell is None:
                return ""
            if isinstance(cell, str):
                return spellings.get(cell) or self._quote(cell)
            text = output.format_scalar(cell).replace(".", self.decimal_mark or ".")
            return f'"{text}"' if self.separator in text else text

        rows = output.generate_rows()
        next_row_number, cells = next(rows, (0, []))
        for row_number, text, cell_count in self._read_texts():
            if row_number == next_row_number:
                added = [
                    self._get_verbatim_cell(text, cell.column_index)
                    if isinstance(cell, Copy)
                    else format_cell(cell)
                    for cell in cells
                ]
                next_row_number, cells = next(rows, (0, []))
            else:
                added = header_cells.get(row_number, [])
            yield text, self._add_cells(text, cell_count, indices, added) if added else text

    def _format_header_cells(self, output: Output) -> dict[int, list[str]]:
        """The added cells of each header line, by its number."""
        if self.header is None:
            return {}
        first, *others = self.layout.header_records
        index, name = output.target_index, self._quote(self._get_target_header(output))
        if index is not None and first.cells[index : index + 1] == [self.header[index]]:
            verbatim = self._get_verbatim_cell(first.text, index)
            name = verbatim if verbatim.strip("\"' ") else name
        names = [_add_suffix(name, suffix) for suffix in output.all_suffixes]
        return {first.row_number: names} | {record.row_number: [""] * len(names) for record in others}

    def _read_class_spellings(self, output: Output) -> dict[str, str]:
        """With their quotes and spaces, since stripping ` =x` or `'=x'` would leave a formula."""
        names = {row_number: name for name, row_number in output.example_row_numbers.items()}
        examples = islice((row for row in self._read_texts() if row[0] in names), len(names))
        return {
            names[row_number]: self._get_verbatim_cell(text, output.get_label_index(row_number))
            for row_number, text, _ in examples
        }

    def _get_verbatim_cell(self, record_text: str, index: int) -> str:
        cells = split_verbatim(record_text.removeprefix(BOM).rstrip("\r\n"), self.separator)
        return cells[index] if index < len(cells) else ""

    def _quote(self, text: str) -> str:
        """Text from another file as a cell of this one, which a spreadsheet will not evaluate."""
        text = escape_formula(text)
        needs_quotes = self.separator in text or '"' in text or "\n" in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    def _add_cells(self, record_text: str, cell_count: int, indices: list[int], added: list[str]) -> str:
        text = record_text.rstrip("\r\n")
        ending = record_text[len(text) :]
        if cell_count == self.column_count == indices[0]:
            return self.separator.join([text, *added]) + ending
        bom = BOM if text.startswith(BOM) else ""
        cells = split_verbatim(text.removeprefix(BOM), self.separator)
        cells += [""] * (self.column_count - len(cells))
        for index, cell in zip(indices, added, strict=True):
            cells[index : index + (index < self.column_count)] = [cell]  # new cells precede extra separators
        return bom + self.separator.join(cells) + ending


def _choose_separator(best: str, samples: dict[str, list[Record]], options: ReadOptions) -> str:
    """`best`, unless it is part of the texts: they may hold it regularly, but then the header does not."""
    if not samples[best] or len(samples[best][0].cells) > 1:
        return best
    lengths = {separator: {len(r.cells) for r in samples[separator]} for separator in reversed(_SEPARATORS)}
    regular = [s for s in lengths if len(lengths[s]) == 1 and len(samples[s]) >= len(samples[best])]
    if splitting := [separator for separator in regular if lengths[separator] != {1}]:
        return splitting[0]
    names = options.header_names
    headers = [record for record in samples[best] if any(normalize_name(c) in names for c in record.cells)]
    is_one_column = len(names) == 1 and headers == samples[best][:1]
    # Below a title, a table has rows of one length. Texts hold a separator any number of times.
    length_counts = Counter(len(record.cells) for record in samples[best][1:])
    table_row_count = max((count for length, count in length_counts.items() if length > 1), default=0)
    is_ragged = 1 in length_counts and table_row_count < length_counts.total() / 2
    is_one_column |= is_ragged and all(len(record.cells) == 1 for record in headers)
    return min(regular, key=",\t;|".index, default=best) if is_one_column else best


def _score_separator(sample: Sequence[Record]) -> float:
    """The right separator gives rows of one length, whose cells hold no other separator."""
    rows = [record.cells for record in sample if len(record.cells) > 1]
    usual_length = mode(map(len, rows)) if rows else 0
    return sum(
        (len(row) == usual_length) + list(map(_ANY_SEPARATOR.search, row)).count(None) / len(row)
        for row in rows
    )


def _add_suffix(name: str, suffix: str) -> str:
    name = name.rstrip()
    if name[-1] in "\"'" and name.lstrip()[0] == name[-1]:
        return name[:-1].rstrip() + suffix + name[-1]
    return name + suffix
