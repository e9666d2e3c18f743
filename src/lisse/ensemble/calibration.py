"""Ensemble weights and temperature scaling, fitted on out-of-fold predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from lisse.arrays import Array
from lisse.ensemble.split import TrainingSplit
from lisse.ensemble.tasks import Task

# Dirichlet pseudo-count per member; shrinks the weights toward uniform.
_PRIOR_COUNT = 1.5
# The mean and the standard deviation of the Gaussian prior of an inverse temperature.
_MEMBER_PRIOR, _ENSEMBLE_PRIOR = (1.2, 0.4), (1.1, 0.25)
_SMOOTHING, _SMOOTHING_LABEL_COUNT = 0.02, 100  # it falls in proportion past that count


@dataclass(frozen=True)
class Calibration:
    """Each member's predictions are smoothed and temperature-scaled, and then their weighted mean is too."""

    weights: Mapping[str, float]  # by member
    inverse_temperatures: Mapping[str, float]
    final_inverse_temperature: float
    smoothing: float

    @classmethod
    def fit(
        cls,
        task: Task,
        split: TrainingSplit,
        fold_predictions: Mapping[str, Array],
        extra_prior_counts: Mapping[str, float],
    ) -> Self:
        """`fold_predictions` holds each member's (folds, rows, outputs)."""
        names, indices = list(fold_predictions), split.validation_indices
        prior_counts = np.array([_PRIOR_COUNT + extra_prior_counts.get(name, 0.0) for name in names])
        if not len(indices):
            weights = (prior_counts / prior_counts.sum()).tolist()
            return cls(dict(zip(names, weights, strict=True)), dict.fromkeys(names, 1.0), 1.0, _SMOOTHING)
        y, row_weights = split.y[indices], split.validation_weights[indices]
        # Unequal weights carry the evidence of fewer rows.
        group_weights = np.bincount(split.groups[indices], row_weights)
        row_weights = row_weights * row_weights.sum() / np.square(group_weights).sum()
        smoothing = _SMOOTHING * min(1, _SMOOTHING_LABEL_COUNT / np.count_nonzero(group_weights))

        def fit_temperature(predictions: Array, smoothing: float, mean: float, deviation: float) -> float:
            def compute_cost(value: float) -> float:
                comparison = task.compare(task.scale_temperature(predictions, value, smoothing), y)
                return ((value - mean) / deviation) ** 2 / 2 + task.compute_loss(comparison, row_weights)

            return float(minimize_scalar(compute_cost, bounds=(0.05, 5), options={"xatol": 1e-3}).x)

        temperatures, calibrated = {}, []
        for name in names:
            predictions = split.get_oof_predictions(fold_predictions[name]).astype(np.float64)
            temperatures[name] = fit_temperature(predictions, smoothing, *_MEMBER_PRIOR)
            calibrated.append(task.scale_temperature(predictions, temperatures[name], smoothing))
        comparisons = np.stack([task.compare(predictions, y) for predictions in calibrated], -1)

        def compute_mixture_cost(logits: Array) -> float:
            loss = task.compute_loss(comparisons @ softmax(logits), row_weights)
            return float(loss - prior_counts @ log_softmax(logits))

        best = softmax(minimize(compute_mixture_cost, np.zeros(len(names))).x)
        final = fit_temperature(np.tensordot(best, np.stack(calibrated), 1), 0, *_ENSEMBLE_PRIOR)
        return cls(dict(zip(names, best.tolist(), strict=True)), temperatures, final, smoothing)

    def apply(self, task: Task, member_predictions: Mapping[str, Array]) -> Array:
        """Takes and returns (..., outputs)."""
        mean = sum(
            weight
            * task.scale_temperature(
                member_predictions[name], self.inverse_temperatures[name], self.smoothing
            )
            for name, weight in self.weights.items()
        )
        return task.scale_temperature(np.asarray(mean), self.final_inverse_temperature)
