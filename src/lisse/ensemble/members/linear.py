"""The linear member: logistic regression for classes, ridge regression for values."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV

from lisse.arrays import Array
from lisse.ensemble.members.base import SupervisedMember
from lisse.ensemble.predictors import MLP
from lisse.ensemble.relevance import compute_feature_scales

_MAX_ROWS = 10_000
_INVERSE_PENALTY = 30  # of the L2 norm, for features with a total variance of 1


class LinearMember(SupervisedMember):
    name = "linear"

    def fit_models(self, train_indices: Sequence[Array]) -> MLP:
        variances = self.data.x[:_MAX_ROWS].var(0)
        parameters = np.stack([self._fit_parameters(rows[:_MAX_ROWS], variances) for rows in train_indices])
        return MLP([parameters[:, :-1].copy()], [parameters[:, -1:].copy()])

    def _fit_parameters(self, rows: Array, variances: Array) -> Array:
        task, split = self.data.task, self.data.split
        x, y, weights = self.data.x[rows], split.y[rows], split.weights[rows]
        if not task.has_classes:
            return _fit_ridge(x, y[:, 0], weights, float(variances.sum()) or 1.0)
        # The penalty is so lighter on the relevant features.
        scales = compute_feature_scales(x, task.encode(y), weights)
        x, variance = x * scales, float(variances @ scales**2) or 1.0
        parameters = np.hstack([_fit_logistic(task.output_shape[1], x, c, weights, variance) for c in y.T])
        parameters[:-1] *= scales[:, None]
        return parameters


def _fit_logistic(class_count: int, x: Array, y: Array, weights: Array, variance: float) -> Array:
    """(features + 1, classes), with the bias last. A class with no label gets Laplace's rule."""
    parameters = np.zeros((x.shape[1] + 1, class_count), x.dtype)
    if len(classes := np.unique(y)) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early only regularizes
            # The weights set the penalty, whose argument differs between releases of scikit-learn.
            model = LogisticRegression().fit(x, y, sample_weight=weights * _INVERSE_PENALTY / variance)
        fitted = np.vstack([model.coef_.T, model.intercept_])
        parameters[:, classes] = np.hstack([-fitted, fitted]) / 2 if len(classes) == 2 else fitted
    parameters[-1, np.isin(np.arange(class_count), classes, invert=True)] = -np.log(len(y) + 1)
    return parameters


def _fit_ridge(x: Array, y: Array, weights: Array, variance: float) -> Array:
    if len(y) == 1:
        return np.vstack([np.zeros((x.shape[1], 1)), y])
    model = RidgeCV(alphas=variance * np.logspace(-4, 2, 13)).fit(
        x.astype(np.float64), y, sample_weight=weights
    )
    return np.append(model.coef_, model.intercept_)[:, None]
