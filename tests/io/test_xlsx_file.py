import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from lisse import limits
from lisse.errors import InputError

ROWS = [["x", "label"], [1.5, "a"], [2.5, None], [3.5, "b"], [4.5, None]]
SHEET_MEMBER = "xl/worksheets/sheet1.xml"


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def serialize(workbook):
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def build_xlsx(rows, merged_ranges=()):
    workbook = build_workbook(data=rows)
    for cell_range in merged_ranges:
        workbook["data"].merge_cells(cell_range)
    return serialize(workbook)


def read_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edit_sheet_xml(content, edit):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, part in read_members(content).items():
            archive.writestr(name, edit(part.decode()) if name == SHEET_MEMBER else part)
    return file.getvalue()


def load_sheet(content, **options):
    return openpyxl.load_workbook(io.BytesIO(content), **options).worksheets[0]


def load_values(content, **options):
    return [list(row) for row in load_sheet(content, **options).values]


def test_table_is_found_below_a_title_and_beside_a_margin(read_row_numbers, rewrite):
    content = build_xlsx([["Survey"], [], *([None, *row] for row in ROWS), [None, "Total", None]])
    assert read_row_numbers(content) == [4, 5, 6, 7]
    assert [row[3:] for row in load_values(rewrite(content))] == [
        *[[None, None]] * 2,
        ["label_predicted", "label_confidence"],
        *(["a", None], ["a", 0.75], ["b", None], ["a", 0.75], [None, None]),
    ]


def test_typed_cells_are_read_as_text(read_columns, open_content):
    rows = [
        ["x", "day", "time", "took", "label"],
        [1.234, datetime.date(2024, 2, 1), datetime.time(8, 15), datetime.timedelta(hours=26), 1],
        ["2,5", "25/03/2024", "#N/A", "1:00:00", None],
    ]
    assert read_columns(build_xlsx(rows)) == {
        "x": ["1.2340", "2,5"],  # not 1234, although the typed cells have decimal commas
        "day": ["2024-02-01 00:00:00", "25/03/2024"],
        "time": ["08:15:00", "#N/A"],
        "took": ["26:00:00", "1:00:00"],
        "label": ["1", ""],
    }
    assert open_content(build_xlsx(rows)).decimal_mark == ","


def test_sheet_is_the_one_with_labels_or_the_requested_one(read_columns):
    other = [["n", "kind"], *([i + 0.5, "pq"[i % 2] if i < 4 else None] for i in range(50))]
    content = serialize(build_workbook(cover=[["About"]], other=other, data=ROWS))
    assert list(read_columns(content)) == ["x", "label"]
    assert list(read_columns(content, sheet="OTHER")) == ["n", "kind"]
    with pytest.raises(InputError, match="the sheets are 'cover', 'other', 'data'"):
        read_columns(content, sheet="absent")


def test_formats_formulas_and_other_parts_are_kept(rewrite):
    rows = [["x", "label"], ["=1+0.5", 7], [2.5, None], [3.5, 8], [4.5, None]]
    workbook = build_workbook(data=rows, notes=[["a\rb"]])
    sheet = workbook["data"]
    sheet["B1"].font = sheet["F3"].font = sheet["C3"].font = Font(bold=True)
    for cell in sheet["B"][1:]:
        cell.number_format = "000"
    content = edit_sheet_xml(
        serialize(workbook), lambda xml: re.sub("</f><v ?/>|</f><v></v>", "</f><v>1.5</v>", xml)
    )
    output = rewrite(content)

    before, after = read_members(content), read_members(output)
    assert {name for name in after if after[name] != before[name]} == {SHEET_MEMBER}
    assert (load_values(output)[1][0], load_values(output, data_only=True)[1][0]) == ("=1+0.5", 1.5)
    assert re.findall(rb'<c r="(.)3"', after[SHEET_MEMBER]) == [b"A", b"B", b"C", b"D", b"F"]
    sheet = load_sheet(output)
    assert (sheet["C3"].value, sheet["C3"].number_format, sheet["D3"].number_format) == (7, "000", "General")
    assert all(sheet[cell].font.bold for cell in ("C1", "D1", "F3"))
    assert load_values(rewrite(output)) == load_values(output)


@pytest.mark.parametrize("label", ["=1+1", " 007 ", "<b>&{0}", "#x", True])
def test_prediction_has_the_value_of_the_label_and_is_no_formula(rewrite, label):
    workbook = build_workbook(data=[["x", "label"], [1.5, label], [2.5, None], [3.5, "zz"]])
    if isinstance(label, str):
        workbook["data"]["B2"].data_type = "s"
    cell = load_sheet(rewrite(serialize(workbook)))["C3"]
    assert (cell.value, cell.data_type) == (label, "b" if label is True else "s")


@pytest.mark.parametrize(("name", "value"), [("2", 2), ("007", "007"), ("=A1", "=A1"), ("a\x01", "a_x0001_")])
def test_class_from_another_file(rewrite, name, value):
    output = rewrite(build_xlsx([["x"], [9.5]]), predicted=name)
    assert load_values(output, data_only=True)[1] == [9.5, value, 0.75]


