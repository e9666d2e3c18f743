"""The fine-tuning benchmark, on a tiny random encoder and synthetic texts."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from integrations.trainer_cases import WORDS, create_tokenizer
from transformers import BertConfig, BertModel

from benchmarks import fine_tuning, fine_tuning_data
from benchmarks.fine_tuning_models import WholeEncoder, load_encoder, split_encoder


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds the encoder, and a data set in which each class has words of its own."""
    directory, generator = tmp_path_factory.mktemp("fine-tuning"), np.random.default_rng(0)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=WORDS, initializer_range=0.3, **sizes)).save_pretrained(directory)
    create_tokenizer().save_pretrained(directory)
    labels = np.arange(100) % 2
    texts = [
        " ".join(map(str, 2 + 5 * y + generator.integers(5, size=generator.integers(6, 12)))) for y in labels
    ]
    (directory / "text").mkdir()
    pd.DataFrame({"text": texts, "label": labels}).to_csv(directory / "text" / "toy.csv.gz")
    return directory


def test_pooling_layer_equals_the_bert_layer_for_a_mean_query(directory):
    pooling = split_encoder(load_encoder(directory).double())
    for bias in (pooling.layer.attention.self.key.bias, pooling.layer.attention.self.value.bias):
        torch.nn.init.normal_(bias)
    hidden, lengths = torch.randn(2, 5, 16).double(), torch.tensor([5, 3])
    actual = pooling(hidden, (torch.arange(5) < lengths[:, None]).long())
    for row, length in enumerate(lengths):
        tokens = hidden[row, :length]
        # The mean is an extra token, to which no token attends.
        mask = torch.zeros(1, 1, length + 1, length + 1).double().index_fill(3, torch.tensor(0), -torch.inf)
        expected = pooling.layer(torch.cat([tokens.mean(0, keepdim=True), tokens])[None], mask)[0, 0]
        torch.testing.assert_close(actual[row], expected, atol=1e-6, rtol=0)


def test_cached_activations_give_the_whole_encoders_output(directory, tmp_path):
    split = fine_tuning_data.tokenize_frame(
        fine_tuning_data.read_frames(directory, "toy", 45)["pool"], directory
    )
    whole = WholeEncoder(load_encoder(directory)).eval()
    cached = fine_tuning_data.load_activations(split, directory, tmp_path)
    actual, expected = (
        fine_tuning.predict_rows(whole.pooling_layer, cached),
        fine_tuning.predict_rows(whole, split),
    )
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)


def test_splits_share_no_row(directory):
    frames = fine_tuning_data.read_frames(directory, "toy", 45)
    assert pd.concat(frames).text.nunique() == 45 + 15 + 30
    with pytest.raises(ValueError, match="70 rows for tuning, but 80 are required"):
        fine_tuning_data.read_frames(directory, "toy", 60)


@pytest.mark.parametrize("layers", ["top", "all"])
def test_benchmark_tunes_each_method_equally_and_resumes(layers, directory, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fine_tuning, "TRIALS", fine_tuning.TRIALS[:2])
    arguments = ["--data", str(directory), "--model", str(directory), "--results", str(tmp_path)]
    arguments += f"--sets toy --labels 8 --pool-size 45 --steps 2 --layers {layers}".split()
    fine_tuning.main(arguments)
    table = capsys.readouterr().out
    trials, runs = (
        pd.DataFrame(map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines()))
        for name in ("fine_tuning_tuning", "fine_tuning")
    )
    assert trials.method.value_counts().to_dict() == dict.fromkeys(fine_tuning.METHODS, 4)
    assert len(runs) == 12
    assert runs.error.mean() < 25
    monkeypatch.setattr(fine_tuning, "fine_tune", None)
    fine_tuning.main(arguments)
    assert capsys.readouterr().out == table
