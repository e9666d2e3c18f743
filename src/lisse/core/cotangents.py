"""Scale a loss's gradient for the outputs, so that it does not underflow in the search's backward pass."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lisse.core.heads import OutputGradient
from lisse.core.precision import MIN_HALF_SCALE
from lisse.core.shapes import largest, other_axes

LOG_OF_ZERO = -1e30


class Cotangent(NamedTuple):
    """The gradient of a loss for `scores`, which still has to be multiplied by `weight`."""

    scores: Tensor
    gradient: OutputGradient
    weight: Tensor | None = None


def scale_cotangents(
    cotangents: Sequence[Cotangent], batch_dim: int, row_count: int, min_row_scale: float
) -> list[Tensor]:
    """Return the weighted gradients, scaled to a largest entry of 1.

    The examples keep their relative sizes, since in a graph network each affects its neighbors' directions.
    Only an example whose largest entry is below `min_row_scale` is raised to that, so that it keeps a
    direction of its own at any saturation.
    """
    if len(cotangents) == 1 and cotangents[0].weight is None:
        direction, log_size, min_size = cotangents[0].gradient
        if min_size >= min_row_scale:
            return [direction]
        # The usual case needs no normalization: in float32, `log_size` tells a row's size well enough.
        if log_size is not None and direction.ndim == 2 and min_row_scale < MIN_HALF_SCALE:
            return [direction.mul_(_compute_row_scale(log_size, min_row_scale))]
    parts = [_normalize_rows(cotangent, batch_dim, row_count) for cotangent in cotangents]
    if len(parts) == 1:
        direction, log_scale = parts[0]
        return [direction.mul_(_compute_row_scale(log_scale, min_row_scale))]
    row_log_scale = torch.stack([log_scale.flatten().expand(row_count) for _, log_scale in parts]).amax(0)
    row_scale = _compute_row_scale(row_log_scale, min_row_scale)
    scaled = []
    for direction, log_scale in parts:
        factor = (log_scale.flatten() - row_log_scale).exp() * row_scale
        scaled.append(direction * (factor.view_as(log_scale) if log_scale.numel() > 1 else factor.amin()))
    return scaled


def _compute_row_scale(log_scale: Tensor, min_row_scale: float) -> Tensor:
    if not log_scale.numel():
        return log_scale
    log_scale = log_scale.nan_to_num_(LOG_OF_ZERO, LOG_OF_ZERO, LOG_OF_ZERO)
    return (log_scale - log_scale.max()).clamp_min_(math.log(min_row_scale)).exp_()


def _normalize_rows(cotangent: Cotangent, batch_dim: int, row_count: int) -> tuple[Tensor, Tensor]:
    """Return the weighted gradient divided by each example's largest entry, and that entry's logarithm."""
    (direction, log_size, _), weight = cotangent.gradient, cotangent.weight
    axes = other_axes(direction, _find_row_axis(direction, batch_dim, row_count))
    if weight is not None:
        weight = weight.unsqueeze(-1)
        direction = torch.where(weight != 0, direction * weight, 0)
        log_size = None if log_size is None else torch.where(weight != 0, log_size, -math.inf)
    if log_size is not None and axes != [direction.ndim - 1]:
        position_log_size, log_size = log_size, largest(log_size, axes)
        direction = direction * (position_log_size - log_size).exp()
    peak = largest(direction.abs(), axes)
    direction = (direction / peak).nan_to_num_(0.0)
    log_scale = peak.log_() if log_size is None else peak.log_().add_(log_size)
    return direction, log_scale.nan_to_num_(LOG_OF_ZERO, LOG_OF_ZERO, LOG_OF_ZERO)


def _find_row_axis(scores: Tensor, batch_dim: int, row_count: int) -> int | None:
    """Return the axis that runs over examples. None, which scales the batch as a whole, is always safe."""
    # Time-first inputs may give time-first outputs or one per row. The last axis holds the classes.
    axis_count = scores.ndim - 1 if scores.ndim > 1 else scores.ndim
    axes = [axis for axis in {0, batch_dim} if axis < axis_count and scores.shape[axis] == row_count]
    return axes[0] if len(axes) == 1 else None
