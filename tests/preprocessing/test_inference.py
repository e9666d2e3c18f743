import hashlib
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lisse import DropReason
from lisse.preprocessing.conventions import AmbiguousColumnError
from lisse.preprocessing.parsers import ColumnKind
from lisse.preprocessing.sources import resolve_paths

FIRST, LAST = ["Ana", "Bo", "Carl", "Dee", "Eva", "Finn"], ["Ito", "Juhl", "Kerr", "Lund", "Moss"]
PAIRS = [(first, last) for first in FIRST for last in LAST]


@pytest.fixture
def parse(infer):
    return lambda cells, name="x", **conventions: infer({name: cells}, **conventions).columns[name].values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\u00a0234,5", "1'000.25", "12,34,567"], [1234.5, 1000.25, 1234567]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["$1,200.50", "-$3", "($4.25)", "$-5"], [1200.5, -3, -4.25, -5]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["−1.5", "2.5-", "１２", "1e3", "'7'"], [-1.5, -2.5, 12, 1000, 7]),
        (["5.5 kg", "7kg"], [5.5, 7]),
        (["12:30 am", "1:00:01 PM", "08:15"], [1800, 46801, 29700]),
        (["1.5", "", "NA", " ?", "-", "None", "#DIV/0!", "inf", "2"], [1.5, *[np.nan] * 7, 2]),
        (["1.5", "", "inf", "2"], [1.5, np.nan, np.nan, 2]),
        (["6.6k", "850", "1.5M"], [6600, 850, 1.5e6]),
        (["$2.5m", "$900"], [2.5e6, 900]),
        (["8.5M", "603"], [8.5e6, 603]),
        (["1.2T", "3B", "500M"], [1.2e12, 3e9, 5e8]),
        (["2:10", "3:37", "1:02:03"], [130, 217, 3723]),
        (["65:00", "41:00"], [3900, 2460]),
        (["1.5万", "800"], [15000, 800]),
        (["1.8m", "1.75"], [1.8, 1.75]),
        (["37%", "41", "12.5%"], [0.37, 0.41, 0.125]),
        (["37%", "0.41", "12.5%"], [0.37, 0.41, 0.125]),
        (["59:30", "1:00:30"], [3570, 3630]),
        (["59:30", "41:00"], [3570, 2460]),
        (["08:15", "17:00:30"], [29700, 61230]),
        (["12V", "5V", "24"], [12, 5, 24]),
    ],
)
def test_numbers_are_read_as_a_person_reads_them(parse, cells, expected):
    np.testing.assert_allclose(parse(cells), expected, rtol=1e-15)


def test_kelvin_is_not_a_thousand(parse):
    assert parse(["300K", "295"], "temperature").tolist() == [300, 295]


@pytest.mark.parametrize(
    ("values", "expected_dtype"),
    [
        ([0.1, 2.7, -300.25, 1e20], np.float32),
        ([0.1, 0.1, 0.1, 0.3], np.float32),
        ([1700000000.5, 1700000003.5, 1700000001.5], np.float64),
        ([48.856611, 48.856614, 48.856619, 0], np.float64),
        ([1.5, 2.5, 1e300], np.float64),
        ([1e-60, 2e-60, 5e-60], np.float64),
    ],
)
def test_long_columns_are_float32_unless_that_loses_precision(parse, values, expected_dtype):
    actual = parse([repr(value) for value in values] * 4000, decimal_mark=".")
    assert actual.dtype == expected_dtype
    assert actual.tolist() == np.array(values * 4000, expected_dtype).tolist()


def test_an_ambiguous_number_follows_the_option_or_another_column(parse, infer):
    assert parse(["1,234", "999"], decimal_mark=",").tolist() == [1.234, 999]
    assert parse(["1.234", "999"], decimal_mark=",").tolist() == [1234, 999]
    assert parse(["1,234", "999"], decimal_mark=".").tolist() == [1234, 999]
    assert infer({"x": ["1,234", "999"], "z": ["0,5", "2"]}).columns["x"].values.tolist() == [1.234, 999]
    assert parse(["1.234", "5.678"]).tolist() == [1.234, 5.678]


@pytest.mark.parametrize("cells", [["1,234", "999"], ["1.234", "999"], ["1,234", "5,678"]])
def test_an_ambiguous_number_is_otherwise_an_error(parse, cells):
    with pytest.raises(AmbiguousColumnError, match="decimal_mark"):
        parse(cells)


