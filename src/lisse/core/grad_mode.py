"""Enable and disable gradients around a model, also inside `torch.inference_mode`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lisse.core.containers import iterate_tensors
from lisse.core.global_settings import NO_ATTENTION_FAST_PATH

NO_CONTEXT = nullcontext()


def enable_autograd() -> AbstractContextManager[None]:
    """Record graphs, even in a validation loop."""
    is_enabled = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return NO_ATTENTION_FAST_PATH if is_enabled else _enable_autograd()


@contextmanager
def _enable_autograd() -> Iterator[None]:
    with NO_ATTENTION_FAST_PATH, torch.inference_mode(False), torch.enable_grad():
        yield


def set_grad_mode(is_enabled: bool) -> AbstractContextManager[Any]:
    """Enable or disable gradients for one forward pass."""
    if not is_enabled:
        return _DisabledGradients()
    return NO_CONTEXT if torch.is_grad_enabled() else torch.enable_grad()


class _DisabledGradients:
    """A weight that autocast casts and caches under no_grad would get no gradient from later passes."""

    def __enter__(self) -> None:
        self._was_cache_enabled = torch.is_autocast_cache_enabled()
        torch.set_autocast_cache_enabled(False)
        self._grad_mode = torch.set_grad_enabled(False)

    def __exit__(self, *_: object) -> None:
        self._grad_mode.__exit__(None, None, None)
        torch.set_autocast_cache_enabled(self._was_cache_enabled)


def clone_inference_tensor(tensor: Tensor) -> Tensor:
    """A tensor made in inference mode cannot enter a graph, but its copy can."""
    return tensor.clone() if tensor.is_inference() else tensor


def check_inference_tensors(failed_function: Callable[[], object]) -> None:
    """Rerun a function that raised, and name the remedy if an inference tensor is the cause."""
    with suppress(RuntimeError), _InferenceTensorCheck():
        failed_function()


class _InferenceTensorCheck(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        try:
            return func(*args, **(kwargs or {}))
        except RuntimeError as error:
            if not any(tensor.is_inference() for tensor in iterate_tensors((args, kwargs))):
                raise
            raise ValueError(
                "The model holds a tensor that was made in inference mode, which a search cannot "
                "differentiate through. Pass it among the inputs, as in (x, other) with at=lisse.Input(0), "
                "or use torch.no_grad() in place of torch.inference_mode(); in Lightning, that is "
                "Trainer(inference_mode=False)."
            ) from error
