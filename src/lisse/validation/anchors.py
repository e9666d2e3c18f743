"""An anchor graph (Liu et al., 2010): a few hundred cluster centers that summarize where the rows lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from lisse.arrays import Array, compute_squared_distances, find_distinct_rows

_ROWS_PER_ANCHOR, _MAX_ANCHORS, _ITERATION_COUNT = 4, 400, 4
_MIN_CLUSTER_SIZE = 3  # anchors are saved, so none may be a row
_NEIGHBOR_COUNT, _SHARPNESS = 3, 3
_DAMPING, _MIN_STEP_COUNT = 0.9, 2


@dataclass(frozen=True)
class AnchorGraph:
    anchors: Array  # (anchors, features)
    memberships: sparse.csr_array  # (rows, anchors); each row sums to 1
    masses: Array  # of the anchors, as fractions of the rows
    diffusion: Array  # (anchors, anchors): where a random walk from each anchor ends

    @classmethod
    def fit(cls, points: Array, rng: np.random.Generator) -> Self:
        anchors = _cluster(points, rng)
        distances = compute_squared_distances(points, anchors)
        count = min(_NEIGHBOR_COUNT, len(anchors))
        nearest = np.argsort(distances, 1)[:, : count + 1]
        excess = np.take_along_axis(distances, nearest, 1) - distances.min(1, keepdims=True)
        weights = np.exp(-_SHARPNESS * excess[:, :count] / (excess[:, -1:] + 1e-12))
        weights /= weights.sum(1, keepdims=True)
        memberships = sparse.csr_array(
            (weights.ravel(), nearest[:, :count].ravel(), np.arange(len(points) + 1) * count), distances.shape
        )
        sizes = memberships.sum(0).clip(min=1e-9)
        transition = (memberships.T @ memberships).toarray() / sizes[:, None]
        diffusion = (1 - _DAMPING) * np.linalg.solve(
            np.eye(len(anchors)) - _DAMPING * transition, np.linalg.matrix_power(transition, _MIN_STEP_COUNT)
        )
        return cls(anchors, memberships, sizes / len(points), diffusion)

    def compute_density(self, samples: sparse.csr_array) -> Array:
        """By anchor, each sample's density over that of all rows. A sample's weights sum to 1."""
        return np.asarray(((samples @ self.memberships).toarray() / self.masses) @ self.diffusion.T).clip(
            min=0
        )


def _cluster(points: Array, rng: np.random.Generator) -> Array:
    """A few iterations of k-means on the distinct points. Small clusters are dissolved."""
    points = points[np.sort(find_distinct_rows(points)[0])]
    centers = rng.permutation(points)[: np.clip(len(points) // _ROWS_PER_ANCHOR, 1, _MAX_ANCHORS)]
    for _ in range(_ITERATION_COUNT):
        nearest = compute_squared_distances(points, centers).argmin(1)
        members = sparse.csr_array((np.ones(len(points), points.dtype), (nearest, np.arange(len(points)))))
        sizes = members.sum(1)
        is_kept = sizes >= min(_MIN_CLUSTER_SIZE, sizes.max())
        centers = (members @ points)[is_kept] / sizes[is_kept, None]
    return centers
