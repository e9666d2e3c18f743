"""The labels that an estimate rests on, or why none can be defended."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from lisse.arrays import NO_INDICES, Array, Mask
from lisse.validation.estimates import (
    UNKNOWN,
    Estimate,
    Scores,
    compute_effective_count,
    estimate_mean,
    estimate_rate,
)

_MIN_SUBSET_COUNT = 5  # of the labels behind a recall or a precision
# Errors in cross-validation are correlated, as each label also trains the other folds (Bates et al., 2023).
_CROSS_VALIDATION_VARIANCE_FACTOR = 1.3
_MAX_LOG_MARGIN = 10


class EstimateMethod(StrEnum):
    AUDIT = "audit"
    CROSS_VALIDATION = "cross_validation"


class EstimateIssue(StrEnum):
    """Each value is the cause as a summary shows it."""

    NO_LABELS = "The predictions come from the class names alone, and no label can test them."
    TOO_FEW_LABELS = "There are too few labels to validate the model."
    TOO_FEW_GROUPS = "The labeled rows are copies of, or belong to, only a few independent rows or groups."
    SHIFT = "The labeled rows differ from the others, as the top of a sorted file or hard cases do."
    CLASS_SHIFT = "The classes have other proportions among the labeled rows than among the others."
    NOVEL_ROWS = "Many rows are unlike every labeled one, as when a class or a region has no label."
    QUERIES = "The labeled rows were selected to teach the model, so they are no random sample."
    INCOMPLETE_AUDIT = "Too many audit rows have no label."


@dataclass(frozen=True)
class Evidence:
    """Each array has an entry per label."""

    method: EstimateMethod | None
    issue: EstimateIssue | None = None
    indices: Array = field(default_factory=NO_INDICES.copy)
    weights: Array = field(default_factory=NO_INDICES.copy)
    groups: Array = field(default_factory=NO_INDICES.copy)
    #: Whether the weighted labels are a sample of the unlabeled rows, whose scores then narrow an interval.
    is_sample_of_pool: bool = True
    skipped_count: int = 0  # audit rows with no label
    #: Fractions of the rows to predict that no validated label resembles: easier ones, and harder ones.
    seen_fraction: float = 0.0
    novel_fraction: float = 0.0
    row_count: int = 0  # to predict

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    def count_labels(self, mask: Mask | slice = slice(None)) -> float:
        """The effective number, with each group counted once."""
        count = compute_effective_count(np.bincount(self.groups[mask], self.weights[mask]))
        return count if self.method == EstimateMethod.AUDIT else count / _CROSS_VALIDATION_VARIANCE_FACTOR

    def estimate_rate(self, outcomes: Array, scores: Scores | None = None) -> Estimate:
        """Among the rows to predict. `outcomes` are as for `estimates.estimate_rate`."""
        if self.method is None:
            return UNKNOWN
        is_plain = self.group_count == len(self.groups) and not np.ptp(self.weights)
        is_calibrated = is_plain and self.method == EstimateMethod.CROSS_VALIDATION
        scores = scores._replace(is_calibrated=is_calibrated) if scores and self.is_sample_of_pool else None
        value, low, high = estimate_rate(
            outcomes, self.weights, self.count_labels(), scores, self.skipped_count, self.row_count
        )
        known = 1 - self.novel_fraction
        return Estimate(value * known, low * known, high + self.seen_fraction * (1 - high))

    def estimate_subset_rate(self, outcomes: Array, mask: Mask) -> Estimate:
        """Among the rows like those in `mask`, to which any skipped row may belong."""
        if len(np.unique(self.groups[mask])) < _MIN_SUBSET_COUNT:
            return UNKNOWN
        value, low, high = estimate_rate(
            outcomes[mask], self.weights[mask], self.count_labels(mask), None, self.skipped_count
        )
        return Estimate(value, low, high + self.seen_fraction * (1 - high))

    def estimate_mean(self, values: Array, prior_variance: float = 0.0) -> Estimate:
        if self.method is None:
            return UNKNOWN
        is_known = ~np.isnan(values)
        return estimate_mean(
            values[is_known], self.weights[is_known], prior_variance, self.count_labels(is_known)
        )

    def estimate_error(self, errors: Array, extreme_errors: Array) -> Estimate:
        """The mean of absolute errors. The `extreme_errors` of further labels count for the upper bound.

        For the bounds, a skipped row has no error, or the largest.
        """
        value, low, high = self._widen_error(self.estimate_mean(errors))
        if np.isnan(value):
            return UNKNOWN
        if len(extreme_errors):
            combined = np.r_[errors[~np.isnan(errors)], extreme_errors]
            high = max(high, self._widen_error(estimate_mean(combined, np.ones(len(combined)))).high)
        skipped = self.skipped_count / (len(errors) + self.skipped_count)
        high += skipped * max(0, float(np.nanmax(errors)) - high)
        return Estimate(value, low * (1 - skipped) * (1 - self.seen_fraction), high)

    def _widen_error(self, mean: Estimate) -> Estimate:
        """Adds the variance of the rows to predict. Errors have a long tail, so it is symmetric in logs."""
        margin = (mean.high - mean.value) * (1 + self.count_labels() / (self.row_count or np.inf)) ** 0.5
        factor = float(np.exp(min(margin / mean.value, _MAX_LOG_MARGIN))) if mean.value else 1.0
        return Estimate(mean.value, mean.value / factor, mean.value * factor)
