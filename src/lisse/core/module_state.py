"""Save and restore the training modes and the weights of modules. For buffers, see `buffers.py`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle


@contextmanager
def temporary_eval_mode(model: nn.Module) -> Iterator[None]:
    """Put `model` in eval mode inside the block, and restore the mode of each submodule after it."""
    modes = {module: module.training for module in model.modules()}
    try:
        with suppress(NotImplementedError):  # an exported model has one mode
            model.eval()
        yield
    finally:
        for module, was_training in modes.items():
            if module.training != was_training:
                module.train(was_training)  # which a module may override, as to unmerge weights
        for module, was_training in modes.items():
            module.training = was_training


def copy_state_dict(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in model.state_dict().items()}


def register_call_hook(hook: Callable[[nn.Module], None]) -> RemovableHandle:
    """Call `hook` before each module that this thread runs: the only way to find a function's modules."""
    thread_id = threading.get_ident()

    def filter_by_thread(module: nn.Module, _: Any) -> None:
        if threading.get_ident() == thread_id:
            hook(module)

    return register_module_forward_pre_hook(filter_by_thread)
