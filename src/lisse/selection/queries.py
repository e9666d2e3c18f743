"""The rows whose labels would teach the model most."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist

from lisse.arrays import NO_INDICES, Array, Mask, compute_squared_distances

MAX_QUERY_COUNT = 2_000
EXPLORATION_FRACTION = 0.1
_ROUNDING_ERROR = 1e-12
_CHUNK_SIZE, _BANDWIDTH_SAMPLE_SIZE = 2_000, 500
_UNCERTAINTY_EXPONENT = 4
# The part of the similarity that needs no path in the graph, whose walks stay local in few dimensions.
_EUCLIDEAN_FRACTION = 0.1


@dataclass(frozen=True)
class RowKernel:
    """Rows are similar if they are near each other, and random walks from them overlap.

    So a label does not cover a nearby cluster, however small, that a gap separates from it.
    """

    points: Array
    diffusion_map: Array

    def compute_distances(self, first: Array, second: Array) -> Array:
        """Between two lists of row indices: squared, relative to their median, and 0 for equal rows."""
        points = (self.points[indices].astype(np.float64) for indices in (first, second))
        distances: Array = np.divide(compute_squared_distances(*points), self._bandwidth, dtype=np.float32)
        distances[distances <= _ROUNDING_ERROR] = 0
        return distances

    def compute_similarities(self, first: Array, second: Array) -> Array:
        """1 for equal rows."""
        gaussian = np.exp(-self.compute_distances(first, second))
        overlap = (self.diffusion_map[first] @ self.diffusion_map[second].T).clip(0, 1)
        overlap[gaussian == 1] = 1
        return np.asarray(gaussian * (1 + (1 - _EUCLIDEAN_FRACTION) * (overlap - 1)), np.float32)

    @cached_property
    def _bandwidth(self) -> float:
        sample = self.points[:: -(-len(self.points) // _BANDWIDTH_SAMPLE_SIZE)]
        distances = pdist(sample, "sqeuclidean")
        return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def select_query_rows(
    kernel: RowKernel,
    uncertainty: Array,
    is_covered: Mask,
    count: int = 20,
    exploration_fraction: float = EXPLORATION_FRACTION,
    candidate_count: int = 2_000,
) -> Array:
    """Row indices, best first, by kernel herding weighted by uncertainty (Bae et al., 2024).

    Args:
        uncertainty: from 0, for a row that may not be selected, to 1.
        is_covered: the rows that have or await a label.
        exploration_fraction: of the rows after the first labels, those drawn by their distance from them.
        candidate_count: the rows that are compared, drawn by uncertainty. The time grows with its square.
    """
    weights = np.where(is_covered, 0, uncertainty.astype(np.float64)) ** _UNCERTAINTY_EXPONENT
    if not count or not weights.any():
        return NO_INDICES
    rng, covered = np.random.default_rng(int(is_covered.sum())), np.flatnonzero(is_covered)
    candidates, weights = _draw_candidates(weights, max(candidate_count, 2 * count), rng)
    explored_count = int(exploration_fraction * count) if len(covered) else 0
    selected = _herd(kernel, candidates, weights, covered, count - explored_count)

    # Herding takes central rows, and would miss a class that is spread thinly around the others.
    chunks = _split(np.r_[covered, selected].astype(np.intp))
    distances = np.min([kernel.compute_distances(candidates, chunk).min(1) for chunk in chunks], 0)
    while len(selected) < count and (masses := weights * distances).any():
        selected.append(rng.choice(candidates, p=masses / masses.sum()))
        distances = np.minimum(distances, kernel.compute_distances(candidates, np.array(selected[-1:]))[:, 0])
    return np.array(selected, np.intp)


def _herd(kernel: RowKernel, candidates: Array, weights: Array, covered: Array, count: int) -> list[int]:
    """Each row is the one that most raises the candidates' weighted similarity to their nearest label.

    The most uncertain rows alone are mostly outliers and near duplicates.
    """
    similarities = kernel.compute_similarities(candidates, candidates)
    coverage = np.max(
        [kernel.compute_similarities(candidates, c).max(1, initial=0) for c in _split(covered)], 0
    )
    gains, selected = weights @ np.maximum(similarities - coverage[:, None], 0), list[int]()
    gains[coverage == 1] = -np.inf
    while len(selected) < count and gains[best := int(gains.argmax())] > -np.inf:
        selected.append(candidates[best])
        changed = np.flatnonzero(similarities[best] > coverage)
        old, new = coverage[changed, None], similarities[best, changed, None]
        gains -= weights[changed] @ (similarities[changed].clip(old, new) - old)
        gains[similarities[best] == 1], coverage[changed] = -np.inf, new[:, 0]
    return selected


def _split(indices: Array) -> list[Array]:
    return np.split(indices, range(_CHUNK_SIZE, len(indices), _CHUNK_SIZE))


def _draw_candidates(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Priority sampling (Duffield et al., 2007): rows, and weights for which sums over them are unbiased."""
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities, kind="stable")
    candidates = order[: min(count, np.count_nonzero(weights))]
    return candidates, np.maximum(weights[candidates], priorities[order[count]] if count < len(order) else 0)
