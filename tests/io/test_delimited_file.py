import csv
import gzip
import io
import random
import time

import pytest

from lisse import limits
from lisse.errors import InputError

HEADER = "width,depth,city,label\n"
ROWS = "1.5,20,Nîmes,yes\n2.25,35,Lyon,\n3.5,20,Nîmes,no\n4.75,41,Lyon,\n5.5,35,Lyon,\n6.5,20,Nîmes,\n"
CLEAN = HEADER + ROWS
VARIANTS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line ending": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": ROWS.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "no header": ROWS,
    "no header, a title": "Survey\n" + ROWS,
    "title": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey,,,\nExported,2024-01-31,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "group names": "Size,Size,Place,Result\n" + CLEAN,
    "merged header": "Size,,city,label\nwidth,depth,,\n" + ROWS,
    "units": HEADER + "cm,-,,\n" + ROWS,
    "total": CLEAN + "Total,171,,\n",
    "footnote": CLEAN + "Source: the spring survey of sizes,,,\n",
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,,\n") + "\n\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "header repeated": CLEAN.replace("no\n", "no\n" + HEADER),
    "labels omitted": CLEAN.replace(",\n", "\n"),
    "labels omitted, no header": ROWS.replace(",\n", "\n"),
    "extra separators": HEADER + ROWS.replace("\n", ",\n"),
    "numbers as names": "400,410,city,label\n" + ROWS,
    "NUL padding": CLEAN.replace("yes", "yes\0\0"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
}
INVALID = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "random bytes": (random.Random(0).randbytes(5000), "save the table as CSV"),
    "UTF-16 without a BOM": (CLEAN.encode("utf-16-le"), "as CSV in UTF-8"),
    "two encodings": ((CLEAN + ROWS * 20_000).encode() + ROWS.encode("cp1252"), "not all of the file"),
    "truncated gzip": (gzip.compress(CLEAN.encode())[:-12], "damaged"),
    "open quote": (CLEAN.replace("35,Lyon", '35,"Lyon'), "line 3 has a quote"),
    "open quote at the end": (CLEAN + '7.5,20,"Lyon,\n', "line 8 has a quote"),
    "unquoted comma": (CLEAN.replace("41,Lyon", "41,Lyon, FR"), "line 5 has 5 cells"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_has_the_same_cells(read_columns, variant):
    columns = read_columns(VARIANTS[variant]).values()
    actual = [[cell.strip().replace(",", ".") for cell in row] for row in zip(*columns, strict=True)]
    assert actual == [line.split(",") for line in ROWS.splitlines()]


@pytest.mark.parametrize("case", INVALID)
def test_error_names_its_cause(read_columns, case):
    content, message = INVALID[case]
    with pytest.raises(InputError, match=message):
        read_columns(content)


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_BYTES", 999), ("MAX_ROWS", 5), ("MAX_LINE_LENGTH", 9), ("MAX_COLUMNS", 3), ("MAX_CELLS", 20)],
)
def test_limits_apply_after_decompression(read_columns, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(limits.LimitError, match=f"limit is {value}"):
        read_columns(gzip.compress((HEADER + ROWS * 100).encode()))


def test_streamed_file_has_no_row_limit(read_row_numbers, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    assert read_row_numbers(HEADER + ROWS * 10_000, is_streamed=True) == list(range(2, 60_002))


def test_decimal_mark_comes_from_the_cells_or_the_option(open_content):
    assert open_content("x;label\n1,25;a\n2;\n").decimal_mark == ","
    assert open_content("x;label\n1,250;a\n2;\n").decimal_mark is None
    assert open_content("x;label\n1,25;a\n2;\n", decimal_mark=".").decimal_mark == "."


@pytest.mark.parametrize("cell_format", ["{:.4f}", "${:.2f}", "item {:.0f}"])
def test_wide_file_opens_quickly(open_content, cell_format):
    generator = random.Random(0)
    rows = [",".join(cell_format.format(generator.uniform(0, 999)) for _ in range(5000)) for _ in range(30)]
    content = "\n".join([",".join(f"x{index}" for index in range(5000)), *rows * 10])
    open_content(CLEAN)  # imports the reader
    start = time.process_time()
    table_file = open_content(content)
    assert time.process_time() - start < 3  # ten times the usual figure, for slow machines
    assert table_file.column_names[-1] == "x4999"


def test_output_keeps_cells_and_lines(rewrite):
    assert rewrite(
        'Title\r\n\r\nx,"code","label"\r\n1.50,007,"a, b"\n\n2e0,"two\r\n""lines""",NA\r\n3,007, C \r\n4,007'
    ) == (
        'Title\r\n\r\nx,"code","label","label_predicted","label_confidence"\r\n1.50,007,"a, b","a, b",\n\n'
        '2e0,"two\r\n""lines""",NA,"a, b",0.750\r\n3,007, C , C ,\r\n4,007,,"a, b",0.750'
    )


@pytest.mark.parametrize("text", [" =1+1", "'=1+1'", "'=1+1", '" =1+1"'])
def test_text_does_not_become_a_formula(rewrite, open_content, text):
    content = f"x,{text}\n1.5,{text}\n2.5,\n3.5,z\n4.5,\n"
    output = rewrite(content, open_content(content).column_names[1])
    assert output.splitlines()[2] == f"2.5,,{text},0.750"
    assert ",=" not in output.replace('"', "")


def test_added_cells_precede_extra_separators(rewrite):
    assert rewrite("x,label\n1.5,a,\n2.5,,\n3.5,b,\n").splitlines()[1:3] == ["1.5,a,a,,", "2.5,,a,0.750,"]


def test_file_without_a_header_gets_none(rewrite):
    assert rewrite("1.5,a\n2.5,\n3.5,b\n", "column 2") == "1.5,a,a,\n2.5,,a,0.750\n3.5,b,b,\n"


def test_second_run_replaces_the_added_columns(rewrite):
    first = rewrite("x,label\n1.5,a\n2.5,\n3.5,b\n")
    assert rewrite(first) == first
    assert "2.5,b,b,\n" in rewrite(first.replace("2.5,,", "2.5,b,"))


def test_correction_is_kept_and_backed_up(rewrite):
    content = "x,label,label_predicted,label_confidence\n1.5,a,a,\n2.5,,c,0.6\n3.5,,b,0.9\n"
    assert rewrite(content, corrected_row_numbers={3}, backup_suffix="_old") == (
        "x,label,label_predicted,label_confidence,label_old\n1.5,a,a,,a\n2.5,,c,,c\n3.5,,a,0.750,b\n"
    )


def test_interval_has_the_decimal_mark_of_the_file(rewrite):
    assert rewrite("x;y\n1;1,50\n5;\n2;7,25\n", "y", is_regression=True) == (
        "x;y;y_predicted;y_low;y_high\n1;1,50;1,50;;\n5;;12,5;10,0;15,0\n2;7,25;7,25;;\n"
    )


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), ("@A1", "'@A1"), ("+cmd", "'+cmd"), ("-1", "-1"), ("+", "+"), ('a;"b"', '"a;""b"""')],
)
def test_class_from_another_file_is_quoted_and_escaped(rewrite, name, cell):
    assert rewrite("n;x\n1;2,5\n", predicted=name) == (
        f"n;x;label_predicted;label_confidence\n1;2,5;{cell};0,750\n"
    )


