"""How the labeled rows relate to the others, and so which of them can vouch for a model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lisse.arrays import Array, Mask
from lisse.ensemble.split import TrainingSplit
from lisse.limits import MIN_AUDIT_COUNT
from lisse.preprocessing.groups import MIN_GROUP_COUNT
from lisse.validation.anchors import AnchorGraph
from lisse.validation.evidence import EstimateIssue, EstimateMethod, Evidence
from lisse.validation.novelty import NOVELTY_THRESHOLD, NoveltyDetector
from lisse.validation.shift import SIGNIFICANCE, PermutedSample

_MAX_LABELED, _MAX_UNLABELED, _MIN_UNLABELED = 1_000, 4_000, 20
_MIN_FALLBACK_AUDIT_COUNT = 10  # where the other labels fail, a wide interval is better than none
_MAX_NOVEL_FRACTION = 0.05
_MIN_MARGIN_Z = 2.5


class LabelSurvey:
    """All indices point into the split's sample.

    Args:
        outputs: the out-of-fold predictions for the teacher rows.
        margins: of those, the lead of the best class. None for numbers.
        is_queried: for each of the user's rows, whether it was selected to teach the model.
    """

    def __init__(
        self,
        split: TrainingSplit,
        points: Array,
        outputs: Array,
        margins: Array | None,
        is_queried: Mask | None,
    ) -> None:
        self.split, self._points, self._margins = split, points, margins
        self.mean_outputs = outputs.mean(0)
        self._feature_sets = [points, outputs] + ([] if margins is None else [margins[:, None]])
        labels = np.arange(len(split.folds))
        #: The cross-validated labels that may be a random sample.
        self.reference_indices = labels if is_queried is None else labels[~is_queried[split.rows[labels]]]
        self.unlabeled_indices = split.unlabeled_indices[split.unlabeled_indices < split.teacher_row_count]
        self.has_pool = len(self.unlabeled_indices) >= _MIN_UNLABELED
        labels = np.unique(split.groups[labels], return_index=True)[1]  # one row of each group
        labels = np.random.default_rng(0).permutation(labels)
        labels = labels[np.argsort(~split.is_audit[labels], kind="stable")][:_MAX_LABELED]
        self._pool = np.r_[labels, self.unlabeled_indices[:_MAX_UNLABELED]]

    def is_representative(self, weights: Array | None = None) -> bool:
        """Whether the reference labels, with `weights` by index, pass for a random sample of all rows."""
        if weights is None or not np.ptp(weights):
            return self.p_value > SIGNIFICANCE
        return self.compute_p_value(weights) > SIGNIFICANCE

    def compute_label_factors(self, proportions: Array) -> Array:
        """By index, the factors that give the reference labels these class proportions."""
        y, indices = self.split.y[: len(self.split.folds), 0], self.reference_indices
        totals = np.bincount(y[indices], self.split.validation_weights[indices], len(proportions))
        return np.asarray((proportions / np.where(totals, totals, totals.max(initial=1)))[y])

    def fit_novelty(
        self, projection: Array | None, proportions: Array | None = None
    ) -> NoveltyDetector | None:
        """None if there are too few rows to tell what is usual."""
        labels = np.arange(len(self.split.folds))
        if len(self._pool) < _MIN_UNLABELED or len(np.unique(self.split.groups[labels])) < 2:
            return None
        weights = np.ones(len(labels)) if proportions is None else self.compute_label_factors(proportions)
        is_audited = len(audit := labels[self.split.is_audit[labels]]) >= MIN_AUDIT_COUNT
        if is_audited:
            labels, weights = audit, np.ones(len(labels))
        indices = self.split.labeled_indices
        sample = self._draw_sample(labels, weights)
        detector = NoveltyDetector.fit(sample, self._points[indices], self.split.groups[indices], projection)
        if is_audited or not self._are_labels_queries():
            return detector
        # Queries leave out the clusters that the model is sure of, so a lack of labels shows nothing.
        return replace(detector, cluster_novelty=np.zeros_like(detector.cluster_novelty))

    def select_evidence(
        self, skipped_count: int, novelty: Array, proportions: Array | None = None
    ) -> Evidence:
        """Audit rows if there are enough, and otherwise the reference labels if they are representative.

        Args:
            novelty: of each row to predict.
            proportions: of the classes among those rows, if the labels have others.
        """
        split, row_count = self.split, len(novelty)
        if not len(split.folds):
            return Evidence(None, EstimateIssue.NO_LABELS)
        indices = np.flatnonzero(split.is_audit[: len(split.folds)])
        audit = create_audit_evidence(indices, skipped_count, row_count)
        if len(indices) >= MIN_AUDIT_COUNT and audit.method:
            return audit
        novel_fraction = float(np.count_nonzero(novelty >= NOVELTY_THRESHOLD) / max(1, row_count))
        evidence = self._select_reference(proportions, novel_fraction, skipped_count, row_count)
        # Skipped audit rows show that hard rows go unlabeled, which cross-validation would miss.
        if len(indices) >= _MIN_FALLBACK_AUDIT_COUNT and (skipped_count or not evidence.method):
            return audit
        return evidence

    def _select_reference(
        self, proportions: Array | None, novel_fraction: float, skipped_count: int, row_count: int
    ) -> Evidence:
        split, indices = self.split, self.reference_indices
        groups, weights = split.groups[indices], split.weights[: len(split.folds)]
        weights = weights if proportions is None else weights * self.compute_label_factors(proportions)
        is_sample_of_pool = self.is_representative(weights)
        # Weights may state a preference, so random labels describe the rows to predict without them.
        is_by_design = proportions is not None and self.is_stratified
        if self.has_pool and not is_by_design and self.is_representative():
            weights, is_sample_of_pool = np.ones(len(weights)), True
        evidence = Evidence(
            EstimateMethod.CROSS_VALIDATION,
            None,
            indices,
            weights[indices] / np.bincount(groups)[groups],
            groups,
            is_sample_of_pool,
            skipped_count,
            split.seen_fraction,
            novel_fraction,
            row_count,
        )
        failures = {
            EstimateIssue.QUERIES: len(indices) < min(MIN_GROUP_COUNT, len(split.folds)),
            EstimateIssue.INCOMPLETE_AUDIT: skipped_count > len(indices),
            EstimateIssue.NOVEL_ROWS: novel_fraction > _MAX_NOVEL_FRACTION,
            EstimateIssue.SHIFT: not (is_sample_of_pool or self.is_representative()),
            EstimateIssue.TOO_FEW_GROUPS: evidence.group_count < min(MIN_GROUP_COUNT, len(indices)),
            EstimateIssue.TOO_FEW_LABELS: evidence.count_labels(split.folds[indices] >= 0) < 2
            or 2 * np.count_nonzero(split.folds[indices] >= 0) < len(indices),
        }
        return next((Evidence(None, issue) for issue, has_failed in failures.items() if has_failed), evidence)

    @cached_property
    def is_stratified(self) -> bool:
        """Whether the classes were labeled in equal numbers, as far as each had rows."""
        indices = self.reference_indices[~self.split.is_audit[self.reference_indices]]
        counts = np.unique(self.split.y[indices, 0], return_counts=True)[1]
        if len(counts) < 2:
            return False
        return bool(np.ptp(counts) <= 1 or (counts.max() >= 3 and (counts == counts.max()).mean() > 2 / 3))

    @cached_property
    def p_value(self) -> float:
        """Of the hypothesis that the reference labels are a random sample."""
        return self.compute_p_value(np.ones(len(self.split.folds)))

    @cached_property
    def _graph(self) -> AnchorGraph:
        return AnchorGraph.fit(self._points[self._pool], np.random.default_rng(0))

    def compute_p_value(self, weights: Array) -> float:
        if not (len(self.unlabeled_indices) and np.isin(self._pool, self.reference_indices).any()):
            return 1.0
        feature_sets = [features[self._pool] for features in self._feature_sets]
        return self._draw_sample(self.reference_indices, weights).compute_p_value(feature_sets)

    def _are_labels_queries(self) -> bool:
        """Whether most are known to be, or their margins are smaller than those of the unlabeled rows."""
        count = len(self.split.folds)
        if 2 * len(self.reference_indices) < count:
            return True
        if self._margins is None or not self.has_pool:
            return False
        pool, margins = np.sort(self._margins[self.unlabeled_indices]), self._margins[:count]
        ranks = (pool.searchsorted(margins) + pool.searchsorted(margins, "right")) / (2 * len(pool))
        return bool((0.5 - ranks.mean()) * (12 * count) ** 0.5 >= _MIN_MARGIN_Z)

    def _draw_sample(self, indices: Array, weights: Array) -> PermutedSample:
        """Of one row per group, since the others are not independent."""
        is_sampled = np.isin(self._pool, indices)
        order = np.argsort(~is_sampled, kind="stable")
        population = order[np.unique(self.split.groups[self._pool[order]], return_index=True)[1]]
        sampled = population[is_sampled[population]]
        return PermutedSample.draw(
            self._graph, sampled, weights[self._pool[sampled]], population, np.random.default_rng(0)
        )


def create_audit_evidence(indices: Array, skipped_count: int, row_count: int) -> Evidence:
    count = len(indices)
    if skipped_count > count:
        return Evidence(None, EstimateIssue.INCOMPLETE_AUDIT)
    return Evidence(
        EstimateMethod.AUDIT,
        None,
        indices,
        np.ones(count),
        np.arange(count),
        skipped_count=skipped_count,
        row_count=row_count,
    )
