"""A permutation test of whether labeled rows are a random sample of all rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from lisse.arrays import Array
from lisse.validation.anchors import AnchorGraph

#: How often random labels are taken for unrepresentative ones.
SIGNIFICANCE = 0.03
_PERMUTATION_COUNT, _MAX_SAMPLE_SIZE = 999, 1_000
_MIN_DEVIATION_FRACTION = 0.05  # of a feature's range, or a rare category would dominate the maximum


@dataclass(frozen=True)
class PermutedSample:
    """A weighted sample of the rows of `graph`, and after it random samples with the same weights."""

    graph: AnchorGraph
    samples: sparse.csr_array  # (1 + permutations, rows)

    @classmethod
    def draw(
        cls, graph: AnchorGraph, indices: Array, weights: Array, population: Array, rng: np.random.Generator
    ) -> Self:
        """`population` includes `indices`."""
        indices, weights = indices[:_MAX_SAMPLE_SIZE], weights[:_MAX_SAMPLE_SIZE]
        drawn = [indices, *(rng.choice(population, len(indices), False) for _ in range(_PERMUTATION_COUNT))]
        arrays = np.tile(weights / weights.sum(), len(drawn)), np.concatenate(drawn)
        row_starts = np.arange(len(drawn) + 1) * len(indices)
        return cls(graph, sparse.csr_array((*arrays, row_starts), (len(drawn), graph.memberships.shape[0])))

    @cached_property
    def root_densities(self) -> Array:
        """(samples, anchors). The square root of a count has a constant variance."""
        return np.asarray(np.sqrt(self.graph.compute_density(self.samples)))

    def compute_deficits(self, baseline: float = 1.0) -> Array:
        """(samples, anchors): how far the density is below `baseline`, in standard deviations."""
        roots = self.root_densities
        return np.asarray((baseline**0.5 * roots[1:].mean(0) - roots) / (roots[1:].std(0) + 1e-6))

    def measure_gaps(self, deficits: Array) -> Array:
        """For each sample, a statistic of its regions with too few rows."""
        return np.asarray(np.square(np.maximum(deficits - 1, 0)) @ self.graph.masses)

    def compute_p_value(self, feature_sets: list[Array]) -> float:
        """Of the most extreme among the densities and the means of each set of (rows, features)."""
        deficits = self.compute_deficits()
        statistics = [self.measure_gaps(deficits), np.square(deficits) @ self.graph.masses]
        for features in feature_sets:
            means = self.samples @ features
            scale = features.std(0) + _MIN_DEVIATION_FRACTION * np.ptp(features, axis=0) + 1e-9
            squares = np.square((means - means[1:].mean(0)) / scale)
            statistics += [squares.max(1), squares.sum(1)]
        ranks = np.min([np.searchsorted(np.sort(row), row, "right") for row in -np.round(statistics, 12)], 0)
        return float((ranks <= ranks[0]).mean())
