import random
from decimal import Decimal

import numpy as np
import pytest

from lisse.cells import patterns
from lisse.cells.numbers import parse_quantities


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_formatted_numbers_parse_to_the_nearest_float(seed, marks, monkeypatch):
    monkeypatch.setattr(patterns, "_CHUNK_SIZE", 37)
    rng = random.Random(seed)
    values = [Decimal(rng.randrange(10 ** rng.randint(1, 20))).scaleb(-rng.randint(0, 6)) for _ in range(300)]
    templates = rng.choices(["${}", "{} €", "-{}", "({})", " {} ", "{}-", "{} kg"], k=len(values))
    texts = [f"{value:,f}".translate(str.maketrans(",.", marks)) for value in values]
    cells = [template.format(text) for template, text in zip(templates, texts, strict=True)]
    expected = [float(-v if set(t) & set("-(") else v) for v, t in zip(values, templates, strict=True)]
    assert parse_quantities(cells, marks[1]).values.tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_pattern_path_agrees_with_float(seed):
    rng = np.random.default_rng(seed)
    expected = (rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300)).tolist()
    assert parse_quantities([*map(repr, expected), "word"]).values[:-1].tolist() == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("1 days 02:00:03.5", 93603.5),
        ("-1 day, 23:00:00", -3600),
        ("-0:00:30", -30),
        ("12:30 am", 1800),
        ("7 m2", 7),
    ],
)
def test_special_spellings(cell, expected):
    assert parse_quantities([cell]).values.tolist() == [expected]


@pytest.mark.parametrize("cell", ["1_000", "1:75", "1e999", "1,2,3", "(5", "9" * 400, "\ud800", "7 or 8"])
def test_other_cells_are_unparsable(cell):
    quantities = parse_quantities([cell, "", "2"])
    assert quantities.is_unparsable.tolist() == [True, False, False]
    np.testing.assert_array_equal(quantities.values, [np.nan, np.nan, 2])
