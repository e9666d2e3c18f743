"""xlsx workbooks. The output is the same workbook with cells added to one sheet.

openpyxl's parser is used for reading because it streams the cells that exist, and shows which hold formulas.
calamine allocates the whole rectangle up to the farthest cell.
"""

import shutil
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from lisse import limits
from lisse.errors import InputError
from lisse.io.compression import open_seekable
from lisse.io.output import Output
from lisse.io.sheet_file import (
    HEADER_SEARCH_ROW_COUNT,
    CellRange,
    Sheet,
    SheetFile,
    report_damaged_workbook,
    set_values,
)
from lisse.io.sheet_xml import copy_sheet, decode_escapes, widen_table
from lisse.io.table_file import ReadOptions


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    def __init__(self, worksheet: Any) -> None:
        workbook = worksheet.parent
        super().__init__(
            worksheet._get_source(),
            worksheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        self.sheet = Sheet(worksheet.title, worksheet.sheet_state == "visible")
        self.formula_row_numbers: dict[int, list[int]] = defaultdict(list)  # by column index

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            self.formula_row_numbers[cell["column"] - 1].append(cell["row"])
        return cell

    def read_sheet(self, max_row_count: int | None = None) -> Sheet:
        cell_count = 0
        with self.source:
            for row_number, values in islice(self._read_rows(), max_row_count):
                self.sheet.add_row(row_number, values)
                cell_count += len(values) or 1
                limits.check_limit(cell_count, limits.MAX_SHEET_CELLS, "cells in a sheet")
        merged_cells = self.merged_cells.mergeCell if self.merged_cells else ()
        self.sheet.merged_ranges = [CellRange(*merged.bounds) for merged in merged_cells]
        return self.sheet

    def _read_rows(self) -> Iterator[tuple[int, list[Any]]]:
        for row_number, cells in self.parse():
            values = {cell["column"] - 1: cell["value"] for cell in cells if cell["value"] is not None}
            decoded = [decode_escapes(v) if isinstance(v, str) else v for v in values.values()]
            yield row_number, set_values((), list(values), decoded)


class XlsxFile(SheetFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        # openpyxl warns about parts that it would drop on saving, but it never saves here.
        with (
            open_seekable(path) as file,
            report_damaged_workbook("an .xlsx workbook"),
            warnings.catch_warnings(action="ignore"),
        ):
            sheet = self._read_sheet(file, options)
        self._load_sheet(sheet, options)

    def check_output(self, output: Output) -> None:
        indices = output.get_column_indices(self._first_free_index)
        formulas = [(number, index) for index in indices for number in self._formula_row_numbers[index]]
        if not formulas:
            return
        written = {record.row_number for record in self.layout.header_records[:1]}
        written.update(number for chunk in self.read_chunks() for number in chunk.row_numbers)
        for number, index in formulas:
            if number in written:
                cell = f"{get_column_letter(index + 1)}{number}"
                raise InputError(f"cell {cell} holds a formula that a prediction would replace; move it")

    def _read_sheet(self, file: BinaryIO, options: ReadOptions) -> Sheet:
        sizes = {member.filename: member.file_size for member in zipfile.ZipFile(file).infolist()}
        limits.check_limit(sum(sizes.values()), limits.MAX_WORKBOOK_BYTES, "bytes after decompression")
        with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as workbook:
            worksheets: list[Any] = workbook.worksheets
            previews = [_SheetParser(sheet).read_sheet(HEADER_SEARCH_ROW_COUNT) for sheet in worksheets]
            index = self._select_sheet(previews, [sizes[s._worksheet_path] for s in worksheets], options)
            self._sheet_member: str = worksheets[index]._worksheet_path
            parser = _SheetParser(worksheets[index])
            self._formula_row_numbers = parser.formula_row_numbers
            return parser.read_sheet()

    def _write(self, file: BinaryIO, output: Output) -> None:
        self.check_output(output)
        indices = output.get_column_indices(self._first_free_index)
        appended = indices[len(output.replaced_indices) :]
        header = self._get_added_header(output)
        styled_count = 1 + output.score_count if output.class_names is None else 1
        # Every other part is copied as it is, which keeps charts, macros and the results of formulas.
        with (
            open_seekable(self.path) as content,
            zipfile.ZipFile(content) as source,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target,
        ):
            table_members = self._find_table_members(source)
            for name in source.namelist():
                with source.open(name) as part, target.open(name, "w") as copy:
                    if name == self._sheet_member:
                        rows = self._generate_added_rows(output)
                        copy_sheet(part, copy, rows, indices, output.target_index, styled_count)
                    elif name in table_members and header and appended:
                        names = header._replace(values=header.values[-len(appended) :])
                        copy.write(widen_table(part.read(), names, appended))
                    else:
                        shutil.copyfileobj(part, copy)

    def _find_table_members(self, archive: zipfile.ZipFile) -> set[str]:
        if (links := get_rels_path(self._sheet_member)) not in archive.namelist():
            return set()
        return {link.target for link in get_dependents(archive, links) if link.Type.endswith("/table")}
