"""Numbers on one scale, so that distances between rows are meaningful whatever the units were."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lisse.arrays import Array

#: The distance between two categories. A numeric column spans 2, without its tails.
CATEGORY_DISTANCE = 0.85
_TAIL_FRACTION = 0.001
_MAX_MAGNITUDE = 1e290  # so that sums stay finite where a file marks missing values with the largest float
_CLIP_MARGIN = 1.5  # in ranges: far values stay distinct, as they may be a rare class, but cannot dominate


@dataclass(frozen=True)
class RobustArcsinhScaler:
    """Each array has one entry per column. An affine map of a column does not change the result."""

    median: Array
    spread: Array
    low: Array
    high: Array
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, columns: Iterable[Array], linear_range: float) -> Self:
        """The map is nearly linear within `linear_range` mean absolute deviations, and logarithmic beyond."""
        fitted = [_fit_column(column[~np.isnan(column)], linear_range) for column in columns]
        return cls(*np.array(fitted).reshape(-1, 6).T.copy())

    def transform(self, values: Array) -> Array:
        """`values` is (rows, columns). A missing value becomes its column's median."""
        with np.errstate(over="ignore"):
            compressed = np.arcsinh(np.nan_to_num((values - self.median) / self.spread))
        scaled: Array = (compressed.clip(self.low, self.high) - self.mean) / self.scale
        return scaled


def _fit_column(values: Array, linear_range: float) -> tuple[float, ...]:
    values = np.sort(values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))
    if not len(values) or values[0] == values[-1]:
        return 0, 1, 0, 0, 0, 1
    median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
    # Winsorized, or one mistyped number would flatten all the others.
    spread = linear_range * _winsorize(np.sort(np.abs(values - median))).mean()
    compressed = _winsorize(np.arcsinh((values - median) / spread))
    low, high = compressed[0], compressed[-1]
    is_binary = ((compressed == low) | (compressed == high)).all()
    # By range and not by deviation: a pixel that is seldom lit must not outweigh the others.
    scale = (high - low) / (CATEGORY_DISTANCE if is_binary else 2)
    margin = _CLIP_MARGIN * (high - low)
    return median, spread, low - margin, high + margin, compressed.mean(), scale


def _winsorize(sorted_values: Array) -> Array:
    tail_count = int(np.ceil(_TAIL_FRACTION * (len(sorted_values) - 1)))
    low, high = sorted_values[tail_count], sorted_values[-1 - tail_count]
    return sorted_values.clip(low, high) if low < high else sorted_values
