"""Tiny language, speech and detection models in a plain loop, against their own losses."""

import pytest
import torch
import transformers
from loss_cases import assert_trains, device, presets, weight_gradient  # noqa: F401
from torch.nn.functional import pad
from torch.testing import assert_close

import lisse

TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
SEQ2SEQ_SIZES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 8}.items()
}


def create_whisper():
    sizes = {"d_model": 8, "num_mel_bins": 4, "max_source_positions": 5, "max_target_positions": 6}
    config = transformers.WhisperConfig(
        vocab_size=9, decoder_start_token_id=1, init_std=0.3, **sizes, **SEQ2SEQ_SIZES, **TOKENS
    )
    labels = torch.tensor([[3, 4, 5], [6, 7, -100]])
    return (
        transformers.WhisperForConditionalGeneration(config),
        "input_features",
        torch.randn(2, 4, 10),
        labels,
    )


def create_wav2vec2():
    convolutions = {"conv_dim": (4,), "conv_stride": (2,), "conv_kernel": (3,), "num_conv_pos_embeddings": 4}
    config = transformers.Wav2Vec2Config(
        vocab_size=9, num_conv_pos_embedding_groups=2, mask_time_length=2, **convolutions, **SIZES
    )
    labels = torch.tensor([[3, 4, 5], [6, 7, -100]])
    return transformers.Wav2Vec2ForCTC(config), "input_values", torch.randn(2, 40), labels


def create_detr():
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[8], depths=[1], out_features=["stage1"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=8, num_queries=3, num_labels=2, init_std=0.3, **SEQ2SEQ_SIZES
    )
    labels = [
        {"class_labels": torch.arange(count), "boxes": torch.rand(count, 4) / 2 + 0.2} for count in (1, 2)
    ]
    return transformers.DetrForObjectDetection(config), "pixel_values", torch.randn(2, 3, 16, 16), labels


every_model = pytest.mark.parametrize("create", [create_whisper, create_wav2vec2, create_detr])


@every_model
def test_fgsm_follows_the_gradient_of_the_models_own_loss(create):
    model, name, x, labels = create()
    loss = model.eval()(**{name: x.requires_grad_()}, labels=labels).loss
    r = 0.1 * torch.autograd.grad(loss, x)[0].sign()
    batch, fgsm = {name: x.detach(), "labels": labels}, lisse.FGSMLoss(eps=0.1)
    assert_close(fgsm.perturbation(model, batch), r)
    assert_close(fgsm(model, batch), model(**{name: x + r}, labels=labels).loss)


@every_model
def test_they_train_with_and_without_labels(create):
    model, name, x, labels = create()
    batch, heads = {name: x, "labels": labels}, [lisse.Categorical(key="logits")]
    if create is create_detr:
        heads.append(lisse.Gaussian(key="pred_boxes"))
    model.train()
    assert lisse.VATLoss(eps=0.0, head=heads)(model, batch) < 1e-6  # under dropout and SpecAugment
    pgd = lisse.PGDLoss(eps=0.1, steps=2)
    for loss_fn in (lisse.VATLoss(eps=1.0, head=heads), pgd, lisse.AWPLoss(gamma=0.01, inner=pgd)):
        assert_trains(model, loss_fn(model, batch))
    assert_trains(model, pgd(lambda x: model(**{name: x}, labels=labels).loss, x))
    assert "error" not in [problem.kind for problem in lisse.check(model, batch, pgd)]


def test_whisper_derives_its_decoder_inputs_from_the_target():
    model, name, x, labels = create_whisper()
    actual = lisse.FGMLoss(eps=0.0, head=lisse.Categorical())(model.eval(), {name: x}, labels)
    assert_close(actual, model(x, labels=labels).loss)


@pytest.mark.parametrize("form", ["unshifted", "shifted", "own loss"])
def test_a_causal_models_term_at_zero_is_its_own_loss(form):
    config = transformers.GPTNeoXConfig(vocab_size=9, initializer_range=0.5, **SIZES, **TOKENS)
    model, ids = transformers.GPTNeoXForCausalLM(config), torch.randint(3, 9, (3, 6))
    batch = {"input_ids": ids, "labels": ids.where(torch.arange(6) > 1, -100)}
    target = {"unshifted": batch["labels"], "shifted": pad(batch["labels"][:, 1:], (0, 1), value=-100)}.get(
        form
    )
    actual = lisse.FGMLoss(eps=0.0, at=lisse.Embeddings(), head=lisse.Categorical())(model, batch, target)
    assert_close(weight_gradient(model, actual), weight_gradient(model, model(**batch).loss))


def test_a_masked_language_models_target_is_not_shifted():
    model = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=9, initializer_range=0.5, **SIZES)
    )
    ids, fgm = (
        torch.randint(9, (3, 6)),
        lisse.FGMLoss(eps=0.0, at=lisse.Embeddings(), head=lisse.Categorical()),
    )
    assert_close(fgm(model.eval(), {"input_ids": ids}, ids), model(ids, labels=ids).loss)
