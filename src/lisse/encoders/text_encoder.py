"""Texts to vectors, following the encoder's sentence-transformers configs, if it has them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
import transformers
from torch import Tensor

from lisse.encoders.directory import EncoderDirectory
from lisse.encoders.networks import SAFE_LOADING_OPTIONS, guard_loading, load_network
from lisse.encoders.packed_bert import PackedBert, is_packable
from lisse.encoders.quantization import quantize_linear_layers
from lisse.errors import InputError

_MAX_TOKENS = 512
_CHARACTERS_PER_TOKEN = 20  # an upper bound, to truncate a long text before tokenization
_TEXT_CHUNK_SIZE = 16_384
_TOKENS_PER_BATCH = {"cpu": 640}  # so that a layer's activations stay in the processor's cache
_DEFAULT_TOKENS_PER_BATCH = 16_384
_PROBE_TEXTS = (
    "The parcel came two days late, and nobody answered my e-mails.",
    "Shares rose 4% after the bank cut its rates.",
    "What a lovely film!",
    "Sie gewann das Finale in drei Sätzen.",
)


def _pool_weighted_mean(tokens: Tensor) -> Tensor:
    weights = torch.arange(1, tokens.shape[1] + 1).to(tokens)
    return (weights / weights.sum()) @ tokens


# By mode: its flag in legacy configs, and its reduction of a (texts, tokens, features) tensor.
_POOLINGS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "cls": ("cls_token", lambda tokens: tokens[:, 0]),
    "max": ("max_tokens", lambda tokens: tokens.amax(1)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(1)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda tokens: tokens.sum(1) / tokens.shape[1] ** 0.5),
    "weightedmean": ("weightedmean_tokens", _pool_weighted_mean),
    "lasttoken": ("lasttoken", lambda tokens: tokens[:, -1]),
}


def _split_evenly(indices: list[int], lengths: list[int], token_count: int) -> list[list[int]]:
    """Consecutive batches of `indices`, each with at most about `token_count` tokens."""
    ends = np.cumsum(lengths)
    batch_numbers = (ends - 1) * -(-ends[-1] // token_count) // ends[-1]
    return [
        batch.tolist() for batch in np.split(np.array(indices), np.flatnonzero(np.diff(batch_numbers)) + 1)
    ]


class TextEncoder:
    def __init__(self, directory: EncoderDirectory, device: torch.device) -> None:
        self.network, self.device = load_network(directory, device), device
        with guard_loading(directory):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                directory.path, **SAFE_LOADING_OPTIONS
            )
            if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):  # a placeholder for missing files
                raise InputError("it has neither a tokenizer nor a preprocessor_config.json")
            self._read_configs(directory)
            # On a GPU, a batch of one length is large enough, and has one attention call per layer.
            self.is_packed = device.type == "cpu" and is_packable(self.network)
            if self.is_packed:
                self.network = PackedBert(self.network)
            quantize_linear_layers(self.network, self._encode_probe_texts)
            self._encode_probe_texts()

    def _read_configs(self, directory: EncoderDirectory) -> None:
        module_config = directory.read_config("sentence_bert_config.json")
        self.lower_case = bool(module_config.get("do_lower_case"))
        max_positions = getattr(self.network.config, "max_position_embeddings", None) or _MAX_TOKENS
        self.max_tokens = min(
            module_config.get("max_seq_length") or self.tokenizer.model_max_length, max_positions
        )
        if not module_config:
            self.max_tokens = min(self.max_tokens, _MAX_TOKENS)

        prompt_config = directory.read_config("config_sentence_transformers.json")
        prompts = {name.lower(): prompt for name, prompt in (prompt_config.get("prompts") or {}).items()}
        self.prompt = (
            prompts.get((prompt_config.get("default_prompt_name") or "classification").lower()) or ""
        )

        pooling = directory.read_config("*Pooling/config.json")
        legacy_modes = [mode for mode, (flag, _) in _POOLINGS.items() if pooling.get(f"pooling_mode_{flag}")]
        modes = pooling.get("pooling_mode") or legacy_modes or "mean"
        self.poolings = [_POOLINGS[mode][1] for mode in ([modes] if isinstance(modes, str) else modes)]
        self.skipped_token_count = 0
        if self.prompt and not pooling.get("include_prompt", True):
            [ids] = self._tokenize([""])
            self.skipped_token_count = len(ids) - (ids[-1] in self.tokenizer.all_special_ids)

    def encode_batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Indices into `texts`, and their vectors. A batch is packed or of one length, never padded."""
        tokens_per_batch = _TOKENS_PER_BATCH.get(self.device.type, _DEFAULT_TOKENS_PER_BATCH)
        for start in range(0, len(texts), _TEXT_CHUNK_SIZE):
            ids = self._tokenize(texts[start : start + _TEXT_CHUNK_SIZE])
            indices_by_length = defaultdict(list)
            for index, tokens in enumerate(ids):
                indices_by_length[len(tokens)].append(index)
            # Lengths are not sorted, so that the estimate of the remaining time is unbiased.
            groups = list(indices_by_length.values())
            for indices in [list(chain(*groups))] if self.is_packed else groups:
                for batch in _split_evenly(indices, [len(ids[i]) for i in indices], tokens_per_batch):
                    yield [start + i for i in batch], self._encode_tokens([ids[i] for i in batch])

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        truncated = [self.prompt + text[: _CHARACTERS_PER_TOKEN * self.max_tokens] for text in texts]
        encoded = self.tokenizer(
            [text.lower() for text in truncated] if self.lower_case else truncated,
            truncation=True,
            max_length=self.max_tokens,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        return [ids or [0] for ids in encoded["input_ids"]]

    @torch.inference_mode()
    def _encode_tokens(self, ids: list[list[int]]) -> Tensor:
        if self.is_packed:
            return torch.cat([self._pool_tokens(tokens) for tokens in self.network(ids)])
        return self._pool_tokens(
            self.network(input_ids=torch.tensor(ids, device=self.device)).last_hidden_state
        )

    def _pool_tokens(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, min(self.skipped_token_count, tokens.shape[1] - 1) :]
        return torch.cat([pooling(tokens) for pooling in self.poolings], 1)

    def _encode_probe_texts(self) -> Tensor:
        return torch.cat([self._encode_tokens([ids]) for ids in self._tokenize(_PROBE_TEXTS)])
