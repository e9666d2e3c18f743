"""xls and ods workbooks, which cannot be written. The output is their values as xlsx, or a sheet as CSV."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO
from xml.parsers import expat

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.worksheet.cell_range import CellRange as XlsxRange
from openpyxl.worksheet.cell_range import MultiCellRange
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from lisse import limits
from lisse.cells.text import escape_formula, format_value
from lisse.io.compression import open_seekable
from lisse.io.output import Output
from lisse.io.sheet_file import CellRange, Sheet, SheetFile, format_cell, report_damaged_workbook, set_values
from lisse.io.sheet_xml import encode_escapes
from lisse.io.table_file import ReadOptions


class _ErrorText(str):
    """An error value, such as #N/A."""


class XlsOdsFile(SheetFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        with open_seekable(path) as file, report_damaged_workbook("an .xls or .ods workbook"):
            self._sheets = list(_read_sheets(file))
        sizes = [sum(map(len, sheet.rows.values())) for sheet in self._sheets]
        self._sheet = self._sheets[self._select_sheet(self._sheets, sizes, options)]
        self._load_sheet(self._sheet, options)

    def _write(self, file: BinaryIO, output: Output) -> None:
        is_csv = self.output_path is not None and self.output_path.suffix.lower() == ".csv"
        rows = dict(self._rows if is_csv else self._sheet.rows)  # CSV cannot merge cells, so they are filled
        indices = output.get_column_indices(self._first_free_index)
        for row_number, values, _ in self._generate_added_rows(output):
            rows[row_number] = set_values(rows[row_number], indices, values)
        if is_csv:
            _write_csv(file, rows)
            return
        workbook = openpyxl.Workbook(write_only=True)
        for sheet in self._sheets:
            _append_sheet(workbook, sheet, rows if sheet is self._sheet else sheet.rows)
        workbook.active = self._sheets.index(self._sheet)
        workbook.active.sheet_state = "visible"
        workbook.save(file)


def _read_sheets(file: BinaryIO) -> Iterator[Sheet]:
    ods_scanner = None
    if file.read(2) == b"PK":
        with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_limit(size, limits.MAX_WORKBOOK_BYTES, "bytes after decompression")
            ods_scanner = _OdsScanner(content)
    file.seek(0)
    cell_count = 0
    with CalamineWorkbook.from_filelike(file) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            source = workbook.get_sheet_by_name(metadata.name, load_merged_cells=ods_scanner is None)
            sheet = Sheet(metadata.name, metadata.visible == SheetVisibleEnum.Visible)
            cell_count += (source.total_height + 1) * (source.total_width + 1)
            limits.check_limit(cell_count, limits.MAX_SHEET_CELLS, "cells")
            rows = source.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            for row_number, row in enumerate(rows, start=1):
                sheet.add_row(
                    row_number, [_ErrorText(v.value) if isinstance(v, CellError) else v for v in row]
                )
            if ods_scanner:
                sheet.merged_ranges = ods_scanner.merged_ranges.get(metadata.name, [])
            else:
                for (top, left), (bottom, right) in source.merged_cell_ranges:
                    sheet.merged_ranges.append(CellRange(left + 1, top + 1, right + 1, bottom + 1))
            yield sheet


class _OdsScanner:
    """Finds the merged cells, which calamine omits, and checks the size before calamine allocates it."""

    def __init__(self, content: IO[bytes]) -> None:
        self.merged_ranges: dict[str, list[CellRange]] = {}
        self._cell_counts: dict[str, int] = {}
        self._title = ""
        self._first_row = self._last_row = self._last_column = self._column_count = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.ParseFile(content)
        limits.check_limit(sum(self._cell_counts.values()), limits.MAX_SHEET_CELLS, "cells")

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        def get_count(suffix: str) -> int:
            return int(attributes.get(f"table:number-{suffix}", 1))

        if name == "table:table":
            self._title, self._last_row, self._column_count = attributes.get("table:name", ""), 0, 0
        elif name == "table:table-row":
            self._first_row, self._last_column = self._last_row + 1, 0
            self._last_row += get_count("rows-repeated")
        elif name in ("table:table-cell", "table:covered-table-cell"):
            column, row = self._last_column + 1, self._first_row
            self._last_column += get_count("columns-repeated")
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                self._column_count = max(self._column_count, self._last_column)
                self._cell_counts[self._title] = self._last_row * self._column_count
            width, height = get_count("columns-spanned"), get_count("rows-spanned")
            if width * height > 1:
                merged = CellRange(column, row, column + width - 1, row + height - 1)
                self.merged_ranges.setdefault(self._title, []).append(merged)


def _append_sheet(workbook: Any, sheet: Sheet, rows: dict[int, Sequence[Any]]) -> None:
    with warnings.catch_warnings(action="ignore"):  # about the length of a title that it made unique
        worksheet = workbook.create_sheet(re.sub(r"[\\*?:/\[\]]", "_", sheet.title)[:31])
    worksheet.sheet_state = "visible" if sheet.is_visible else "hidden"
    worksheet.merged_cells = MultiCellRange({XlsxRange(None, *merged) for merged in sheet.merged_ranges})
    for row_number in range(1, max(rows, default=0) + 1):
        worksheet.append([_create_cell(worksheet, value) for value in rows.get(row_number, ())])


def _create_cell(worksheet: Any, value: Any) -> Any:
    if not isinstance(value, str | float):
        return value
    # openpyxl would take text that starts with = for a formula, and round a float to 16 digits.
    cell = WriteOnlyCell(worksheet, encode_escapes(format_value(value)))
    cell.data_type = "n" if isinstance(value, float) else "e" if isinstance(value, _ErrorText) else "s"
    return cell


def _write_csv(file: BinaryIO, rows: dict[int, Sequence[Any]]) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer, column_count = csv.writer(text), max(map(len, rows.values()))
    for row_number in range(1, max(rows) + 1):
        cells = [
            escape_formula(v)
            if isinstance(v, str)
            else format_value(v)
            if isinstance(v, float)
            else format_cell(v)
            for v in rows.get(row_number, ())
        ]
        writer.writerow(cells + [""] * (column_count - len(cells)))
    text.detach()
