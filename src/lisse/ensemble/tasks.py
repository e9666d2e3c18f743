"""The tasks: all that the ensemble needs to know about its targets.

A target `y` is (rows, groups), and a prediction is (..., groups × classes). Classification has one group,
multi-label classification has one group of two classes per tag, and regression has one value.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from lisse.arrays import Array

_MIN_LEAF_GROUP_SIZE = 3


class Task(Protocol):
    #: Whether predictions are probabilities.
    has_classes: ClassVar[bool]
    #: The scaler's. Compressed tails suit distances, but a target that grows with a feature needs it linear.
    linear_range: ClassVar[float]
    #: The bounds of VAT's radius, in standard deviations along the first principal axis.
    eps_range: ClassVar[tuple[float, float]]

    @property
    def output_shape(self) -> tuple[int, int]:
        """(groups, classes)."""

    def get_strata(self, y: Array) -> Array:
        """An index per row. Every training fold must hold each one."""

    def encode(self, y: Array) -> Array:
        """The predictions that would be exactly right."""

    def tabulate(self, y: Array) -> tuple[Array, Array]:
        """An index per row, and the table of predictions into which it points, for the leaves of a tree."""

    def activate(self, logits: Array) -> Array: ...

    def scale_temperature(
        self, predictions: Array, inverse_temperature: float, smoothing: float = 0
    ) -> Array: ...

    def compare(self, predictions: Array, y: Array) -> Array:
        """(rows, groups): what `compute_loss` needs of the predictions. It is affine in them."""

    def compute_loss(self, comparison: Array, weights: Array) -> float:
        """The negative log likelihood, summed over the rows."""


@dataclass(frozen=True)
class _Categorical:
    has_classes: ClassVar[bool] = True
    linear_range: ClassVar[float] = 1.0
    eps_range: ClassVar[tuple[float, float]] = (0.15, 1.0)

    @property
    def output_shape(self) -> tuple[int, int]:
        raise NotImplementedError

    def encode(self, y: Array) -> Array:
        group_count, class_count = self.output_shape
        is_true = y[..., None] == np.arange(class_count)
        return is_true.reshape(len(y), group_count * class_count).astype(np.float32)

    def tabulate(self, y: Array) -> tuple[Array, Array]:
        distinct, indices = np.unique(y, axis=0, return_inverse=True)
        return indices.ravel(), self.encode(distinct)

    def activate(self, logits: Array) -> Array:
        """The softmax, without the import of scipy.special that would delay every prediction."""
        grouped = unflatten(self, logits)
        powers = np.exp(grouped - grouped.max(-1, keepdims=True))
        return np.asarray(_normalize(powers).reshape(logits.shape))

    def scale_temperature(
        self, predictions: Array, inverse_temperature: float, smoothing: float = 0
    ) -> Array:
        smoothed = unflatten(self, predictions) * (1 - smoothing) + smoothing / self.output_shape[1]
        powers = smoothed ** float(inverse_temperature)
        return np.asarray(_normalize(powers).reshape(predictions.shape))

    def compare(self, predictions: Array, y: Array) -> Array:
        return np.take_along_axis(unflatten(self, predictions), y[..., None], -1)[..., 0]

    def compute_loss(self, comparison: Array, weights: Array) -> float:
        return float(-weights @ np.log(comparison + 1e-300).sum(1))


@dataclass(frozen=True)
class Classification(_Categorical):
    class_count: int

    @property
    def output_shape(self) -> tuple[int, int]:
        return 1, self.class_count

    def get_strata(self, y: Array) -> Array:
        return y[:, 0]


@dataclass(frozen=True)
class OrdinalClassification(Classification):
    """Classes such as ratings, which lie at `class_values` on a line."""

    class_values: Array
    linear_range: ClassVar[float] = 4.0


@dataclass(frozen=True)
class MultiLabelClassification(_Categorical):
    tag_count: int

    @property
    def output_shape(self) -> tuple[int, int]:
        return self.tag_count, 2

    def get_strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)


@dataclass(frozen=True)
class Regression:
    """Of standardized values."""

    has_classes: ClassVar[bool] = False
    linear_range: ClassVar[float] = 4.0
    eps_range: ClassVar[tuple[float, float]] = (0.0, 0.1)  # VAT flattens slopes by (eps / deviation)²

    @property
    def output_shape(self) -> tuple[int, int]:
        return 1, 1

    def get_strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)

    def encode(self, y: Array) -> Array:
        return y.astype(np.float32)

    def tabulate(self, y: Array) -> tuple[Array, Array]:
        """Microaggregation: each entry is the mean of three or more adjacent labels, so none is stored."""
        indices = np.empty(len(y), np.intp)
        group_count = max(1, len(y) // _MIN_LEAF_GROUP_SIZE)
        indices[np.argsort(y[:, 0], kind="stable")] = np.arange(len(y)) * group_count // len(y)
        return indices, self.encode((np.bincount(indices, y[:, 0]) / np.bincount(indices))[:, None])

    def activate(self, logits: Array) -> Array:
        return logits

    def scale_temperature(
        self, predictions: Array, inverse_temperature: float, smoothing: float = 0
    ) -> Array:
        return predictions

    def compare(self, predictions: Array, y: Array) -> Array:
        return np.asarray(predictions - y)

    def compute_loss(self, comparison: Array, weights: Array) -> float:
        """That of a Gaussian with the best variance."""
        return float(weights.sum() / 2 * np.log(np.average(comparison[:, 0] ** 2, weights=weights) + 1e-12))


def _normalize(values: Array) -> Array:
    # Over a short last axis, `einsum` is several times as fast as `sum`.
    return np.asarray(values / np.einsum("...i->...", values)[..., None])


def get_output_count(task: Task) -> int:
    return task.output_shape[0] * task.output_shape[1]


def unflatten(task: Task | _Categorical, predictions: Array) -> Array:
    """(..., groups, classes)."""
    return predictions.reshape(*predictions.shape[:-1], *task.output_shape)
