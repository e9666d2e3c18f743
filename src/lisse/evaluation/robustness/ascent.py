"""Attacks that follow the gradient of a wrong class's margin over the label.

Unlike the cross-entropy's, that gradient does not vanish as the logits grow.
"""

import math

import torch
from torch import Tensor

from lisse.core.balls import L2
from lisse.evaluation.robustness.attack_state import AttackState, Batch
from lisse.evaluation.robustness.threat import Neighborhood

MOMENTUM = 0.25
JITTER = 1e-6
_MAX_EXTENSION_ROUNDS = 50


def step_toward_each_class(state: AttackState, target_classes: Tensor) -> Tensor:
    """Try the linearized model's worst point for each of `target_classes`, (rows, any). Returns the margins.

    For a linear model that is the worst point of all.
    """
    margins = state.margins.new_full(target_classes.shape, -math.inf)
    for column_index, column in enumerate(target_classes.T):
        for batch in state.iterate_batches(state.get_pending_indices()):
            constraints, targets = batch.constraints, batch.select(column)
            gradient = batch.compute_margin_gradient(constraints.create_zeros(), targets)[1]
            delta = (
                constraints.compute_ascent_direction(constraints.sanitize_gradient(gradient))
                * constraints.eps
            )
            if isinstance(constraints.ball, L2):
                delta = batch.neighborhood.extend_to_edge(delta, _MAX_EXTENSION_ROUNDS)
            else:
                delta = constraints.clip(delta)
            margins[batch.indices, column_index] = batch.compute_margin(delta, targets).to(margins.device)
    return margins


def run_ascent(
    state: AttackState, indices: Tensor, target_classes: Tensor | None, steps: int, *, resume: bool
) -> Tensor:
    """Projected ascent from a random point at the ball's edge, or with `resume` from the worst so far.

    Returns the highest margin of each row's target class.
    """
    margins = torch.full_like(state.margins, -math.inf)
    for batch in state.iterate_batches(indices):
        best = _run_pgd(batch, batch.create_start(resume=resume), target_classes, steps)
        margins[batch.indices] = best.to(margins.device)
    return margins


def take_pgd_step(
    neighborhood: Neighborhood,
    delta: Tensor,
    previous: Tensor,
    gradient: Tensor,
    progress: float,
    factor: Tensor | float,
) -> Tensor:
    """Return the next delta. The step is `factor` times the ball's width at `progress` 0, and 0 at 1."""
    step_size = factor * (neighborhood.constraints.eps * (1 + math.cos(math.pi * progress)))
    ahead = _project(neighborhood, delta + step_size * _compute_direction(neighborhood, gradient))
    return _project(neighborhood, ahead.lerp(2 * delta - previous, MOMENTUM if progress else 0))


def _run_pgd(batch: Batch, delta: Tensor, target_classes: Tensor | None, steps: int) -> Tensor:
    """The step narrows faster for a row whose margin it lowered."""
    previous, factor = delta, delta.new_ones(len(delta))
    best = last = torch.full_like(factor, -math.inf)
    for step in range(steps):
        targets = None if target_classes is None else batch.select(target_classes)
        margin, gradient = batch.compute_margin_gradient(delta, targets)
        factor = (factor * torch.where(margin < last, 0.8, 1.25)).clamp(0.25, 1)
        delta, previous, gradient, factor, best, last = batch.drop_done_rows(
            delta, previous, gradient, factor, best.maximum(margin), margin
        )
        if not len(delta):
            break
        neighborhood = batch.neighborhood
        row_factor = neighborhood.align_rows(factor)
        delta, previous = (
            take_pgd_step(neighborhood, delta, previous, gradient, step / steps, row_factor),
            delta,
        )
    return best


def _compute_direction(neighborhood: Neighborhood, gradient: Tensor) -> Tensor:
    """The steepest one. An entry without a gradient, as behind a threshold, moves at random to find one."""
    constraints = neighborhood.constraints
    jitter = (neighborhood.draw_uniform(*gradient.shape[1:]) - 0.5) * (JITTER * neighborhood.perturbable_mask)
    steepest = constraints.compute_ascent_direction(constraints.sanitize_gradient(gradient))
    return constraints.ball.compute_ascent_direction(
        torch.where(gradient == 0, jitter, steepest), constraints.axes
    )


def _project(neighborhood: Neighborhood, delta: Tensor) -> Tensor:
    constraints = neighborhood.constraints
    if not isinstance(constraints.ball, L2):
        return delta.clamp(*neighborhood.corners)
    if constraints.ball.bounds is not None:
        # What the bounds cut off must not use up the radius.
        clipped = constraints.clip(delta)
        is_inside = constraints.compute_norm(clipped) <= constraints.eps
        projected = constraints.ball.project(delta, constraints.eps, constraints.axes)
        return torch.where(is_inside, clipped, neighborhood.extend_to_edge(projected, rounds=2))
    return constraints.project(delta)
