"""A sample of bounded size from the batches of a loader."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lisse.core.inputs import Inputs
from lisse.core.random_state import RandomState
from lisse.core.sites import Input

MAX_ROWS, MIN_ROWS, MAX_ENTRIES = 4096, 20, 2**23
#: Reading stops after this many times the sample's size, since a loader may be slow or endless.
READ_FACTOR = 16


def get_sample_size(row_size: int) -> int:
    """Return how many rows of `row_size` entries bound the time and the memory of a neighbor search."""
    return max(MIN_ROWS, min(MAX_ROWS, MAX_ENTRIES // max(row_size, 1)))


def sample_loader(loader: Iterable[Any] | Dataset[Any], at: Input, *, per_token: bool) -> Tensor:
    """Return a uniform sample of the first rows of the input `at`. With `per_token`, the rows are tokens."""
    generator = torch.Generator().manual_seed(0)
    batches: list[Tensor] = []
    priorities: list[Tensor] = []
    row_count = stored_count = 0
    with RandomState():  # a loader draws its seed from the global generator
        for batch in _iterate_inputs(loader, at):
            rows = batch.reshape(-1, batch.shape[-1]) if per_token and batch.ndim > 2 else batch
            if batches and rows.shape[1:] != batches[0].shape[1:]:
                raise ValueError(
                    f"The loader's rows have the shapes {tuple(batches[0].shape[1:])} and "
                    f"{tuple(rows.shape[1:])}. Pad them to one shape, or pass norm=lisse.L2(per_token=True)."
                )
            batches.append(rows.detach().to("cpu", copy=True))  # a loader may refill one buffer
            priorities.append(torch.rand(len(rows), generator=generator, device="cpu"))
            row_count, stored_count = row_count + len(rows), stored_count + len(rows)
            sample_size = get_sample_size(rows.shape[1:].numel())
            if stored_count > 2 * sample_size:
                highest, indices = torch.cat(priorities).topk(sample_size)
                batches, priorities, stored_count = [torch.cat(batches)[indices]], [highest], sample_size
            if row_count >= READ_FACTOR * sample_size:
                break
    if not batches:
        raise ValueError("The loader holds no rows. If it is a generator, it may have been used up.")
    return torch.cat(batches)


def _iterate_inputs(loader: Iterable[Any] | Dataset[Any], at: Input) -> Iterator[Tensor]:
    for batch in DataLoader(loader, batch_size=64) if isinstance(loader, Dataset) else loader:
        is_pair = isinstance(batch, tuple | list) and len(batch) == 2 and at.key is None
        arguments = batch[0] if is_pair else batch
        if not isinstance(arguments, Tensor | tuple | list | Mapping):
            raise TypeError(
                f"A batch holds a {type(arguments).__name__}. Each must be a tensor, (inputs, labels) or a "
                "mapping."
            )
        inputs = Inputs(arguments)
        if not inputs.get_features() and (tensors := inputs.get_tensors()):
            yield next(iter(tensors.values()))  # the caller's check of the dtype names the remedy
            return
        keys = at.resolve(None, inputs).input_keys
        if len(keys) > 1 or not isinstance(values := inputs.values[keys[0]], Tensor):
            raise ValueError("suggest_eps measures one tensor of rows. Choose it with at=lisse.Input(key).")
        yield values
