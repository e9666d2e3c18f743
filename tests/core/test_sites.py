import pytest
import torch
from loss_cases import (
    Wrapped,
    assert_all,
    assert_trains,
    device,  # noqa: F401
    every_preset,
    lengths,
    presets,
    problem,
    seeded,
    weight_gradient,
)
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from transformers import (
    BartConfig,
    BartForConditionalGeneration,
    BertConfig,
    BertForMultipleChoice,
    BertForSequenceClassification,
    BertForTokenClassification,
    GPT2Config,
    GPT2ForSequenceClassification,
    GPT2LMHeadModel,
    T5Config,
    T5ForConditionalGeneration,
)

import lisse

WORDS = {"at": lisse.Embeddings(), "head": lisse.Categorical()}


def bert(kind):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    return kind(BertConfig(vocab_size=20, initializer_range=0.3, **sizes))


def gpt2(kind):
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    return kind(GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2, initializer_range=0.3, **tokens))


def t5():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    return T5ForConditionalGeneration(T5Config(vocab_size=20, decoder_start_token_id=0, **sizes))


def bart(**settings):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return BartForConditionalGeneration(
        BartConfig(vocab_size=20, d_model=8, init_std=0.3, **sizes, **settings)
    )


def lora(model, *targets, **settings):
    config = LoraConfig(r=2, target_modules=list(targets), init_lora_weights=False, **settings)
    return get_peft_model(model, config)


# A model, and whether it has a label per token.
MODELS = {
    "BERT": (lambda: bert(BertForSequenceClassification), False),
    "BERT tagger": (lambda: bert(BertForTokenClassification), True),
    "GPT-2": (lambda: gpt2(GPT2ForSequenceClassification), False),
    "T5": (t5, True),
    "BART": (bart, True),
    "BART untied": (lambda: bart(tie_word_embeddings=False, scale_embedding=True), True),
    "LoRA": (lambda: lora(bert(BertForSequenceClassification), "query", task_type="SEQ_CLS"), False),
    "LoRA on the table": (lambda: lora(bert(BertForSequenceClassification), "word_embeddings"), False),
    "LoRA T5": (lambda: lora(t5(), "q", task_type="SEQ_2_SEQ_LM"), True),
}
every_model = pytest.mark.parametrize(("build", "per_token"), MODELS.values(), ids=MODELS)


def text(per_token=False):
    mask = (torch.arange(5) < torch.tensor([[5], [2], [3]])).long()
    labels = torch.randint(2, (3, 5)).where(mask == 1, -100) if per_token else torch.tensor([0, 1, 1])
    return {"input_ids": torch.randint(3, 20, (3, 5)) * mask, "attention_mask": mask, "labels": labels}


@every_preset
@every_model
def test_word_vectors_move_and_padding_does_not(make, build, per_token):
    model, batch = build().train(), text(per_token)
    loss_fn = make(eps=0.1, **WORDS)
    r = loss_fn.perturbation(model, batch, batch["labels"])
    assert torch.equal(r.any(-1), batch["attention_mask"] == 1)
    assert_trains(model, loss_fn(model, batch, batch["labels"]))
    assert not loss_fn.diagnostics.zero_directions


@every_model
def test_without_a_perturbation_it_is_the_models_own_function(build, per_token):
    model, batch = build().eval(), text(per_token)
    loss, own = lisse.FGMLoss(eps=0.0, **WORDS)(model, batch, batch["labels"]), model(**batch).loss
    assert_close(weight_gradient(model, loss), weight_gradient(model, own), rtol=1e-4, atol=1e-5)
    with torch.inference_mode():
        assert lisse.VATLoss(eps=0.0, **WORDS)(model.train(), text(per_token)) < 1e-6


@pytest.mark.parametrize("name", ["BERT", "T5", "BART", "LoRA"])
def test_fgm_follows_the_gradient_for_the_encoders_word_vectors(name):
    build, per_token = MODELS[name]
    model, batch = build().eval(), text(per_token)
    r = lisse.FGMLoss(eps=1.0, **WORDS).perturbation(model, batch, batch["labels"])
    batch["inputs_embeds"] = model.get_input_embeddings()(batch.pop("input_ids")).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(model(**batch).loss, batch["inputs_embeds"])
    assert_close(r, gradient / gradient.norm(dim=(1, 2), keepdim=True), rtol=1e-3, atol=1e-5)
    assert_close(lisse.FGMLoss(eps=1.0, **WORDS).perturbation(model, batch, batch["labels"]), r)


