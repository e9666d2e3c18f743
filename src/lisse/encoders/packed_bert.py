"""BERT on texts of any lengths without padding: their tokens are the rows of one matrix."""

from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import torch
from torch import Tensor, nn


def is_packable(network: Any) -> bool:
    config = network.config
    is_absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    is_bidirectional = not (getattr(config, "is_decoder", False) or getattr(config, "is_causal", False))
    return bool(
        config.model_type == "bert" and config.hidden_act == "gelu" and is_absolute and is_bidirectional
    )


class PackedBert(nn.Module):
    """It shares the layers of a `BertModel` for which `is_packable` holds."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.embeddings = network.embeddings
        head_count = network.config.num_attention_heads
        self.layers = nn.ModuleList(_PackedLayer(layer, head_count) for layer in network.encoder.layer)

    def forward(self, ids: Sequence[Sequence[int]]) -> list[Tensor]:
        """For each run of texts of one length, the last hidden states as (texts, tokens, features)."""
        device, lengths = self.embeddings.word_embeddings.weight.device, list(map(len, ids))
        input_ids = torch.tensor([list(chain(*ids))], device=device)
        positions = torch.tensor([list(chain(*map(range, lengths)))], device=device)
        shapes = [(len(list(run)), length) for length, run in groupby(lengths)]
        hidden = self.embeddings(
            input_ids=input_ids, token_type_ids=torch.zeros_like(input_ids), position_ids=positions
        )[0]
        for layer in self.layers:
            hidden = layer(hidden, shapes)
        return _split_runs(hidden, shapes)


class _PackedLayer(nn.Module):
    def __init__(self, layer: Any, head_count: int) -> None:
        super().__init__()
        self.head_count, attention = head_count, layer.attention
        # One product, so that its input is quantized once.
        parts = attention.self.query, attention.self.key, attention.self.value
        self.query_key_value = nn.Linear(parts[0].in_features, 3 * parts[0].out_features, device="meta")
        self.query_key_value.weight = nn.Parameter(torch.cat([part.weight for part in parts]), False)
        self.query_key_value.bias = nn.Parameter(torch.cat([part.bias for part in parts]), False)
        self.attention_output, self.attention_norm = attention.output.dense, attention.output.LayerNorm
        self.intermediate, self.output = layer.intermediate.dense, layer.output.dense
        self.output_norm = layer.output.LayerNorm

    def forward(self, hidden: Tensor, shapes: list[tuple[int, int]]) -> Tensor:
        projected = self.query_key_value(hidden).unflatten(1, (3, self.head_count, -1))
        attended = [
            nn.functional.scaled_dot_product_attention(*run.permute(2, 0, 3, 1, 4))
            .transpose(1, 2)
            .flatten(0, 1)
            for run in _split_runs(projected, shapes)
        ]
        hidden = self.attention_norm(self.attention_output(torch.cat(attended).flatten(1)).add_(hidden))
        intermediate = torch.ops.aten.gelu_(self.intermediate(hidden))
        result: Tensor = self.output_norm(self.output(intermediate).add_(hidden))
        return result


def _split_runs(tokens: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
    runs = torch.split(tokens, [text_count * length for text_count, length in shapes])
    return [run.view(*shape, *tokens.shape[1:]) for run, shape in zip(runs, shapes, strict=True)]
