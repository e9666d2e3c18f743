"""The rows to be attacked, gathered from tensors, arrays or a loader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lisse.core.containers import Key
from lisse.core.inputs import ID_DTYPES, Inputs
from lisse.core.searches import is_number
from lisse.core.sites import Input
from lisse.evaluation.robustness.packing import pack_inputs, unpack_inputs

FORMS = "Pass (inputs, labels), or a loader whose batches are such pairs or mappings with a 'labels' key."


@dataclass
class Rows:
    """All the model's arguments, of which those at `keys` are attacked.

    Attributes:
        is_graph: the rows are nodes, so the model needs all of them at once.
    """

    inputs: Inputs
    keys: tuple[Key, ...]
    labels: Tensor
    is_graph: bool = False

    @cached_property
    def attacked_inputs(self) -> list[Tensor]:
        return [self.inputs.values[key] for key in self.keys]

    @cached_property
    def x(self) -> Tensor:
        """The attacked input, or several packed into one tensor."""
        return self.attacked_inputs[0] if len(self.keys) == 1 else pack_inputs(self.attacked_inputs)

    def unpack(self, x: Tensor) -> tuple[Tensor, ...]:
        return (x,) if len(self.keys) == 1 else unpack_inputs(x, self.attacked_inputs)


def read_rows(data: Any, at: Input, dtype: torch.dtype) -> list[Rows]:
    """Join the batches of `data`, unless they are graphs. Arrays of floats become tensors of `dtype`."""
    if isinstance(data, Dataset):
        data = DataLoader(data, batch_size=256)
    elif isinstance(data, Mapping) or (isinstance(data, tuple | list) and data and _is_array(data[-1])):
        data = [data]
    if _is_array(data) or not isinstance(data, Iterable):
        raise TypeError(f"data is a {type(data).__name__}, with no labels. {FORMS}")
    batches = [batch for entry in data if len((batch := _read_batch(entry, dtype))[1])]
    if not batches:
        raise ValueError("data holds no rows. If it is a generator, it may have been used up.")
    first = batches[0][0]
    if not first.get_features():
        raise ValueError(
            "The inputs hold no floating-point tensor to attack. Convert pixels with .float(). For text, "
            "pass the word vectors, as inputs_embeds."
        )
    keys = at.resolve(None, first).input_keys
    is_graph = any(_has_edges(inputs, labels) for inputs, labels in batches)
    for inputs, labels in batches:
        _check_row_counts(
            [inputs.values[key] for key in (keys if is_graph else inputs.get_tensors())], labels
        )
    if is_graph:
        return [Rows(inputs, keys, labels, is_graph=True) for inputs, labels in batches]
    joined = {key: _join([inputs.values[key] for inputs, _ in batches]) for key in first.get_tensors()}
    return [Rows(first.replace(joined), keys, _join([labels for _, labels in batches]))]


def _has_edges(inputs: Inputs, labels: Tensor) -> bool:
    """Whether an input is a sparse matrix, or a (2, edges) index that is not one row per label."""
    return any(
        values.layout != torch.strided
        or (values.dtype in ID_DTYPES and values.ndim == 2 and len(values) == 2 != len(labels))
        for values in inputs.get_tensors().values()
    )


def _check_row_counts(inputs: Sequence[Tensor], labels: Tensor) -> None:
    for values in inputs:
        if values.shape[:1] != labels.shape[:1]:
            raise ValueError(
                f"An input of shape {tuple(values.shape)} comes with labels of shape {tuple(labels.shape)}. "
                "Both need a first axis that runs over the rows."
            )


def _read_batch(batch: Any, dtype: torch.dtype) -> tuple[Inputs, Tensor]:
    if isinstance(batch, Mapping) and "labels" in batch:
        arguments, labels = batch, batch["labels"]
    elif isinstance(batch, tuple | list) and len(batch) == 2:
        arguments, labels = batch
    else:
        size = f" of {len(batch)} entries" if isinstance(batch, Sequence | Mapping) else ""
        raise TypeError(f"Found no inputs and labels in a {type(batch).__name__}{size}. {FORMS}")
    inputs = Inputs((arguments,) if _is_array(arguments) else arguments)
    arrays = {key: _as_tensor(value, dtype) for key, value in inputs.values.items() if _is_array(value)}
    for key, value in inputs.values.items():
        if key not in arrays and isinstance(value, tuple | list | Mapping):
            raise TypeError(
                f"Input {key!r} is a {type(value).__name__}, which cannot be split into rows. Pass each "
                "tensor as an input of its own, and leave out what the model does not take."
            )
    if not (labels := _as_tensor(labels, torch.float32)).ndim:
        raise ValueError("The labels are one number, but need a first axis that runs over the rows.")
    return inputs.replace(arrays), labels


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or (isinstance(value, list) and bool(value) and is_number(value[0]))


def _as_tensor(values: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().clone()  # a loader may refill one buffer, and a result must not change later
    try:
        tensor = torch.tensor(values.__array__().copy() if hasattr(values, "__array__") else values)
    except (TypeError, ValueError):
        raise TypeError(
            f"A {type(values).__name__} in data holds other things than numbers. Give labels as class "
            "indices, and convert a table with .astype(float)."
        ) from None
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def _join(parts: list[Tensor]) -> Tensor:
    shapes = sorted({tuple(part.shape[1:]) for part in parts})
    if len(shapes) > 1:
        raise ValueError(
            f"The rows of some batches have the shape {shapes[0]}, and others {shapes[1]}. Pad them to one "
            "shape, or evaluate each shape by itself."
        )
    return parts[0] if len(parts) == 1 else torch.cat(parts)