def test_file_that_changed_during_training_is_not_written(open_content, build_output):
    table_file = open_content("x,label\n1.5,a\n2.5,\n3.5,b\n")
    output = build_output(table_file)
    table_file.path.write_text("x,label\n0.5,\n1.5,a\n2.5,\n3.5,b\n")
    with pytest.raises(InputError, match="changed while"):
        table_file.write(io.BytesIO(), output)


@pytest.mark.parametrize("seed", range(40))
def test_random_cells_round_trip_through_the_csv_module(rewrite, seed):
    generator = random.Random(seed)
    dialect = {
        "delimiter": generator.choice(",;\t|"),
        "lineterminator": generator.choice(["\n", "\r\n"]),
        "quoting": generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }

    def draw_text():
        return "".join(generator.choices("ab猫 \"',;|\t\n=", k=generator.randint(0, 6)))

    first = "a" + draw_text()
    labels = [first, "", "z" + draw_text(), ""] * 8
    rows = [["note", "x", "label", "more"]]
    rows += [[draw_text(), str(generator.random()), label, draw_text()] for label in labels]
    content = io.StringIO()
    csv.writer(content, **dialect).writerows(rows)
    output = list(csv.reader(io.StringIO(rewrite(content.getvalue()), newline=""), **dialect))
    assert [row[:4] for row in output] == rows
    assert [row[4] for row in output[1:]] == [label or first for label in labels]
