"""Whether data lies within the bounds that were given for it."""

import torch
from torch import Tensor

# Normalizing data, or undoing that, rounds at the scale of its whole range, even for a value near 0.
TOLERANCE_IN_EPSILONS = 4


def is_outside_bounds(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    magnitude = torch.maximum(low.abs(), high.abs())
    if magnitude.isinf().any():  # an open side has no scale, so the data's serves
        magnitude = magnitude.where(magnitude.isfinite(), values.nan_to_num(0.0, 0.0, 0.0).abs().max())
    tolerance = TOLERANCE_IN_EPSILONS * torch.finfo(values.dtype).eps * magnitude
    return (values < low - tolerance) | (values > high + tolerance)
