"""Keep dropout's masks between the passes of one call: on a CPU, a draw costs half as much as a layer."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch.overrides import TorchFunctionMode

from lisse.core.random_state import get_generator_state, set_generator_state
from lisse.core.torch_internals import CHECKPOINT_MODULES, TRANSFORM_MODULES, is_called_from, may_be_compiled

# Watching one call of a torch function takes about as long as drawing this many entries of a mask.
ENTRIES_PER_CALL = 500
# Checkpoints and custom functions exist to free what they compute, and a transform's tensors die with it.
UNCACHED_CALLERS = (*CHECKPOINT_MODULES, *TRANSFORM_MODULES)


class Draw(NamedTuple):
    """A mask, what it was drawn for, and the generator's state on either side of the draw."""

    mask: Tensor
    request: tuple[Any, ...]
    before: Tensor
    after: Tensor


class DropoutMaskCache(TorchFunctionMode):
    """Answers a dropout from memory if an earlier pass made the same one from the same random state.

    Outputs and random numbers are exactly those of torch's own dropout, so any draw may be left to that.
    Only masks that a graph of this call will hold anyway are kept, so the peak of memory hardly moves.

    Args:
        before_graph: also keep the masks of tensors that need no gradient yet.
        runner_module: the Python module that runs the model.
    """

    def __init__(self, *, before_graph: bool, runner_module: str) -> None:
        super().__init__()
        self._before_graph, self._runner_module = before_graph, runner_module
        self._draws: dict[int, Draw] = {}
        self._call_index = 0
        self._gain = 0

    def start_pass(self) -> AbstractContextManager[Any]:
        """Watch a forward pass, unless the last one showed that watching costs more than it saves."""
        if self._gain < 0:
            return nullcontext()
        self._call_index = 0
        return self

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if not torch.compiler.is_compiling():
            self._gain -= ENTRIES_PER_CALL
            if func is dropout:
                return self._dropout(*args, **kwargs)
        return func(*args, **(kwargs or {}))

    def _dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        self._call_index += 1
        is_drawn = training and 0 < p < 1 and type(x) is Tensor and x.is_cpu
        if (
            not is_drawn
            or x.layout != torch.strided
            or x.is_nested
            or is_called_from(UNCACHED_CALLERS, self._runner_module)
        ):
            return dropout(x, p, training, inplace)
        self._gain += x.numel()
        draw, state = self._draws.get(self._call_index), get_generator_state()
        request = (x.shape, x.stride(), x.dtype, p)
        if draw is not None and draw.request == request and torch.equal(draw.before, state):
            set_generator_state(draw.after)
        elif x.requires_grad or self._before_graph:
            mask = dropout(torch.ones_like(x), p, inplace=True)
            draw = self._draws[self._call_index] = Draw(mask, request, state, get_generator_state())
        else:
            return dropout(x, p, training, inplace)
        return x.mul_(draw.mask) if inplace else x * draw.mask


def draws_masks(modules: Sequence[nn.Module]) -> bool:
    """Whether a dropout layer is active, in a model that a function mode would not make compile again."""
    is_active = any(isinstance(module, nn.Dropout) and module.training and module.p for module in modules)
    return is_active and not any(map(may_be_compiled, modules))
