"""Whether more labels have stopped paying, by stabilizing predictions (Bloodgood and Vijay-Shanker, 2009).

A fold's model lacks a fifth of the labels, so its disagreement with the final model shows what they changed.
That needs no audit row and no record of earlier rounds.
"""

__lazy_modules__ = ["lisse.ensemble.fitting", "lisse.ensemble.training_data"]

from typing import NamedTuple

import numpy as np

from lisse.arrays import Array, Mask
from lisse.ensemble.fitting import predict_teachers
from lisse.ensemble.split import TrainingSplit
from lisse.ensemble.training_data import TrainingData
from lisse.limits import SATURATION_LABEL_COUNT
from lisse.validation.evidence import EstimateIssue
from lisse.validation.novelty import NOVELTY_THRESHOLD
from lisse.validation.survey import LabelSurvey

_MAX_EXPECTED_CHANGE = 0.008  # of the predictions, by `SATURATION_LABEL_COUNT` further labels
_MIN_CLASS_LABEL_COUNT, _MIN_UNLABELED_COUNT = 5, 20
_COVERAGE_ISSUES = (EstimateIssue.SHIFT, EstimateIssue.NOVEL_ROWS, EstimateIssue.TOO_FEW_GROUPS)
_MAX_NOVEL_FRACTION = 0.01
_SKETCH_FOLD_COUNT = 2


class Saturation(NamedTuple):
    prediction_change: float = np.nan  # the fraction on which a fold's model and the final one differ
    is_saturated: bool = False


def assess_saturation(
    split: TrainingSplit, fold_classes: Array, final_classes: Array, label_weight: float = 1.0
) -> Saturation:
    """
    Args:
        fold_classes: (..., teacher rows). `final_classes` has one entry for each of those rows.
        label_weight: the total weight of the members that learn from labels.
    """
    labeled, unlabeled = split.labeled_indices, split.unlabeled_indices
    unlabeled = unlabeled[unlabeled < split.teacher_row_count]
    if len(unlabeled) < _MIN_UNLABELED_COUNT or not (label_weight > 0 and len(split.validation_indices)):
        return Saturation()
    change = float((fold_classes != final_classes)[..., unlabeled].mean())
    y, label_count = split.y[labeled, 0], len(np.unique(split.groups[labeled]))
    classes = np.union1d(y, final_classes[unlabeled])
    has_enough_labels = (
        label_count >= SATURATION_LABEL_COUNT
        and np.bincount(y, minlength=classes.max() + 1)[classes].min() >= _MIN_CLASS_LABEL_COUNT
    )
    expected_change = change / label_weight * SATURATION_LABEL_COUNT / label_count
    return Saturation(change, bool(has_enough_labels and expected_change <= _MAX_EXPECTED_CHANGE))


def assess_sketch_saturation(data: "TrainingData", outputs: Array, is_queried: Mask) -> Saturation:
    """From the result of `fit_teachers`, at the cost of two more such fits. Tags have no such rule."""
    split = data.split
    if len(split.labeled_indices) < SATURATION_LABEL_COUNT or data.task.output_shape[0] > 1:
        return Saturation()
    if len(np.unique(split.y[split.labeled_indices])) < 2:
        return Saturation()
    fold_outputs = predict_teachers(data, split.train_indices[:_SKETCH_FOLD_COUNT])
    change, is_stable = assess_saturation(split, fold_outputs.argmax(-1), outputs.argmax(-1))
    if is_stable:
        survey = LabelSurvey(split, data.points.cpu().numpy(), outputs, None, is_queried)
        detector = survey.fit_novelty(data.projection)
        is_stable = bool(detector and is_data_covered(None, detector.score(data.x[survey.unlabeled_indices])))
    return Saturation(change, is_stable)


def is_data_covered(issue: EstimateIssue | None, novelty: Array) -> bool:
    """A model is also stable if it has no label where it is wrong. `novelty` is by row to predict."""
    novel_count = np.count_nonzero(novelty >= NOVELTY_THRESHOLD)
    return issue not in _COVERAGE_ISSUES and bool(novel_count <= _MAX_NOVEL_FRACTION * len(novelty))
