"""Given labels that are probably wrong. Each function returns indices, the worst first."""

import numpy as np

from lisse.arrays import Array, Mask

_MAX_ISSUES = 50
_OUTLIER_FACTOR, _MAX_OUTLIER_FRACTION, _MIN_VALUE_COUNT = 8, 0.05, 10


def find_label_issues(probabilities: Array, y: Array) -> Array:
    """Labels that are ten times less likely than a class of which the model is sure.

    `probabilities` is out of fold, as (rows, groups, classes), and `y` is (rows, groups).
    """
    _, group_count, class_count = probabilities.shape
    best, given = probabilities.max(-1), np.take_along_axis(probabilities, y[..., None], -1)[..., 0]
    # A rare class is always unlikely, so its labels are compared with its other rows.
    classes = y + class_count * np.arange(group_count)
    typical = (np.bincount(classes.ravel(), given.ravel()) / np.bincount(classes.ravel()).clip(min=1))[
        classes
    ]
    is_issue = (best > 0.7) & (best > 10 * given) & (given < typical / 4)
    return _rank_issues((best / given).max(1, initial=0), is_issue.any(1))


def find_large_errors(errors: Array) -> Array:
    """Of standardized absolute errors. Eight times the median is over five standard deviations."""
    typical = np.median(errors) if len(errors) else 0
    return _rank_issues(errors, errors > max(_OUTLIER_FACTOR * typical, 1e-3))


def find_outlier_labels(y: Array) -> Array:
    """The few values that lie many times further out than any other, as after a mistyped digit.

    One of them would ruin every prediction. A long tail has no such gap, and is kept.

    >>> find_outlier_labels(np.array([np.nan, 5000, *range(40, 60)]))
    array([1])
    """
    rows = np.flatnonzero(~np.isnan(y))
    if len(rows) < _MIN_VALUE_COUNT:
        return rows[:0]
    distances = np.abs(y[rows] - np.median(y[rows]))
    furthest = np.argsort(-distances)[: 1 + max(1, int(_MAX_OUTLIER_FRACTION * len(rows)))]
    outer, inner = distances[furthest[:-1]], distances[furthest[1:]]
    gaps = np.flatnonzero((outer > _OUTLIER_FACTOR * inner) & (inner > 0))
    return np.asarray(rows[furthest[: gaps.max(initial=-1) + 1]])


def _rank_issues(severities: Array, is_issue: Mask) -> Array:
    indices = np.flatnonzero(is_issue)
    return indices[np.argsort(-severities[indices], kind="stable")][:_MAX_ISSUES]
