"""Rows unlike every labeled one: those far from all labels, and those in a cluster that has none."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lisse.arrays import Array, compute_squared_distances
from lisse.validation.shift import PermutedSample

#: A row is listed as novel from this score on.
NOVELTY_THRESHOLD = 0.5
_MAX_NOVELTY = 0.98  # so that the model's order of the classes remains
_MIN_BASELINE = 0.35
_EVEN_ODDS_P_VALUE, _EVEN_ODDS_LABEL_COUNT, _EVEN_ODDS_LABEL_FRACTION = 0.022, 0.8, 0.05
_DEFICIT_BANDWIDTH, _MIN_DEFICIT = 0.3, 0.5
_MAX_REFERENCE_COUNT = 1_000
# Distances count in multiples of the step from the labeled rows' median to their 90th percentile, in logs.
_MIN_LOG_STEP, _OUTLIER_STEPS = 0.05, (2.5, 4.0)
_DISTANCE_FLOOR = 0.05  # relative to the root mean squared distance from the center


@dataclass(frozen=True)
class NoveltyDetector:
    projection: Array | None  # from features to the space of the anchors
    anchors: Array
    cluster_novelty: Array  # by anchor, the probability that it lies in a cluster that the labels miss
    label_distances: Array  # by anchor, squared: to the nearest labeled row
    outlier_range: Array  # the squared distances from a label at which novelty starts, and is complete

    @classmethod
    def fit(
        cls, sample: PermutedSample, labeled_points: Array, groups: Array, projection: Array | None
    ) -> Self:
        """`sample` holds a row of each labeled group, and `groups` are those of `labeled_points`."""
        anchors, masses = sample.graph.anchors, sample.graph.masses
        floor = _DISTANCE_FLOOR**2 * masses @ np.square(anchors - masses @ anchors).sum(1) + 1e-12
        distances = compute_squared_distances(labeled_points, anchors) + floor
        # Each labeled row as if its group had no label.
        nearest = distances[:_MAX_REFERENCE_COUNT].argmin(1)
        reference = [
            distances[index, anchor] - floor + distances[groups != groups[index], anchor].min()
            for index, anchor in enumerate(nearest)
        ]
        median, upper = np.quantile(np.log(reference) / 2, [0.5, 0.9])
        log_range = median + max(upper - median, _MIN_LOG_STEP) * np.array(_OUTLIER_STEPS)
        label_counts = np.bincount(
            distances[np.unique(groups, return_index=True)[1]].argmin(1), minlength=len(anchors)
        )
        cluster_novelty = _estimate_cluster_novelty(sample, label_counts)
        return cls(projection, anchors, cluster_novelty, distances.min(0), np.exp(2 * log_range))

    def score(self, x: Array) -> Array:
        """From features, each row's novelty: from 0 to nearly 1."""
        points = (x if self.projection is None else x @ self.projection).astype(np.float32)
        distances = compute_squared_distances(points, self.anchors)
        nearest = distances.argmin(1)
        total = distances[np.arange(len(x)), nearest] + self.label_distances[nearest]
        outlier_novelty = np.interp(np.log(total), np.log(self.outlier_range), (0, 1))
        return np.asarray(np.maximum(outlier_novelty, self.cluster_novelty[nearest]) * _MAX_NOVELTY)


def _estimate_cluster_novelty(sample: PermutedSample, label_counts: Array) -> Array:
    """By anchor, 1 minus its deficit's local false discovery rate; less if chance explains the gaps."""
    masses = sample.graph.masses
    # Labels that are concentrated in one region, as queries are, do not make all others novel.
    roots = sample.root_densities
    ratio = np.quantile(roots[0] / (roots[1:].mean(0) + 1e-9), 0.6, method="inverted_cdf", weights=masses)
    observed = sample.compute_deficits(float(np.clip(ratio**2, _MIN_BASELINE, 1)))[0]
    null = sample.compute_deficits()[1:]
    p_value = (sample.measure_gaps(null) >= sample.measure_gaps(observed)).mean()
    counts, edges = np.histogram(null, 200, weights=np.broadcast_to(masses / len(null), null.shape))

    def estimate_density(values: Array, weights: Array) -> Array:
        return np.asarray(np.exp(-np.square((observed[:, None] - values) / _DEFICIT_BANDWIDTH) / 2) @ weights)

    rates = estimate_density((edges[1:] + edges[:-1]) / 2, counts) / estimate_density(observed, masses)
    novelty, order = np.where(observed > _MIN_DEFICIT, 1 - rates, 0).clip(min=0), np.argsort(observed)
    novelty[order] = np.maximum.accumulate(novelty[order])
    # A region that has several labels is known, even if others have more.
    expected_count = label_counts.sum() * masses @ novelty
    count_ratio = (
        label_counts @ novelty**2 / (_EVEN_ODDS_LABEL_COUNT + _EVEN_ODDS_LABEL_FRACTION * expected_count)
    )
    odds_against = (p_value / _EVEN_ODDS_P_VALUE) ** 3 + count_ratio**4
    return np.asarray(novelty * (label_counts == 0) / (1 + odds_against))
