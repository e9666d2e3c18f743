"""A linear classifier of texts from the embeddings of the class names. It sees no label.

It is a Gaussian mixture with one shared covariance, fitted by EM. The names only initialize it: a word lies
far from every text, so they show which cluster is which class, but not where the clusters end.
"""

import numpy as np
import torch
from scipy.special import softmax

from lisse.arrays import Array
from lisse.geometry import find_nearest_neighbors

_MAX_ROWS, _ITERATION_COUNT = 10_000, 40
_INITIAL_SHARPNESS = 2.0  # per standard deviation of the similarity to a name
_RIDGE = 0.1  # relative to the mean variance
# Smoothing the responsibilities over neighbors lets a boundary leave a dense region, as a rare class needs.
_NEIGHBOR_COUNT, _NEIGHBOR_WEIGHT = 10, 0.5
_INVERSE_TEMPERATURE = 0.25  # texts are not Gaussian, so the mixture's own probabilities are too extreme
_PRIOR_COUNT = 1e-3  # keeps a class without rows finite


def fit_name_mixture(x: Array, name_directions: Array) -> tuple[Array, Array]:
    """The weights, as (features, classes), and the biases.

    Args:
        x: the features of texts in random order, roughly centered.
        name_directions: (classes, features), each name's offset from the mean of the names.
    """
    x = x[:_MAX_ROWS].astype(np.float32)
    points = torch.from_numpy(x)
    neighbors = find_nearest_neighbors(points, points, min(_NEIGHBOR_COUNT, len(x)))[1].numpy()
    similarities = x @ name_directions.T
    similarities /= similarities.std(0) + 1e-12
    responsibilities = softmax(_INITIAL_SHARPNESS * similarities, 1).astype(np.float32)
    moments = (x.T @ x / len(x)).astype(np.float64)
    moments += (_RIDGE * moments.diagonal().mean() + 1e-12) * np.eye(len(moments))
    for _ in range(_ITERATION_COUNT):
        smoothed = sum(responsibilities[column] for column in neighbors.T) / neighbors.shape[1]
        responsibilities += _NEIGHBOR_WEIGHT * (smoothed - responsibilities)
        counts = responsibilities.sum(0) + _PRIOR_COUNT
        means, proportions = responsibilities.T @ x / counts[:, None], counts / counts.sum()
        weights = np.linalg.solve(moments - (means.T * proportions) @ means, means.T).astype(np.float32)
        biases = np.log(proportions) - (means * weights.T).sum(1) / 2
        responsibilities = softmax(x @ weights + biases, 1)
    return _INVERSE_TEMPERATURE * weights, _INVERSE_TEMPERATURE * biases
