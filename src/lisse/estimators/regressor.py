"""`VATRegressor`: a few known values and many rows in, a value and an interval for each row out."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from lisse.arrays import Array
from lisse.ensemble.split import FOLD_COUNT, Targets
from lisse.ensemble.tasks import Regression
from lisse.errors import InputError
from lisse.estimators.base import UNKNOWN_SAMPLING, RowPredictions, Sampling, VATEstimator
from lisse.estimators.targets import read_values, to_label_array
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.formula_leaks import drop_formula_leaks
from lisse.validation.estimates import compute_interval_radius
from lisse.validation.evidence import EstimateIssue, Evidence
from lisse.validation.label_issues import find_large_errors, find_outlier_labels
from lisse.validation.survey import LabelSurvey
from lisse.validation.trust import ValueTrust, is_gain_significant

if TYPE_CHECKING:
    from lisse.ensemble.fitting import FitResult

_MAX_MAGNITUDE = 1e100  # of a label, so that sums of squares stay finite
_MIN_LABELS_FOR_NONNEGATIVITY = 30
_MIN_RELATIVE_EFFECT_SIZE = 0.05
# In the labels' standard deviations: the interval for a novel row, and the least if there is no estimate.
_NOVEL_RADIUS, _UNVALIDATED_RADIUS = 3, 1.645
_MAX_SKIPPED_FRACTION = 0.05  # of the audit; unlike a wrong class, a missing error has no bound
_MAX_UNBOUNDED_P_VALUE = 0.005  # labels this unlike the other rows say nothing about the errors on them


@dataclass(frozen=True)
class TargetScale:
    mean: float
    deviation: float
    minimum: float  # of a prediction

    def to_values(self, outputs: Array) -> Array:
        return np.asarray(
            np.maximum(self.mean + self.deviation * outputs[:, 0].astype(np.float64), self.minimum)
        )


class VATRegressor(RegressorMixin, VATEstimator):  # type: ignore[misc]
    """A semi-supervised regressor, by the method and with the settings of `VATClassifier`.

    In y, NaN and None mark the unlabeled rows; -1 is a value.

    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> y = np.where(np.arange(200) < 40, 10 * X[:, 0], np.nan)
    >>> round(float(VATRegressor(steps=50, random_state=0).fit(X, y).predict([[0.5, 0.5]])[0]))
    5

    Attributes:
        transduction_: each training row's value: the given one, or else the predicted one.
        intervals_: each training row's 90% interval, (rows, 2). That of a given value has no width.
            It is unbounded if the labeled rows clearly differ from the others.
        trust_: the estimated error, and what to label or check next. See `ValueTrust`.
        dropped_columns_: the columns that are not features, each with its reason.
    """

    target_scale_: TargetScale
    interval_radius_: float

    def fit(self, X: Any, y: Any, groups: Any = None, audit: Any = None, sample_weight: Any = None) -> Self:
        """The arguments are those of `VATClassifier.fit`."""
        source, y, weights = self._read_arguments(X, y, sample_weight)
        values = np.where(weights is None or weights > 0, read_values(y), np.nan)
        if (label_count := np.count_nonzero(~np.isnan(values))) < 2:
            raise InputError(f"{label_count} sample(s) have a value to learn, but at least two are needed.")
        self._fit_source(source, values, ~np.isnan(values), weights, groups, audit)
        return self

    def predict(self, X: Any) -> Array:
        """A data frame's columns are matched by name."""
        return self.predict_table(self._read_table(X)).values

    def predict_interval(self, X: Any) -> Array:
        """(rows, 2): the low and high ends of intervals that hold 90% of the true values, over all rows."""
        return self.predict_table(self._read_table(X)).scores

    def interval_around(self, values: Array) -> Array:
        """The same for what `predict` returned, without running the model. Novel rows get no wider one."""
        return self._to_intervals(values, np.zeros(len(values)))

    def _to_intervals(self, values: Array, novelty: Array) -> Array:
        widening = max(0, _NOVEL_RADIUS * self.target_scale_.deviation - self.interval_radius_)
        radius = self.interval_radius_ + novelty * widening
        return np.stack([np.maximum(values - radius, self.target_scale_.minimum), values + radius], 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a value."""
        y = read_values(to_label_array(y))
        is_labeled = ~np.isnan(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labeled]
        return float(r2_score(y[is_labeled], self.predict(X)[is_labeled], sample_weight=weights))

    def fit_table(
        self,
        table: FeatureTable,
        labels: Array,
        sampling: Sampling = UNKNOWN_SAMPLING,
        weights: Array | None = None,
    ) -> RowPredictions:
        is_labeled, outlier_indices = ~np.isnan(labels), find_outlier_labels(labels)
        is_trained = is_labeled.copy()
        is_trained[outlier_indices] = False
        scale = _fit_scale(labels[is_trained])
        table = drop_formula_leaks(
            table, is_labeled, lambda rows: labels[rows, None].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        )
        y = (labels[:, None] - scale.mean) / (scale.deviation or 1)
        table, targets = self._prepare_table(table, Targets(y, is_labeled, weights), sampling)
        result = self._fit_model(table, Regression(), replace(targets, is_labeled=is_trained))
        self.target_scale_, split = scale, result.split
        survey = LabelSurvey(split, result.points, result.oof_predictions, None, sampling.queried)
        self.novelty_detector_ = survey.fit_novelty(result.projection)

        values, novelty = labels.copy(), np.zeros(table.row_count)
        for rows, outputs, row_novelty in self._predict_chunks(table, np.flatnonzero(~is_trained)):
            values[rows], novelty[rows] = scale.to_values(outputs), row_novelty
        self.transduction_ = np.where(is_labeled, labels, values)
        is_predicted = ~(is_labeled | table.find_blank_rows())
        evidence = survey.select_evidence(targets.skipped_count, novelty[is_predicted])
        if evidence.skipped_count > _MAX_SKIPPED_FRACTION * len(evidence.indices):
            evidence = Evidence(None, EstimateIssue.INCOMPLETE_AUDIT)
        # All rows are equally uncertain, so the queries spread over the data.
        advice = self._get_advice(
            result, targets, sampling, evidence, 1.0 * is_predicted, novelty * is_predicted
        )
        self.interval_radius_, self.trust_ = self._assess(result, evidence, values, outlier_indices, advice)
        if not evidence.method and (
            survey.p_value <= _MAX_UNBOUNDED_P_VALUE or evidence.issue == EstimateIssue.TOO_FEW_GROUPS
        ):
            self.interval_radius_ = np.inf
        self.intervals_ = np.where(is_labeled[:, None], labels[:, None], self._to_intervals(values, novelty))
        return RowPredictions(table, self.transduction_, self.intervals_)

    def predict_table(self, table: FeatureTable) -> RowPredictions:
        outputs, novelty = self._predict_outputs(table)
        values = self.target_scale_.to_values(outputs)
        return RowPredictions(table, values, self._to_intervals(values, novelty))

    def _assess(
        self,
        result: "FitResult",
        evidence: Evidence,
        values: Array,
        outlier_indices: Array,
        fields: dict[str, Any],
    ) -> tuple[float, ValueTrust]:
        """Also returns the interval radius. `values` holds the trained labels, and predictions."""
        split, scale = result.split, self.target_scale_
        rows, validated, indices = split.rows[: len(split.folds)], split.validation_indices, evidence.indices
        predictions = scale.to_values(result.oof_predictions[: len(rows)])
        errors, supervised_errors = (
            np.where(split.folds >= 0, np.abs(predicted - values[rows]), np.nan)
            for predicted in (predictions, scale.to_values(result.supervised_oof_predictions))
        )
        # The untrained labels may be mistyped, or else show a long tail of errors.
        extreme_errors = np.abs(self.transduction_ - values)[outlier_indices].clip(max=_MAX_MAGNITUDE)
        error = evidence.estimate_error(errors[indices], extreme_errors)
        gain = evidence.estimate_mean((supervised_errors - errors)[indices])
        if np.isfinite(error.value):
            is_known = ~np.isnan(errors[indices])
            radius = compute_interval_radius(errors[indices][is_known], evidence.weights[is_known])
            baseline_errors = np.abs(values[rows[indices]] - np.median(values[rows[indices]]))
        else:  # the errors on these labels are only a lower bound
            radius, baseline_errors = _UNVALIDATED_RADIUS * scale.deviation, errors[indices]
            if len(validated):
                radius = max(radius, compute_interval_radius(errors[validated], split.weights[validated]))
        issues = validated[find_large_errors(errors[validated] / (scale.deviation or 1))]
        supervised_error = error.value + gain.value
        return radius, ValueTrust(
            # The folds had fewer labels than the final model, and errors fall by the root of that at best.
            error=error._replace(low=error.low * (1 - 1 / FOLD_COUNT) ** 0.5),
            baseline_error=evidence.estimate_mean(baseline_errors).value,
            supervised_error=supervised_error,
            gain=gain,
            unlabeled_helped=is_gain_significant(gain, split, _MIN_RELATIVE_EFFECT_SIZE * supervised_error),
            suspect_rows=np.concatenate([outlier_indices, rows[issues]]),
            suspect_suggestions=np.concatenate([values[outlier_indices], predictions[issues]]),
            **fields,
        )


def _fit_scale(values: Array) -> TargetScale:
    if (magnitude := np.abs(values).max()) > _MAX_MAGNITUDE:
        raise InputError(f"A label has the magnitude {magnitude:g}; the limit is {_MAX_MAGNITUDE:g}.")
    # A price or a count should not be predicted negative.
    is_nonnegative = len(values) >= _MIN_LABELS_FOR_NONNEGATIVITY and values.min() >= 0
    return TargetScale(float(values.mean()), float(values.std()), 0.0 if is_nonnegative else -np.inf)
