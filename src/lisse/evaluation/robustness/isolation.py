"""Run a user's model in eval mode without changing its state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from lisse.core.buffers import BufferGuard
from lisse.core.forward_runner import Model, find_root_module
from lisse.core.global_settings import EAGER_EXECUTION
from lisse.core.grad_mode import enable_autograd
from lisse.core.module_state import register_call_hook, temporary_eval_mode
from lisse.core.random_state import RandomState
from lisse.core.torch_internals import is_compiler_imported


def get_first_weight(model: Model) -> Tensor | None:
    """Return the first floating-point parameter, which gives the model's device and dtype."""
    root = find_root_module(model)
    weights = () if root is None else root.parameters()
    return next((weight for weight in weights if weight.is_floating_point()), None)


@contextmanager
def isolate_model(model: Model) -> Iterator[Model]:
    """Yield the unwrapped model in eval mode, then restore its buffers, its modes and the random state."""
    root, weight = find_root_module(model), get_first_weight(model)
    visited: set[nn.Module] = set()
    with (
        enable_autograd(),
        RandomState([] if weight is None else [weight.device]),
        ExitStack() as modes,  # exits after the guard, since an overridden `train` may write to buffers
        BufferGuard(keep_buffers=False, synchronize=False) as guard,
    ):
        if is_compiler_imported():  # each new batch size would be recompiled
            guard.enter_context(EAGER_EXECUTION)

        def isolate_module(module: nn.Module) -> None:
            if module not in visited:
                visited.update(module.modules())
                modes.enter_context(temporary_eval_mode(module))
                guard.swap_buffers(module.modules())

        if root is not None:
            isolate_module(root)
        if not isinstance(model, nn.Module):
            guard.enter_context(register_call_hook(isolate_module))
        yield root if root is not None and isinstance(model, nn.Module) else model
