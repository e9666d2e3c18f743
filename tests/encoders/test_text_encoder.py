import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from tiny_encoders import make_sentences, save_text_encoder

from lisse.encoders.directory import find_encoder
from lisse.encoders.quantization import QuantizedLinear, quantize_linear_layers
from lisse.encoders.text_encoder import TextEncoder

TEXTS = [*make_sentences(12), "好吃", "goal " * 500]
requires_x86 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="quantization runs on x86 only"
)


def encode_texts(directory, texts=TEXTS):
    batches = TextEncoder(find_encoder(directory), torch.device("cpu")).encode_batches(texts)
    vectors = {i: vector for indices, batch in batches for i, vector in zip(indices, batch, strict=True)}
    return torch.stack([vectors[i] for i in range(len(texts))])


@torch.no_grad()
def encode_unbatched(directory, pool, prompt="", length=64):
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    network = transformers.AutoModel.from_pretrained(directory)
    inputs = [tokenizer(prompt + t, truncation=True, max_length=length, return_tensors="pt") for t in TEXTS]
    return torch.stack([pool(network(**one).last_hidden_state[0]) for one in inputs])


@pytest.fixture
def encoder_copy(text_encoder, tmp_path):
    return shutil.copytree(text_encoder, tmp_path / "encoder")


def test_a_plain_model_gives_the_mean_of_its_tokens(text_encoder):
    torch.testing.assert_close(
        encode_texts(text_encoder), encode_unbatched(text_encoder, lambda tokens: tokens.mean(0))
    )


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda t: t[0]),
        ({"pooling_mode": ["max", "lasttoken"]}, lambda t: torch.cat([t.max(0).values, t[-1]])),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda t: t[3:].mean(0)),
        (
            {"pooling_mode": "weightedmean"},
            lambda t: sum((i + 1) * token for i, token in enumerate(t)) / sum(range(len(t) + 1)),
        ),
    ],
)
def test_pooling_prompt_and_length_follow_the_configs(encoder_copy, pooling, pool):
    (encoder_copy / "1_Pooling").mkdir()
    (encoder_copy / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (encoder_copy / "sentence_bert_config.json").write_text('{"max_seq_length": 12}')
    prompts = {"prompts": {"query": "the rate ", "document": "bank "}, "default_prompt_name": "query"}
    (encoder_copy / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    torch.testing.assert_close(
        encode_texts(encoder_copy), encode_unbatched(encoder_copy, pool, "the rate ", 12)
    )


def test_custom_code_is_never_run(encoder_copy):
    (encoder_copy / "own.py").write_text(f"open({str(encoder_copy / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (encoder_copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="custom code"):
        encode_texts(encoder_copy)
    assert not (encoder_copy / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot be used"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "tokenizer.json").unlink(), "tokenizer"),
        (lambda f: (f / "adapter_config.json").touch(), "adapter"),
        (
            lambda f: transformers.AutoConfig.from_pretrained(f, num_hidden_layers=2).save_pretrained(f),
            "lacks",
        ),
    ],
)
def test_invalid_directory_is_refused(encoder_copy, damage, message):
    damage(encoder_copy)
    with pytest.raises(ValueError, match=message):
        encode_texts(encoder_copy)


@requires_x86
@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_quantized_layer_matches_float_layer_at_any_scale(seed):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(256, 48, bias=False)
    layer.weight[0] = 0.1  # beside the row of ones below, the largest sums that there can be
    x = torch.randn(3, 20, 256) * 10.0 ** torch.randint(-6, 6, (3, 20, 1))
    x[0, 0], x[0, 1] = 1, 0
    expected = x.double() @ layer.weight.double().T
    assert ((QuantizedLinear(layer)(x) - expected).norm(dim=-1) <= 0.03 * expected.norm(dim=-1)).all()


@requires_x86
def test_quantized_vectors_do_not_depend_on_the_batch(tmp_path):
    directory = save_text_encoder(tmp_path, hidden_size=128)
    vectors, expected = encode_texts(directory), encode_unbatched(directory, lambda tokens: tokens.mean(0))
    assert 0 < (vectors - expected).norm() < 0.05 * (expected - expected.mean(0)).norm()
    np.testing.assert_allclose(encode_texts(directory, TEXTS[3:4])[0], vectors[3], atol=1e-6)


@torch.no_grad()
def test_network_with_outlier_activations_is_not_quantized():
    torch.manual_seed(0)
    network, x = torch.nn.Sequential(torch.nn.Linear(128, 8)), torch.randn(5, 128)
    x[:, 0] = 1e4
    expected = network(x)
    assert not quantize_linear_layers(network, lambda: network(x))
    assert torch.equal(network(x), expected)


@pytest.mark.parametrize(("activation", "is_packed"), [("gelu", True), ("relu", False)])
def test_packed_and_unpacked_batches_equal_single_texts(encoder_copy, activation, is_packed):
    config = transformers.AutoConfig.from_pretrained(
        encoder_copy, hidden_act=activation, num_hidden_layers=2, initializer_range=0.3
    )
    torch.manual_seed(0)
    network = transformers.BertModel(config)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter)
    network.save_pretrained(encoder_copy)
    assert TextEncoder(find_encoder(encoder_copy), torch.device("cpu")).is_packed == is_packed
    expected = encode_unbatched(encoder_copy, lambda tokens: tokens.mean(0))
    torch.testing.assert_close(encode_texts(encoder_copy, TEXTS * 5), expected.repeat(5, 1))
