"""Loading an encoder's network, with safetensors weights and no custom code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from lisse.core.random_state import RandomState
from lisse.encoders.directory import EncoderDirectory
from lisse.errors import InputError

SAFE_LOADING_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def load_network(directory: EncoderDirectory, device: torch.device) -> Any:
    # Layers that the file lacks are initialized at random, which must not change the caller's random state.
    with guard_loading(directory), RandomState(torch_only=True):
        config = transformers.AutoConfig.from_pretrained(directory.path, **SAFE_LOADING_OPTIONS)
        has_encoder_class = (
            config.is_encoder_decoder and type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        )
        loader = transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel
        network, loading_info = loader.from_pretrained(
            directory.path,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            **SAFE_LOADING_OPTIONS,
        )
    missing = sorted(loading_info["missing_keys"])
    if required_keys := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"the encoder {directory.name} lacks weights, such as {required_keys[0]}")
    if missing:
        network.pooler = None
    if network.config.is_encoder_decoder and not has_encoder_class:
        network = network.get_encoder()
    return network.eval().requires_grad_(False).to(device)


@contextmanager
def guard_loading(directory: EncoderDirectory) -> Iterator[None]:
    """Silence transformers, and turn any exception into a one-line InputError that names the encoder."""
    logging = transformers.utils.logging
    verbosity, has_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:300]
        if _requires_custom_code(directory):
            reason = "it requires custom code, which lisse never runs"
        raise InputError(f"the encoder {directory.name} cannot be used: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bars:
            logging.enable_progress_bar()


def _requires_custom_code(directory: EncoderDirectory) -> bool:
    """Whether an `auto_map` points to code for a model or a tokenizer that transformers lacks."""
    model, tokenizer = directory.read_config("config.json"), directory.read_config("tokenizer_config.json")
    if "auto_map" in model and str(model.get("model_type")) not in transformers.CONFIG_MAPPING:
        return True
    return "auto_map" in tokenizer and not hasattr(transformers, str(tokenizer.get("tokenizer_class")))