@pytest.mark.parametrize("build", [lambda: gpt2(GPT2LMHeadModel), t5], ids=["GPT-2", "T5"])
@pytest.mark.parametrize("criterion", [None, lambda output, clean: (output - clean).square()])
def test_padded_outputs_do_not_count(build, criterion):
    model, batch = build(), text(per_token=True)
    loss_fn = lisse.VATLoss(eps=0.5, criterion=criterion, **WORDS)
    assert_close(seeded(loss_fn, model, batch), seeded(loss_fn, model, batch, weight=batch["attention_mask"]))


def test_multiple_choice_is_masked_per_choice():
    batch = {name: text()[name].expand(2, 3, 5).clone() for name in ("input_ids", "attention_mask")}
    r = lisse.VATLoss(eps=0.5, **WORDS).perturbation(bert(BertForMultipleChoice), batch)
    assert torch.equal(r.any(-1), batch["attention_mask"].flatten(0, 1) == 1)


def test_among_several_tables_the_one_fed_the_ids_is_found():
    tables = nn.ModuleList([nn.Embedding(5, 3), nn.Embedding(20, 3)])
    model = Wrapped(tables, lambda net, ids: (net[0](torch.arange(5)) * net[1](ids)).sum(1))
    ids = text()["input_ids"]
    expected = seeded(lisse.VATLoss(eps=0.5, at=lisse.Layer("net.1")), model, ids)
    for site in (lisse.Embeddings(), lisse.Embeddings("net.1"), lisse.Embeddings(tables[1])):
        assert_close(seeded(lisse.VATLoss(eps=0.5, at=site), model, ids), expected)


def test_smart_perturbs_the_input_of_a_model_without_a_table():
    net, x, y = problem()
    model, loss_fn = Wrapped(net, lambda net, x, sizes: net(x)), lisse.SMARTLoss(eps=0.5)
    assert_close(seeded(loss_fn, model, (x, y)), seeded(loss_fn, net, x))


@presets("VAT", "FastVAT", "FGM")
@pytest.mark.parametrize("name", ["bert.embeddings", "bert.encoder.layer.0", "bert.encoder"])
def test_any_block_of_a_transformer_can_be_the_site(make, name):
    model, batch = bert(BertForSequenceClassification), text()
    loss_fn = make(eps=0.5, at=lisse.Layer(name))
    assert_all(lengths(loss_fn.perturbation(model, batch, batch["labels"])), 0.5)
    assert_trains(model, loss_fn(model, batch, batch["labels"]))


@every_preset
def test_a_layer_may_be_overwritten_by_the_next_or_run_without_gradients(make):
    net, x, y = problem(nn.ReLU(inplace=True))
    model = Wrapped(net, lambda net, x: net[1:](torch.no_grad()(net[0])(x)))
    loss = seeded(make(eps=0.5, at=lisse.Layer("net.0")), model, x, y)
    assert_close(loss, seeded(make(eps=0.5), net[1:], net[0](x), y))


def test_a_recurrent_layer_gives_its_sequence():
    model = Wrapped(nn.LSTM(4, 3), lambda net, x: net(x)[0][-1])
    x, y = torch.randn(7, 2, 4), torch.tensor([0, 2])
    loss_fn = lisse.FGMLoss(eps=0.5, at=lisse.Layer("net", batch_dim=1))
    assert_all(loss_fn.perturbation(model, x, y)[-1].norm(dim=1), 0.5)
    assert loss_fn(model, x, y) > cross_entropy(model(x), y)


@pytest.mark.parametrize(
    ("site", "function", "message"),
    [
        (lisse.Layer("hidden"), lambda net, x: net(x), "It has: net, net.0"),
        (lisse.Layer("net.1"), lambda net, x: net[2](net[0](x)), "never ran"),
        (lisse.Embeddings(), lambda net, x: net(x), "no nn.Embedding"),
        (lisse.Input("x"), lambda net, x: net(x), "not among"),
        (lisse.Input(batch_dim=2), lambda net, x: net(x), "no axis 2"),
    ],
)
def test_a_site_that_names_no_one_tensor_is_refused_and_leaves_no_hook(site, function, message):
    net, x, _ = problem()
    with pytest.raises(ValueError, match=message):
        lisse.VATLoss(eps=0.5, at=site)(Wrapped(net, function), x)
    assert not any(module._forward_hooks for module in net.modules())


def test_a_plain_function_needs_the_layer_itself():
    net, x, _ = problem()
    with pytest.raises(ValueError, match="the layer itself"):
        lisse.VATLoss(eps=0.5, at=lisse.Layer("0"))(lambda x: net(x), x)
    assert_trains(net, lisse.VATLoss(eps=0.5, at=lisse.Layer(net[0]))(lambda x: net(x), x))
