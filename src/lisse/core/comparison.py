"""Which positions of an output count, and how their losses are reduced."""

from typing import Literal

import torch
from torch import Tensor

from lisse.core.heads import Head, infer_head
from lisse.core.shapes import align_leading

Reduction = Literal["mean", "sum", "none"]


class Comparison:
    """The head and the weights of outputs shaped like `output`. `weight` overrides `attention_mask`."""

    def __init__(
        self,
        output: Tensor,
        *,
        head: Head | None,
        weight: Tensor | None,
        attention_mask: Tensor | None = None,
    ) -> None:
        self.head = head or infer_head(output)
        self.weight = None
        if weight is not None:
            self.weight = self.head.weights(torch.as_tensor(weight).detach().to(output), output)
        elif attention_mask is not None and output.ndim > 2:
            self.weight = compute_token_weight(attention_mask, self.head.positions(output))

    def reduce(self, losses: Tensor, reduction: Reduction) -> Tensor:
        return reduce_losses(losses, self.weight, reduction, self.head)

    def compute_mean_weight(self, output: Tensor) -> Tensor:
        """Return the factor of each position's loss in the mean."""
        weight = output.new_ones(()) if self.weight is None else self.weight
        position_count = self.head.pool(self.head.positions(output.detach())).numel()
        return weight / _compute_divisor(weight, position_count)


def compute_token_weight(attention_mask: Tensor, positions: Tensor) -> Tensor | None:
    """1 for a token and 0 for padding, if `positions` runs over the mask's tokens."""
    if attention_mask.shape != positions.shape[:2]:
        return None
    return align_leading(attention_mask != 0, positions, "attention_mask").to(positions.dtype)


def reduce_losses(losses: Tensor, weight: Tensor | None, reduction: Reduction, head: Head | None) -> Tensor:
    """Weight the losses and reduce them. The mean over no positions is 0, not NaN."""
    if weight is not None:
        weight = weight.expand_as(losses)
        losses = torch.where(weight != 0, losses * weight, 0)
    if head is not None:
        losses = head.pool(losses)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    if weight is None or not weight.numel():
        return losses.mean() if losses.numel() else losses.sum()
    return losses.sum() / _compute_divisor(weight, losses.numel())


def _compute_divisor(weight: Tensor, position_count: int) -> Tensor:
    total = weight.mean() * position_count
    return torch.where(total > 0, total, 1)
