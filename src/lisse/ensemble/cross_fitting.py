"""Cross-fitting: the members are fitted per fold, weighted by their out-of-fold predictions, and refitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from lisse.arrays import Array
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.members.base import Member
from lisse.ensemble.predictors import CalibratedEnsemble
from lisse.ensemble.training_data import TrainingData
from lisse.training.loop import History


@dataclass(frozen=True)
class CrossFit:
    ensemble: CalibratedEnsemble
    fold_predictions: Array  # (folds, at least the validation rows, outputs)
    supervised_fold_predictions: Array  # the same from members that see only labeled rows
    history: History


def cross_fit(data: TrainingData, member_types: Iterable[type[Member]]) -> CrossFit:
    """A member may distill those before it."""
    task, split = data.task, data.split
    members = {kind.name: kind(data) for kind in member_types if kind.supports(task)}
    fold_predictions: dict[str, Array] = {}
    prior_counts: dict[str, float] = {}

    def combine(predictions: Mapping[str, Array], counts: Mapping[str, float]) -> tuple[Calibration, Array]:
        calibration = Calibration.fit(task, split, predictions, counts)
        return calibration, calibration.apply(task, predictions)

    def teach() -> Array:
        return combine(fold_predictions, prior_counts)[1]

    for name, member in members.items():
        fold_predictions[name] = member.predict_folds(teach)
        prior_counts |= member.extra_prior_counts
    inductive = {name: member for name, member in members.items() if member.is_inductive}
    calibration, combined = combine({name: fold_predictions[name] for name in inductive}, prior_counts)
    final_teacher = cache(teach)
    predictors = {
        name: member.fit(final_teacher, calibration.weights[name]) for name, member in inductive.items()
    }

    # To credit the unlabeled rows fairly, the comparison has the same kinds of model.
    supervised = {
        name: member.predict_folds_supervised() if member.is_semi_supervised else fold_predictions[name]
        for name, member in inductive.items()
    }
    supervised = {name: predictions[:, : len(split.folds)] for name, predictions in supervised.items()}
    history = {key: values for member in members.values() for key, values in member.history.items()}
    return CrossFit(
        CalibratedEnsemble(task, predictors, calibration), combined, combine(supervised, {})[1], history
    )
