"""Whether a file's labels are classes, tags or quantities. The rules depend little on how many there are."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from lisse import limits
from lisse.arrays import Array
from lisse.cells.content import to_snake_case
from lisse.cells.numbers import NO_UNIT, parse_quantities
from lisse.cells.text import is_missing_value, normalize_text
from lisse.errors import InputError, format_option
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.inference import has_leading_zeros
from lisse.preprocessing.label_cells import LabelColumn
from lisse.preprocessing.preprocessor import Preprocessor
from lisse.preprocessing.tags import find_combined_cells
from lisse.preprocessing.units import are_alphanumeric_codes

TaskName = Literal["classify", "multilabel", "regress"]

_CODE_NAME = re.compile(r"(?<![a-z])(class|category|code|id|type|kind|cluster|group|segment|digit)$")
_QUANTITY_NAME = re.compile(
    r"(?<![a-z])(age|price|cost|salary|income|amount|count|quantity|qty|weight|height|length|duration|distance"
    r"|years|months|days|hours|minutes|sales|revenue|units|total)(?![a-z])|年龄|价格|数量"
)
_MAX_RATING_SPAN, _MAX_SMALL_CODE = 10, 30
_MIN_GRID_SIZE = 7
_MAX_COMPARED_ROWS = 2_000


class TaskChoice(NamedTuple):
    name: TaskName
    reason: str  # completes "because ..."
    is_overridable: bool = True  # another task would be plausible


def choose_task(
    column: LabelColumn, get_table: Callable[[], FeatureTable], decimal_mark: str | None = None
) -> TaskChoice:
    """`get_table` is called only if the labels alone do not decide."""
    cells = [cell for cell in column.counts if not is_missing_value(normalize_text(cell))]
    quantities = parse_quantities(cells)
    is_number = ~np.isnan(quantities.values)
    may_have_tags = not is_number.all() or (decimal_mark == "." and any("," in cell for cell in cells))
    if may_have_tags and (combined := find_combined_cells(column.counts, decimal_mark)):
        _check_tags_are_intended(column, combined)
        return TaskChoice("multilabel", "the labels are sets of tags")
    if is_number.sum() <= len(cells) / 2 or are_alphanumeric_codes(quantities):
        return TaskChoice("classify", "the labels are text", is_overridable=False)
    if has_leading_zeros(cells):
        return TaskChoice("classify", "the labels are codes with leading zeros")

    values, inverse = np.unique(quantities.values[is_number], return_inverse=True)
    counts = np.bincount(inverse, np.array([column.counts[cell] for cell in cells])[is_number])
    name, is_whole = to_snake_case(column.name), not (values % 1).any()
    if len(values) > limits.MAX_CLASSES:
        return TaskChoice("regress", "the labels are too many numbers to be classes")
    if len(values) <= 2 and (is_whole or counts.min() > 1):
        return TaskChoice("classify", "the labels are only two numbers")
    if is_whole and _CODE_NAME.search(name) and not _QUANTITY_NAME.search(name):
        return TaskChoice("classify", f"{column.name!r} is a name for classes")
    if _QUANTITY_NAME.fullmatch(re.split(r"[\W_]+", name.strip(" _)]"))[-1]):  # not price_range
        return TaskChoice("regress", f"{column.name!r} is a name for a quantity")
    if values[0] >= -_MAX_RATING_SPAN and values[-1] <= _MAX_RATING_SPAN and not (values % 0.5).any():
        return TaskChoice("classify", "the labels are small codes or ratings")
    # Few values occur only once, so further labels would seldom bring a new one (Good-Turing).
    is_saturated = bool((counts == 1).mean() <= 0.2 and counts.mean() >= 2.5)
    is_grid = len(values) >= _MIN_GRID_SIZE and np.ptp(values) <= 2 * len(values) * np.diff(values).min()
    if is_saturated and len(values) <= 10 and not is_grid:  # ages in steps of 5 are a grid
        return TaskChoice("classify", "the labels are a few numbers that repeat")
    if not is_whole:
        return TaskChoice("regress", "the labels are numbers with fractions")
    if quantities.indices_by_unit.keys() != {NO_UNIT}:
        return TaskChoice("regress", "the labels have a unit")
    if _are_class_codes(values, is_saturated) or _are_separated(
        column, get_table(), starts_at_one=values[0] in (0, 1)
    ):
        return TaskChoice("classify", "the labels are whole numbers that behave like class codes")
    return TaskChoice("regress", "the labels are whole numbers that behave like a quantity")


def _check_tags_are_intended(column: LabelColumn, combined_cells: Sequence[str]) -> None:
    combined_count = sum(column.counts[cell] for cell in combined_cells)
    if combined_count <= 2 and combined_count < sum(column.counts.values()) / 10:
        raise InputError(
            f"{column.describe_cells(combined_cells)}, but a single class in all other rows. Leave one class "
            f"there, or give {format_option('task', 'multilabel')} if a row may have several"
        )


def _are_class_codes(values: Array, is_saturated: bool) -> bool:
    """`values` are distinct, sorted whole numbers."""
    span = values[-1] - values[0]
    if span <= _MAX_RATING_SPAN or (-1 <= values[0] < _MAX_SMALL_CODE / 2 and values[-1] <= _MAX_SMALL_CODE):
        return True
    step = np.gcd.reduce(np.diff(values.clip(-(2.0**62), 2.0**62)).astype(np.int64))
    return bool(is_saturated and len(values) < 0.1 * span / max(step, 1))


def _are_separated(column: LabelColumn, table: FeatureTable, *, starts_at_one: bool) -> bool:
    """Whether rows with equal labels are alike, but not those with adjacent ones, as for a quantity."""
    labels = parse_quantities(column.cells).values
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(~np.isnan(labels)))[:_MAX_COMPARED_ROWS]
    order = np.argsort(labels[rows], kind="stable")
    steps = np.diff(labels[rows][order])
    is_dense = starts_at_one and np.nanmax(labels) <= 1.25 * (np.count_nonzero(steps) + 1) + 1
    preprocessor = Preprocessor.fit(table, rows, linear_range=1)
    if (steps == 0).sum() < 3 or not preprocessor.feature_count:
        return bool(is_dense)
    x = preprocessor.transform(table, rows)
    distances = np.linalg.norm(np.diff(x[order], axis=0), axis=1)
    equal, adjacent = distances[steps == 0], distances[steps > 0]
    unrelated_mean = np.linalg.norm(np.diff(x, axis=0), axis=1).mean()
    difference = adjacent.mean() - equal.mean()
    standard_error = distances.std() * np.sqrt(1 / len(equal) + 1 / len(adjacent))
    is_large = difference > (unrelated_mean - equal.mean()) / 2 or (
        is_dense and difference > equal.mean() / 2
    )
    return bool(is_large and difference > 3.5 * standard_error)
