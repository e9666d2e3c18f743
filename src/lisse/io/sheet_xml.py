"""A copy of a worksheet's XML, with cells added.

Saving through openpyxl would drop the results of formulas, shapes and more, so the sheet is streamed instead.
"""

import io
import re
import xml.sax
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import IO, Any
from xml.sax.saxutils import XMLGenerator, escape

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.worksheet.table import Table, TableColumn
from openpyxl.xml.functions import fromstring, tostring

from lisse.io.sheet_file import AddedRow, format_cell

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_UNHIDDEN_WIDTH = "12"


def decode_escapes(text: str) -> str:
    r"""
    >>> decode_escapes("cat_x000D_")
    'cat\r'
    """
    if "_x" not in text:
        return text
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogate pairs


def encode_escapes(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def copy_sheet(
    source: IO[bytes],
    target: IO[bytes],
    rows: Iterator[AddedRow],
    column_indices: Sequence[int],
    style_index: int | None,
    styled_count: int,
) -> None:
    """Put each row's values in `column_indices`. The first `styled_count` get the style of `style_index`."""
    with io.TextIOWrapper(target, "utf-8", newline="") as text:
        xml.sax.parse(source, _SheetCopier(text, rows, column_indices, style_index, styled_count))


def widen_table(part_xml: bytes, header: AddedRow, column_indices: Sequence[int]) -> bytes:
    """Extend an Excel table over adjacent new columns, so that sorting it moves them too."""
    table = Table.from_tree(fromstring(part_xml))
    is_plain = table.headerRowCount != 0 and table.tableType in (None, "worksheet")
    has_same_header = range_boundaries(table.ref)[1] == header.row_number
    if not (is_plain and has_same_header and _is_adjacent(table.ref, column_indices)):
        return part_xml
    for part in filter(None, (table, table.autoFilter)):
        part.ref = _widen_range(part.ref, column_indices)
    first_id = max(column.id for column in table.tableColumns) + 1
    for number, name in enumerate(header.values, start=first_id):
        table.tableColumns.append(TableColumn(id=number, name=encode_escapes(name).replace("\n", "_x000a_")))
    return bytes(tostring(table.to_tree()))


def _is_adjacent(cell_range: str | None, column_indices: Sequence[int]) -> bool:
    return cell_range is not None and range_boundaries(cell_range)[2] in column_indices


def _widen_range(cell_range: str, column_indices: Sequence[int]) -> str:
    _, _, last_column, last_row = range_boundaries(cell_range)
    last_letter = get_column_letter(max(last_column or 1, max(column_indices) + 1))
    return f"{cell_range.partition(':')[0]}:{last_letter}{last_row or ''}"


class _SheetCopier(XMLGenerator):
    def __init__(
        self,
        target: io.TextIOBase,
        rows: Iterator[AddedRow],
        column_indices: Sequence[int],
        style_index: int | None,
        styled_count: int,
    ) -> None:
        super().__init__(target, "UTF-8", short_empty_elements=True)
        self.rows, self.column_indices = rows, column_indices
        self.style_index, self.styled_count = style_index, styled_count
        self.next_row = next(rows, None)
        self.row_number = self.column_index = 0
        self.prefix = ""
        self.style: str | None = None
        self.pending: list[tuple[int, Any, bool]] = []  # column index, value, is_styled; the last is next
        self.replaced_name: str | None = None  # of the element that is being skipped

    def startElement(self, name: str, attrs: Any) -> None:
        if self.replaced_name:
            return
        tag, attributes = name.rpartition(":")[2], dict(attrs)
        if tag == "dimension" or (
            tag == "autoFilter" and _is_adjacent(attrs.get("ref"), self.column_indices)
        ):
            attributes["ref"] = _widen_range(attributes["ref"], self.column_indices)
        elif tag == "worksheet":
            self.prefix = name.removesuffix(tag)
        elif name == f"{self.prefix}col" and "min" in attributes:
            self._write_column_formats(attributes)
            self.replaced_name = name
        elif name == f"{self.prefix}row":
            attributes.pop("spans", None)  # an optional hint, which the new cells would invalidate
            self._start_row(int(attributes.get("r", self.row_number + 1)))
        elif name == f"{self.prefix}c":
            index = coordinate_to_tuple(attrs["r"])[1] - 1 if "r" in attrs else self.column_index + 1
            self.column_index = index
            self.style = attributes.get("s") if index == self.style_index else self.style
            self.replaced_name = name if any(index == cell[0] for cell in self.pending) else None
            self._write_cells(last_index=index)
        if not self.replaced_name:
            super().startElement(name, attributes)  # type: ignore[arg-type]

    def endElement(self, name: str) -> None:
        if self.replaced_name:
            self.replaced_name = None if name == self.replaced_name else self.replaced_name
            return
        if name == f"{self.prefix}row":
            self._write_cells(last_index=max(self.column_indices))
        super().endElement(name)

    def characters(self, content: str) -> None:
        if not self.replaced_name:  # this method writes its argument as it is; a bare CR would be read as LF
            self.ignorableWhitespace(escape(content, {"\r": "&#13;"}))

    def _write_element(self, tag: str, attributes: dict[str, str], content_xml: str = "") -> None:
        super().startElement(self.prefix + tag, attributes)  # type: ignore[arg-type]
        self.ignorableWhitespace(content_xml)
        super().endElement(self.prefix + tag)

    def _write_column_formats(self, attributes: dict[str, str]) -> None:
        """Split a range of hidden columns, so that those with added cells are visible."""
        if attributes.get("hidden") not in ("1", "true") and float(attributes.get("width", 1)):
            self._write_element("col", attributes)
            return
        numbers = range(int(attributes["min"]), int(attributes["max"]) + 1)
        for is_added, group in groupby(numbers, lambda number: number - 1 in self.column_indices):
            run = list(group)
            changes = {"hidden": "0", "width": _UNHIDDEN_WIDTH} if is_added else {}
            self._write_element("col", attributes | changes | {"min": str(run[0]), "max": str(run[-1])})

    def _start_row(self, row_number: int) -> None:
        self.row_number, self.column_index, self.style = row_number, -1, None
        if (row := self.next_row) and row.row_number == row_number:
            is_styled = [row.is_header or i < self.styled_count for i in range(len(row.values))]
            self.pending = sorted(zip(self.column_indices, row.values, is_styled, strict=True), reverse=True)
            self.next_row = next(self.rows, None)

    def _write_cells(self, last_index: int) -> None:
        while self.pending and self.pending[-1][0] <= last_index:
            index, value, is_styled = self.pending.pop()
            attributes = {"r": f"{get_column_letter(index + 1)}{self.row_number}"}
            if is_styled and self.style:
                attributes["s"] = self.style
            template, text = "<{0}v>{1}</{0}v>", repr(value).removesuffix(".0")
            if value is None:
                template = ""
            elif isinstance(value, bool):
                attributes["t"], text = "b", str(int(value))
            elif not isinstance(value, int | float):  # an inline string is never taken for a formula
                attributes["t"], text = "inlineStr", escape(encode_escapes(format_cell(value)))
                template = '<{0}is><{0}t xml:space="preserve">{1}</{0}t></{0}is>'
            self._write_element("c", attributes, template.format(self.prefix, text))
