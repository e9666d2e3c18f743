"""The Trainer's gradient against each method written by hand."""

import pytest
import torch
import transformers as hf
from integrations import trainer_oracles as oracle
from integrations.trainer_cases import (
    CASES,
    EPS,
    Case,
    Corner,
    assert_same,
    bert,
    classes,
    collate,
    descent,
    gpt2,
    trainer_for,
)
from peft import PromptTuningConfig, get_peft_model
from torch.nn.functional import cross_entropy, pad

import lisse
from lisse.integrations.transformers import AdversarialTrainer

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
# Six rows come as batches of four and two, which differ in rows, tokens and padding.
UNEVEN = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
HALF = {"adversarial_weight": 0.5}
PRESETS = [
    getattr(lisse, name)
    for name in dir(lisse)
    if name.endswith("Loss") and name not in ("AdversarialLoss", "AWPLoss")
]


@every_case
def test_fgm_is_the_hand_written_step_on_the_whole_batch(case):
    model, rows, _ = case.make()
    clean, term = oracle.fgm(model, rows)
    trainer = trainer_for(model, rows, lisse.FGMLoss(eps=EPS), extras=HALF, logging_steps=1, **UNEVEN)
    assert_same(descent(trainer), oracle.gradient(model, clean + term / 2))
    logged = trainer.state.log_history[0]
    expected = {"clean_loss": clean, "adversarial_loss": term, "loss": clean + term / 2}
    assert {name: logged[name] for name in expected} == pytest.approx(
        {name: value.item() for name, value in expected.items()}, rel=1e-5
    )


@every_case
@pytest.mark.parametrize("preset", [lisse.VATLoss, lisse.SMARTLoss])
def test_the_term_is_the_mean_over_labeled_and_unlabeled_outputs(case, preset):
    model, rows, unlabeled = case.make(unlabeled=8)
    term = oracle.smoothness(model, rows, unlabeled, case.output, symmetric=preset is lisse.SMARTLoss)
    extras = {"adversarial_weight": 30.0, "unlabeled_dataset": unlabeled}
    trainer = trainer_for(
        model, rows, preset(eps=EPS, norm=Corner()), extras=extras, logging_steps=1, **UNEVEN
    )
    assert_same(descent(trainer), oracle.gradient(model, model(**collate(rows)).loss + 30 * term), 1e-4)
    assert trainer.state.log_history[0]["adversarial_loss"] == pytest.approx(term.item(), rel=1e-3)


@pytest.mark.parametrize("name", ["BERT", "GPT-2", "T5", "ViT"])
@pytest.mark.parametrize("weight", [1.0, 0.25])
def test_pgd_and_freelb_take_the_clean_losss_place(name, weight):
    model, rows, _ = CASES[name].make()
    settings = {"eps": EPS, "norm": "l2", "step_size": 0.7 * EPS, "random_start": False}
    for loss in (lisse.PGDLoss(steps=2, **settings), lisse.FreeLBLoss(steps=3, **settings)):
        path = oracle.ascent(model, rows, 2, 0.7 * EPS)
        term = sum(path) / 3 if isinstance(loss, lisse.FreeLBLoss) else path[-1]
        trainer = trainer_for(model, rows, loss, extras={"adversarial_weight": weight}, **UNEVEN)
        assert_same(descent(trainer), oracle.gradient(model, (1 - weight) * path[0] + weight * term))


@pytest.mark.parametrize("name", ["BERT", "BERT LoRA", "GPT-2 classifier"])
def test_fast_vat_steps_toward_the_rival(name):
    model, rows, unlabeled = CASES[name].make(unlabeled=8)
    expected = model(**collate(rows)).loss + oracle.fast_vat(model, rows + unlabeled, 0.2)
    loss = lisse.FastVATLoss(eps=0.2, relative=True)
    trainer = trainer_for(model, rows, loss, extras={"unlabeled_dataset": unlabeled}, **UNEVEN)
    assert_same(descent(trainer), oracle.gradient(model, expected))


@pytest.mark.parametrize("name", ["BERT", "T5", "ViT"])
def test_a_relative_eps_follows_each_rows_size(name):
    model, rows, _ = CASES[name].make()
    trainer = trainer_for(model, rows, lisse.FGMLoss(eps=0.1, relative=True))
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows, 0.1, relative=True))))


@pytest.mark.parametrize("name", ["BERT", "GPT-2"])
def test_label_smoothing_holds_in_the_term_too(name):
    model, rows, _ = CASES[name].make()
    labels = collate(rows)["labels"]

    def smoothed(outputs):
        logits, target = (
            (outputs.logits[:, :-1].mT, labels[:, 1:]) if name == "GPT-2" else (outputs.logits, labels)
        )
        return cross_entropy(logits, target, label_smoothing=0.3)

    trainer = trainer_for(model, rows, lisse.FGMLoss(eps=EPS), label_smoothing_factor=0.3, **UNEVEN)
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows, loss_of=smoothed))))


