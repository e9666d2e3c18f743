"""Traverse the tensors in nested tuples, lists, mappings and dataclasses."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor

Key = str | int


def get_entries(container: Any) -> dict[Key, Any]:
    """Return the entries of `container` by name, or by index if they have none. Other values have none."""
    if isinstance(container, Mapping):
        return dict(container)
    if isinstance(container, (tuple, list)):
        return dict(zip(getattr(container, "_fields", range(len(container))), container, strict=True))
    if is_dataclass(container) and not isinstance(container, type):
        return {field.name: getattr(container, field.name, None) for field in fields(container)}
    return {}


def replace_entries(container: Any, changes: Mapping[Key, Any]) -> Any:
    """Return a shallow copy of `container` with `changes`, whose keys are those of `get_entries`."""
    if isinstance(container, (tuple, list)):
        return getattr(container, "_make", type(container))((get_entries(container) | dict(changes)).values())
    if isinstance(container, Mapping) and not isinstance(container, MutableMapping):
        return {**container, **changes}
    result = copy.copy(container)
    for key, value in changes.items():
        if isinstance(result, MutableMapping):
            result[key] = value
        else:
            object.__setattr__(result, str(key), value)  # the dataclass may be frozen
    return result


def iterate_tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    else:
        for entry in get_entries(value).values():
            yield from iterate_tensors(entry)


def map_tensors(transform: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `transform` to the tensors in `value`. Only containers in which one changes are copied."""
    if isinstance(value, Tensor):
        return transform(value)
    changes = {
        key: result
        for key, entry in get_entries(value).items()
        if (result := map_tensors(transform, entry)) is not entry
    }
    return replace_entries(value, changes) if changes else value


def is_float_array(value: Any) -> bool:
    """Whether `value` is a floating-point tensor with at least one axis."""
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 0
