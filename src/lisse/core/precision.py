"""The precision in which a model computes, which may be lower than that of its inputs."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from lisse.core.shapes import detach

#: By the value of a backend's `fp32_precision`. TF32 has the 10 mantissa bits of float16.
REDUCED_FLOAT32 = {"tf32": torch.float16, "bf16": torch.bfloat16}
#: The roots of the smallest normal numbers of float16 and float32.
MIN_HALF_SCALE, MIN_SINGLE_SCALE = 2.0**-7, 2.0**-63
#: In float32, an L2 norm in this range has lost nothing to the underflow or overflow of its squares.
MIN_EXACT_NORM, MAX_EXACT_NORM = 2.0**-50, 2.0**60
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def is_known_within(values: Tensor, low: float, high: float) -> bool:
    """Whether all `values` lie in [low, high], so that the guards against extreme values can be skipped.

    False on an accelerator, where reading them would wait for the device.
    """
    if not values.is_cpu or not values.numel():
        return False
    lowest, highest = detach(values).aminmax()
    return low <= lowest.item() and highest.item() <= high


def compute_exact_norm(vectors: Tensor, axes: Sequence[int]) -> Tensor | None:
    """Return the L2 norms over `axes`, which are kept, or None unless all are known to be exact and not 0."""
    if not vectors.is_cpu or not axes:
        return None
    norm: Tensor = torch.linalg.vector_norm(vectors, 2, axes, True)
    return norm if is_known_within(norm, MIN_EXACT_NORM, MAX_EXACT_NORM) else None


def get_machine_epsilon(modules: Sequence[nn.Module], dtype: torch.dtype, device: torch.device) -> float:
    """Return the largest epsilon among `dtype`, the weights' dtypes, autocast and TF32.

    Args:
        modules: those of the model. Empty for a function, which may run any kind of layer.
    """
    weights = (weight for module in modules for weight in module.parameters(recurse=False))
    dtypes = {dtype, *(weight.dtype for weight in weights if weight.is_floating_point())}
    if torch.float32 in dtypes:
        dtypes.add(get_autocast_dtype(device) or dtype)
        dtypes |= {REDUCED_FLOAT32.get(name, dtype) for name in _list_float32_precisions(modules, device)}
    return max(torch.finfo(one).eps for one in dtypes)


def get_autocast_dtype(device: torch.device) -> torch.dtype | None:
    device_type = _get_autocast_device_type(device)
    is_enabled = device_type is not None and torch.is_autocast_enabled(device_type)
    return torch.get_autocast_dtype(device.type) if is_enabled else None


@cache
def _get_autocast_device_type(device: torch.device) -> str | None:
    return device.type if torch.amp.is_autocast_available(device.type) else None


def get_min_gradient_scale(dtypes: Collection[torch.dtype], device: torch.device) -> float:
    """Return the smallest size of a cotangent that leaves half of the range to the backward pass."""
    is_half = torch.float16 in dtypes or get_autocast_dtype(device) == torch.float16
    return MIN_HALF_SCALE if is_half else MIN_SINGLE_SCALE


def _list_float32_precisions(modules: Sequence[nn.Module], device: torch.device) -> list[str]:
    backends: Any = torch.backends  # these attributes have no annotations
    if device.type != "cuda":
        return [backends.mkldnn.matmul.fp32_precision] if device.type == "cpu" else []
    cudnn_backends = {CONVOLUTIONS: backends.cudnn.conv, (nn.RNNBase,): backends.cudnn.rnn}
    return [backends.cuda.matmul.fp32_precision] + [
        backend.fp32_precision
        for layer_types, backend in cudnn_backends.items()
        if not modules or any(isinstance(module, layer_types) for module in modules)
    ]
