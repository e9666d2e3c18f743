"""Forward passes of a user's model with the tensors at a site, or its weights, replaced."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from lisse.core.buffers import BATCH_NORMS, BufferGuard, is_distributed, needs_buffer_guard
from lisse.core.builtin_layers import (
    RANDOM_LAYERS,
    gains_from_channels_last,
    is_builtin_layer,
    run_channels_last,
)
from lisse.core.global_settings import EAGER_EXECUTION
from lisse.core.injection import Shift, shift_inputs, shift_layer_outputs
from lisse.core.inputs import Inputs
from lisse.core.masks import DropoutMaskCache, draws_masks
from lisse.core.random_state import CPU, RandomState
from lisse.core.recomputation import isolate_recomputation
from lisse.core.sites import ResolvedSite, Site
from lisse.core.torch_internals import get_parameter_registry, is_compiler_imported, unwrap_compiled
from lisse.core.weight_swap import WeightSubstitute, WeightSwap, is_fully_sharded

Model = Callable[..., Any]
#: Runs the model once on some inputs, with a shift at the site or with none.
Forward = Callable[[Inputs, Shift | None], Any]
PARALLEL_WRAPPERS = (DistributedDataParallel, nn.DataParallel)


class ForwardRunner:
    """The passes of one call of a loss. Each starts from the same buffers and the same random state.

    Only the last goes through a DistributedDataParallel wrapper, so that it expects one backward.

    Args:
        modules: those of `find_root_module(model)`, with the root first.
        has_clean_forward: one pass will run the caller's own function, of which nothing is known.
    """

    def __init__(
        self,
        model: Model,
        modules: list[nn.Module],
        inputs: Inputs,
        site: Site | None,
        *,
        has_clean_forward: bool = False,
    ) -> None:
        root = modules[0] if modules else None
        self._inputs, self.modules = inputs, modules
        self.site = resolved = ResolvedSite() if site is None else site.resolve(root, inputs)
        if isinstance(model, nn.DataParallel) and resolved.modules:
            model = model.module  # its replicas would each fire the site on a part of the batch
        wrapper = model if model is root else unwrap_compiled(model)
        self._model = model
        self._inner = wrapper.module if isinstance(wrapper, DistributedDataParallel) else model
        self._is_static_graph = isinstance(wrapper, DistributedDataParallel) and wrapper.static_graph
        self._is_function = not isinstance(model, nn.Module)
        self._random_state: RandomState | None = None
        # Compiled code ignores new hooks, and draws other dropout masks than the module inside it.
        compiles_wrapper = wrapper is not model and self._inner is not model
        self._is_eager = bool(resolved.modules) or self._is_function or compiles_wrapper

        self._is_builtin = model is root and not has_clean_forward and all(map(is_builtin_layer, modules))
        self._may_recompute = not self._is_builtin
        self._may_be_random = not self._is_builtin or not RANDOM_LAYERS.isdisjoint(map(type, modules))
        self._stateful_modules = [
            module
            for module in modules
            if (not self._is_builtin or type(module) in BATCH_NORMS) and needs_buffer_guard(module)
        ]
        if (
            self._is_builtin
            and resolved.input_keys == (0,)
            and gains_from_channels_last(modules, inputs.values[0])
        ):
            self._model = self._inner = partial(run_channels_last, modules[0])
        # Built-in layers change neither the device nor the dtype of their inputs.
        registries = () if self._is_builtin else map(get_parameter_registry, modules)
        weights = [weight for registry in registries for weight in registry.values() if weight is not None]
        self.devices = {tensor.device for tensor in (*inputs.iterate_tensors(), *weights)}
        self.weight_dtypes = {weight.dtype for weight in weights}
        self._masks = None
        if self._may_be_random and wrapper is model and self.devices == {CPU} and draws_masks(modules):
            self._masks = DropoutMaskCache(before_graph=not resolved.modules, runner_module=__name__)

    def find_process_group(self) -> Any:
        """Return the group of the processes that run the model together, or None for a single process."""
        if not is_distributed():
            return None
        for module in (unwrap_compiled(self._model), *self.modules):
            if isinstance(module, DistributedDataParallel):
                return module.process_group
        return torch.distributed.group.WORLD if any(map(is_fully_sharded, self.modules)) else None

    def disable_compilation(self) -> None:
        self._is_eager = True

    def isolate_pass(
        self,
        *,
        is_last: bool = False,
        update_stats: bool = False,
        writes_grad: bool = False,
        clean_forward: Model | None = None,
        substitute: WeightSubstitute | None = None,
    ) -> AbstractContextManager[Forward]:
        """Yield a function that runs the model once. A backward belongs inside too: it may rerun layers.

        Args:
            writes_grad: a pass before the last will be backpropagated to the weights.
            clean_forward: what to call in the model's place.
            substitute: gives the tensor to use in place of each weight.
        """
        # A static graph counts every backward, and stops syncing after one that bypassed the wrapper.
        synchronize = is_last or (writes_grad and self._is_static_graph)
        model = clean_forward if clean_forward is not None else self._model if synchronize else self._inner
        forward = partial(self._forward, model, is_last)
        if not self._stateful_modules and not self._is_eager and substitute is None:
            return nullcontext(forward)
        return self._guard_state(forward, update_stats, synchronize, substitute)

    @contextmanager
    def _guard_state(
        self, forward: Forward, update_stats: bool, synchronize: bool, substitute: WeightSubstitute | None
    ) -> Iterator[Forward]:
        with BufferGuard(keep_buffers=update_stats, synchronize=synchronize) as guard:
            if self._is_builtin and not update_stats:
                guard.hide_statistics(self._stateful_modules)
            guard.swap_buffers(self._stateful_modules)
            if self._is_function:
                guard.swap_buffers_on_call()
            if self._is_eager and is_compiler_imported():
                guard.enter_context(EAGER_EXECUTION)
            swap = None
            if substitute is not None:
                swap = guard.enter_context(WeightSwap(substitute))
                swap.swap_weights(self.modules)
                if self._is_function:
                    swap.swap_weights_on_call()
            yield partial(self._forward_guarded, forward, guard, swap)

    def _forward_guarded(
        self,
        forward: Forward,
        guard: BufferGuard,
        swap: WeightSwap | None,
        inputs: Inputs,
        shift: Shift | None,
    ) -> Any:
        output = forward(inputs, shift)
        if self._may_recompute and torch.is_grad_enabled():
            statistics, weights = guard.get_statistics(), [] if swap is None else swap.slots
            if statistics or weights:
                sources = inputs.iterate_tensors()
                self._may_recompute = isolate_recomputation(output, sources, statistics, weights)
        return output

    def _forward(self, model: Model, is_last: bool, inputs: Inputs, shift: Shift | None) -> Any:
        if self._random_state is not None:
            self._random_state.restore()
        elif is_last:
            self._masks = None  # the only pass has nothing to share
        elif self._may_be_random:
            self._random_state = RandomState(self.devices, torch_only=self._is_builtin)
        if shift is not None and self.site.input_keys:
            return self._call_model(model, shift_inputs(self.site, inputs, shift))
        # A model that works in place, as in x /= 255, must not change the inputs of the next pass.
        inputs = inputs.clone_features()
        with nullcontext() if shift is None else shift_layer_outputs(self.site, shift, __name__):
            return self._call_model(model, inputs)

    def _call_model(self, model: Model, inputs: Inputs) -> Any:
        if self._masks is None:
            return inputs.call(model)
        with self._masks.start_pass():
            return inputs.call(model)


def find_root_module(model: Model) -> nn.Module | None:
    """Return the module inside any parallel and compiled wrappers. `model` may be one of its methods."""
    module = model if isinstance(model, nn.Module) else getattr(model, "__self__", model)
    while True:
        inner = module.module if isinstance(module, PARALLEL_WRAPPERS) else unwrap_compiled(module)
        if inner is module:
            return module if isinstance(module, nn.Module) else None
        module = inner


def list_modules(model: Model) -> list[nn.Module]:
    """Return the root module and its descendants. A plain function has none."""
    root = find_root_module(model)
    return [] if root is None else list(root.modules())
