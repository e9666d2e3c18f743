"""What a column holds: numbers, dates, categories, text or images, or why it is not a feature."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.cells.content import (
    are_email_addresses,
    are_image_paths,
    is_free_text,
    sample_evenly,
    to_snake_case,
)
from lisse.cells.dates import is_date, parse_date_fields
from lisse.cells.numbers import Quantities, is_number, parse_plain_numbers, parse_quantities
from lisse.cells.text import is_missing_value, normalize_category, normalize_text
from lisse.preprocessing.conventions import Evidence, infer_latest_year, inspect_dates, inspect_numbers
from lisse.preprocessing.dropped import DropReason
from lisse.preprocessing.parsers import ColumnKind, ColumnParser, ParsedCells, read_quantities
from lisse.preprocessing.sources import Cells, format_cells
from lisse.preprocessing.units import add_unit_factors, are_alphanumeric_codes

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(
    r"(^|[\W_])(#|no|nr|num|number|key|row|idx)\.?$|^(index|unnamed: 0|__index_level_0__)$", re.IGNORECASE
)
_MEASUREMENT_NAME = re.compile(r"(?<![a-z])(year|month|week|day|hour|time|age|temp(erature)?|price|size)s?$")
_ZERO_PADDED = re.compile(r"\0[ ']*0[0-9]+[ ']*\0")
_SAMPLE_SIZE, _MAX_SAMPLED_CELLS = 300, 10_000
_HEAD_SIZE = 64  # rows that rule out most tests before the whole column is scanned


class InferredColumn(NamedTuple):
    parser: ColumnParser
    parsed: ParsedCells
    evidence: Evidence | None = None  # for numbers and dates in text


def infer_column(
    name: str, cells: Cells, decimal_mark: str | None, base_directory: Path, *, has_name: bool = True
) -> InferredColumn | DropReason:
    """The parser's conventions are provisional. Without `has_name`, a numeric series is never an ID."""
    column = (
        _infer_typed(name, cells) if isinstance(cells, pd.Series) else _infer_text(name, cells, decimal_mark)
    )
    if column is None or _has_too_many_words(column.parsed):
        return _infer_categories(name, cells, base_directory)
    values = column.parsed.values
    is_present = pd.notna(values)
    if not is_present.any():
        return DropReason.EMPTY
    if is_present.all() and all((part == values[0]).all() for part in (values[:_HEAD_SIZE], values)):
        return DropReason.CONSTANT
    if has_name and column.parser.kind == ColumnKind.NUMBER and not column.parser.unit:
        present = values[is_present]
        if all((part % 1 == 0).all() for part in (present[:_HEAD_SIZE], present)):
            # A numeric series, or a name such as year, states that the values are a measurement.
            by_name_only = isinstance(cells, pd.Series) or bool(_MEASUREMENT_NAME.search(to_snake_case(name)))
            if _is_row_id(name, present, by_name_only=by_name_only):
                return DropReason.ROW_ID
            is_padded = not isinstance(cells, pd.Series) and has_leading_zeros(cells)
            if is_id_name(name) or is_padded:  # codes have no order
                return _infer_categories(name, cells, base_directory)
    return column


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def infer_numbers(
    name: str, cells: Cells, quantities: Quantities, decimal_mark: str | None
) -> InferredColumn:
    """`quantities` are `cells`, parsed with `decimal_mark`."""
    parser = add_unit_factors(ColumnParser(ColumnKind.NUMBER, decimal_mark or "."), name, quantities)
    return InferredColumn(parser, parser.convert_quantities(quantities), inspect_numbers(quantities, cells))


def sample_distinct(cells: Sequence[str]) -> list[str]:
    """Distinct normalized values from the whole length of the column."""
    texts = map(normalize_text, sample_evenly(list(dict.fromkeys(cells)), _SAMPLE_SIZE))
    return [text for text in texts if not is_missing_value(text)]


def has_leading_zeros(cells: Sequence[str]) -> bool:
    return bool(_ZERO_PADDED.search("\0".join(["", *cells, ""])))


