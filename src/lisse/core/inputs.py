"""A model's inputs, whether they come as a tensor, a tuple or a mapping."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from lisse.core.containers import Key, get_entries, is_float_array, iterate_tensors, map_tensors
from lisse.core.heads import IGNORED_TARGET
from lisse.core.hugging_face import create_decoder_inputs

ID_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class Inputs:
    """The arguments of one call of a model, by position or by name. `labels` is kept apart from `values`."""

    def __init__(self, arguments: Any) -> None:
        self.values: dict[Key, Any]
        self.by_name, self.labels = False, None
        if isinstance(arguments, Tensor):
            self.values = {0: arguments}
        elif isinstance(arguments, Mapping):
            self.by_name, self.values = True, dict(arguments)
            self.labels = self.values.pop("labels", None)
        elif isinstance(arguments, (tuple, list)) and not isinstance(arguments, PackedSequence):
            self.values = dict(enumerate(arguments))
        else:
            raise TypeError(
                f"inputs must be a tensor, a tuple or a mapping, not a {type(arguments).__name__}. To pass "
                "it to the model as it is, write (inputs,) and perturb a layer, with at=lisse.Layer(name)."
            )

    def get_tensors(self) -> dict[Key, Tensor]:
        return {key: value for key, value in self.values.items() if isinstance(value, Tensor)}

    def iterate_tensors(self) -> Iterator[Tensor]:
        """Yield the tensors, also those inside containers."""
        for value in self.values.values():
            yield from iterate_tensors(value)

    def get_features(self) -> dict[Key, Any]:
        """Return the dense floating-point tensors that are not masks, and the lists of such tensors."""
        return {
            key: value
            for key, value in self.values.items()
            if (_is_dense_array(value) or is_example_list(value)) and not str(key).endswith("mask")
        }

    def replace(self, changes: Mapping[Key, Any]) -> "Inputs":
        result = Inputs.__new__(Inputs)
        result.by_name, result.labels, result.values = self.by_name, self.labels, {**self.values, **changes}
        return result

    def map(self, transform: Callable[[Tensor], Tensor]) -> "Inputs":
        return self.replace({key: map_tensors(transform, value) for key, value in self.values.items()})

    def clone_features(self) -> "Inputs":
        return self.replace(map_tensors(Tensor.clone, self.get_features()))

    def include_labels(self) -> "Inputs":
        """Pass `labels` to the model, which then computes its own loss."""
        return self if self.labels is None else self.replace({"labels": self.labels})

    def include_decoder_inputs(self, modules: Sequence[nn.Module], target: Any) -> "Inputs":
        """Add the inputs that an encoder-decoder would derive from `labels`, or else from `target`."""
        is_token_target = isinstance(target, Tensor) and target.ndim == 2 and target.dtype in ID_DTYPES
        labels = target if self.labels is None and is_token_target else self.labels
        if not isinstance(labels, Tensor):
            return self
        if any(self.values.get(key) is not None for key in ("decoder_input_ids", "decoder_inputs_embeds")):
            return self
        ids = create_decoder_inputs(modules, labels)
        return self if ids is None else self.replace({"decoder_input_ids": ids})

    def has_decoder_inputs(self) -> bool:
        return any(str(key).startswith("decoder_") for key in self.get_tensors())

    def get_output_attention_mask(self) -> Tensor | None:
        """Return the attention mask of the tokens that the model gives outputs for."""
        if not self.by_name:
            return None
        if not self.has_decoder_inputs():
            return self.get_tensors().get("attention_mask")
        is_labeled = self.labels != IGNORED_TARGET if isinstance(self.labels, Tensor) else None
        return self.get_tensors().get("decoder_attention_mask", is_labeled)

    def list_token_ids(self) -> list[tuple[Tensor, Tensor | None]]:
        """Return each tensor of token ids with its attention mask, except those of a decoder."""
        return list(_iterate_token_ids(self.values))

    def call(self, model: Callable[..., Any]) -> Any:
        if self.by_name:
            return model(**{str(key): value for key, value in self.values.items()})
        return model(*self.values.values())


def is_example_list(value: Any) -> bool:
    """Whether `value` is a batch given as one tensor per example, such as images of different sizes."""
    return type(value) in (list, tuple) and bool(value) and all(map(_is_dense_array, value))


def _is_dense_array(value: Any) -> bool:
    return is_float_array(value) and value.layout == torch.strided and not value.is_nested


def _iterate_token_ids(container: Any) -> Iterator[tuple[Tensor, Tensor | None]]:
    entries = {str(key): value for key, value in get_entries(container).items() if key != "labels"}
    names = [
        name
        for name, value in entries.items()
        if isinstance(value, Tensor) and value.dtype in ID_DTYPES and value.layout == torch.strided
        if not name.startswith("decoder_") and not name.endswith("mask")
    ]
    for index, name in enumerate([name for name in names if "input_ids" in name] or names):
        if "input_ids" in name:
            yield entries[name], entries.get(name.replace("input_ids", "attention_mask"))
        else:
            yield entries[name], None if index else entries.get("attention_mask")
    for value in entries.values():
        if not isinstance(value, Tensor):
            yield from _iterate_token_ids(value)
