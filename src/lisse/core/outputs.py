"""Select the tensors that a loss compares, or the model's own loss, from whatever a model returns."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from lisse.core.containers import Key, get_entries, is_float_array
from lisse.core.shapes import at_least_float32


def read_output(output: Any, key: Key | None) -> Tensor:
    """Return the entry of `output` at `key`, or else its only logits, in at least float32."""
    selected: Any
    if isinstance(output, Tensor):
        selected = output
    elif key is not None:
        selected = _get_entry(output, key)
    else:
        candidates = find_logits(output)
        if len(keys := list(candidates)) > 1:
            heads = ", ".join(f"lisse.Categorical(key={key!r})" for key in keys[:2])
            raise ValueError(
                f"The model returns several floating-point tensors, at {keys}. Choose one with "
                f"head=lisse.Categorical(key={keys[0]!r}), or give one head for each, as in head=[{heads}]."
            )
        selected = next(iter(candidates.values()), None)
    if not is_float_array(selected):
        raise ValueError(_describe_missing_logits(output))
    return at_least_float32(selected)


def find_logits(output: Any) -> Mapping[Key, Any]:
    """Return the entries that may be the logits: those with that word in their name, or else all."""
    entries = get_entries(output) or {"logits": getattr(output, "logits", None)}
    arrays = {key: value for key, value in entries.items() if is_float_array(value)}
    return {key: arrays[key] for key in arrays if "logits" in str(key)} if "logits" in arrays else arrays


def read_own_loss(output: Any) -> Tensor | None:
    """Return the loss that the model computed, or None.

    That is a scalar, the entry `loss`, a tuple's leading scalar, or the sum of a mapping of scalars alone.
    """
    entries = get_entries(output) or {"loss": getattr(output, "loss", output)}
    scalars = {key: at_least_float32(value) for key, value in entries.items() if _is_scalar(value)}
    if "loss" in scalars:
        return scalars["loss"]
    if isinstance(output, Mapping) and len(scalars) == len(entries):
        return torch.stack(list(scalars.values())).sum()
    return scalars[0] if list(scalars) == [0] else None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim == 0


def _get_entry(output: Any, key: Key) -> Any:
    if isinstance(key, str) and not isinstance(output, Mapping):
        return getattr(output, key, None)
    try:
        return output[key]
    except (LookupError, TypeError):
        return None


def _describe_missing_logits(output: Any) -> str:
    if read_own_loss(output) is not None and not find_logits(output):
        return (
            "The model returns its own loss, and no logits. Return the logits, or use a loss for labels, "
            "such as lisse.FGMLoss, without a target: it then attacks the model's own loss."
        )
    keys = f" with the keys {list(output)}" if isinstance(output, Mapping) else ""
    return (
        f"Found no floating-point logits in the model's output, a {type(output).__name__}{keys}. "
        "Return the logits, or name their entry, as in head=lisse.Categorical(key=...)."
    )
