"""Duplicates and near duplicates among the labeled rows, which must share a fold."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lisse.arrays import Array
from lisse.ensemble.split import TrainingSplit
from lisse.ensemble.tasks import Task
from lisse.geometry import find_nearest_neighbors
from lisse.preprocessing.groups import compute_match_p_value

_NEIGHBOR_COUNT, _MAX_ROUNDS = 32, 4
_MIN_UNLABELED_COUNT, _MAX_UNLABELED_COUNT = 20, 2_000
_MAX_P_VALUE, _MAX_RATE_RATIO = 1e-3, 1 / 3
_COPY_RADIUS = 0.01  # relative to the root mean squared distance from the center
_MAX_GROUP_FRACTION = 0.15  # of the labels; a larger group is a region of the data, unless it holds copies
_RADIUS_QUANTILES = np.linspace(0, 1, 41)


def merge_near_duplicates(task: Task, split: TrainingSplit, points: torch.Tensor) -> TrainingSplit:
    """`split` with one group for labeled rows that lie nearer to each other than unlabeled rows lie to them.

    A validation row then is as far from its training rows as a row to predict is. Audit rows already are,
    unless their labels were copied to their duplicates.
    """
    labeled = split.labeled_indices[~split.is_audit[split.labeled_indices]]
    if np.count_nonzero(labeled < len(split.folds)) < 2:
        return split
    space = _Space(split, points)
    if space.are_near_labels(points[torch.from_numpy(split.is_audit)], labeled):
        labeled = split.labeled_indices
    validated, copy_radius = labeled[labeled < len(split.folds)], space.copy_radius
    distances, neighbors = space.find_neighbors(points[validated], labeled, _NEIGHBOR_COUNT)
    reference = space.compute_reference(labeled)
    groups, radius = split.groups, -1.0

    def merge(radius: float) -> Array:
        rows, columns = np.nonzero(distances <= radius)
        links = (
            np.ones(len(rows), bool),
            (split.groups[validated[rows]], split.groups[neighbors[rows, columns]]),
        )
        return np.asarray(
            connected_components(sparse.coo_array(links, (len(groups),) * 2), False)[1][split.groups]
        )

    if len(reference) < _MIN_UNLABELED_COUNT:
        # A table with few distinct rows repeats them by chance.
        if len(np.unique(merge(copy_radius)[labeled])) >= min(len(labeled) / 5, _MIN_UNLABELED_COUNT):
            groups, radius = merge(copy_radius), copy_radius
    else:
        for _ in range(_MAX_ROUNDS):
            outside = np.where(groups[neighbors] == groups[validated, None], np.inf, distances).min(1)
            nearest = np.full(len(groups), np.inf)
            np.minimum.at(nearest, groups[validated], outside)
            for candidate in _rank_radii(nearest[np.unique(groups[validated])], reference, copy_radius):
                merged = merge(candidate)
                largest = int(np.bincount(merged[labeled]).max())
                if candidate <= copy_radius or largest <= max(
                    _MAX_GROUP_FRACTION * len(labeled), int(np.bincount(groups[labeled]).max())
                ):
                    groups, radius = merged, candidate
                    break
            else:
                break
    if len(np.unique(groups[labeled])) == len(np.unique(split.groups[labeled])):
        return split
    near_fraction = float((reference <= radius).mean()) if len(reference) else 0.0
    return split.assign_folds(task, groups, max(split.seen_fraction, near_fraction))


def are_copies_of_labels(split: TrainingSplit, points: torch.Tensor, queries: torch.Tensor) -> bool:
    """Whether `queries` lie next to labeled rows far more often than unlabeled rows do."""
    return _Space(split, points).are_near_labels(queries, split.labeled_indices)


class _Space:
    def __init__(self, split: TrainingSplit, points: torch.Tensor) -> None:
        self._points, self._center = points, points.mean(0)
        self._unlabeled_points = points[split.unlabeled_indices[:_MAX_UNLABELED_COUNT]]
        self.copy_radius = _COPY_RADIUS * float(points.var(0, correction=0).sum().sqrt())

    def find_neighbors(self, queries: torch.Tensor, indices: Array, count: int) -> tuple[Array, Array]:
        squared_distances, neighbors = find_nearest_neighbors(
            queries - self._center, self._points[indices] - self._center, min(count, len(indices))
        )
        return squared_distances.sqrt().numpy(), indices[neighbors.numpy()]

    def compute_reference(self, labeled: Array) -> Array:
        """The distances from unlabeled rows to their nearest labeled one."""
        return self.find_neighbors(self._unlabeled_points, labeled, 1)[0][:, 0]

    def are_near_labels(self, queries: torch.Tensor, labeled: Array) -> bool:
        if not (len(queries) and len(self._unlabeled_points)):
            return False
        distances = self.find_neighbors(queries, labeled, 1)[0][:, 0]
        reference = self.compute_reference(labeled)
        radii = _rank_radii(distances, reference, self.copy_radius)
        # One copy among the queries may be chance.
        return any(_compute_p_values(distances, reference, np.array(radii)) < _MAX_P_VALUE)


def _rank_radii(nearest: Array, reference: Array, copy_radius: float) -> list[float]:
    """The radii within which groups have a neighbor significantly often, the most significant first."""
    if not len(finite := nearest[np.isfinite(nearest)]):
        return []
    radii = np.unique(
        np.r_[np.quantile(finite, _RADIUS_QUANTILES, method="higher").astype(float), 0].clip(copy_radius)
    )
    counts, reference_counts = ((values[:, None] <= radii).sum(0) for values in (nearest, reference))
    p_values = _compute_p_values(nearest, reference, radii)
    is_significant = (p_values < _MAX_P_VALUE) | ((radii == copy_radius) & (counts > 0))
    is_significant &= reference_counts / len(reference) <= _MAX_RATE_RATIO * counts / len(nearest)
    order = np.lexsort((-counts, p_values))
    return list(radii[order[is_significant[order]]])


def _compute_p_values(nearest: Array, reference: Array, radii: Array) -> Array:
    counts, reference_counts = ((values[:, None] <= radii).sum(0) for values in (nearest, reference))
    return np.asarray(compute_match_p_value(counts, len(nearest), reference_counts, len(reference)))
