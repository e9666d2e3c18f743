"""JSON Lines. The output is each line as it was, with keys added or their values replaced."""

import json
import math
import re
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any, BinaryIO

from lisse import limits
from lisse.cells.text import format_value
from lisse.errors import InputError
from lisse.io.output import AddedCell, Copy, ExactNumber, Output
from lisse.io.table_file import ReadOptions, RowChunk, TableFile, get_chunk_size
from lisse.io.text_file import BOM, TextFile
from lisse.io.values import format_unread_note, is_tag_list, parse_class_name, parse_tag_list

_DECODER = json.JSONDecoder(strict=False)
_COMMENT_PREFIXES = ("#", "//", "```")
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


class JsonLinesFile(TableFile):
    """Its columns are the keys of all records, in the order of their first occurrence."""

    row_noun = "line"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        self._text = TextFile(path, options)
        self.notes += self._text.notes
        self._types: dict[str, set[type]] = {}  # `dict` stands for any container without a text form
        for _, record in self._read_records():
            for key, value in record.items():
                is_opaque = type(value) is list and not is_tag_list(value)
                self._types.setdefault(key, set()).add(dict if is_opaque else type(value))
            limits.check_limit(len(self._types), limits.MAX_COLUMNS, "columns")
        self._keys = list(self._types)
        self.header, self.column_count = self._keys, len(self._keys)
        if not self._keys:
            raise InputError("the file is empty")
        if not options.is_streamed:
            limits.check_limit(self._text.line_count * self.column_count, limits.MAX_CELLS, "cells")
        if unread := [key for key, types in self._types.items() if dict in types]:
            self.add_note(format_unread_note(unread))

    def read_chunks(self) -> Iterator[RowChunk]:
        for rows in batched(self._read_records(), get_chunk_size(self.column_count)):
            columns = [
                [_format_cell(record.get(key), dict in types) for _, record in rows]
                for key, types in self._types.items()
            ]
            yield RowChunk([line_number for line_number, _ in rows], columns)

    def _read_records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for line_number, line in enumerate(self._text.read_lines(), start=1):
            if not (line := line.removeprefix(BOM).strip()) or line.startswith(_COMMENT_PREFIXES):
                continue
            try:
                if line.startswith("["):
                    raise ValueError("it starts a JSON array")
                if not isinstance(record := _DECODER.decode(line), dict):
                    raise ValueError("it is a single value")
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"line {line_number} is not a complete JSON object ({getattr(error, 'msg', error)}); "
                    "save the table as JSON Lines, with one object per line"
                ) from error
            yield line_number, record

    def _write(self, file: BinaryIO, output: Output) -> None:
        label_key = None if output.target_index is None else self._keys[output.target_index]
        new_suffixes = output.all_suffixes[len(output.replaced_indices) :]
        keys = [self._keys[index] for index in output.replaced_indices]
        keys += [(label_key or output.target_name) + suffix for suffix in new_suffixes]
        members = [(key, self._serialize(key)) for key in keys]
        spellings = self._read_class_spellings(output)
        has_text_labels = label_key is not None and str in self._types[label_key]

        def format_cell(cell: AddedCell, line: str) -> str:
            if isinstance(cell, Copy):
                return self._get_verbatim_value(line, cell.column_index)
            if isinstance(cell, str):
                if cell not in spellings:
                    tags = parse_tag_list(cell)
                    value = cell if has_text_labels else parse_class_name(cell) if tags is None else tags
                    spellings[cell] = self._serialize(value)
                return spellings[cell]
            if isinstance(cell, bool | ExactNumber):
                return json.dumps(cell)
            is_null = cell is None or not math.isfinite(cell)
            return "null" if is_null else repr(round(cell or 0.0, output.decimals))

        rows = output.generate_rows()
        row_number, cells = next(rows, (0, []))
        for line_number, line in enumerate(self._text.read_lines(), start=1):
            if line_number == row_number:
                values = [format_cell(cell, line) for cell in cells]
                for (key, quoted_key), value in zip(members, values, strict=True):
                    span = _find_value_spans(line).get(key) if key in self._types else None
                    line = (
                        _add_member(line, quoted_key, value) if span is None else _replace(line, span, value)
                    )
                row_number, cells = next(rows, (0, []))
            # A lone surrogate can only be in a string, where this gives its JSON escape.
            file.write(line.encode(self._text.encoding, "backslashreplace"))

    def _read_class_spellings(self, output: Output) -> dict[str, str]:
        names = {row_number: name for name, row_number in output.example_row_numbers.items()}
        lines = enumerate(islice(self._text.read_lines(), max(names, default=0)), start=1)
        return {
            names[number]: self._get_verbatim_value(line, output.get_label_index(number))
            for number, line in lines
            if number in names
        }

    def _get_verbatim_value(self, line: str, column_index: int) -> str:
        span = _find_value_spans(line).get(self._keys[column_index])
        return "null" if span is None else line[span]

    def _serialize(self, value: object) -> str:
        return json.dumps(
            value, ensure_ascii=not self._text.encoding.startswith("utf"), separators=(",", ":")
        )


def _format_cell(value: Any, skips_containers: bool) -> str:
    if value is None or (skips_containers and isinstance(value, list | dict)):
        return ""
    return str(value).lower() if isinstance(value, bool) else format_value(value).replace("\0", "")


def _find_value_spans(line: str) -> dict[str, slice]:
    """Where the value of each top-level key is in `line`, which holds a valid object."""
    spans, end = {}, line.index("{")
    while match := _KEY.match(line, end):
        end = _DECODER.raw_decode(line, match.end())[1]
        spans[_DECODER.decode(match[1])] = slice(match.end(), end)
    return spans


def _replace(line: str, span: slice, value: str) -> str:
    return line[: span.start] + value + line[span.stop :]


def _add_member(line: str, quoted_key: str, value: str) -> str:
    end = len(line[: line.rindex("}")].rstrip())
    space = " " * ('": ' in line)
    comma = "" if line[end - 1] == "{" else f",{space}"
    return _replace(line, slice(end, end), f"{comma}{quoted_key}:{space}{value}")
