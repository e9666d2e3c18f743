"""An attack that needs no gradient: move a random block of the input, and keep the move if it does no harm.

The idea is that of Andriushchenko, Croce, Flammarion and Hein, "Square Attack", ECCV 2020. Here a block is a
square of an image, a stretch of a signal, or any few columns of a table.
"""

import torch
from torch import Tensor

from lisse.core.balls import L2
from lisse.evaluation.robustness.attack_state import AttackState, Batch

#: An axis of at most this length holds channels: a block covers them all, each with its own sign.
MAX_CHANNELS = 4
FIRST_FRACTION = 0.3


def run_block_search(state: AttackState, indices: Tensor, query_count: int, *, resume: bool) -> None:
    """Search from a random point at the ball's edge, or with `resume` from the worst so far."""
    for batch in state.iterate_batches(indices):
        delta = batch.create_start(resume=resume)
        best, size = batch.compute_margin(delta), delta[0].numel()
        for query in range(query_count):
            delta, best = batch.drop_done_rows(delta, best)
            if not len(delta):
                break
            fraction = FIRST_FRACTION * (FIRST_FRACTION * size) ** -((query / query_count) ** 0.5)
            candidate = _move_block(batch, delta, _draw_block(batch, max(fraction, 1 / size)))
            margin = batch.compute_margin(candidate)
            delta, best = (
                torch.where(batch.neighborhood.align_rows(margin >= best), candidate, delta),
                best.fmax(margin),
            )


def _move_block(batch: Batch, delta: Tensor, block: Tensor) -> Tensor:
    constraints = batch.constraints
    if isinstance(constraints.ball, L2):
        size = batch.neighborhood.align_rows(constraints.eps * 0.1 ** batch.neighborhood.draw_uniform())
        step = size * constraints.ball.compute_ascent_direction(block, constraints.axes)
        return batch.neighborhood.extend_to_edge(constraints.project(delta + step), rounds=1)
    corners = batch.neighborhood.corners
    # A block that is already at these corners goes to the opposite ones.
    is_there = (
        constraints.compute_norm(delta.add(block, alpha=2 * constraints.eps).clamp_(*corners) - delta) == 0
    )
    return delta.addcmul(block, torch.where(is_there, -2, 2).to(delta), value=constraints.eps).clamp_(
        *corners
    )


def _draw_block(batch: Batch, fraction: float) -> Tensor:
    """±1 on about `fraction` of each row's entries, and 0 elsewhere."""
    shape = batch.constraints.clean_input.shape[1:]
    long_axes = [axis for axis, length in enumerate(shape) if length > MAX_CHANNELS]
    if len(shape) < 2 or not long_axes:
        priorities = batch.neighborhood.draw_uniform(*shape) + ~batch.neighborhood.perturbable_mask
        first = priorities.reshape(len(priorities), -1).amin(1)
        inside = priorities <= batch.neighborhood.align_rows(first.clamp_min(fraction))
        return _draw_signs(batch, list(shape)) * (inside & batch.neighborhood.perturbable_mask)
    block = _draw_signs(batch, [1 if axis in long_axes else length for axis, length in enumerate(shape)])
    for axis in long_axes:
        length = shape[axis]
        width = max(1, round(length * fraction ** (1 / len(long_axes))))
        offsets = (
            torch.arange(length, device=block.device)
            - (batch.neighborhood.draw_uniform(1) * (length - width + 1)).floor()
        )
        inside = (offsets >= 0) & (offsets < width)
        block = block * inside.view(-1, *(length if other == axis else 1 for other in range(len(shape))))
    return block * batch.neighborhood.perturbable_mask


def _draw_signs(batch: Batch, shape: list[int]) -> Tensor:
    return (batch.neighborhood.draw_uniform(*shape) - 0.5).sign()
