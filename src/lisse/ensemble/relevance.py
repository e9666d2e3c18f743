"""How much each feature says about the classes, for the members that cannot ignore a feature themselves."""

import numpy as np

from lisse.arrays import Array

_FLOOR = 0.5  # a feature may matter only together with others


def compute_feature_scales(x: Array, indicators: Array, weights: Array) -> Array:
    """A factor per feature, about 1 on average, that grows with the variance that the classes explain.

    Args:
        indicators: (rows, outputs), 1 for each row's classes.
    """
    centered = x - np.average(x, 0, weights)
    members = indicators.T * weights
    explained = (np.square(members @ centered) / members.sum(1, keepdims=True).clip(min=1e-12)).sum(0)
    ratios = explained / (weights @ np.square(centered) + 1e-9) + 1e-12
    return np.asarray(np.sqrt((ratios / ratios.mean() + _FLOOR) / (1 + _FLOOR)), x.dtype)
