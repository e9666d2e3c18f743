"""A classifier's class weights and `trust_`, from its out-of-fold predictions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lisse.arrays import NO_INDICES, Array
from lisse.ensemble.model import Model
from lisse.ensemble.tasks import unflatten
from lisse.estimators.class_decisions import ClassDecider
from lisse.preprocessing.class_names import NAMES_MEMBER
from lisse.preprocessing.feature_table import FeatureTable
from lisse.validation.class_metrics import ScoredLabels
from lisse.validation.class_prior import ClassShift, fit_class_weights
from lisse.validation.estimates import Estimate
from lisse.validation.evidence import Evidence
from lisse.validation.label_issues import find_label_issues
from lisse.validation.saturation import assess_saturation, is_data_covered
from lisse.validation.survey import LabelSurvey
from lisse.validation.trust import ClassTrust, PriorSource, is_gain_significant

if TYPE_CHECKING:
    from lisse.ensemble.fitting import FitResult

_MIN_EFFECT_SIZE = 0.02


def choose_class_weights(
    class_prior: Any, model: Model, table: FeatureTable, survey: LabelSurvey, shift: ClassShift | None
) -> tuple[Array, PriorSource]:
    """`class_prior` is the estimator's setting. Proportions that it gives are also in `shift`."""
    split, class_count = survey.split, model.ensemble.task.output_shape[1]
    setting = class_prior if isinstance(class_prior, str) else None
    if setting == "labeled" or not (shift or setting):
        return np.ones(class_count), PriorSource.LABELED
    indices = split.labeled_indices
    totals = np.bincount(split.y[indices, 0], split.weights[indices], class_count)
    labeled_proportions = np.where(totals, totals, totals.max() or 1) / (totals.sum() or 1)
    if name_weight := model.ensemble.calibration.weights.get(NAMES_MEMBER):
        # The names' classifier follows the proportions of all rows.
        labeled_proportions += name_weight * (survey.mean_outputs - labeled_proportions)
    if setting or not shift:
        return 1 / class_count / labeled_proportions, PriorSource.GIVEN
    if class_prior is not None:
        return shift.proportions / labeled_proportions, PriorSource.GIVEN
    chunks = model.predict_chunks(table, split.rows[survey.unlabeled_indices])
    probabilities = np.concatenate([outputs for _, _, outputs in chunks])
    weights = fit_class_weights(probabilities, labeled_proportions, shift.proportions)
    return weights, PriorSource.ESTIMATED if np.ptp(weights) else PriorSource.LABELED


def score_folds(
    decider: ClassDecider, result: "FitResult", survey: LabelSurvey, evidence: Evidence
) -> tuple[ScoredLabels, Estimate]:
    """The out-of-fold predictions for the labels of `evidence`, and their gain from unlabeled rows."""
    indices, split = evidence.indices, result.split
    predicted, confidences = decider.decide(result.oof_predictions)
    pool = survey.unlabeled_indices if survey.has_pool else NO_INDICES
    y, is_validated = split.y[indices], split.folds[indices] >= 0
    scored = ScoredLabels(
        evidence, y, predicted[indices], confidences[indices, 0], is_validated, confidences[pool, 0]
    )
    was_correct = (decider.decide(result.supervised_oof_predictions)[0][indices] == y).all(1)
    return scored, evidence.estimate_mean(scored.outcomes - was_correct, prior_variance=1)


def describe_saturation(
    decider: ClassDecider, result: "FitResult", evidence: Evidence, values: Array, novelty: Array
) -> dict[str, Any]:
    """Fields of `trust_`. `values` is by row, and `novelty` by row to predict. Tags have no such rule."""
    if decider.tag_style:
        return {}
    split, name_weight = result.split, decider.ensemble.calibration.weights.get(NAMES_MEMBER, 0)
    fold_classes, rows = (
        decider.decide(result.oof_predictions)[0][:, 0],
        split.rows[: split.teacher_row_count],
    )
    change, is_stable = assess_saturation(split, fold_classes, values[rows, 0], 1 - name_weight)
    return {
        "prediction_change": change,
        "is_saturated": is_stable and is_data_covered(evidence.issue, novelty),
    }


def assess_classes(
    decider: ClassDecider,
    result: "FitResult",
    scored: ScoredLabels,
    gain: Estimate,
    confidences: Array,
    fields: dict[str, Any],
) -> ClassTrust:
    split, task = result.split, result.model.ensemble.task
    indices, accuracy = split.validation_indices, scored.estimate_accuracy()
    issues = indices[
        find_label_issues(decider.to_probabilities(result.oof_predictions[indices]), split.y[indices])
    ]
    recall, precision = scored.estimate_class_rates(
        *(decider.to_public(unflatten(task, task.encode(y))) > 0 for y in (scored.y, scored.predicted))
    )
    return ClassTrust(
        accuracy=accuracy,
        majority_accuracy=scored.estimate_majority_accuracy(),
        supervised_accuracy=float(np.clip(accuracy.value - gain.value, 0, 1)),
        gain=gain,
        unlabeled_helped=is_gain_significant(gain, split, _MIN_EFFECT_SIZE),
        recall=recall[:, 0],
        recall_intervals=recall[:, 1:],
        precision=precision[:, 0],
        precision_intervals=precision[:, 1:],
        confusions=[] if decider.tag_style else scored.find_confusions(),
        accuracy_curve=scored.compute_accuracy_curve(confidences),
        suspect_rows=split.rows[issues],
        suspect_suggestions=decider.to_labels(decider.decide(result.oof_predictions[issues])[0]),
        **fields,
    )
