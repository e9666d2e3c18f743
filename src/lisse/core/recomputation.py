"""Give a checkpointed block, which a later backward runs again, the tensors that its forward pass had."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from lisse.core.containers import iterate_tensors
from lisse.core.graphs import iterate_nodes
from lisse.core.torch_internals import TensorRegistry, has_unpack_hook, is_reentrant_checkpoint

#: A module's registry, the name of one of its buffers or parameters, and a tensor for that entry.
Slot = tuple[TensorRegistry, str, Tensor]


def isolate_recomputation(
    output: Any, inputs: Iterable[Tensor], statistics: Sequence[Slot], weights: Sequence[Slot]
) -> bool:
    """Swap in `weights` and copies of `statistics` around each node that may rerun a block.

    Returns whether there is such a node between `inputs` and `output`. The hooks live on the graph, so
    nothing stays on the model.
    """
    nodes = [
        node
        for node in iterate_nodes(iterate_tensors(output), inputs)
        if is_reentrant_checkpoint(node) or has_unpack_hook(node)
    ]
    if not nodes:
        return False
    entries = [(registry, name) for registry, name, _ in (*statistics, *weights)]
    inactive = [buffer.detach().clone() for *_, buffer in statistics] + [weight for *_, weight in weights]

    def swap_tensors(*_: Any) -> None:
        for index, (registry, name) in enumerate(entries):
            registry[name], inactive[index] = inactive[index], registry[name]

    for node in nodes:
        node.register_prehook(swap_tensors)
        node.register_hook(swap_tensors)
    return True
