"""Every use of a private attribute, class name or module name of torch. Review it for each torch release."""

import inspect
import sys
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node, _engine_run_backward

#: A module's own dictionary of buffers or of parameters. Writing to it bypasses `nn.Module.__setattr__`.
TensorRegistry = dict[str, Any]

#: Suffixes of the names of Python modules. The second is DeepSpeed's.
CHECKPOINT_MODULES = ("torch.utils.checkpoint", "activation_checkpointing.checkpointing")
TRANSFORM_MODULES = ("torch.autograd.function", "_functorch.vmap", "_functorch.eager_transforms")
LAYOUT_NODES = ("View", "Reshape", "UnsafeView", "Squeeze", "Unsqueeze", "Select", "ToCopy", "Permute")


def get_buffer_registry(module: nn.Module) -> TensorRegistry:
    return module._buffers


def get_parameter_registry(module: nn.Module) -> TensorRegistry:
    return module._parameters


def is_persistent_buffer(module: nn.Module, name: str) -> bool:
    return name not in module._non_persistent_buffers_set


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def may_be_compiled(module: nn.Module) -> bool:
    """True after `module.compile()`, and if its `forward` was replaced, as on `torch.compile`'s wrapper."""
    return module._compiled_call_impl is not None or "forward" in vars(module)


def unwrap_compiled(model: Any) -> Any:
    """Return the module inside a `torch.compile` wrapper, or else `model`."""
    return model._modules.get("_orig_mod", model) if isinstance(model, nn.Module) else model


def is_compiler_imported() -> bool:
    """If false, nothing is compiled. Importing the compiler takes seconds."""
    return "torch._dynamo" in sys.modules


def is_called_from(module_suffixes: tuple[str, ...], outermost_module: str) -> bool:
    """Whether a Python module with one of `module_suffixes` is on the stack below `outermost_module`.

    torch has no flag for running inside a checkpoint.
    """
    frame = inspect.currentframe()
    while frame is not None and (name := frame.f_globals.get("__name__", "")) != outermost_module:
        if name.endswith(module_suffixes):
            return True
        frame = frame.f_back
    return False


def compute_gradients(
    outputs: tuple[Tensor, ...],
    sources: tuple[Tensor, ...],
    cotangents: tuple[Tensor, ...],
    retain_graph: bool,
) -> tuple[Tensor | None, ...]:
    """`torch.autograd.grad` with `allow_unused=True`.

    Its checks in Python, which the engine repeats, take as long as the backward pass of a small model.
    """
    if torch.overrides.has_torch_function(outputs + sources):
        return torch.autograd.grad(outputs, sources, cotangents, retain_graph=retain_graph, allow_unused=True)
    return _engine_run_backward(
        outputs, cotangents, retain_graph, False, sources, True, accumulate_grad=False
    )


def is_reentrant_checkpoint(node: Node) -> bool:
    return type(node).__name__ == "CheckpointFunctionBackward"


def has_unpack_hook(node: Node) -> bool:
    """Whether a tensor that `node` saved has a hook, from which a non-reentrant checkpoint recomputes."""
    node_type: type = type(node)
    for name in _list_saved_tensor_names(node_type):
        try:
            saved = getattr(node, name)
        except RuntimeError:  # already freed, so the node belongs to an earlier pass
            return False
        for tensor in saved if isinstance(saved, tuple) else (saved,):
            # Older versions of torch do not expose the hook, so there any saved tensor may have one.
            if tensor is not None and getattr(tensor, "unpack_hook", True):
                return True
    return False


@lru_cache(maxsize=1024)
def _list_saved_tensor_names(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def is_sigmoid_output(output: Tensor) -> bool:
    """Whether the last operation on `output`, apart from changes of layout, was a sigmoid."""
    node = output.grad_fn
    while node is not None and type(node).__name__.startswith(LAYOUT_NODES):
        node = node.next_functions[0][0]
    return type(node).__name__.startswith("Sigmoid")


def lerp_in_place(tensors: list[Tensor], ends: list[Tensor], weight: float) -> None:
    """In one kernel on a GPU."""
    torch._foreach_lerp_(tensors, ends, weight)
