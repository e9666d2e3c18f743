"""`eps="auto"`: a feedback controller that holds the term at a fixed fraction of what the model predicts.

The information I is the mean KL divergence from each clean prediction to the batch's mean prediction. The
term D is what a perturbation takes away of it. D / I has no unit, and rises as the model collapses to one
class, so the radius shrinks before that happens. docs/choosing-eps.md has the measurements.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lisse.core.comparison import Comparison

TARGET_RATIO = 0.1
#: The largest change of the radius's logarithm in one call.
MAX_LOG_STEP = 0.03
#: The radius is a fraction of the batch's spread.
INITIAL_FRACTION, MIN_FRACTION, MAX_FRACTION = 0.1, 0.01, 1.0


class AutoRadius(nn.Module):
    """Its state is one buffer, which is updated in place and never read on the host."""

    log_fraction: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("log_fraction", torch.tensor(math.log(INITIAL_FRACTION), dtype=torch.float32))

    def compute_fraction(self, devices: set[torch.device]) -> Tensor:
        """Return the current fraction. The state moves to an accelerator among `devices`, if any."""
        accelerators = [device for device in devices if device.type != "cpu"]
        if accelerators and self.log_fraction.device not in accelerators:
            self.log_fraction = self.log_fraction.to(accelerators[0])
        return self.log_fraction.float().exp()

    @torch.no_grad()
    def update(self, outputs: Sequence[tuple[Comparison, Tensor, Tensor]], process_group: Any) -> None:
        """Take one step, given each head's comparison, clean output and perturbed output.

        Args:
            process_group: if not None, its processes add up their measurements, and so keep one state.
        """
        measurements = [_measure(*entry).to(self.log_fraction.device) for entry in outputs]
        totals = sum(measurements[1:], measurements[0]).nan_to_num_(0.0, 0.0, 0.0)
        if process_group is not None:
            torch.distributed.all_reduce(totals, group=process_group)
        term, information = totals.unbind()
        target = TARGET_RATIO * information
        # Without any information, as in a batch of one row, there is no target to approach.
        error = torch.where(information > 0, (target - term) / (target + term), 0)
        self.log_fraction.add_(error, alpha=MAX_LOG_STEP).clamp_(
            math.log(MIN_FRACTION), math.log(MAX_FRACTION)
        )


def _measure(comparison: Comparison, clean: Tensor, perturbed: Tensor) -> Tensor:
    """Return the mean divergence and the information, both NaN if either is not finite."""
    head = comparison.head
    scores = head.scores(clean)
    axes = head.get_sample_axes(scores)
    if math.prod(scores.shape[axis] for axis in axes) < 2:
        return clean.new_zeros(2, dtype=torch.float32)
    mean_scores = head.compute_mean_scores(scores, comparison.weight, axes)
    divergences = (head.divergence(other, scores) for other in (head.scores(perturbed), mean_scores))
    measurement = torch.stack([comparison.reduce(losses, "mean") for losses in divergences]).float()
    return measurement + 0 * measurement.sum()