def squared(outputs, labels, num_items_in_batch=None):
    losses = cross_entropy(outputs.logits, labels, reduction="none").square()
    return losses.sum() / (len(losses) if num_items_in_batch is None else num_items_in_batch)


class Squaring(AdversarialTrainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = squared(outputs, labels, num_items_in_batch)
        return (loss, outputs) if return_outputs else loss


class ScalingItself(Squaring):
    loss_is_scaled_for_ga = True


@pytest.mark.parametrize(
    "way",
    [
        {"extras": {"compute_loss_func": squared}},
        {"extras": {"compute_loss_func": lambda outputs, labels, **_: squared(outputs, labels)}},
        {"kind": Squaring},
        {"kind": ScalingItself},
    ],
    ids=["function", "function that ignores the count", "subclass", "subclass that scales"],
)
def test_the_users_own_loss_is_trained_and_attacked(way):
    model, rows, _ = CASES["BERT"].make()
    clean, term = oracle.fgm(model, rows, loss_of=lambda outputs: squared(outputs, collate(rows)["labels"]))
    trainer = trainer_for(model, rows, lisse.FGMLoss(eps=EPS), **way, **UNEVEN)
    assert_same(descent(trainer), oracle.gradient(model, clean + term))

    clean = squared(model(**collate(rows)), collate(rows)["labels"])
    trainer = trainer_for(model, rows, lisse.RPTLoss(eps=EPS, norm=Corner()), **way, **UNEVEN)
    assert_same(
        descent(trainer), oracle.gradient(model, clean + oracle.smoothness(model, rows, [], "classes"))
    )


def test_a_batch_without_any_label_adds_nothing():
    model, rows, _ = CASES["BERT tagger"].make()
    for row in rows[4:]:
        row["labels"].fill_(-100)
    loss = lisse.FGMLoss(eps=EPS)
    trainer = trainer_for(model, rows, loss, train_sampling_strategy="sequential", logging_steps=1, **UNEVEN)
    expected = sum(oracle.fgm(model, rows[:4]))
    assert_same(descent(trainer), oracle.gradient(model, expected))
    assert trainer.state.log_history[0]["loss"] == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.VATLoss, lisse.FastVATLoss, lisse.SMARTLoss])
def test_all_passes_share_the_dropout_of_the_trainers_own(preset):
    model, rows, _ = Case(lambda: bert(dropout=0.3), classes).make()
    trainer = trainer_for(model, rows, preset(eps=0.0), logging_steps=1)
    moved, logged = descent(trainer), trainer.state.log_history[0]
    assert logged["adversarial_loss"] == pytest.approx(logged["clean_loss"] * preset.needs_labels, abs=1e-9)
    assert logged["clean_loss"] != pytest.approx(model.eval()(**collate(rows)).loss.item(), rel=1e-3)
    assert moved.any()


@pytest.mark.parametrize("preset", PRESETS)
def test_a_weight_of_zero_is_the_stock_trainer(preset):
    model, rows, _ = CASES["BERT"].make()
    trainer = trainer_for(model, rows, preset(eps=EPS), extras={"adversarial_weight": 0.0})
    assert_same(descent(trainer), descent(trainer_for(model, rows)))


@pytest.mark.parametrize(
    ("preset", "passes"),
    [(lisse.FGMLoss, 2), (lisse.FastVATLoss, 2), (lisse.VATLoss, 3), (lisse.FreeLBLoss, 3)],
)
def test_no_pass_is_spent_twice(preset, passes):
    model, rows, _ = CASES["BERT LoRA"].make()
    trainer, calls = trainer_for(model, rows, preset(eps=EPS)), []
    trainer.model.get_input_embeddings().register_forward_pre_hook(lambda *_: calls.append(1))
    trainer.train()
    assert len(calls) == passes


def test_a_site_and_a_head_that_the_user_names_are_kept():
    model, rows, _ = CASES["BERT"].make()
    loss = lisse.RPTLoss(eps=EPS, norm=Corner(), at=lisse.Layer("bert.pooler"), head=lisse.Gaussian())
    trainer = trainer_for(model, rows, loss, logging_steps=1)
    trainer.train()
    change = model.classifier.weight @ (EPS * oracle.corner(torch.ones(8).double()))
    assert trainer.state.log_history[0]["adversarial_loss"] == pytest.approx(change.square().sum().item() / 2)
    assert (loss.at, loss.head, loss.generator) == (lisse.Layer("bert.pooler"), lisse.Gaussian(), None)


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.VATLoss, lisse.FastVATLoss])
def test_batch_statistics_move_as_under_the_stock_trainer(preset):
    sizes = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "num_labels": 3, "layer_type": "basic"}
    case = CASES["ViT"]._replace(build=lambda: hf.ResNetForImageClassification(hf.ResNetConfig(**sizes)))
    model, rows, _ = case.make()
    ours, stock = trainer_for(model, rows, preset(eps=1.0), logging_steps=1), trainer_for(model, rows)
    ours.train()
    stock.train()
    torch.testing.assert_close(dict(ours.model.named_buffers()), dict(stock.model.named_buffers()))


