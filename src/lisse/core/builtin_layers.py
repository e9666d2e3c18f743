"""Models made of torch's own simple layers alone. What they do is known, so their passes need less care."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lisse.core.torch_internals import has_hooks, may_be_compiled

RANDOM_LAYERS = frozenset({nn.Dropout, nn.Dropout2d})
#: These draw no random numbers but torch's, checkpoint nothing, and take any memory layout.
BUILTIN_LAYERS = frozenset(
    {nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.Conv1d, nn.Conv2d}
    | {nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm, *RANDOM_LAYERS}
    | {nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid}
    | {nn.MaxPool1d, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d}
)


def is_builtin_layer(module: nn.Module) -> bool:
    """Whether calling `module` runs torch's code alone, leaving aside its children."""
    return type(module) in BUILTIN_LAYERS and not has_hooks(module) and not may_be_compiled(module)


def gains_from_channels_last(modules: Sequence[nn.Module], x: object) -> bool:
    """On a CPU, pooling and batch norm are several times faster in that layout."""
    if not isinstance(x, Tensor) or x.ndim != 4 or x.layout != torch.strided:
        return False
    is_images = x.is_cpu and x.dtype == torch.float32 and x.is_contiguous()
    convolutions = [module for module in modules if type(module) is nn.Conv2d] if is_images else []
    return bool(convolutions) and not any(map(_skips_pixels, convolutions))


def _skips_pixels(layer: nn.Conv2d) -> bool:
    """In channels-last, oneDNN's backward for a strided 1 × 1 kernel may write outside its memory."""
    return any(stride > size for stride, size in zip(layer.stride, layer.kernel_size, strict=False))


def run_channels_last(model: nn.Module, images: Tensor) -> Tensor:
    # Unlike contiguous(), to() also marks images of one channel, which fit either layout.
    output: Tensor = model(images.to(memory_format=torch.channels_last))
    return output.contiguous()