@pytest.mark.parametrize("cell", ["about 7", "300 g"])
def test_an_unparsable_cell_among_numbers_is_missing_and_reported(infer, cell):
    table = infer({"x": [f"{i}.5 kg" for i in range(20)] + [cell]})
    assert np.isnan(table.columns["x"].values).tolist() == [False] * 20 + [True]
    assert repr(cell) in table.notes[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-03-25"],
        ["2024/02/01", "2024/03/25"],
        ["01/02/2024", "25/03/2024"],
        ["2/1/24", "3/25/24"],
        ["01.02.2024", "25.03.2024"],
        ["1 Feb 2024", "March 25, 2024"],
        ["2024-02-01T01:00:00+01:00", "25/03/2024 00:00"],
        ["2024年2月1日(木)", "2024年3月25日 0时00分00秒"],
        ["2024年2月1日", "2024年3月25日"],
    ],
)
def test_dates_are_read_as_a_person_reads_them(parse, cells):
    np.testing.assert_array_equal(parse([*cells, ""]), np.array(["2024-02-01", "2024-03-25", "NaT"], "M8[s]"))


@pytest.mark.parametrize(
    ("name", "years"),
    [("x", [1955, 1999, 2024]), ("expires", [2030, 2035]), ("born", [1945, 2001]), ("x", range(1940, 1960))],
)
def test_two_digit_years_get_the_plausible_century(parse, name, years):
    assert [date.year for date in parse([f"1/13/{year % 100:02}" for year in years], name).tolist()] == list(
        years
    )


@pytest.mark.parametrize(
    ("cells", "other_cells", "date_order", "expected"),
    [
        (["01/02/2024", "03/04/2024"], ["", ""], "dmy", "2024-02-01"),
        (["01/02/2024", "03/04/2024"], ["", ""], "mdy", "2024-01-02"),
        (["01/02/03", "04/05/06"], ["", ""], "ymd", "2001-02-03"),
        (["01/02/2024", "03/04/2024"], ["12/25/2024", "01/01/2024"], None, "2024-01-02"),
        (["01/02/2024", "25/04/2024"], ["12/25/2024", "01/01/2024"], "mdy", "2024-02-01"),
    ],
)
def test_the_date_order_comes_from_the_column_the_option_or_the_table(
    infer, cells, other_cells, date_order, expected
):
    assert infer({"x": cells, "z": other_cells}, date_order=date_order).columns["x"].values[
        0
    ] == np.datetime64(expected)


@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024"], ["01/02/2024", "25/01/2024", "01/25/2024"]])
def test_a_date_order_that_nothing_shows_is_an_error(parse, cells):
    with pytest.raises(AmbiguousColumnError, match="date_order"):
        parse(cells)


def test_categories_ignore_case_and_spaces_and_keep_none(parse):
    values = parse(["Red", " red ", "None", "?", "RED", "None"])
    assert values.categories.tolist() == ["none", "red"]
    assert values.codes.tolist() == [1, 1, 0, -1, 1, 0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("zip", ["02134", "10001"]),
        ("store_id", ["4", "9"]),
        ("store_id", [4, 9]),
        ("doors", ["2", "4", "more"]),
        ("room", ["1", "1A", "2", "2A"]),
        ("house", ["12B", "14", "221B"]),
        ("seat", ["12C", "12D", "14F"]),
    ],
)
def test_codes_are_categories(parse, name, cells):
    assert len(parse(cells * 5, name).categories) == len(cells)


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("row", range(1, 31), DropReason.ROW_ID),
        ("CustomerId", [9041, 17, 520], DropReason.ROW_ID),
        ("code", [f"A{i}" for i in range(30)], DropReason.HIGH_CARDINALITY),
        ("x", ["a@example.org", "b@example.org"] * 9, DropReason.EMAIL_ADDRESS),
        ("x", [3, 3, 3], DropReason.CONSTANT),
        ("x", ["", "NA"], DropReason.EMPTY),
        ("x", [np.nan, np.nan], DropReason.EMPTY),
    ],
)
def test_text_and_typed_columns_are_dropped_alike(infer, name, cells, expected, as_text):
    assert infer({name: [str(cell) if as_text else cell for cell in cells]}).dropped[name].reason == expected


