"""What the attacker may do to each row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from lisse.core.balls import Ball, Linf
from lisse.core.constraints import ConstraintSet
from lisse.core.noise import Noise
from lisse.core.shapes import align_features, align_leading, as_setting, at_least_float32, other_axes
from lisse.evaluation.bounds import is_outside_bounds


class Threat:
    """A ball and a mask, lined up with all of `x`, so that any of its rows can be taken out."""

    def __init__(self, x: Tensor, ball: Ball, mask: Tensor | None) -> None:
        self.x, self.ball = x, ball
        like = at_least_float32(x[:1]).expand_as(x)
        self._scale = None if ball.scale is None else align_features(ball.scale, like, "scale")
        self._limits = [align_features(bound, like, "bounds") for bound in ball.bounds or ()]
        self.perturbable_mask = align_mask(mask, x)
        if self._scale is not None:
            self.perturbable_mask = self.perturbable_mask & (self._scale > 0)
        if not self.perturbable_mask.any():
            raise ValueError(
                "The mask and the scale let nothing move. A mask is True where a value may move."
            )
        self._check_data()

    def create_neighborhood(
        self, rows: Tensor, eps: float, noise: Noise, device: torch.device
    ) -> "Neighborhood":
        def take(values: Tensor) -> Tensor:
            has_rows = values.ndim == self.x.ndim and len(values) == len(self.x)
            return (values[rows] if has_rows else values).to(device)

        x, perturbable_mask, limits = (
            take(self.x),
            take(self.perturbable_mask),
            [take(limit) for limit in self._limits],
        )
        ball = replace(
            self.ball,
            bounds=(limits[0], limits[1]) if limits else None,
            scale=None if self._scale is None else take(self._scale),
        )
        constraints = ConstraintSet(
            ball, eps, x, batch_dim=0, mask=None if perturbable_mask.all() else perturbable_mask, noise=noise
        )
        return Neighborhood(constraints, x, perturbable_mask, noise)

    def create_examples(
        self, deltas: Tensor, eps: float, batches: Sequence[Tensor], device: torch.device
    ) -> Tensor:
        """Return the inputs at `deltas`, each checked against the threat. `batches` hold row indices."""
        examples, radius = self.x.clone(), eps * (1 + 1e-6)
        for rows in batches:
            neighborhood = self.create_neighborhood(rows, eps, Noise(None, needed=False), device)
            constraints = neighborhood.constraints
            # The norm of a million entries is off by more than a rounding in float32.
            exact = self.ball.project(deltas[rows].cpu().double(), radius, constraints.axes)
            examples[rows] = neighborhood.create_example(exact.to(constraints.clean_input)).to(rows.device)
            if not self._is_allowed(rows, examples[rows], eps).all():
                raise RuntimeError("An example left the ball. This is a fault in lisse: please report it.")
        return examples

    def _is_allowed(self, rows: Tensor, examples: Tensor, eps: float) -> Tensor:
        """Check finished examples in float64, by another way than the one that made them."""

        def take(values: Tensor) -> Tensor:
            return values.expand_as(self.x)[rows].cpu().double()

        x, examples = take(self.x), examples.cpu().double()
        stays = (examples == x) | (examples.isnan() & x.isnan())
        is_free = take(self.perturbable_mask) > 0
        if self._limits:
            low, high = map(take, self._limits)
            is_free &= (examples >= low.minimum(x)) & (examples <= high.maximum(x))
        change = (examples - x) / (1 if self._scale is None else take(self._scale))
        axes = [x.ndim - 1] if self.ball.per_token else other_axes(x, 0)
        is_near = self.ball.compute_norm(change.masked_fill(stays, 0), axes) <= eps * (1 + 1e-5)
        return ((stays | is_free) & is_near).reshape(len(x), -1).all(1)

    def _check_data(self) -> None:
        if not self._limits:
            return
        if (outside := is_outside_bounds(self.x, *self._limits) & self.perturbable_mask).any():
            values = self.x[outside]
            raise ValueError(
                f"{len(values)} values of the data lie outside the bounds, from {values.min():g} to "
                f"{values.max():g}. Give bounds in the units of the data, after any normalisation."
            )


class Neighborhood:
    """The engine's constraint set around some rows, with the exact steps that a measurement needs."""

    def __init__(self, constraints: ConstraintSet, x: Tensor, perturbable_mask: Tensor, noise: Noise) -> None:
        self.constraints, self.perturbable_mask, self._x, self._noise = (
            constraints,
            perturbable_mask,
            x,
            noise,
        )

    def draw_start(self) -> Tensor:
        """Return a random delta at the ball's edge."""
        return self.constraints.clip(self.constraints.draw_direction() * self.constraints.eps)

    def draw_uniform(self, *shape: int) -> Tensor:
        """Return uniform numbers, `shape` of them for each row."""
        return self._noise.draw(torch.rand, (len(self._x), *shape), self.constraints.clean_input)

    def align_rows(self, values: Tensor) -> Tensor:
        return align_leading(values, self._x, "values")

    def create_example(self, delta: Tensor) -> Tensor:
        """The input at `delta`, rounded toward the clean one so that it stays in the ball."""
        if isinstance(self.constraints.ball, Linf):
            return (
                (self.constraints.clean_input + self.constraints.compute_offset(delta))
                .to(self._x.dtype)
                .clamp_(*self._extremes)
            )
        return self._rounded(delta)

    @cached_property
    def corners(self) -> tuple[Tensor, Tensor]:
        """The lowest and the highest point of an L∞ ball."""
        highest = (self.constraints.create_zeros() + self.constraints.eps) * self.perturbable_mask
        return self.constraints.clip(-highest), self.constraints.clip(highest)

    @cached_property
    def _extremes(self) -> tuple[Tensor, Tensor]:
        return self._rounded(self.corners[0]), self._rounded(self.corners[1])

    def _rounded(self, delta: Tensor) -> Tensor:
        constraints, x = self.constraints, self._x
        offset = constraints.compute_offset(delta)
        moved = constraints.clean_input + offset
        if constraints.ball.bounds is not None:
            low, high = constraints.limits
            moved = moved.clamp(low.minimum(constraints.clean_input), high.maximum(constraints.clean_input))
        rounded = moved.to(x.dtype)
        return torch.where(
            (rounded - constraints.clean_input).abs() > offset.abs(), rounded.nextafter(x), rounded
        )

    def extend_to_edge(self, delta: Tensor, rounds: int) -> Tensor:
        """Lengthen a point of the ball until, cut off at the bounds, it reaches the ball's edge.

        This is Newton's method on the squared factor. It never overshoots, and is exact once a round brings
        no new entry to its bound.
        """
        constraints = self.constraints
        clipped = constraints.clip(delta)
        for _ in range(rounds):
            free = constraints.compute_norm(delta.where(clipped == delta, 0)).square()
            spare = (constraints.eps**2 - constraints.compute_norm(clipped).square()).clamp_min(0)
            growth = torch.where(free > 0, spare / free, 0).clamp_max(1e12)
            if growth.max() < 1e-6:
                break
            delta = delta * (1 + growth).sqrt()
            clipped = constraints.clip(delta)
            delta = delta.clamp(-2 * constraints.eps, 2 * constraints.eps)
        return constraints.project(clipped)


def align_mask(mask: Tensor | None, x: Tensor) -> Tensor:
    """A mask covers the leading axes, as for a loss, or else one row."""
    if mask is None:
        return x.new_ones((1,) * x.ndim, dtype=torch.bool)
    mask = as_setting(mask).to(x.device) != 0
    if mask.shape == x.shape[1:]:
        if mask.shape == x.shape[:-1] and mask.numel() > 1:
            raise ValueError(
                f"mask has shape {tuple(mask.shape)}, which fits both one row and the leading axes of "
                f"{tuple(x.shape)}. Pass mask[None] for the first, or mask[..., None] for the second."
            )
        mask = mask[None]
    return align_leading(mask, x, "mask")
