"""What `trust_` holds. A default is the value in a model that was saved without the field."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

import numpy as np

from lisse.arrays import NO_INDICES, Array
from lisse.ensemble.split import TrainingSplit
from lisse.limits import MIN_AUDIT_COUNT
from lisse.validation.acceptance import Acceptance
from lisse.validation.class_metrics import Confusion, CurvePoint
from lisse.validation.estimates import Estimate
from lisse.validation.evidence import EstimateIssue, EstimateMethod

_MIN_ACCURACY_LEAD, _MIN_RELATIVE_LEAD = 0.01, 0.02


#: How an estimate compares with its baseline: the majority class, or the median.
type Verdict = Literal["better", "inconclusive", "no_better", "unknown"]


class PriorSource(StrEnum):
    """Whose class proportions the predictions follow."""

    LABELED = "labeled"
    ESTIMATED = "estimated"
    GIVEN = "given"


@dataclass(frozen=True, kw_only=True)
class Trust:
    """Rows are indices in X. Where no estimate can be defended, each holds NaN."""

    gain: Estimate  #: over the supervised models; positive is better
    unlabeled_helped: bool | None  #: None if it is too close to tell
    weights: dict[str, float]  #: of the ensemble's members
    label_next: Array  #: the unlabeled rows most worth labeling, best first
    suspect_rows: Array  #: labels that look wrong, worst first
    suspect_suggestions: Array  #: the out-of-fold predictions for those rows
    estimate_method: EstimateMethod | None = EstimateMethod.CROSS_VALIDATION
    estimate_issue: EstimateIssue | None = None
    estimate_label_count: int = 0  #: that the estimate rests on, with each group counted once
    skipped_audit_count: int = 0
    group_count: int | None = None  #: if labeled rows form groups or are duplicates
    novel_rows: Array = field(default_factory=NO_INDICES.copy)  #: unlike every labeled row

    @property
    def estimate_note(self) -> str | None:
        """Why there is no estimate, and the remedy."""
        remedy = f"Label {MIN_AUDIT_COUNT} or more uniformly random rows, and mark them in audit=."
        return self.estimate_issue and f"{self.estimate_issue} {remedy}"


@dataclass(frozen=True, kw_only=True)
class ClassTrust(Trust):
    accuracy: Estimate  #: with tags, the fraction of rows in which all are right
    supervised_accuracy: float
    recall: Array  #: for each class or tag; NaN with fewer than five labels
    majority_accuracy: float = np.nan
    recall_intervals: Array | None = None  #: (classes, 2)
    precision: Array | None = None
    precision_intervals: Array | None = None
    confusions: Sequence[Confusion] = ()
    accuracy_curve: Sequence[CurvePoint] = ()
    prior_source: PriorSource = PriorSource.LABELED
    acceptance: Acceptance | None = None  #: with `min_accuracy`
    prediction_change: float = np.nan  #: the fraction of the predictions that a fifth of the labels changes
    is_saturated: bool = False  #: whether more labels have stopped paying

    @property
    def verdict(self) -> Verdict:
        return _compare(self.accuracy.value, self.accuracy.low, self.majority_accuracy, _MIN_ACCURACY_LEAD)


@dataclass(frozen=True, kw_only=True)
class ValueTrust(Trust):
    error: Estimate  #: mean absolute error
    supervised_error: float
    baseline_error: float = np.nan  #: that of always answering the median

    @property
    def verdict(self) -> Verdict:
        min_lead = _MIN_RELATIVE_LEAD * self.baseline_error
        return _compare(-self.error.value, -self.error.high, -self.baseline_error, min_lead)


def _compare(value: float, worst: float, baseline: float, min_lead: float) -> Verdict:
    """Higher is better."""
    if np.isnan(value + baseline):
        return "unknown"
    return "better" if worst > baseline else "inconclusive" if value > baseline + min_lead else "no_better"


def is_gain_significant(gain: Estimate, split: TrainingSplit, min_effect_size: float) -> bool | None:
    """True if the gain is surely above 0, False if it is surely under `min_effect_size`, and else None."""
    if len(split.unlabeled_indices) < len(split.labeled_indices):  # a gain is then VAT's, on the labeled rows
        return None
    return True if gain.low > 0 else False if gain.high < min_effect_size else None
