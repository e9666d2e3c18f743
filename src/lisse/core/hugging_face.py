"""Conventions of Hugging Face models, detected without importing transformers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lisse.core.heads import IGNORED_TARGET


def is_encoder_decoder(module: nn.Module) -> bool:
    return bool(getattr(vars(module).get("config"), "is_encoder_decoder", False))


def create_decoder_inputs(modules: Sequence[nn.Module], labels: Tensor) -> Tensor | None:
    """Return the `decoder_input_ids` that an encoder-decoder derives from `labels`, or None for others."""
    for module in modules:
        model: Any = module
        if hasattr(type(module), "prepare_decoder_input_ids_from_labels"):
            ids: Tensor = model.prepare_decoder_input_ids_from_labels(labels)
            return ids
        if is_encoder_decoder(module) and _is_generative(module) and labels.ndim == 2:  # such as Whisper
            start_id = getattr(model.config, "decoder_start_token_id", None)
            if start_id is not None:
                ids = pad(labels[:, :-1], (1, 0), value=start_id)
                return ids.masked_fill(ids == IGNORED_TARGET, model.config.pad_token_id or 0)
    return None


def shift_causal_target(modules: Sequence[nn.Module], input_ids: Any, target: Any) -> Any:
    """Shift `target` one token to the left if the model is causal and `target` repeats `input_ids`."""
    if not isinstance(target, Tensor) or not isinstance(input_ids, Tensor):
        return target
    if target.shape != input_ids.shape or target.ndim < 2 or target.is_floating_point():
        return target
    generator = next(filter(_is_generative, modules), None)
    if generator is None or is_encoder_decoder(generator):
        return target
    target = target.to(input_ids.device)
    is_unshifted = ((target == input_ids) | (target == IGNORED_TARGET)).all()
    return torch.where(is_unshifted, pad(target[..., 1:], (0, 1), value=IGNORED_TARGET), target)


def _is_generative(module: nn.Module) -> bool:
    model: Any = module
    return hasattr(type(module), "can_generate") and bool(model.can_generate())


def sets_input_requires_grad(module: nn.Module) -> bool:
    """The feature encoders of Wav2Vec2 and its variants do, which raises for an input that has a graph."""
    return vars(module).get("_requires_grad") is True


@contextmanager
def allow_differentiable_input(module: nn.Module) -> Iterator[None]:
    """Keep `module` from setting `requires_grad` on an input that already requires a gradient."""

    def update_flag(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        vars(module)["_requires_grad"] = not (arguments and getattr(arguments[0], "requires_grad", False))

    try:
        with module.register_forward_pre_hook(update_flag):
            yield
    finally:
        vars(module)["_requires_grad"] = True
