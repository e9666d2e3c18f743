"""How the spellings of a quantity in one column relate: 6.6k and 850, 37% and 37, 59:30 and 1:00:30."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from lisse.cells.content import to_snake_case
from lisse.cells.numbers import CLOCK, NO_UNIT, PERCENT, SHORT_CLOCK, Quantities, Unit
from lisse.preprocessing.parsers import ColumnParser

_MAGNITUDES = {
    "k": 1e3,
    "mn": 1e6,
    "mio": 1e6,
    "million": 1e6,
    "bn": 1e9,
    "billion": 1e9,
    "万": 1e4,
    "亿": 1e8,
}
_AMBIGUOUS_MAGNITUDES = {"m": 1e6, "b": 1e9, "t": 1e12}  # also meters, minutes, bytes and tons
_UNIT_LETTERS = frozenset("kmbshdwygltx")
_TEMPERATURE_NAME = re.compile(r"temp|kelvin")
_SECONDS_PER_HOUR = 3600


def are_alphanumeric_codes(quantities: Quantities) -> bool:
    """Such as the rooms 1, 1A and 2B, whose letters are not units."""
    units = quantities.indices_by_unit
    letters = {unit.key for unit in units if len(unit.key) == 1 and unit.key.isascii() and unit.key.isalpha()}
    if len(units) < 2 or len(letters) < len(units) - (NO_UNIT in units) or (quantities.values % 1 > 0).any():
        return False
    return (
        "a" in letters
        or (letters == {"b"} and NO_UNIT in units)
        or (len(letters) > 2 and not letters <= _UNIT_LETTERS)
    )


def add_unit_factors(
    parser: ColumnParser, column_name: str, quantities: Quantities, training_median: float | None = None
) -> ColumnParser:
    """`parser` with a factor for each further spelling of the column's unit. Existing factors are kept."""
    indices = quantities.indices_by_unit
    if not (parser.unit or indices.keys() - {NO_UNIT}):
        return parser
    medians = {unit: float(np.median(np.abs(quantities.values[rows]))) for unit, rows in indices.items()}
    magnitudes = _find_magnitudes(parser, column_name, medians)
    base_units = {
        unit: unit.currency.casefold() if unit in magnitudes else (CLOCK if unit == SHORT_CLOCK else unit).key
        for unit in indices
    }
    counts: Counter[str] = Counter()
    for unit, base_unit in base_units.items():
        counts[base_unit] += len(indices[unit]) * bool(base_unit)
    main_unit = parser.unit or max(counts, key=counts.__getitem__)
    factors = {unit.key: magnitudes.get(unit, 1.0) for unit in indices if base_units[unit] in ("", main_unit)}

    if main_unit == PERCENT.key:
        if not parser.unit and abs(training_median or 0) > 1:  # training had percentage points with no sign
            factors[PERCENT.key] = 100
        elif parser.unit or training_median is None:
            reference = medians.get(PERCENT) if training_median is None else abs(training_median)
            factors |= _choose_factor(NO_UNIT, 1 / 100, medians, reference)
    elif main_unit == CLOCK.key:
        reference = medians.get(CLOCK) if training_median is None else abs(training_median)
        factors |= _choose_factor(SHORT_CLOCK, 1 / 60, medians, reference)
        if training_median is None and _has_minutes_first(quantities, reference):
            factors[SHORT_CLOCK.key] = 1 / 60
    return replace(parser, unit=main_unit, unit_factors=factors | dict(parser.unit_factors))


def _has_minutes_first(quantities: Quantities, full_median: float | None) -> bool:
    """Whether two fields are minutes and seconds. `full_median` is that of the cells with three fields."""
    first_fields = quantities.values[quantities.indices_by_unit.get(SHORT_CLOCK, [])] // _SECONDS_PER_HOUR
    if full_median is None:
        return bool(24 < first_fields.max(initial=0) < 100)  # not times of day
    # The hours are written only where there are any.
    return bool(len(first_fields) and first_fields.max() < 60 and 1 <= full_median / _SECONDS_PER_HOUR < 4)


def _find_magnitudes(parser: ColumnParser, column_name: str, medians: dict[Unit, float]) -> dict[Unit, float]:
    if _TEMPERATURE_NAME.search(to_snake_case(column_name)):
        return {}
    suffixes = {unit.suffix.casefold() for unit in medians}
    has_context = (
        not suffixes.isdisjoint(_MAGNITUDES)
        or suffixes >= {"m", "b"}
        or any(unit.suffix == "M" or (unit.suffix == "B" and median % 1) for unit, median in medians.items())
        or any(factor >= 1e3 for factor in parser.unit_factors.values())
        or medians.get(NO_UNIT, 0) >= 1e4
    )
    return {
        unit: factor
        for unit in medians
        for suffix, factor in (_MAGNITUDES | _AMBIGUOUS_MAGNITUDES).items()
        if suffix == unit.suffix.casefold() and (suffix in _MAGNITUDES or has_context or unit.currency)
    }


def _choose_factor(
    unit: Unit, factor: float, medians: dict[Unit, float], reference: float | None
) -> dict[str, float]:
    """`factor` or 1, whichever brings the cells in `unit` nearer to `reference` on a log scale."""
    if not (reference and medians.get(unit)):
        return {}
    return {unit.key: factor if medians[unit] / reference > factor**-0.5 else 1.0}
