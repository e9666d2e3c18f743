"""Balls: which perturbations are allowed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lisse.core.shapes import PerFeature, as_setting, divide, largest

Bounds = tuple[PerFeature, PerFeature]


@dataclass(frozen=True, kw_only=True, eq=False)
class Ball(ABC):
    """The shape of the allowed set. Its radius is the loss's `eps`.

    Args:
        per_token: measure each vector along the last axis by itself, not each example as a whole.
        bounds: `(low, high)` that x + r stays within: numbers, or one value per channel or feature.
        scale: the unit of each channel or feature. The norm is taken of r / scale; a 0 fixes the feature.
    """

    per_token: bool = False
    bounds: Bounds | None = None
    scale: PerFeature | None = None

    @abstractmethod
    def compute_norm(self, vectors: Tensor, axes: Sequence[int]) -> Tensor:
        """The norm over `axes`, which are kept."""

    @abstractmethod
    def compute_ascent_direction(self, gradient: Tensor, axes: Sequence[int]) -> Tensor:
        """The unit vector that gains most along `gradient`, or 0 where that is 0."""

    @abstractmethod
    def project(self, deltas: Tensor, radius: float, axes: Sequence[int]) -> Tensor:
        """The nearest points within `radius` of the origin."""

    @abstractmethod
    def transform_to_uniform(
        self, noise: Tensor, uniform: Tensor, size: Tensor, axes: Sequence[int]
    ) -> Tensor:
        """Turn normal `noise` and a `uniform` number per vector of `size` entries into uniform points."""


@dataclass(frozen=True, kw_only=True, eq=False)
class L2(Ball):
    """‖r‖₂ ≤ eps."""

    def compute_norm(self, vectors: Tensor, axes: Sequence[int]) -> Tensor:
        return torch.linalg.vector_norm(vectors, 2, tuple(axes), True) if axes else vectors.abs()

    def compute_ascent_direction(self, gradient: Tensor, axes: Sequence[int]) -> Tensor:
        return divide(gradient, self.compute_norm(gradient, axes))

    def project(self, deltas: Tensor, radius: float, axes: Sequence[int]) -> Tensor:
        norm = self.compute_norm(deltas, axes)
        return deltas * torch.where(norm > radius, radius / norm, 1)

    def transform_to_uniform(
        self, noise: Tensor, uniform: Tensor, size: Tensor, axes: Sequence[int]
    ) -> Tensor:
        return self.compute_ascent_direction(noise, axes) * uniform ** (1 / size.clamp_min(1))


@dataclass(frozen=True, kw_only=True, eq=False)
class Linf(Ball):
    """|rᵢ| ≤ eps for every entry."""

    def compute_norm(self, vectors: Tensor, axes: Sequence[int]) -> Tensor:
        return largest(vectors.abs(), axes)

    def compute_ascent_direction(self, gradient: Tensor, axes: Sequence[int]) -> Tensor:
        return gradient.sign()

    def project(self, deltas: Tensor, radius: float, axes: Sequence[int]) -> Tensor:
        return deltas.clamp(-radius, radius)

    def transform_to_uniform(
        self, noise: Tensor, uniform: Tensor, size: Tensor, axes: Sequence[int]
    ) -> Tensor:
        return torch.erf(noise / math.sqrt(2))


NAMED_BALLS: dict[str, Ball] = {"l2": L2(), "linf": Linf()}


def make_ball(norm: str | Ball, bounds: Bounds | None) -> Ball:
    """The ball that a loss's `norm` and `bounds` describe."""
    ball = NAMED_BALLS.get(norm.lower()) if isinstance(norm, str) else norm
    if not isinstance(ball, Ball):
        raise ValueError(f"norm must be 'l2', 'linf', lisse.L2() or lisse.Linf(), not {norm!r}.")
    if bounds is None:
        return ball
    if ball.bounds is not None:
        raise ValueError("bounds were given to both the loss and its ball. Keep one.")
    return replace(ball, bounds=bounds)


def check_ball(ball: Ball) -> None:
    """Refuse bounds and scales that allow nothing. It reads their values, so it runs once, not per call."""
    if ball.bounds is not None:
        try:
            low, high = (as_setting(bound).cpu() for bound in ball.bounds)
            ordered = (low <= high).all()
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(
                f"bounds must be a pair (low, high) of numbers, or of one number per feature, not "
                f"{ball.bounds!r}. For an open side, use math.inf."
            ) from None
        if not ordered:
            raise ValueError(f"bounds must have low <= high, not {ball.bounds!r}.")
    if ball.scale is not None:
        scale = as_setting(ball.scale)
        if not (scale.isfinite() & (scale >= 0)).all():
            raise ValueError("scale must be finite and not negative.")
