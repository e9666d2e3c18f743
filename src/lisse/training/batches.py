"""Batches drawn on the device that holds the data."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def draw_rows(data: Tensor, *shape: int) -> Tensor:
    """Row numbers of `data`, drawn with replacement. They follow the seed of the running loop."""
    return torch.randint(len(data), shape, device=data.device)


class RowGroups:
    """Several lists of row numbers, of any lengths, drawn from in one call.

    Args:
        weights: by row number, its relative probability. By default all rows are equally likely.
    """

    def __init__(self, groups: Sequence[Tensor], weights: Tensor | None = None) -> None:
        self._rows = pad_sequence(list(groups), batch_first=True)
        self._lengths = torch.tensor([[len(group)] for group in groups], device=self._rows.device)
        self._weights = (
            None if weights is None else pad_sequence([weights[g] for g in groups], batch_first=True)
        )

    def draw(self, count: int) -> Tensor:
        """`count` rows of each group, with replacement: (groups, count)."""
        if self._weights is not None:
            return self._rows.gather(1, torch.multinomial(self._weights, count, replacement=True))
        bound = 2**31 - 1 if self._rows.is_mps else 2**62  # MPS generates 32-bit integers
        numbers = torch.randint(bound, (len(self._rows), count), device=self._rows.device)
        return self._rows.gather(1, numbers % self._lengths)
