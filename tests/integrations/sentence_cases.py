"""A tiny sentence encoder, and `AdversarialTrainer` mixed into the trainer of sentence-transformers."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers as hf
from datasets import Dataset
from integrations.trainer_cases import bert, create_tokenizer, trainer_for, words
from safetensors.torch import save_model
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)

from lisse.integrations.transformers import AdversarialTrainer


class AdversarialSentenceTrainer(AdversarialTrainer, SentenceTransformerTrainer):
    pass


def create_encoder():
    torch.manual_seed(0)
    with TemporaryDirectory() as directory:
        encoder = bert(hf.BertModel)
        # Under torchrun, save_pretrained writes only in the first process.
        encoder.config.to_json_file(Path(directory, "config.json"))
        save_model(encoder, str(Path(directory, "model.safetensors")))
        create_tokenizer().save_pretrained(directory)
        return SentenceTransformer(directory, device="cpu", local_files_only=True).double()


def create_texts(*names, row_count=6):
    """Return a column of texts of 2 to 7 words for each name."""
    return {
        name: [" ".join(map(str, words(length).tolist())) for length in torch.randint(2, 8, (row_count,))]
        for name in names
    }


def create_trainer(model, columns, criterion, loss=None, **changes):
    """`criterion` creates a loss of sentence-transformers from the model."""
    return trainer_for(
        model,
        Dataset.from_dict(columns),
        loss,
        kind=SentenceTransformerTrainer if loss is None else AdversarialSentenceTrainer,
        settings=SentenceTransformerTrainingArguments,
        extras={"data_collator": None, "loss": criterion},
        **changes,
    )
