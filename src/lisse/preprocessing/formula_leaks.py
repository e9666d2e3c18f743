"""Columns that are formulas over the label and other columns. Unlike in `leaks`, they vary in all rows."""

__lazy_modules__ = ["sklearn.linear_model", "sklearn.model_selection"]

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

from lisse.arrays import Array, Mask
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.preprocessor import Preprocessor

_MIN_ROW_COUNT, _MAX_ROW_COUNT, _MAX_COLUMN_COUNT = 20, 1_000, 300
_MAX_RESIDUAL = 0.01  # as a fraction of the labels' median absolute deviation
_MAX_SHIFTED_COUNT = 3  # with more, the labeled rows themselves differ from the rest
_MAX_CORRELATION_RATIO = 0.3
_MIN_SHIFT_Z, _MIN_CONTRADICTION_Z = 4.0, 3.5


def drop_formula_leaks(
    table: FeatureTable, is_labeled: Mask, get_targets: Callable[[Array], Array]
) -> FeatureTable:
    """`get_targets` returns the given rows' labels as (rows, outputs): values, or class indicators."""
    rng = np.random.default_rng(0)
    labeled, unlabeled = (
        rng.permutation(np.flatnonzero(mask))[:_MAX_ROW_COUNT] for mask in (is_labeled, ~is_labeled)
    )
    if min(len(labeled), len(unlabeled)) < _MIN_ROW_COUNT or not 1 < len(table.columns) <= _MAX_COLUMN_COUNT:
        return table
    rows, targets = np.r_[labeled, unlabeled], get_targets(labeled).astype(np.float64)
    while targets.shape[1] == 1 and (name := _find_sum_with_label(table, rows, targets[:, 0])):
        table = table.drop({name: DroppedColumn(DropReason.FORMULA_OVER_LABEL)})
    names = _find_contradicted_columns(table, rows, targets)
    return table.drop(dict.fromkeys(names, DroppedColumn(DropReason.FORMULA_OVER_LABEL)))


def _find_sum_with_label(table: FeatureTable, rows: Array, labels: Array) -> str | None:
    """A column that is a linear function of the numeric label and other columns, such as price + tax.

    A spreadsheet counts an empty cell as 0, so the function also holds in unlabeled rows, with that label.
    """
    sample = {name: c.values[rows] for name, c in table.columns.items() if c.values.dtype.kind in "iuf"}
    sample = {name: np.nan_to_num(values.astype(np.float64)) for name, values in sample.items()}
    sample = {
        name: values for name, values in sample.items() if np.abs(values).max() < 1e100 and values.std()
    }
    count, deviation = len(labels), np.median(np.abs(labels - np.median(labels)))
    if not 2 <= len(sample) <= count - 5:
        return None
    x = np.stack([(values - values.mean()) / values.std() for values in sample.values()], 1)
    y = np.r_[labels, np.zeros(len(rows) - count)]
    coefficients = np.linalg.lstsq(x, y - y.mean())[0]
    if (x @ coefficients - y + y.mean()).std() >= _MAX_RESIDUAL * deviation:
        return None
    # Of the columns in the function, only the derived one tells labeled from unlabeled rows.
    return list(sample)[int(np.abs((x[:count].mean(0) - x[count:].mean(0)) * coefficients).argmax())]


def _find_contradicted_columns(table: FeatureTable, rows: Array, targets: Array) -> Iterator[str]:
    """Columns that imply a shift of the labels in the unlabeled rows, which the other columns rule out."""
    count = len(targets)
    features = {
        name: _compute_features(table, name, rows)
        for name, c in table.columns.items()
        if not c.parser.kind.is_embedded
    }
    shifted_names = [
        name for name, x in features.items() if _compute_shift_z(x[:count], x[count:]) > _MIN_SHIFT_Z
    ]
    others = [x for name, x in features.items() if name not in shifted_names]
    if not (others and 0 < len(shifted_names) <= _MAX_SHIFTED_COUNT):
        return
    by_others = _predict_targets(np.hstack(others), targets)
    for name in shifted_names:
        by_column = _predict_targets(features[name], targets)
        direction = by_column[count:].mean(0) - by_column[:count].mean(0)
        if _is_contradicted(by_column @ direction, by_others @ direction, count):
            yield name


def _is_contradicted(x: Array, y: Array, count: int) -> bool:
    """Whether `y` follows `x` within the first `count` rows, but neither in nor toward the other rows."""
    # A column that has merely drifted is as informative as before.
    if _correlate(x[count:], y[count:]) > _MAX_CORRELATION_RATIO * _correlate(x[:count], y[:count]):
        return False
    x_shift, y_shift = x[count:].mean() - x[:count].mean(), y[count:].mean() - y[:count].mean()
    x_centered, y_centered = x[:count] - x[:count].mean(), y[:count] - y[:count].mean()
    if not (squared_norm := x_centered @ x_centered):
        return False
    slope = x_centered @ y_centered / squared_norm
    variance = np.square(y_centered - slope * x_centered).sum() / (count - 2)
    shift_error = np.sqrt(
        variance * (1 / count + x_shift**2 / squared_norm) + y[count:].var() / len(y[count:])
    )
    expected_shift = slope * x_shift
    return bool(
        abs(y_shift) < expected_shift / 2 and expected_shift - y_shift > _MIN_CONTRADICTION_Z * shift_error
    )


def _correlate(x: Array, y: Array) -> float:
    return float(np.mean((x - x.mean()) * (y - y.mean())) / (x.std() * y.std() + 1e-12))


def _compute_features(table: FeatureTable, name: str, rows: Array) -> Array:
    column_table = FeatureTable(table.row_count, [name], {name: table.columns[name]})
    features = Preprocessor.fit(column_table, rows, linear_range=4).transform(column_table, rows)
    return features[:, :100] if isinstance(table.columns[name].values, pd.Categorical) else features


def _compute_shift_z(labeled: Array, unlabeled: Array) -> float:
    standard_errors = np.vstack([labeled, unlabeled]).std(0) * np.sqrt(1 / len(labeled) + 1 / len(unlabeled))
    return float((np.abs(labeled.mean(0) - unlabeled.mean(0)) / (standard_errors + 1e-12)).max(initial=0))


def _predict_targets(x: Array, targets: Array) -> Array:
    """Out of fold for the labeled rows, which come first."""
    model, count = RidgeCV(np.logspace(-2, 3, 6)), len(targets)
    labeled = cross_val_predict(model, x[:count], targets, cv=10).reshape(count, -1)
    unlabeled = model.fit(x[:count], targets).predict(x[count:]).reshape(len(x) - count, -1)
    return np.vstack([labeled, unlabeled])
