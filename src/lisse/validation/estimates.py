"""Estimates with 90% intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from lisse.arrays import Array

LEVEL = 0.9
# The weights, in labels, of what the scores would imply if they were calibrated.
_SLOPE_PRIOR_COUNT, _VARIANCE_PRIOR_COUNT, _MEAN_PRIOR_COUNT = 40, 5, 40
_MAX_SHRINKAGE, _MAX_CALIBRATED_SHRINKAGE = 0.2, 0.6  # standard errors
_CALIBRATED_VARIANCE_RATIO = 0.7  # what that shrinkage leaves of the variance
_MIN_VARIANCE_RATIO = 0.65


class Estimate(NamedTuple):
    """A value and its 90% interval."""

    value: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class Scores(NamedTuple):
    """Predictions of the outcomes, such as confidences, by models that did not train on these rows."""

    labeled: Array
    unlabeled: Array
    #: Whether they were calibrated on a plain random sample, so that their mean is evidence itself.
    is_calibrated: bool = False


def estimate_rate(
    outcomes: Array,
    weights: Array,
    count: float,
    scores: Scores | None = None,
    skipped_count: int = 0,
    row_count: int = 0,
) -> Estimate:
    """The fraction of successes, with a Jeffreys interval.

    Args:
        outcomes: 1, 0, or NaN for a class's only label, which cannot be validated. That counts as a failure,
            since such a class is seldom found, but as a success for the upper bound.
        count: the effective number of outcomes.
        skipped_count: further rows with no outcome. Each counts against both bounds.
        row_count: of the rows whose rate is estimated. Few of them vary around their expected rate.
    """
    value = float(np.average(np.nan_to_num(outcomes), weights=weights))
    unvalidated = float(np.average(np.isnan(outcomes), weights=weights))
    skipped = skipped_count / (len(outcomes) + skipped_count)
    if scores is not None:
        value, count = _rectify(np.nan_to_num(outcomes), weights, count, scores)
    count /= 1 - skipped
    if row_count:
        count = 1 / (1 / count + 1 / row_count)
    rates = np.array([value, min(1, value + unvalidated)]) * (1 - skipped) + [0, skipped]
    low, high = betaincinv(rates * count + 0.5, (1 - rates) * count + 0.5, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return Estimate(value, float(min(low, rates[0])), float(max(high, rates[1])))


def _rectify(outcomes: Array, weights: Array, count: float, scores: Scores) -> tuple[float, float]:
    """Prediction-powered inference (Angelopoulos et al., 2023): the rate, and the count that it is worth.

    The labeled rows' rate is corrected by how much their scores differ from those of the unlabeled rows.
    """
    (variance, covariance), (_, score_variance) = np.cov(outcomes, scores.labeled, ddof=0, aweights=weights)
    # Calibrated scores have a slope of 1, and leave the variance of a coin with that bias.
    slope = (count * covariance / (score_variance + 1e-9) + _SLOPE_PRIOR_COUNT) / (count + _SLOPE_PRIOR_COUNT)
    slope, mean_score = float(np.clip(slope, 0, 1.2)), float(scores.unlabeled.mean())
    residual = variance - 2 * slope * covariance + slope**2 * score_variance
    residual += slope**2 * scores.unlabeled.var() * count / len(scores.unlabeled)
    residual = count * residual + _VARIANCE_PRIOR_COUNT * np.mean(scores.unlabeled * (1 - scores.unlabeled))
    variance = count * variance + _VARIANCE_PRIOR_COUNT * mean_score * (1 - mean_score)
    ratio = max(float((residual + 1e-9) / (variance + 1e-9)), _MIN_VARIANCE_RATIO)
    value = float(
        np.clip(np.average(outcomes + slope * (mean_score - scores.labeled), weights=weights), 0, 1)
    )
    # Shrinkage toward the scores is limited, so that the interval also holds if they are far off.
    ratio *= _CALIBRATED_VARIANCE_RATIO if scores.is_calibrated else 1
    limit = _MAX_CALIBRATED_SHRINKAGE if scores.is_calibrated else _MAX_SHRINKAGE
    limit *= np.sqrt((value * (1 - value) + 0.5 / count) * ratio / count)
    shift = (mean_score - value) * _MEAN_PRIOR_COUNT / (_MEAN_PRIOR_COUNT + count)
    return value + float(np.clip(shift, -limit, limit)), count / ratio


def estimate_mean(
    values: Array, weights: Array, prior_variance: float = 0.0, count: float | None = None
) -> Estimate:
    """Student's interval. `prior_variance` is added, so that a few equal values prove nothing."""
    count = compute_effective_count(weights) if count is None else count
    if count < 2:
        return UNKNOWN
    mean = float(np.average(values, weights=weights))
    variance = (np.average((values - mean) ** 2, weights=weights) * count + prior_variance) / (count - 1)
    margin = float(stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt(variance / count))
    return Estimate(mean, mean - margin, mean + margin)


def compute_interval_radius(errors: Array, weights: Array) -> float:
    """Covers 90% of new absolute errors: the conformal quantile, or for too few errors Student's."""
    count = compute_effective_count(weights)
    if (level := LEVEL * (count + 1) / count - 1e-9) <= 1:
        return float(np.quantile(errors, level, method="inverted_cdf", weights=weights))
    deviation = np.sqrt(np.average(errors**2, weights=weights))
    return float(max(errors.max(), stdtrit(count, (1 + LEVEL) / 2) * deviation))


def compute_effective_count(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if len(weights) else 0
