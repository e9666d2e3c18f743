"""A ball placed around one batch."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lisse.core.balls import L2, Ball
from lisse.core.noise import Noise
from lisse.core.precision import compute_exact_norm, get_machine_epsilon
from lisse.core.shapes import (
    align_features,
    align_leading,
    at_least_float32,
    detach,
    divide,
    largest,
    other_axes,
)

# Below this fraction of their norm, the differences between vectors are the rounding error of their mean.
MIN_RELATIVE_SPREAD = 1e-6


class Gradient(NamedTuple):
    """Each vector's gradient. For L2 it is over its largest entry, so that its squares stay in range."""

    direction: Tensor
    is_zero_gradient: Tensor  # per vector: its gradient is 0
    is_unit: bool = False  # every vector of `direction` has an L2 norm of 1


class ConstraintSet:
    """The perturbations allowed around `clean_input`, and the steps that a search can make among them.

    A delta is a perturbation in units of the ball's `scale`, in at least float32. If
    `relative`, each vector's unit is also multiplied by that vector's own size. `modules` are those of the
    model that receives the perturbed tensor.
    """

    def __init__(
        self,
        ball: Ball,
        eps: float | Tensor,
        clean_input: Tensor,
        *,
        batch_dim: int,
        mask: Tensor | None,
        noise: Noise,
        relative: bool = False,
        modules: Sequence[nn.Module] = (),
    ) -> None:
        if clean_input.layout != torch.strided or clean_input.is_nested:
            raise ValueError(
                "A sparse or nested tensor cannot be perturbed. Make it dense, or choose another with "
                "at=lisse.Input(key) or at=lisse.Layer(name)."
            )
        if not -clean_input.ndim <= batch_dim < clean_input.ndim:
            raise ValueError(
                f"The perturbed tensor, of shape {tuple(clean_input.shape)}, has no axis {batch_dim}."
            )
        self.ball, self.dtype = ball, clean_input.dtype
        self.eps: Any = eps  # a tensor only under eps="auto"
        self.clean_input = at_least_float32(detach(clean_input))
        self.batch_dim = batch_dim % clean_input.ndim
        self.axes = [clean_input.ndim - 1] if ball.per_token else other_axes(clean_input, self.batch_dim)
        self._noise, self._modules = noise, modules
        self.perturbable_mask = None if mask is None else align_leading(mask, clean_input, "mask") != 0
        self._scale: Tensor | None = None
        if ball.scale is not None:
            self._rescale(align_features(ball.scale, self.clean_input, "scale").expand_as(clean_input))
        self.relative_unit = self._compute_relative_unit() if relative else None
        if self.relative_unit is not None:
            self._rescale(self.relative_unit)

    def compute_offset(self, delta: Tensor) -> Tensor:
        """Return what `delta` adds to the clean input."""
        return delta if self._scale is None else delta * self._scale

    def create_zeros(self) -> Tensor:
        return torch.zeros_like(self.clean_input)

    def draw_direction(self) -> Tensor:
        """A unit vector: uniform on the L2 sphere, or a random corner of the L∞ cube."""
        return self.ball.compute_ascent_direction(self._draw_normal(), self.axes)

    def draw_uniform_delta(self) -> Tensor:
        """A point uniform in the ball of radius 1."""
        vectors = [1 if axis in self.axes else size for axis, size in enumerate(self.clean_input.shape)]
        normal, uniform = self._draw_normal(), self._noise.draw(torch.rand, vectors, self.clean_input)
        return self.ball.transform_to_uniform(normal, uniform, self._get_size_tensor(), self.axes)

    def sanitize_gradient(self, gradient: Tensor) -> Gradient:
        """`gradient` without the entries that may not move or that overflowed."""
        is_plain_l2 = isinstance(self.ball, L2) and self.perturbable_mask is None
        if is_plain_l2 and (norm := compute_exact_norm(gradient, self.axes)) is not None:
            return Gradient(gradient / norm, norm.logical_not(), is_unit=True)
        gradient = self._restrict(_zero_nonfinite(gradient))
        peak = largest(gradient.abs(), self.axes)
        return Gradient(divide(gradient, peak) if isinstance(self.ball, L2) else gradient, peak.logical_not())

    def compute_ascent_direction(self, gradient: Gradient, fallback: Tensor | None = None) -> Tensor:
        """The unit vector that gains most along `gradient`, or along `fallback` where that is 0."""
        direction, is_zero_gradient, is_unit = gradient
        if is_unit:
            return direction
        if fallback is not None:
            direction = torch.addcmul(direction, fallback, is_zero_gradient)
        elif isinstance(self.ball, L2):
            # Any direction is as good as another where the gradient is 0, and the norm must still be 1.
            direction = direction + self._restrict(is_zero_gradient)
        return self.ball.compute_ascent_direction(direction, self.axes)

    def project(self, delta: Tensor) -> Tensor:
        return self.clip(self.ball.project(delta, self.eps, self.axes))

    def clip(self, delta: Tensor) -> Tensor:
        return delta if self.ball.bounds is None else delta.clamp(*self._delta_limits)

    def compute_norm(self, delta: Tensor) -> Tensor:
        return self.ball.compute_norm(delta, self.axes)

    def find_zero_gradient_rows(self, gradient: Gradient) -> Tensor:
        """Which examples could move, but have a gradient of zero."""
        is_zero = gradient.is_zero_gradient
        if self.perturbable_mask is None and not self.ball.per_token:
            return is_zero
        axes = other_axes(self.clean_input, self.batch_dim)
        if self.ball.per_token:
            is_zero = ~largest(~is_zero, axes)
        return is_zero if self.perturbable_mask is None else is_zero & largest(self.perturbable_mask, axes)

    def compute_input_norm(self) -> Tensor:
        """The norm of what may move. A NaN that the model fills in itself counts as 0."""
        return self.compute_norm(self._get_perturbable_input())

    def compute_spread(self) -> Tensor:
        """Return the radius at which the ball reaches from the mean vector to a typical one.

        A single vector, or equal ones, are measured from the origin.
        """
        values = self._get_perturbable_input()
        batch_axes = [axis for axis in range(values.ndim) if axis not in self.axes]
        if self.perturbable_mask is None:
            entry_count = values.new_full((), values.numel())
            mean = values.mean(batch_axes, keepdim=True)
        else:
            is_perturbable = self.perturbable_mask.expand_as(values)
            entry_count = is_perturbable.sum().to(values)
            mean = divide(
                values.sum(batch_axes, keepdim=True), is_perturbable.sum(batch_axes, keepdim=True).to(values)
            )
        norm, deviation = values.norm(), self._restrict(values - mean).norm()
        deviation = torch.where(deviation > MIN_RELATIVE_SPREAD * norm, deviation, norm)
        if not isinstance(self.ball, L2):
            return divide(deviation, entry_count.sqrt())
        sizes = self._get_size_tensor()
        vector_count = (sizes > 0).sum().to(values) if sizes.ndim else divide(entry_count, sizes)
        return divide(deviation, vector_count.sqrt())

    def _compute_relative_unit(self) -> Tensor:
        """The unit in which the farthest point of a ball of radius 1 is as long as the vector itself."""
        length = L2().compute_norm(self._get_perturbable_input(), self.axes)
        return length if isinstance(self.ball, L2) else divide(length, self._get_size_tensor().sqrt())

    @cached_property
    def machine_epsilon(self) -> float:
        return get_machine_epsilon(self._modules, self.dtype, self.clean_input.device)

    @property
    def size(self) -> Tensor | int:
        """How many entries of each vector may move."""
        if self.perturbable_mask is None:
            return math.prod(map(self.clean_input.shape.__getitem__, self.axes))
        ones = self.perturbable_mask.to(self.clean_input).expand_as(self.clean_input)
        return ones.sum(self.axes, keepdim=True) if self.axes else ones

    @cached_property
    def limits(self) -> tuple[Tensor, Tensor]:
        assert self.ball.bounds is not None
        low, high = (align_features(bound, self.clean_input, "bounds") for bound in self.ball.bounds)
        return low, high

    @cached_property
    def _delta_limits(self) -> tuple[Tensor, Tensor]:
        # An entry already out of bounds is not dragged in, which could take more than eps.
        below, above = (
            self._divide_by_scale(limit - _zero_nonfinite(self.clean_input)) for limit in self.limits
        )
        return below.clamp_max(0), above.clamp_min(0)

    def _get_size_tensor(self) -> Tensor:
        return size if isinstance(size := self.size, Tensor) else self.clean_input.new_full((), size)

    def _rescale(self, unit: Tensor) -> None:
        """Multiply the unit by `unit`. Where that is 0, nothing moves."""
        is_positive = unit > 0
        unit = torch.where(is_positive, unit, 1)
        self.perturbable_mask = (
            is_positive if self.perturbable_mask is None else self.perturbable_mask & is_positive
        )
        self._scale = unit if self._scale is None else self._scale * unit

    def _get_perturbable_input(self) -> Tensor:
        return self._restrict(self._divide_by_scale(_zero_nonfinite(self.clean_input)))

    def _divide_by_scale(self, values: Tensor) -> Tensor:
        return values if self._scale is None else values / self._scale

    def _restrict(self, values: Tensor) -> Tensor:
        return values if self.perturbable_mask is None else torch.where(self.perturbable_mask, values, 0)

    def _draw_normal(self) -> Tensor:
        return self._restrict(self._noise.draw(torch.randn, self.clean_input.shape, self.clean_input))


def _zero_nonfinite(values: Tensor) -> Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)
