"""Poisson learning and PoissonMBO (Calder, Cook, Thorpe and Slepčev, 2020), as baselines.

`y` holds class indices, and -1 in unlabeled rows. The class proportions are those of the labels.
"""

import numpy as np
from scipy import sparse

ITERATION_COUNT, OUTER_COUNT, INNER_COUNT, VOLUME_ITERATION_COUNT = 300, 20, 40, 30


def build_weights(distances):
    """From the distances to each row's neighbors, symmetric Gaussian weights, scaled by the farthest."""
    weights = sparse.csr_array(distances, dtype=np.float32, copy=True)
    squares = weights.data.reshape(weights.shape[0], -1) ** 2
    weights.data = np.exp(-4 * squares / (squares.max(1, keepdims=True) + 1e-12)).ravel()
    return (weights + weights.T) / 2


def compute_sources(y):
    indicators = (y[:, None] == np.arange(y.max() + 1)).astype(np.float32)
    proportions = indicators[y >= 0].mean(0)
    return (indicators - proportions) * (y >= 0)[:, None], proportions


def learn_poisson(weights, y):
    """Class scores u with L u = the sources, by Jacobi iteration."""
    sources, degrees = compute_sources(y)[0], weights.sum(1)[:, None]
    scores = np.zeros_like(sources)
    for _ in range(ITERATION_COUNT):
        scores = (weights @ scores + sources) / degrees
    return scores


def refine_with_mbo(weights, y, scores):
    """Class indicators, by threshold dynamics under a constraint on the classes' volumes."""
    (sources, proportions), degrees = compute_sources(y), weights.sum(1)[:, None]
    identity, factors = np.eye(len(proportions), dtype=np.float32), np.ones(len(proportions), np.float32)
    indicators = identity[scores.argmax(1)]
    for _ in range(OUTER_COUNT):
        for _ in range(INNER_COUNT):
            indicators = indicators + (weights @ indicators - degrees * indicators + sources) / degrees.max()
        for _ in range(VOLUME_ITERATION_COUNT):
            volumes = np.bincount((indicators * factors).argmax(1), minlength=len(factors)) / len(y)
            factors = (factors + proportions - volumes).clip(0.5, 2).astype(np.float32)
        indicators = identity[(indicators * factors).argmax(1)]
    return indicators
