"""What the last call of a loss did. Recording waits for no device; reading does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lisse.core.balls import Ball
from lisse.core.heads import Categorical
from lisse.core.shapes import detach

PROBABILITY_SAMPLE = 16
# Up to this size, keeping a tensor costs less than reducing it at once.
SMALL_OUTPUT = 2**16


@dataclass(frozen=True)
class Diagnostics:
    """Figures about one call. Those that do not apply are None.

    Attributes:
        loss: the mean of what the call returned.
        length: the mean norm of r, in the ball's own measure.
        zero_directions: the fraction of rows whose last gradient was zero, so that r was arbitrary.
        flipped: the fraction of predictions that r changed, where the clean ones are known.
        top_class_share: the fraction of predictions that went to the commonest class. Near 1 means collapse.
        looks_like_probabilities: the outputs lie in [0, 1] and sum to 1, so they are hardly logits.
    """

    loss: float
    length: float
    zero_directions: float | None
    flipped: float | None
    top_class_share: float | None
    looks_like_probabilities: bool | None


class Predictions:
    """The classes that a call predicted, with r and without."""

    def __init__(
        self, head: Categorical, perturbed: Tensor, clean: Tensor | None, weight: Tensor | None
    ) -> None:
        self._head, self._weight = head, weight
        self._outputs = [perturbed.detach()]
        if isinstance(clean, Tensor) and clean.shape == perturbed.shape:
            self._outputs.append(detach(clean))
        self._classes: list[Tensor] = []
        if perturbed.numel() > SMALL_OUTPUT:
            self._reduce()
            self._outputs = []

    def read(self) -> tuple[float | None, float, bool]:
        """`flipped`, `top_class_share` and `looks_like_probabilities`."""
        if self._outputs:  # at each read, since the replay of a CUDA graph overwrites them
            self._reduce()
        weight = torch.ones((), device="cpu") if self._weight is None else self._weight.cpu()
        counted = [classes.cpu()[weight.expand_as(classes) != 0] for classes in self._classes]
        flipped = _compute_mean(counted[0] != counted[1]) if len(counted) == 2 else None
        top_class_share = int(counted[-1].bincount(minlength=1).max()) / max(len(counted[-1]), 1)
        return flipped, top_class_share, are_probabilities(self._sample)

    def _reduce(self) -> None:
        self._classes = [self._head.predictions(output) for output in self._outputs]
        self._sample = self._head.sample(self._outputs[0], PROBABILITY_SAMPLE)


class DeferredNorm:
    """The norms of a perturbation. Those of a small one are computed only when they are read."""

    def __init__(self, ball: Ball, axes: Sequence[int], delta: Tensor) -> None:
        self._ball, self._axes, self._is_reduced = ball, axes, delta.numel() > SMALL_OUTPUT
        self._values = ball.compute_norm(delta, axes) if self._is_reduced else delta

    def read(self) -> Tensor:
        return self._values if self._is_reduced else self._ball.compute_norm(self._values, self._axes)


class Record(NamedTuple):
    """Small detached tensors, from which the diagnostics are worked out on demand."""

    term: Tensor
    norms: Sequence[DeferredNorm] = ()
    zero_gradient_rows: Sequence[Tensor] = ()
    predictions: Predictions | None = None

    def read(self) -> Diagnostics:
        zero_directions = _compute_mean(*self.zero_gradient_rows) if self.zero_gradient_rows else None
        about_classes = (None, None, None) if self.predictions is None else self.predictions.read()
        return Diagnostics(
            _compute_mean(self.term),
            _compute_mean(*(norm.read() for norm in self.norms)),
            zero_directions,
            *about_classes,
        )


def _compute_mean(*tensors: Tensor) -> float:
    count = sum(values.numel() for values in tensors)
    return sum(float(values.float().sum()) for values in tensors) / max(count, 1)


def are_probabilities(rows: Tensor) -> bool:
    in_range = ((rows >= 0) & (rows <= 1)).all()
    # A single column is a sigmoid's output, which has no sum to check.
    return bool(in_range and (rows.shape[-1] == 1 or ((rows.sum(-1) - 1).abs() < 0.02).all()))
