"""The class proportions of the unlabeled rows, where those of the labels say nothing about them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from lisse.arrays import Array, Mask
from lisse.validation.survey import LabelSurvey

_PRIOR_COUNT = 0.4  # of each class, in a Dirichlet prior
_SLOPE_MEAN, _SLOPE_DEVIATION = 0.65, 0.12  # probabilities from a few labels are too extreme
_MAX_POOL_CELLS, _MIN_POOL_SIZE = 200_000, 1_000
_TOLERATED_VARIATION, _TOLERATED_RATIO = 0.07, 4.0  # the estimate is no more accurate than that
_UNSEEN_ERROR_COUNT = 1.5  # labels' worth of false positives, beyond those seen
_MIN_GROUP_COUNT = 15
_MIN_EXPLAINED_P_VALUE = 0.15  # of the reweighted labels, whose test has little power
_MAX_REVERSAL_P_VALUE = 0.002
_EXPONENTS = np.linspace(0, 1, 41)


class ClassShift(NamedTuple):
    """The rows to predict have other class proportions than the labels."""

    proportions: Array
    #: Whether the labels are known to be random within each class, so that an estimate may reweight them.
    is_by_design: bool


def find_class_shift(survey: LabelSurvey, oof_probabilities: Array) -> ClassShift | None:
    """None if the labels pass for a random sample, or if they differ in more than their classes."""
    split, indices = survey.split, survey.reference_indices
    y, is_audit = split.y[: len(split.folds), 0], split.is_audit[indices]
    validated = indices[split.folds[indices] >= 0]
    if not (survey.has_pool and len(validated)) or split.is_weighted:
        return None
    is_by_design = survey.is_stratified
    # With few groups, the tests cannot tell a shift of the classes from any other.
    if not is_by_design and (
        len(np.unique(split.groups[indices])) < _MIN_GROUP_COUNT or survey.is_representative()
    ):
        return None
    proportions = estimate_class_proportions(
        oof_probabilities[validated],
        y[validated],
        split.validation_weights[validated],
        split.is_audit[validated],
        oof_probabilities[survey.unlabeled_indices],
    )
    if is_by_design:
        return ClassShift(proportions, is_by_design)
    if survey.compute_p_value(survey.compute_label_factors(proportions)) < _MIN_EXPLAINED_P_VALUE:
        return None
    # One random sample in 30 fails the test, and reversing its majority would ruin the predictions.
    if proportions.argmax() != np.bincount(y).argmax() and survey.p_value > _MAX_REVERSAL_P_VALUE:
        return None
    if len(audit := indices[is_audit]):  # these show whether the correction helps
        labeled_proportions = np.bincount(y, minlength=len(proportions)).clip(min=1) / len(y)
        weights = fit_class_weights(
            oof_probabilities[survey.unlabeled_indices], labeled_proportions, proportions
        )
        before, after = (((oof_probabilities[audit] * w).argmax(1) == y[audit]).sum() for w in (1, weights))
        if after <= before:
            return None
    return ClassShift(proportions, is_by_design)


def estimate_class_proportions(
    oof_probabilities: Array, y: Array, weights: Array, is_audit: Mask, unlabeled_probabilities: Array
) -> Array:
    """By the likelihood of a case-control sample beside a sample of the population (Cosslett, 1981).

    The class probabilities are recalibrated by a slope and a bias per class, and their mean over the
    unlabeled rows gives the proportions. A class whose labels outscore nearly all of those rows must be rare.
    """
    class_count = oof_probabilities.shape[1]
    pool_size = max(_MIN_POOL_SIZE, _MAX_POOL_CELLS // class_count)
    scores, pool_scores = (np.log(p + 1e-6) for p in (oof_probabilities, unlabeled_probabilities[:pool_size]))
    targets = np.eye(class_count)[y] * weights[:, None]
    # A row that was chosen for its class is conditioned on it. An audit row was not.
    counts = targets[~is_audit].sum(0) - _PRIOR_COUNT

    def predict_pool(parameters: Array) -> Array:
        return np.asarray(np.exp(log_softmax(parameters[0] * pool_scores + parameters[1:], 1)))

    def compute_cost(parameters: Array) -> tuple[float, Array]:
        log_labeled, pool = log_softmax(parameters[0] * scores + parameters[1:], 1), predict_pool(parameters)
        proportions, slope_z = pool.mean(0) + 1e-300, (parameters[0] - _SLOPE_MEAN) / _SLOPE_DEVIATION
        cost = counts @ np.log(proportions) - (targets * log_labeled).sum() + slope_z**2 / 2
        labeled_gradient = np.exp(log_labeled) * weights[:, None] - targets
        factors = counts / proportions / len(pool)
        pool_gradient = pool * (factors - (pool @ factors)[:, None])
        slope_gradient = (labeled_gradient * scores).sum() + (pool_gradient * pool_scores).sum()
        return cost, np.r_[
            slope_gradient + slope_z / _SLOPE_DEVIATION, labeled_gradient.sum(0) + pool_gradient.sum(0)
        ]

    bounds = [(0.2, 4)] + [(-20, 20)] * class_count
    result = minimize(compute_cost, np.r_[_SLOPE_MEAN, np.zeros(class_count)], jac=True, bounds=bounds)
    proportions = predict_pool(result.x).mean(0)

    # A class is rarer than its predictions only by its false positives, which the other labels bound.
    row_weights = weights * (proportions / targets.sum(0).clip(min=1e-12))[y]
    predicted, squares = oof_probabilities.argmax(1), np.bincount(y, row_weights**2, class_count)
    false_rates = np.bincount(predicted, row_weights * (predicted != y), class_count)
    margins = _UNSEEN_ERROR_COUNT * (squares.sum() - squares) / (1 - proportions).clip(min=1e-12)
    predicted_rates = np.bincount(pool_scores.argmax(1), minlength=class_count) / len(pool_scores)
    proportions = np.maximum(proportions, predicted_rates - false_rates - margins)
    return np.asarray(proportions / proportions.sum())


def fit_class_weights(probabilities: Array, labeled_proportions: Array, proportions: Array) -> Array:
    """Factors for `probabilities` with which the predicted classes come nearest to `proportions`.

    They are a power of those of Bayes' rule, which itself would seldom predict a rare class at all.
    """
    candidates = (proportions / labeled_proportions) ** _EXPONENTS[:, None]
    counts = [np.bincount((probabilities * c).argmax(1), minlength=len(c)) for c in candidates]
    predicted = np.array(counts) / len(probabilities)
    is_near = np.abs(predicted[0] - proportions).sum() / 2 <= _TOLERATED_VARIATION
    if is_near and (predicted[0] <= _TOLERATED_RATIO * proportions).all():
        return np.ones(len(proportions))
    distances = np.linalg.norm(np.sqrt(predicted) - np.sqrt(proportions), axis=1)
    return np.asarray(candidates[distances.argmin()])
