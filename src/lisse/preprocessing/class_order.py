"""The positions of classes that may be ordered, such as ratings. Cross-validation decides if they are."""

import re
from collections.abc import Sequence

import numpy as np

from lisse.arrays import Array
from lisse.cells.text import normalize_class

_MIN_CLASSES, _MAX_CLASSES = 3, 32
# Levels are separated by commas, and synonyms by slashes.
_SCALES = [
    "none, very low/minimal, low/minor/mild, medium/moderate/mid/normal, high/major/severe, very "
    "high/urgent/critical",
    "very poor/very bad/terrible/awful, poor/bad, fair/ok/okay/average, good, very good/great, excellent",
    "strongly disagree, disagree, somewhat disagree, neutral/neither, somewhat agree, agree, strongly agree",
    "very negative, negative/neg, neutral/mixed, positive/pos, very positive",
    "very dissatisfied, dissatisfied/unsatisfied, neutral, satisfied, very satisfied",
    "never, rarely/seldom, sometimes, often, usually, always",
    "xs, s/small, m/medium, l/large, xl, xxl",
    "a, b, c, d, e, f, g",
]
_RANKS = [
    {word: rank for rank, level in enumerate(scale.split(", ")) for word in level.split("/")}
    for scale in _SCALES
]
_LEADING_NUMBER = re.compile(r"\D{0,12}?(-?\d{1,9}(?:\.\d+)?)")


def infer_class_values(class_names: Sequence[str]) -> Array | None:
    """
    >>> infer_class_values(["high", "low", "medium"]), infer_class_values(["1 star", "2 stars", "4 stars"])
    (array([2., 0., 1.]), array([1., 2., 4.]))
    """
    if not _MIN_CLASSES <= len(class_names) <= _MAX_CLASSES:
        return None
    keys = [normalize_class(name).replace("_", " ") for name in class_names]
    numbers = [float(match[1]) for match in map(_LEADING_NUMBER.match, keys) if match]
    scale_ranks = [[float(ranks[key]) for key in keys if key in ranks] for ranks in _RANKS]
    for candidate in (numbers, *scale_ranks):
        if len(set(candidate)) == len(keys):
            values = np.array(candidate, np.float64)
            is_even = (
                candidate is numbers and np.ptp(values) <= 2 * len(values) * np.diff(np.sort(values)).min()
            )
            return values if is_even else values.argsort().argsort().astype(np.float64)
    return None
