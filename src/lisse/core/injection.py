"""Replace the tensors at a site for the duration of one forward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from lisse.core.containers import Key, get_entries, is_float_array, replace_entries
from lisse.core.inputs import Inputs
from lisse.core.sites import ResolvedSite
from lisse.core.torch_internals import CHECKPOINT_MODULES, is_called_from


class SiteTensor(NamedTuple):
    """One of the tensors at a site, numbered in the order in which a pass reaches them."""

    tensor_index: int
    values: Tensor
    mask: Tensor | None = None
    is_single_example: bool = False  # it has no batch axis


Shift = Callable[[SiteTensor], Tensor]


def shift_inputs(site: ResolvedSite, inputs: Inputs, shift: Shift) -> Inputs:
    """Return `inputs` with `shift` applied to those of `site`."""
    changes: dict[Key, Any] = {}
    index = 0
    for key in site.input_keys:
        if isinstance(value := inputs.values[key], Tensor):
            changes[key] = shift(SiteTensor(index, value, _fit_mask(site.mask, value)))
            index += 1
        else:
            entries = enumerate(value, index)
            changes[key] = type(value)(shift(SiteTensor(*entry, is_single_example=True)) for entry in entries)
            index += len(value)
    return inputs.replace(changes)


@contextmanager
def shift_layer_outputs(site: ResolvedSite, shift: Shift, runner_module: str) -> Iterator[None]:
    """Apply `shift` at each call of the modules of `site`. The Python module `runner_module` runs them."""
    tensor_count = 0

    def shift_output(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
        is_matched, mask = _match_token_ids(site, arguments)
        limit = site.unmatched_call_limit
        if not is_matched and limit is not None and tensor_count >= limit:
            return None
        name = type(module).__name__
        if is_called_from(CHECKPOINT_MODULES, runner_module):
            raise ValueError(
                f"The site, a {name}, runs inside a checkpointed block, which the backward pass would rerun "
                "without the perturbation. Choose a layer outside the block, or do not checkpoint it."
            )
        if mask is None and not tensor_count:
            mask = site.mask

        def shift_next(values: Tensor) -> Tensor:
            nonlocal tensor_count
            tensor_count += 1
            return shift(SiteTensor(tensor_count - 1, values, _fit_mask(mask, values)))

        if is_float_array(output):
            return shift_next(output)
        entries = _select_entries(output, site.output_keys, name)
        return replace_entries(output, {key: shift_next(values) for key, values in entries.items()})

    with ExitStack() as hooks:
        for module in site.modules:
            hooks.enter_context(module.register_forward_hook(shift_output))
        yield
    if not tensor_count:
        raise ValueError(
            f"The site, a {type(site.modules[0]).__name__}, never ran on these inputs, so nothing was "
            "perturbed. Name a layer that the model calls, with lisse.Layer(name) or lisse.Embeddings(name)."
        )


def _select_entries(output: Any, keys: tuple[Key, ...], layer_name: str) -> dict[Key, Tensor]:
    entries = {} if isinstance(output, PackedSequence) else get_entries(output)
    arrays = {key: value for key, value in entries.items() if is_float_array(value)}
    if not keys and len(arrays) > 1:
        raise ValueError(
            f"The site, a {layer_name}, returns several floating-point tensors, at {list(arrays)}. Choose "
            f"one with lisse.Layer(name, key=...), or all with key={list(arrays)}."
        )
    names = dict(enumerate(entries))  # an index also selects an entry that has a name
    selected = [key if key in entries or isinstance(key, str) else names.get(key, key) for key in keys]
    if not arrays or not all(key in arrays for key in selected):
        location = f" at {list(keys)}" if keys else ""
        raise ValueError(
            f"The site, a {layer_name}, returns no floating-point tensor{location}. Choose another layer"
            + (f", or a key among {list(arrays)}." if arrays else ".")
        )
    return {key: arrays[key] for key in selected} or arrays


def _match_token_ids(site: ResolvedSite, arguments: tuple[Any, ...]) -> tuple[bool, Tensor | None]:
    """Whether a layer's `arguments` hold a view of an input of token ids, and that input's attention mask."""
    is_matched = False
    for argument in arguments if site.token_ids else ():
        if not isinstance(argument, Tensor) or argument.layout != torch.strided:
            continue
        for ids, mask in site.token_ids:
            if argument.data_ptr() == ids.data_ptr() and argument.numel() == ids.numel():
                return True, mask
            is_matched |= argument.untyped_storage().data_ptr() == ids.untyped_storage().data_ptr()
    return is_matched, None


def _fit_mask(mask: Tensor | None, vectors: Tensor) -> Tensor | None:
    """Merge the leading axes of `mask` if the model merged those of `vectors`, as for multiple choice."""
    if mask is None or mask.ndim < vectors.ndim or mask.numel() != vectors.shape[:-1].numel():
        return mask
    return mask.reshape(vectors.shape[:-1])
