"""The texts of the fine-tuning benchmark, their splits, and their cached activations."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers as hf
from safetensors.torch import load_file, save

from benchmarks.fine_tuning_models import load_encoder, split_encoder
from experiments.fingerprint import hash_text
from lisse.io.atomic import write_atomically

PROMPT = "query: "  # E5's prefix for classification
MAX_TOKENS = 48
TUNING_FRACTION = 0.7
POOL_SIZE = 3000
ENCODING_BATCH_SIZE = 32


class Split(NamedTuple):
    """`tokens` holds token ids, or one activation per token. The padding is on the right."""

    tokens: torch.Tensor
    attention_mask: torch.Tensor
    labels: torch.Tensor

    def get_batch(self, indices):
        """Return the model's arguments for these rows, without the columns that hold only padding."""
        attention_mask = self.attention_mask[indices]
        length = int(attention_mask.sum(1).max())
        tokens = self.tokens[indices, :length]
        tokens = {"inputs_embeds": tokens.float()} if tokens.is_floating_point() else {"input_ids": tokens}
        return tokens | {"attention_mask": attention_mask[:, :length]}

    def iterate_by_length(self, batch_size):
        """Return the row indices in batches of similar length."""
        return self.attention_mask.sum(1).argsort(stable=True).split(batch_size)


def read_frames(directory, name, pool_size=POOL_SIZE):
    """Return a frame per split. Only the test rows lie in the last 30% of the shuffled rows."""
    row_counts = {"pool": pool_size, "validation": pool_size // 3, "test": 2 * pool_size // 3}
    frame = pd.read_csv(Path(directory, "text", f"{name}.csv.gz"), keep_default_na=False)
    frame = frame.drop_duplicates("text").assign(label=lambda rows: pd.factorize(rows.label, sort=True)[0])
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    tuning_count = int(TUNING_FRACTION * len(frame))
    if (required := row_counts["pool"] + row_counts["validation"]) > tuning_count:
        raise ValueError(f"{name} has {tuning_count} rows for tuning, but {required} are required.")
    starts = {"pool": 0, "validation": row_counts["pool"], "test": tuning_count}
    return {split: frame.iloc[start : start + row_counts[split]] for split, start in starts.items()}


def draw_labeled_indices(labels, label_count, seed):
    """Return `label_count` indices into `labels`, equally many of each class."""
    labels = np.asarray(labels)
    order, classes = np.random.default_rng(seed).permutation(len(labels)), np.unique(labels)
    return np.concatenate([order[labels[order] == label][: label_count // len(classes)] for label in classes])


def tokenize_frame(frame, model_name):
    batch = hf.AutoTokenizer.from_pretrained(model_name)(
        list(PROMPT + frame.text), truncation=True, max_length=MAX_TOKENS, padding=True, return_tensors="pt"
    )
    return Split(batch.input_ids, batch.attention_mask, torch.tensor(frame.label.to_numpy()))


@torch.no_grad()
def compute_activations(split, model_name):
    """Return the input of the encoder's top layer, in float16."""
    encoder = load_encoder(model_name)
    split_encoder(encoder)
    activations = torch.zeros(*split.tokens.shape, encoder.config.hidden_size, dtype=torch.float16)
    for indices in split.iterate_by_length(ENCODING_BATCH_SIZE):
        hidden = encoder(**split.get_batch(indices)).last_hidden_state
        activations[indices, : hidden.shape[1]] = hidden.half()
    return activations


def load_activations(split, model_name, cache_directory):
    """Return `split` with activations in place of its token ids. They are computed once."""
    path = cache_directory / f"{hash_text(f'{model_name} {split.tokens.tolist()}')}.safetensors"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, save({"activations": compute_activations(split, model_name)}))
    return split._replace(tokens=load_file(path)["activations"])