@pytest.mark.parametrize("name", ["price", "acid", "paid"])
def test_whole_numbers_that_happen_to_differ_are_features(parse, name):
    prices = sorted(random.Random(0).sample(range(100_000), 100))
    assert parse([str(price) for price in prices], name).tolist() == prices


@pytest.mark.parametrize("values", [range(1, 31), random.Random(0).sample(range(30), 30), range(0, 90, 3)])
def test_row_numbers_are_recognized_by_their_values_only_in_text(infer, parse, values):
    assert infer({"n": list(map(str, values))}).dropped["n"].reason == DropReason.ROW_ID
    assert (
        parse(pd.Series(values), "n").tolist()
        == parse(list(map(str, values)), "year").tolist()
        == list(values)
    )


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", [f"it broke after {i} days" for i in range(30)], ColumnKind.TEXT),
        ("x", [f"等了{i}分钟才送到，菜都凉了" for i in range(30)], ColumnKind.TEXT),
        ("x", [f"Rain Delays The {a} {b} Final" for a, b in PAIRS], ColumnKind.TEXT),
        ("Product name", [f"{a} {b} Burger" for a, b in PAIRS], ColumnKind.TEXT),
        (
            "x",
            [f"{a} {b}" + " Deluxe Value Meal" * (i % 3 == 0) for i, (a, b) in enumerate(PAIRS)],
            ColumnKind.TEXT,
        ),
        ("item", [f"SKU-{i}" for i in range(30)], None),
        ("searchQuery", [f"{a} {b}".lower() for a, b in PAIRS], ColumnKind.TEXT),
        ("评论", [f"好吃{i}" for i in range(30)], ColumnKind.TEXT),
        ("x", [f"{i:03}.JPG" for i in range(30)], ColumnKind.IMAGE),
        ("x", [f"my holiday photos/day {i} at the sea.png" for i in range(30)], ColumnKind.IMAGE),
        ("x", ["would buy it again and again", "would not buy it again"] * 15, ColumnKind.CATEGORY),
        ("x", ["up.png", "down.png"] * 15, ColumnKind.CATEGORY),
        ("x", [f"{b}, Mr. {a} Lee" for a, b in PAIRS], None),
        ("x", [f"{i}.jpg" for i in range(30)] * 3, ColumnKind.IMAGE),
        ("applicant", [f"{a} Maria {b} Soto" for a, b in PAIRS], None),
        ("subject", [f"{a} {b}" for a, b in PAIRS], None),
        ("x", [f"{a} Soto {b} <{a.lower()}@example.org>" for a, b in PAIRS], None),
        ("x", [f"GB29 NWBK 6016 1331 92{i:02} 19" for i in range(30)], None),
        ("x", [f"{i} Main Street, Springfield, IL" for i in range(30)], None),
        ("x", [f"Mon Apr 06 22:19:{i:02} PDT 2009" for i in range(30)], None),
        ("x", [f"scans/the left knee of/patient {i}.dcm" for i in range(30)], None),
        ("Full name", [f"{a} Maria de {b}" for a, b in PAIRS], None),
        ("x", [a + b for a in "赵钱孙李周吴" for b in ["伟", "小芳", "娜", "秀英", "敏"]], None),
        ("content", [hashlib.sha256(bytes(i)).hexdigest() for i in range(30)], None),
        ("x", [f"{a}.{b}@a-rather-long-company-name.example.com" for a, b in PAIRS], None),
        ("x", [f"https://example.com/{i}.jpg" for i in range(30)], None),
    ],
)
def test_text_and_images_are_told_from_names_and_ids(infer, name, cells, expected):
    column = infer({name: cells}).columns.get(name)
    assert (column and column.parser.kind) == expected


def test_paths_are_relative_to_their_table_or_else_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tables/images/a.png", "images/a.png", "images/b.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    cells = np.array(["images\\a.png", None, "images/b.png"], object)
    assert resolve_paths(cells[:2], Path("tables")).tolist() == [Path("tables/images/a.png"), None]
    assert resolve_paths(cells, Path("tables"))[2] == Path("tables/images/b.png")
    assert resolve_paths(cells, Path("elsewhere"))[2] == Path("images/b.png")
