"""Line up masks, weights and per-feature settings with the tensors they describe."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

PerFeature = float | Sequence[float] | Tensor


def at_least_float32(values: Tensor) -> Tensor:
    return values if values.dtype.itemsize >= 4 else values.float()


def detach(values: Tensor) -> Tensor:
    """As `Tensor.detach`, but a constant is returned as it is, which saves a dispatch."""
    return values.detach() if values.requires_grad else values


def as_setting(values: Any, dtype: torch.dtype | None = None) -> Tensor:
    """A tensor of `values`. torch alone cannot read a pandas Series that has names, such as `table.std()`."""
    is_array = not isinstance(values, Tensor) and hasattr(values, "__array__")
    device = None if isinstance(values, Tensor) else "cpu"  # whatever the default device is
    return torch.as_tensor(values.__array__().copy() if is_array else values, dtype=dtype, device=device)


def send_setting(values: Tensor, like: Tensor) -> Tensor:
    """Move a constant to the device of `like`. A plain copy to a GPU would wait for all its queued work."""
    if like.is_cuda and values.is_cpu and torch.cuda.is_current_stream_capturing():
        # A CUDA graph cannot copy from pageable memory, but it stores the argument of a fill kernel.
        entries = [like.new_full((), entry, dtype=values.dtype) for entry in values.flatten().tolist()]
        return torch.stack(entries).view(values.shape)
    return values.to(like.device, non_blocking=like.is_cuda)


def align_leading(values: Tensor, like: Tensor, name: str) -> Tensor:
    """Give `values`, which covers the leading axes of `like`, the axes it lacks."""
    values = torch.as_tensor(values, device=like.device)
    fits = all(size in (1, full) for size, full in zip(values.shape, like.shape, strict=False))
    if values.ndim > like.ndim or not fits:
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but needs the shape {tuple(like.shape)} or its leading "
            f"axes. To use one {name} for every row, give it a first axis of size 1."
        )
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def align_features(values: PerFeature, like: Tensor, name: str) -> Tensor:
    """Make `values` broadcast against `like`. A flat list runs along the channels or the last axis."""
    aligned = send_setting(as_setting(values, like.dtype), like)
    if aligned.ndim == 1 and like.ndim > 2 and len(aligned) == like.shape[1] > 1:
        channel_shape = (len(aligned),) + (1,) * (like.ndim - 2)
        if len(aligned) == like.shape[-1]:
            raise ValueError(
                f"{name} has {len(aligned)} values, which fits both axis 1 and the last axis of "
                f"{tuple(like.shape)}. Give it the shape {channel_shape} or {channel_shape[::-1]}."
            )
        aligned = aligned.reshape(channel_shape)
    try:
        aligned.expand_as(like)
    except RuntimeError:
        raise ValueError(
            f"{name} has shape {tuple(aligned.shape)}, which does not broadcast to {tuple(like.shape)}."
        ) from None
    return aligned


def largest(values: Tensor, axes: Sequence[int]) -> Tensor:
    """The maximum over `axes`, which are kept. Unlike in torch, no axes means no reduction."""
    return values.amax(tuple(axes), keepdim=True) if axes and values.numel() else values


def divide(values: Tensor, sizes: Tensor) -> Tensor:
    """`values / sizes`, where a size of 0 belongs to values of 0, which stay so."""
    return values / sizes.clamp_min(torch.finfo(sizes.dtype).tiny)


def other_axes(values: Tensor, axis: int | None) -> list[int]:
    return [other for other in range(values.ndim) if other != axis]