def test_the_task_is_not_mistaken_from_a_leftover_setting_or_a_chance_shape():
    def three_words():
        ids = torch.randint(2, 12, (3,))
        return {
            "input_ids": ids,
            "attention_mask": (torch.arange(3) < ids[0] // 2).long(),
            "labels": ids % 2.0,
        }

    tagger = CASES["BERT tagger"]._replace(
        build=lambda: bert(hf.BertForTokenClassification, problem_type="regression")
    )
    for case in (tagger, Case(lambda: bert(num_labels=3), three_words, "flags")):
        model, rows, _ = case.make()
        trainer = trainer_for(model, rows, lisse.RPTLoss(eps=EPS, norm=Corner()), logging_steps=1, **UNEVEN)
        trainer.train()
        term = oracle.smoothness(model, rows, [], case.output).item()
        assert trainer.state.log_history[0]["adversarial_loss"] == pytest.approx(term, rel=1e-4)


@pytest.mark.parametrize("preset", [lisse.FastVATLoss, lisse.SMARTLoss])
def test_the_tables_gradient_is_built_once(preset):
    model, rows, _ = CASES["BERT"].make()
    trainer, backwards = trainer_for(model, rows, preset(eps=EPS)), []

    def watch(table, ids, vectors):
        vectors.register_hook(lambda _: backwards.append(1))

    trainer.model.get_input_embeddings().register_forward_hook(watch)
    trainer.train()
    assert len(backwards) == 1


def test_padding_does_not_count_behind_a_tuned_prompt():
    prompt = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model, rows, _ = CASES["GPT-2"]._replace(build=lambda: get_peft_model(gpt2(), prompt)).make()
    run = {"loss": lisse.RPTLoss(eps=EPS, norm=Corner()), "extras": {"adversarial_weight": 30.0}}
    unpadded = trainer_for(model, rows, **run, per_device_train_batch_size=1, gradient_accumulation_steps=6)
    assert_same(descent(trainer_for(model, rows, **run)), descent(unpadded), 1e-4)


def test_time_first_word_vectors_are_measured_per_row():
    config = hf.XLNetConfig(vocab_size=12, d_model=8, n_layer=1, n_head=2, d_inner=8, dropout=0.0)
    config.summary_type, config.summary_last_dropout, config.initializer_range = "first", 0.0, 0.3
    model, rows, _ = Case(lambda: hf.XLNetForSequenceClassification(config), classes).make()
    trainer = trainer_for(model.float(), rows, lisse.FGMLoss(eps=0.5))
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows, 0.5))), 1e-4)


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.FastVATLoss])
def test_sound_is_perturbed_under_a_trained_feature_encoder(preset):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    convolution = {"conv_dim": [4], "conv_stride": [2], "conv_kernel": [3], "mask_time_prob": 0.0}
    case = Case(
        lambda: hf.Wav2Vec2ForSequenceClassification(
            hf.Wav2Vec2Config(layerdrop=0.0, **sizes, **convolution)
        ),
        lambda: {"input_values": torch.randn(20), "labels": torch.randint(2, ())},
    )
    model, rows, _ = case.make()
    trainer = trainer_for(model, rows, preset(eps=0.5), logging_steps=1)
    trainer.train()
    assert trainer.state.log_history[0]["adversarial_over_random"] > 1
    before, after = (each.wav2vec2.feature_extractor for each in (model, trainer.model))
    assert after._requires_grad
    assert not torch.equal(before.conv_layers[0].conv.weight, after.conv_layers[0].conv.weight)


@pytest.mark.parametrize("is_shifted", [False, True])
def test_custom_causal_loss_counts_labels_with_or_without_the_callers_shift(is_shifted):
    model, rows, _ = CASES["GPT-2"].make()
    expected = oracle.gradient(model, sum(oracle.fgm(model, rows)))
    if is_shifted:
        rows = [row | {"labels": pad(row["labels"][1:], (0, 1), value=-100)} for row in rows]

    def compute_loss(outputs, labels, num_items_in_batch):
        logits, labels = (outputs.logits, labels) if is_shifted else (outputs.logits[:, :-1], labels[:, 1:])
        return cross_entropy(logits.mT, labels, reduction="sum") / num_items_in_batch

    extras = {"compute_loss_func": compute_loss}
    assert_same(descent(trainer_for(model, rows, lisse.FGMLoss(eps=EPS), extras=extras, **UNEVEN)), expected)
