"""Keep extra forward passes from changing a model's buffers."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parameter import is_lazy

from lisse.core.global_settings import NO_CUDNN
from lisse.core.hugging_face import allow_differentiable_input, sets_input_requires_grad
from lisse.core.module_state import register_call_hook
from lisse.core.recomputation import Slot
from lisse.core.torch_internals import get_buffer_registry, has_hooks, is_persistent_buffer

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def needs_buffer_guard(module: nn.Module) -> bool:
    """Whether a pass could write to `module` itself, or needs a setting changed for it."""
    if isinstance(module, (nn.RNNBase, DistributedDataParallel)) or sets_input_requires_grad(module):
        return True
    if module.training or type(module) not in BATCH_NORMS:
        return bool(get_buffer_registry(module))
    # Frozen batch norm writes nothing, but DistributedDataParallel broadcasts into its buffers in place.
    has_extras = len(get_buffer_registry(module)) > 3 or has_hooks(module)
    return has_extras or is_distributed()


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


class BufferGuard(ExitStack):
    """While open, the guarded modules work on copies of their buffers.

    Copies are swapped in because restoring a buffer in place would invalidate graphs that saved it.

    Args:
        keep_buffers: on a clean exit, keep what the pass wrote.
        synchronize: let DistributedDataParallel prepare its all-reduce.
    """

    def __init__(self, *, keep_buffers: bool, synchronize: bool) -> None:
        super().__init__()
        self._keep_buffers, self._synchronize = keep_buffers, synchronize
        self._guarded: set[nn.Module] = set()
        self._copies: dict[int, Tensor] = {}
        self._swapped: list[tuple[nn.Module, str, Tensor | None]] = []
        self.push(self._restore_buffers)

    def swap_buffers(self, modules: Iterable[nn.Module]) -> None:
        for module in modules:
            if module in self._guarded:
                continue
            self._guarded.add(module)
            registry = get_buffer_registry(module)
            for name, buffer in list(registry.items()):
                if buffer is not None and is_lazy(buffer):
                    continue  # this pass creates it
                self._swapped.append((module, name, buffer))
                if buffer is not None and buffer.layout == torch.strided:  # a sparse one is a constant
                    if id(buffer) not in self._copies:
                        self._copies[id(buffer)] = buffer.clone()
                    registry[name] = self._copies[id(buffer)]
            if isinstance(module, nn.RNNBase) and not module.training:
                self.enter_context(NO_CUDNN)
            if sets_input_requires_grad(module):
                self.enter_context(allow_differentiable_input(module))
            if isinstance(module, DistributedDataParallel) and not self._synchronize:
                self._disable_gradient_sync(module)

    def hide_statistics(self, modules: Iterable[nn.Module]) -> None:
        """Cheaper than copies, for torch's own batch norm: in training, it can do without its buffers."""
        for module in modules:
            if module.training:
                self._guarded.add(module)
                registry = get_buffer_registry(module)
                self._swapped += [(module, name, buffer) for name, buffer in registry.items()]
                registry.update(dict.fromkeys(registry))

    def swap_buffers_on_call(self) -> None:
        """For a plain function, whose modules are unknown until it calls them."""

        def swap_if_unguarded(module: nn.Module) -> None:
            if module not in self._guarded:
                self.swap_buffers(module.modules())

        self.enter_context(register_call_hook(swap_if_unguarded))

    def get_statistics(self) -> list[Slot]:
        """The original buffers that training may update. Those left out of `state_dict` are constants."""
        return [
            (get_buffer_registry(module), name, original)
            for module, name, original in self._swapped
            if module.training and original is not None and id(original) in self._copies
            if is_persistent_buffer(module, name)
        ]

    def _disable_gradient_sync(self, wrapper: DistributedDataParallel) -> None:
        if wrapper.static_graph:
            raise ValueError(
                "A DistributedDataParallel with static_graph=True is hidden inside the model, where a search "
                "would stop its gradient sync. Pass the wrapper itself as the model."
            )
        self.enter_context(wrapper.no_sync())

    def _restore_buffers(self, exception_type: type[BaseException] | None, *_: Any) -> None:
        keep = self._keep_buffers and exception_type is None
        for module, name, original in self._swapped:
            registry = get_buffer_registry(module)
            if keep:
                written = self._copies.get(id(original))
                if original is None or written is not registry.get(name) or written is None:
                    continue  # the module assigned a new tensor, or the buffer is sparse
                if (written.shape, written.stride()) != (original.shape, original.stride()):
                    continue  # it was resized, or the original is a view that cannot be written to
                original.data.copy_(written)  # through .data, which graphs that saved it do not notice
            registry[name] = original
