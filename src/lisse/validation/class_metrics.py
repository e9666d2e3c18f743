"""Accuracy in detail: by class, by pair of classes, and by confidence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lisse.arrays import Array, Mask
from lisse.validation.estimates import Estimate, Scores
from lisse.validation.evidence import Evidence

_MAX_CONFUSIONS = 10
_CURVE_FRACTIONS = np.linspace(0.1, 1, 10)


class Confusion(NamedTuple):
    actual: int  #: an index in `classes_`
    predicted: int
    label_count: int  #: among the labels or groups that the estimate rests on
    fraction: float  #: estimated, of all predictions


class CurvePoint(NamedTuple):
    """The most confident `fraction` of the predictions."""

    fraction: float
    min_confidence: float
    accuracy: Estimate


@dataclass(frozen=True)
class ScoredLabels:
    """The labels of `evidence`, each with the prediction of a model that did not train on it."""

    evidence: Evidence
    y: Array  # (labels, groups)
    predicted: Array
    confidences: Array
    is_validated: Mask  # False for a class's only label, which no fold can do without
    pool_confidences: Array  # from the same models, for unlabeled rows

    @property
    def outcomes(self) -> Array:
        return np.where(self.is_validated, (self.predicted == self.y).all(1), np.nan)

    def estimate_accuracy(self) -> Estimate:
        scores = Scores(self.confidences, self.pool_confidences) if len(self.pool_confidences) else None
        return self.evidence.estimate_rate(self.outcomes, scores)

    def estimate_majority_accuracy(self) -> float:
        """That of always answering the most frequent class, or set of tags."""
        if not len(self.y):
            return np.nan
        totals = np.bincount(np.unique(self.y, axis=0, return_inverse=True)[1].ravel(), self.evidence.weights)
        return float(totals.max() / totals.sum())

    def estimate_class_rates(self, is_actual: Mask, is_predicted: Mask) -> tuple[Array, Array]:
        """From (labels, classes) indicators, recall and precision, each as (classes, 3): value, low, high."""
        recall, precision = (
            [
                self.evidence.estimate_subset_rate(1.0 * hits, self.is_validated & mask)
                for hits, mask in zip((is_actual & is_predicted).T, condition.T, strict=True)
            ]
            for condition in (is_actual, is_predicted)
        )
        return np.array(recall), np.array(precision)

    def find_confusions(self) -> list[Confusion]:
        """Of classes that exclude each other, the most frequent first."""
        is_wrong = self.outcomes == 0
        pairs, inverse = np.unique(np.c_[self.y, self.predicted][is_wrong], axis=0, return_inverse=True)
        counts = np.bincount(np.unique([inverse.ravel(), self.evidence.groups[is_wrong]], axis=1)[0])
        fractions = (
            np.bincount(inverse.ravel(), self.evidence.weights[is_wrong]) / self.evidence.weights.sum()
        )
        return [
            Confusion(int(pairs[i, 0]), int(pairs[i, 1]), int(counts[i]), float(fractions[i]))
            for i in np.argsort(-fractions, kind="stable")[:_MAX_CONFUSIONS]
        ]

    def compute_accuracy_curve(self, final_confidences: Array) -> list[CurvePoint]:
        """`final_confidences` are those of the predictions."""
        if not (len(self.pool_confidences) and len(final_confidences) and self.evidence.method):
            return []
        thresholds, final_thresholds = (
            np.quantile(values, 1 - _CURVE_FRACTIONS) for values in (self.pool_confidences, final_confidences)
        )
        estimates = [
            self.evidence.estimate_subset_rate(self.outcomes, self.confidences >= t) for t in thresholds[:-1]
        ]
        points = zip(
            _CURVE_FRACTIONS.round(2).tolist(),
            final_thresholds.tolist(),
            [*estimates, self.estimate_accuracy()],
            strict=True,
        )
        return [CurvePoint(*point) for point in points if np.isfinite(point[2].value)]
