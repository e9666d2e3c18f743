"""Differentiate a model's output for some tensors, leaving every `.grad` alone."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node, get_gradient_edge

from lisse.core.precision import get_autocast_dtype
from lisse.core.torch_internals import compute_gradients, is_reentrant_checkpoint


class NoGradientError(ValueError):
    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message
            or "The model's output has no gradient back to the perturbed tensor, so no direction can be "
            "found. Remove the detach() or no_grad() between them, or choose a later site with "
            "at=lisse.Layer(name)."
        )


def compute_vjp(
    outputs: Sequence[Tensor], cotangents: Sequence[Tensor], sources: Sequence[Tensor], *, retain_graph: bool
) -> list[Tensor]:
    """Return the gradient of Σ ⟨cotangent, output⟩ for each of `sources`, of which some may be unused."""
    pairs = [pair for pair in zip(outputs, cotangents, strict=True) if pair[0].requires_grad]
    if not pairs:
        raise NoGradientError
    outputs, cotangents = zip(*pairs, strict=True)
    try:
        with _disable_autocast(outputs[0].device):
            gradients = compute_gradients(outputs, tuple(sources), cotangents, retain_graph)
    except RuntimeError:
        _check_checkpoints(outputs, sources)
        raise
    if len(found := [gradient for gradient in gradients if gradient is not None]) == len(sources):
        return found
    _check_checkpoints(outputs, sources)  # the weights of a reentrant block are not in the graph
    if not found:
        raise NoGradientError
    return [
        torch.zeros_like(source) if gradient is None else gradient
        for source, gradient in zip(sources, gradients, strict=True)
    ]


def _check_checkpoints(outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    if any(map(is_reentrant_checkpoint, iterate_nodes(outputs, sources))):
        raise ValueError(
            "The model uses reentrant checkpointing, which cannot give a gradient without writing to .grad. "
            "Pass use_reentrant=False to checkpoint()."
        )


def _disable_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return nullcontext() if get_autocast_dtype(device) is None else torch.autocast(device.type, enabled=False)


def iterate_nodes(outputs: Iterable[Tensor], inputs: Iterable[Tensor] = ()) -> Iterator[Node]:
    """Yield the nodes of the graph of `outputs`, without entering the graphs of `inputs`."""
    visited = {None, *(tensor.grad_fn for tensor in inputs)}
    pending = [tensor.grad_fn for tensor in outputs]
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            visited.add(node)
            pending.extend(parent for parent, _ in node.next_functions)
            yield node


def has_gradient_path(
    outputs: Iterable[Tensor], sources: Sequence[Tensor], *, excluded_type: type | tuple[()] = ()
) -> bool:
    """Whether the graph leads from `outputs` to any of `sources`, and has no node of `excluded_type`."""
    source_nodes = {get_gradient_edge(source).node for source in sources if source.requires_grad}
    outputs = list(outputs)
    is_reached = any(output.grad_fn in source_nodes for output in outputs)
    for node in iterate_nodes(outputs, sources):
        if isinstance(node, excluded_type):
            return False
        is_reached = is_reached or any(parent in source_nodes for parent, _ in node.next_functions)
    return is_reached


def allows_extra_backward(outputs: Iterable[Tensor], sources: Sequence[Tensor]) -> bool:
    """Whether the caller's graph leads from `outputs` to `sources`, and can be differentiated once more.

    A custom node may not be: DistributedDataParallel, FSDP and torch.compile each act on the first backward.
    """
    return all(source.requires_grad for source in sources) and has_gradient_path(
        outputs, sources, excluded_type=BackwardCFunction
    )


class UpstreamGradients:
    """Lets several backward passes share inputs that have a graph of their own, which allows only one."""

    def __init__(self) -> None:
        self._leaves: dict[int, Tensor] = {}

    def detach(self, tensor: Tensor) -> Tensor:
        """Return a leaf that replaces `tensor` and accumulates its gradient."""
        if tensor.grad_fn is None:
            return tensor
        return self._leaves.setdefault(id(tensor), tensor.detach().requires_grad_())

    def reattach(self, tensor: Tensor) -> Tensor:
        """Return `tensor` for the last pass, whose backward also delivers what its leaf accumulated."""
        leaf = self._leaves.pop(id(tensor), None)
        if leaf is None or (accumulated := leaf.grad) is None:
            return tensor
        alias = tensor.view_as(tensor) if tensor.layout == torch.strided else tensor.clone()
        alias.register_hook(lambda gradient: gradient + accumulated)
        return alias
