"""Run a model on other weights without writing to its own."""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from lisse.core.module_state import register_call_hook
from lisse.core.recomputation import Slot
from lisse.core.torch_internals import get_parameter_registry

#: Takes a parameter, and returns the tensor to use in its place. Tied weights pass the same parameter.
WeightSubstitute = Callable[[Tensor], Tensor]


class WeightSwap(ExitStack):
    """While open, each trainable weight of two or more axes is replaced in the modules that hold it.

    Attributes:
        slots: the replaced entries, each with its substitute.
    """

    def __init__(self, substitute: WeightSubstitute) -> None:
        super().__init__()
        self._substitute = substitute
        self._visited: set[nn.Module] = set()
        self.slots: list[Slot] = []

    def swap_weights(self, modules: Iterable[nn.Module]) -> None:
        for module in modules:
            if module in self._visited:
                continue
            self._visited.add(module)
            if is_fully_sharded(module):
                raise ValueError(
                    "AWPLoss cannot perturb the weights of a model under FSDP, which replaces them in each "
                    "pass. Use DistributedDataParallel, or a loss that perturbs the inputs."
                )
            registry = get_parameter_registry(module)
            for name, weight in list(registry.items()):
                if weight is not None and weight.requires_grad and not is_lazy(weight) and weight.ndim > 1:
                    self.callback(registry.__setitem__, name, weight)
                    registry[name] = self._substitute(weight)
                    self.slots.append((registry, name, registry[name]))

    def swap_weights_on_call(self) -> None:
        """For a plain function, whose modules are unknown until it calls them."""

        def swap_if_unvisited(module: nn.Module) -> None:
            if module not in self._visited:
                self.swap_weights(module.modules())

        self.enter_context(register_call_hook(swap_if_unvisited))


def is_fully_sharded(module: nn.Module) -> bool:
    return isinstance(module, getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ()))
