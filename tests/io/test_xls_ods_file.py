import datetime
import io
import struct
import zipfile

import openpyxl
import pytest

from lisse import limits
from lisse.errors import InputError
from lisse.io.registry import resolve_output_path

#: In the files, "north" is merged with the cell below it.
ROWS = [
    ["region", "x", "code", "is_ok", "label"],
    ["north", 0.1 + 0.2, "007", True, "a"],
    [None, 2.5, "=1+1", False, None],
    ["south", 3, "#N/A", True, "b"],
]


def format_ods_cell(value, attributes=""):
    if isinstance(value, str):
        attributes += ' office:value-type="string"'
        return f"<table:table-cell{attributes}><text:p>{value}</text:p></table:table-cell>"
    if isinstance(value, bool):
        attributes = f'office:value-type="boolean" office:boolean-value="{str(value).lower()}"'
    elif isinstance(value, datetime.date):
        attributes = f'office:value-type="date" office:date-value="{value.isoformat()}"'
    elif value is not None:
        attributes = f'office:value-type="float" office:value="{value}"'
    return f"<table:table-cell {attributes}/>"


def build_ods(rows=ROWS, extra_xml=""):
    def format_table(title, rows, extra_xml):
        span = ' table:number-rows-spanned="2"'
        cells = ["".join(format_ods_cell(value, span * (value == "north")) for value in row) for row in rows]
        xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
        return f'<table:table table:name="{title}">{xml}{extra_xml}</table:table>'

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    tables = format_table("About", [["Survey"]], "") + format_table("data", rows, extra_xml)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>{tables}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def build_xls():
    """ROWS as a BIFF8 stream in a compound file."""

    def pack_record(record_type, layout="", *values, tail=b""):
        body = struct.pack("<" + layout, *values) + tail
        return struct.pack("<HH", record_type, len(body)) + body

    sheet = pack_record(0x809, "HH12x", 0x600, 0x10)
    for row_index, row in enumerate(ROWS):
        for index, value in enumerate(row):
            if isinstance(value, str):
                sheet += pack_record(0x204, "HH2xHx", row_index, index, len(value), tail=value.encode())
            elif isinstance(value, bool):
                sheet += pack_record(0x205, "HH2xBx", row_index, index, value)
            elif value is not None:
                sheet += pack_record(0x203, "HH2xd", row_index, index, value)
    sheet += pack_record(0xE5, "5H", 1, 1, 2, 0, 0) + pack_record(0xA)
    stream = pack_record(0x809, "HH12x", 0x600, 5) + pack_record(0x85, "I2xBx", 40, 4, tail=b"data")
    stream += pack_record(0xA) + sheet

    def pack_entry(name, entry_type, child, first_sector, size):
        fields = (name.encode("utf-16-le"), 2 * len(name) + 2, entry_type, -1, -1, child, first_sector, size)
        return struct.pack("<64sHBx3i36xiQ", *fields)

    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
    header += struct.pack("<16x5H10x9i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0)
    allocation_table = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = pack_entry("Root Entry", 5, 1, -2, 0) + pack_entry("Workbook", 2, -1, 2, 4096)
    sectors = [header.ljust(512, b"\xff"), allocation_table.ljust(512, b"\xff"), directory.ljust(512, b"\0")]
    return b"".join(sectors) + stream.ljust(4096, b"\0")


@pytest.fixture(params=["xls", "ods"])
def path(request, tmp_path):
    path = tmp_path / f"survey.{request.param}"
    path.write_bytes(build_xls() if request.param == "xls" else build_ods())
    return path


def test_cells_are_read_as_in_xlsx(path, read_columns):
    assert read_columns(path) == {
        "region": ["north", "north", "south"],
        "x": ["0.30000000000000004", "2.5", "3"],
        "code": ["007", "=1+1", "#N/A"],
        "is_ok": ["True", "False", "True"],
        "label": ["a", "", "b"],
    }


def test_default_output_is_xlsx_with_the_same_values(path, rewrite, read_columns):
    assert resolve_output_path(path, None).name == "survey.labeled.xlsx"
    output = rewrite(path)
    sheet = openpyxl.load_workbook(io.BytesIO(output))["data"]
    assert [list(row[:5]) for row in sheet.values] == ROWS
    assert [cell.data_type for cell in sheet[3]] == ["n", "n", "s", "b", "n", "s", "n"]
    assert sheet["C4"].data_type == "s"
    added = {"label_predicted": ["a", "a", "b"], "label_confidence": ["", "0.75", ""]}
    assert read_columns(rewrite(output)) == read_columns(output) == read_columns(path) | added


def test_csv_output_keeps_text_as_text(path, rewrite):
    output = rewrite(path, output_name="out.csv").decode()
    assert output.splitlines()[2] == "north,2.5,'=1+1,False,,a,0.75"


def test_own_suffix_is_refused(path):
    with pytest.raises(InputError, match="xlsx or CSV"):
        resolve_output_path(path, path.with_stem("out"))


def test_dates_and_other_sheets_are_kept(rewrite):
    moment = datetime.datetime(2024, 2, 1, 8, 15)
    workbook = openpyxl.load_workbook(io.BytesIO(rewrite(build_ods([["day", "label"], [moment, "a"]]))))
    assert (workbook["About"]["A1"].value, workbook["data"]["A2"].value) == ("Survey", moment)


@pytest.mark.parametrize("last_value", [None, 1])
def test_only_a_filled_distant_cell_exceeds_the_limit(read_row_numbers, last_value):
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    content = build_ods(
        extra_xml=f'<table:table-row table:number-rows-repeated="1000000">{padding}</table:table-row>'
        f"<table:table-row>{padding}{format_ods_cell(last_value)}</table:table-row>"
    )
    if last_value is None:
        assert read_row_numbers(content) == [2, 3, 4]
    else:
        with pytest.raises(limits.LimitError):
            read_row_numbers(content)


def test_damaged_or_encrypted_workbook_is_an_error(read_columns):
    with pytest.raises(InputError, match="damaged or has a password"):
        read_columns(b"\xd0\xcf\x11\xe0" + bytes(500))
