"""`ColumnParser`: how the cells of one column become values. It is saved with a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lisse.arrays import NO_INDICES, Array
from lisse.cells.dates import DateFields, DateOrder, parse_date_fields
from lisse.cells.numbers import CLOCK, NO_UNIT, Quantities, parse_quantities, to_quantities
from lisse.cells.text import MISSING_MARKERS, normalize_category, normalize_text
from lisse.errors import InputError
from lisse.preprocessing.sources import Cells, format_cells, resolve_paths


class ColumnKind(StrEnum):
    NUMBER = "numbers"
    DATE = "dates"
    CATEGORY = "categories"
    EXACT_CATEGORY = "exact categories"  # case and spaces matter
    TEXT = "free text"
    IMAGE = "image paths"

    @property
    def is_embedded(self) -> bool:
        return self in (ColumnKind.TEXT, ColumnKind.IMAGE)


class ParsedCells(NamedTuple):
    values: Any  # an array of numbers, datetimes, texts or paths, or a `pd.Categorical`
    unparsable_indices: Array = NO_INDICES  # these cells are not empty, but their values are missing


@dataclass(frozen=True)
class ColumnParser:
    kind: ColumnKind
    decimal_mark: str = "."  # decides spellings such as 1,234
    unit: str = ""
    #: The factor for each spelling of the unit, such as 1000 for `k`. A cell with any other is unparsable.
    unit_factors: Mapping[str, float] = field(default_factory=dict)
    date_order: DateOrder | None = None
    latest_year: int = 2068  # that a year of two digits can mean

    def parse(self, cells: Cells, base_directory: Path = Path()) -> ParsedCells:
        """`base_directory` is that of relative image paths."""
        if self.kind == ColumnKind.NUMBER:
            if is_numeric_series(cells) and self.unit_factors.get("", 1) == 1:
                return ParsedCells(get_numbers(cells))
            return self.convert_quantities(read_quantities(cells, self.decimal_mark))
        if self.kind == ColumnKind.DATE:
            if isinstance(cells, pd.Series) and cells.dtype.kind == "M":
                return ParsedCells(pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy("M8[us]"))
            return self.convert_dates(parse_date_fields(format_cells(cells)))
        codes, distinct = _factorize(cells)
        if self.kind == ColumnKind.EXACT_CATEGORY:
            return ParsedCells(pd.Categorical([None if c in MISSING_MARKERS else c for c in distinct])[codes])
        if self.kind == ColumnKind.IMAGE:
            paths = np.array([None if c.strip() in MISSING_MARKERS else c.strip() for c in distinct], object)
            return ParsedCells(resolve_paths(paths, base_directory)[codes])
        # Half an emoji, as truncated JSON leaves it, would stop a tokenizer.
        texts = [normalize_text(cell.encode(errors="replace").decode()) for cell in distinct]
        if self.kind == ColumnKind.TEXT:
            return ParsedCells(np.array([None if t in MISSING_MARKERS else t for t in texts], object)[codes])
        keys = [None if text in MISSING_MARKERS else normalize_category(text) for text in texts]
        return ParsedCells(pd.Categorical(keys)[codes])

    def convert_quantities(self, quantities: Quantities) -> ParsedCells:
        values, is_unparsable = quantities.values.astype(np.float64), quantities.is_unparsable.copy()
        for unit, indices in quantities.indices_by_unit.items():
            factor = self.unit_factors.get(unit.key, 1 if unit == NO_UNIT else np.nan)
            if factor != 1:
                values[indices] *= factor
                is_unparsable[indices] = np.isnan(factor)
        return ParsedCells(values, np.flatnonzero(is_unparsable))

    def convert_dates(self, fields: DateFields) -> ParsedCells:
        values = fields.to_datetime(self.date_order, self.latest_year)
        return ParsedCells(values, np.flatnonzero(fields.is_unparsable | (fields.is_date & np.isnat(values))))

    def describe_unparsable(self, column_name: str, count: int, example: str) -> str:
        return (
            f"Column {column_name!r} holds {self.kind}; read as missing: {count:,} of its cells, "
            f"such as {normalize_text(example)[:40]!r}."
        )


def is_numeric_series(cells: Cells) -> bool:
    return isinstance(cells, pd.Series) and cells.dtype.kind in "biuf"


def read_quantities(cells: Cells, decimal_mark: str | None) -> Quantities:
    if is_numeric_series(cells):
        return to_quantities(get_numbers(cells), NO_UNIT)
    if isinstance(cells, pd.Series) and cells.dtype.kind == "m":
        return to_quantities(get_numbers(cells.dt.total_seconds()), CLOCK)
    return parse_quantities(format_cells(cells), decimal_mark)


def get_numbers(series: Any) -> Array:
    """The values of a numeric series, without a copy if NumPy can hold them."""
    is_native = isinstance(series.dtype, np.dtype)
    values: Array = series.to_numpy() if is_native else series.to_numpy(np.float64, na_value=np.nan)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(f"Column {series.name!r} contains infinity. Replace it with a number or NaN.")
    return values


def _factorize(cells: Cells) -> tuple[Array, Sequence[str]]:
    """Each cell's index among the distinct spellings, so that slow steps are not repeated per row."""
    if isinstance(cells, pd.Series):
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        return codes, format_cells(pd.Series(distinct))
    codes, spellings = pd.factorize(np.array(cells, dtype=object))
    return codes, spellings.tolist()