def test_escapes_are_decoded_and_encoded(read_columns, rewrite):
    content = build_xlsx([["x", "label"], [1.5, "cat_x000D_"], [2.5, None], [3.5, "_xD83D__xDE00_"]])
    assert read_columns(content)["label"] == ["cat\r", "", "😀"]
    assert load_sheet(rewrite(content))["C3"].value == "cat"
    assert read_columns(rewrite(content, predicted="a_x0041_"))["label_predicted"][1] == "a_x0041_"


def test_vertically_merged_cell_fills_its_rows_and_a_title_does_not(read_columns):
    rows = [["Survey"], [], ["region", "x", "label"], ["north", 1.5, "a"], [None, 2.5], ["south", 3.5, "b"]]
    columns = read_columns(
        build_xlsx([*rows, [None, 4.5], [None, 5.5]], ["A1:C2", "A4:A5", "A6:A7", "C6:C8"])
    )
    assert columns["region"] == ["north", "north", "south", "south", ""]
    assert columns["label"] == ["a", "", "b", "b", "b"]


def test_two_row_header_with_merged_cells(read_columns, rewrite):
    rows = [["Size", None, None, "label"], ["w", "d", "h"], *([x, x + 1, x * 2, y] for x, y in ROWS[1:])]
    output = rewrite(build_xlsx(rows, ["A1:C1", "D1:D2"]))
    columns = read_columns(output)
    assert list(columns) == ["w", "d", "h", "label", "label_predicted", "label_confidence"]
    assert columns["label_predicted"] == ["a", "a", "b", "a"]
    assert load_values(rewrite(output)) == load_values(output)


def test_added_cells_are_not_covered_by_a_merged_last_column(rewrite):
    output = rewrite(build_xlsx(ROWS, [f"B{number}:C{number}" for number in range(1, 6)]))
    assert load_values(output)[2] == [2.5, None, None, "a", 0.75]


@pytest.mark.parametrize("last_letter", ["E", "XFD"])
def test_added_columns_are_not_hidden(rewrite, last_letter):
    workbook = build_workbook(data=ROWS)
    dimension = workbook["data"].column_dimensions["B"]
    dimension.min, dimension.max = 2, openpyxl.utils.column_index_from_string(last_letter)
    dimension.hidden = True
    dimensions = load_sheet(rewrite(serialize(workbook))).column_dimensions.values()
    actual = [(d.min, d.max, d.hidden) for d in dimensions]
    assert actual == [(2, 2, True), (3, 4, False), (5, dimension.max, True)]


@pytest.mark.parametrize(
    "edit",
    [
        lambda xml: re.sub(r' r="[A-Z]*\d+"', "", xml),
        lambda xml: re.sub(r"<(/?)(\w)", r"<\1x:\2", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r'<dimension ref="[^"]*"', '<dimension ref="A1"', xml),
    ],
    ids=["no addresses", "prefixes", "wrong dimension"],
)
def test_sheets_as_other_programs_write_them(rewrite, edit):
    content = build_xlsx(ROWS)
    assert load_values(rewrite(edit_sheet_xml(content, edit))) == load_values(rewrite(content))


def test_filters_and_tables_include_the_added_columns(rewrite):
    with_filter, with_table = build_workbook(data=ROWS), build_workbook(data=ROWS)
    with_filter["data"].auto_filter.ref = "A1:B5"
    with_table["data"].add_table(Table(displayName="Rows", ref="A1:B5"))
    assert load_sheet(rewrite(serialize(with_filter))).auto_filter.ref == "A1:D5"
    table = load_sheet(rewrite(rewrite(serialize(with_table)))).tables["Rows"]
    assert (table.ref, table.autoFilter.ref) == ("A1:D5", "A1:D5")
    assert table.column_names == ["x", "label", "label_predicted", "label_confidence"]


def test_note_beside_the_table_is_not_overwritten(rewrite):
    rows = ROWS + [[5.5, None]] * 300 + [[6.5, None, "check"]]
    assert load_values(rewrite(build_xlsx(rows)))[-1] == [6.5, None, "check", "a", 0.75]


def test_formula_that_would_be_replaced_fails_the_check(open_content, build_output):
    table_file = open_content(build_xlsx([*ROWS, [5.5, None, "=A6"]]))
    with pytest.raises(InputError, match="C6 holds a formula"):
        table_file.check_output(build_output(table_file))


def test_formula_below_the_table_is_kept(rewrite):
    assert load_sheet(rewrite(build_xlsx([*ROWS, [None, None, "=A2"]])))["C6"].value == "=A2"


def test_distant_cell_does_not_allocate_the_sheet(read_columns):
    workbook = build_workbook(data=ROWS)
    workbook["data"]["ZZZ1000000"] = 1
    with pytest.raises(limits.LimitError):
        read_columns(serialize(workbook))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-30], "damaged"),
        (lambda content: edit_sheet_xml(content, lambda xml: xml[:-150]), "damaged"),
        (lambda content: build_xlsx([]), "sheet is empty"),
    ],
)
def test_error_names_its_cause(read_columns, damage, message):
    with pytest.raises(InputError, match=message):
        read_columns(damage(build_xlsx(ROWS)))


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_SHEET_CELLS", "MAX_COLUMNS"])
def test_limits(read_columns, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(limits.LimitError):
        read_columns(build_xlsx(ROWS))
