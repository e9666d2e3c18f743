"""Several attacked inputs as one tensor of shape (rows, inputs, values), padded to the largest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from lisse.core.balls import L2, Ball
from lisse.core.objective_builder import is_tensor_list
from lisse.core.shapes import align_features, at_least_float32
from lisse.evaluation.robustness.threat import align_mask


def pack_inputs(inputs: Sequence[Tensor]) -> Tensor:
    if len(dtypes := {values.dtype for values in inputs}) > 1:
        raise ValueError(f"The attacked inputs have the dtypes {sorted(map(str, dtypes))}. Give them one.")
    return _pack(inputs, inputs)


def unpack_inputs(x: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Undo `pack_inputs(inputs)` for any of its rows."""
    return tuple(
        x[:, index, : values[0].numel()].reshape(-1, *values.shape[1:]).contiguous()
        for index, values in enumerate(inputs)
    )


def pack_threat(inputs: Sequence[Tensor], ball: Ball, mask: Any) -> tuple[Ball, Tensor]:
    """Return the ball and the mask that give each of the packed `inputs` a ball of its own."""
    if ball.per_token and isinstance(ball, L2):
        raise ValueError("per_token=True needs a single attacked input. Choose one with at=lisse.Input(key).")
    masks = mask if is_tensor_list(mask) else [mask] * len(inputs)
    if len(masks) != len(inputs):
        raise ValueError(
            f"mask lists {len(masks)} masks for {len(inputs)} inputs. Pass one, or None, for each."
        )

    def pack_setting(setting: Any, name: str) -> Tensor:
        likes = [at_least_float32(values[:1]).expand_as(values) for values in inputs]
        return _pack([align_features(setting, like, name) for like in likes], inputs)

    bounds = ball.bounds and (pack_setting(ball.bounds[0], "bounds"), pack_setting(ball.bounds[1], "bounds"))
    scale = None if ball.scale is None else pack_setting(ball.scale, "scale")
    aligned_masks = [align_mask(one, values) for one, values in zip(masks, inputs, strict=True)]
    return replace(ball, per_token=True, bounds=bounds, scale=scale), _pack(aligned_masks, inputs)


def _pack(tensors: Sequence[Tensor], inputs: Sequence[Tensor]) -> Tensor:
    """Each of `tensors` broadcasts to its input. If none varies by row, the result has one row."""
    pairs = list(zip(tensors, inputs, strict=True))
    row_count = max(len(tensor) if tensor.ndim == values.ndim else 1 for tensor, values in pairs)
    rows = [tensor.expand(row_count, *values.shape[1:]).reshape(row_count, -1) for tensor, values in pairs]
    size = max(part.shape[1] for part in rows)
    return torch.stack([pad(part, (0, size - part.shape[1])) for part in rows], 1)
