"""The ordinal member, for classes such as ratings: a regression ensemble with an ordered probit link."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from lisse.arrays import Array
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.cross_fitting import cross_fit
from lisse.ensemble.members.base import Member, Teacher
from lisse.ensemble.members.forest import ForestMember
from lisse.ensemble.members.linear import LinearMember
from lisse.ensemble.members.network import NetworkMember
from lisse.ensemble.predictors import OrderedProbit, OrdinalPredictor
from lisse.ensemble.tasks import OrdinalClassification, Regression, Task
from lisse.ensemble.training_data import TrainingData

_MIN_VALIDATION_COUNT = 10
# In nats. Arbitrary codes can look ordered on few labels; with many, a slight loss may be the linear model's.
_MIN_GAIN, _MAX_LOSS_PER_LABEL = 3, 0.05
_SLOPE_DEVIATION = 0.15  # of its Gaussian prior around 1
_PRIOR_COUNT_PER_NAT, _MAX_PRIOR_COUNT = 4, 40


class OrdinalMember(Member):
    name = "ordinal"
    is_semi_supervised = True

    @classmethod
    def supports(cls, task: Task) -> bool:
        return isinstance(task, OrdinalClassification)

    def predict_folds(self, teacher: Teacher) -> Array:
        data = self.data
        assert isinstance(data.task, OrdinalClassification)
        regression_data, class_values = _to_regression(data, data.task.class_values)
        self._regression = cross_fit(regression_data, [LinearMember, ForestMember, NetworkMember])
        self._link = _fit_link(data, class_values, self._regression.fold_predictions)
        predictions = self._link.to_probabilities(self._regression.fold_predictions).astype(np.float32)
        # One member stands against three, whose prior counts would outweigh its evidence from few labels.
        gain = _compute_oof_loss(data, teacher()) - _compute_oof_loss(data, predictions)
        self.extra_prior_counts = {
            self.name: float(np.clip(_PRIOR_COUNT_PER_NAT * gain, 0, _MAX_PRIOR_COUNT))
        }
        return predictions

    def predict_folds_supervised(self) -> Array:
        return self._link.to_probabilities(self._regression.supervised_fold_predictions)

    def fit(self, teacher: Teacher, weight: float) -> OrdinalPredictor:
        return OrdinalPredictor(self._regression.ensemble, self._link)


def is_order_informative(data: TrainingData, class_values: Array) -> bool:
    """Whether a linear model that uses the class order cross-validates better than one that does not."""
    validation_count = len(data.split.validation_indices)
    if validation_count < _MIN_VALIDATION_COUNT:
        return False
    regression_data, class_values = _to_regression(data, class_values)
    values = LinearMember(regression_data).predict_folds()
    ordinal_loss = _compute_oof_loss(data, _fit_link(data, class_values, values).to_probabilities(values))
    nominal_loss = _compute_oof_loss(data, LinearMember(data).predict_folds())
    return nominal_loss - ordinal_loss > _MIN_GAIN - _MAX_LOSS_PER_LABEL * validation_count


def _to_regression(data: TrainingData, class_values: Array) -> tuple[TrainingData, Array]:
    """The regression on the standardized class values, and those values."""
    labeled_values = class_values[data.split.y[data.split.labeled_indices]]
    class_values = (class_values - labeled_values.mean()) / labeled_values.std()
    return replace(
        data, task=Regression(), split=replace(data.split, y=class_values[data.split.y])
    ), class_values


def _fit_link(data: TrainingData, class_values: Array, fold_values: Array) -> OrderedProbit:
    task, split = data.task, data.split
    values, indices = split.get_oof_predictions(fold_values), split.validation_indices

    def make_link(parameters: Array) -> OrderedProbit:
        return OrderedProbit(class_values, float(parameters[0]), float(np.exp(parameters[1])))

    def compute_cost(parameters: Array) -> float:
        probabilities = task.scale_temperature(make_link(parameters).to_probabilities(values), 1, 0.01)
        loss = task.compute_loss(task.compare(probabilities, split.y[indices]), split.weights[indices])
        return float(loss + ((parameters[0] - 1) / _SLOPE_DEVIATION) ** 2 / 2)

    return make_link(minimize(compute_cost, [1, -0.7], bounds=[(0.5, 2), (-4, 1)]).x)


def _compute_oof_loss(data: TrainingData, fold_predictions: Array) -> float:
    """After temperature scaling."""
    task, split = data.task, data.split
    calibration = Calibration.fit(task, split, {"": fold_predictions}, {})
    predictions = calibration.apply(
        task, {"": split.get_oof_predictions(fold_predictions).astype(np.float64)}
    )
    indices = split.validation_indices
    return task.compute_loss(task.compare(predictions, split.y[indices]), split.weights[indices])
