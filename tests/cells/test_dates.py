import datetime
import random

import numpy as np
import pytest

from lisse.cells.dates import parse_date_fields

FORMATS = [
    ("%Y-%m-%d", None),
    ("%Y/%m/%d %H:%M", None),
    ("%Y-%m-%dT%H:%M:%S.%f%z", None),
    ("%d.%m.%Y %H:%M:%S", "dmy"),
    ("%d/%m/%y", "dmy"),
    ("%m/%d/%Y %I:%M %p", "mdy"),
    ("%m-%d-%y", "mdy"),
    ("%y/%m/%d", "ymd"),
    ("%d %b %Y", None),
    ("%d-%b-%y", None),
    ("%B %d, %Y", None),
    ("%a, %d %b %Y %H:%M:%S %z", None),
    ("%Y年%m月%d日", None),
    ("%Y年%m月%d日 %H:%M", None),
    ("%b-%y", None),
    ("%Y-%m", None),
    ("%m/%Y", None),
]


@pytest.mark.parametrize(("date_format", "expected_order"), FORMATS)
def test_dates_agree_with_strptime(date_format, expected_order):
    rng = random.Random(0)
    zones = [datetime.timezone(datetime.timedelta(minutes=30 * rng.randint(-20, 20))) for _ in range(200)]
    cells = [
        datetime.datetime.fromtimestamp(rng.uniform(1e5, 2e9), zone).strftime(date_format) for zone in zones
    ]
    parsed = [datetime.datetime.strptime(cell, date_format) for cell in cells]
    expected = [
        (value - (value.utcoffset() or datetime.timedelta())).replace(tzinfo=None) for value in parsed
    ]
    fields = parse_date_fields(cells)
    assert fields.infer_order() == expected_order
    assert fields.to_datetime(expected_order, latest_year=2068).tolist() == expected


def test_impossible_dates_are_missing():
    cells = ["2023-02-29", "2024-13-01", "31/04/2024", "2024-01-00", "soon"]
    assert np.isnat(parse_date_fields(cells).to_datetime("dmy", 2068)).all()


def test_only_dates_that_another_order_would_change_are_ambiguous():
    cells = ["01/01/2024", "01/02/2024", "25/02/2024", "2024-01-02", "2 Jan 2024"]
    assert parse_date_fields(cells).find_ambiguous().tolist() == [1]


def test_two_digit_years_that_may_come_first_show_no_order():
    fields = parse_date_fields([f"24/03/{day:02}" for day in range(1, 20)])
    assert fields.infer_order() is None
    assert len(fields.find_ambiguous()) == 19


def test_a_third_field_that_spans_more_than_the_first_may_be_the_day():
    cells = [f"{10 + index % 15}/03/{1 + index % 28:02}" for index in range(100)]
    assert parse_date_fields(cells).infer_order() is None