def _infer_typed(name: str, series: "pd.Series[Any]") -> InferredColumn | None:
    if series.dtype.kind == "m":
        return infer_numbers(name, series, read_quantities(series, "."), ".")._replace(evidence=None)
    if series.dtype.kind == "M":
        parser = ColumnParser(ColumnKind.DATE, latest_year=infer_latest_year(name, None, None))
    elif series.dtype.kind in "iuf":
        parser = ColumnParser(ColumnKind.NUMBER)
    elif isinstance(series.dtype, pd.CategoricalDtype):
        categories = format_cells(pd.Series(series.cat.categories))
        is_exact = len(set(map(normalize_category, categories))) < len(categories)
        parser = ColumnParser(ColumnKind.EXACT_CATEGORY if is_exact else ColumnKind.CATEGORY)
    else:
        parser = ColumnParser(ColumnKind.IMAGE if series.dtype == object else ColumnKind.CATEGORY)
    return InferredColumn(parser, parser.parse(series))


def _infer_text(name: str, cells: Sequence[str], decimal_mark: str | None) -> InferredColumn | None:
    """None unless the column holds numbers or dates."""
    if quantities := parse_plain_numbers(cells, decimal_mark):
        return infer_numbers(name, cells, quantities, decimal_mark)
    sample = sample_evenly(
        sample_distinct(sample_evenly(list(filter(None, cells)), _MAX_SAMPLED_CELLS))
        or sample_distinct(cells)
    )
    if are_image_paths(sample):
        return None
    if sum(map(is_date, sample)) > len(sample) / 2:
        fields = parse_date_fields(cells)
        evidence = inspect_dates(fields, cells)
        parser = ColumnParser(ColumnKind.DATE, date_order=fields.infer_order())
        parser = replace(parser, latest_year=infer_latest_year(name, fields, parser.date_order))
        return InferredColumn(parser, parser.convert_dates(fields), evidence)
    if sum(map(is_number, sample)) > len(sample) / 2:
        quantities = parse_quantities(cells, decimal_mark)
        return (
            None
            if are_alphanumeric_codes(quantities)
            else infer_numbers(name, cells, quantities, decimal_mark)
        )
    return None


def _has_too_many_words(parsed: ParsedCells) -> bool:
    if not (word_count := len(parsed.unparsable_indices)):
        return False
    present = parsed.values[pd.notna(parsed.values)]
    # Among a few values, as in 2, 4, "more", the word is one more category.
    max_fraction = 0.5 if len(pd.unique(present)) > 10 else 0.05
    return word_count > max_fraction * (len(present) + word_count)


def _is_row_id(name: str, integers: Array, *, by_name_only: bool) -> bool:
    count = len(integers)
    if any(len(pd.unique(part)) < len(part) for part in (integers[:_HEAD_SIZE], integers)):
        return False
    if is_id_name(name) or _COUNTER_NAME.search(name):
        return True
    integers = integers.astype(np.float64)
    span = np.ptp(integers) + 1
    is_sorted = abs(np.sign(np.diff(integers)).sum()) == count - 1
    # Row numbers after a shuffle or a filter are too close together to be distinct by chance.
    is_dense = (count >= 10 and span == count) or (count >= 20 and is_sorted and span <= 10 * count)
    return not by_name_only and bool(is_dense or count * count > 40 * span)


def _infer_categories(name: str, cells: Cells, base_directory: Path) -> InferredColumn | DropReason:
    parser = ColumnParser(ColumnKind.CATEGORY)
    parsed = parser.parse(cells)
    categories, present_count = parsed.values.categories, int((parsed.values.codes >= 0).sum())
    if not present_count:
        return DropReason.EMPTY
    if len(categories) == 1 and present_count == len(cells):
        return DropReason.CONSTANT
    is_high_cardinality = len(categories) > present_count / 2 and (
        len(categories) > 20 or len(categories) == len(cells)
    )
    has_many = is_high_cardinality or len(categories) > 100
    sample = sample_distinct(format_cells(cells)) if has_many or len(categories) > 20 else []
    is_text = has_many and not is_id_name(name) and is_free_text(name, sample, is_high_cardinality)
    if is_text or are_image_paths(sample):
        parser = ColumnParser(ColumnKind.TEXT if is_text else ColumnKind.IMAGE)
        return InferredColumn(parser, parser.parse(cells, base_directory))
    first_categories = categories[:1000].tolist()
    is_long = np.mean([key.count(" ") >= 3 or len(key) > 40 for key in first_categories]) > 0.5
    if is_high_cardinality or (is_long and has_many):
        return DropReason.ROW_ID if is_id_name(name) else DropReason.HIGH_CARDINALITY
    if are_email_addresses(sample_evenly(first_categories)):
        return DropReason.EMAIL_ADDRESS
    return InferredColumn(parser, parsed)
