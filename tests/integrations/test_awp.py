"""`AWPLoss` in the Trainer, against weights that are perturbed by hand."""

import pytest
import torch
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
    trainer_for,
)

import lisse

GAMMA = 0.05
# Six rows come as batches of four and two, in their own order.
UNEVEN = {
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 2,
    "train_sampling_strategy": "sequential",
}
every_case = pytest.mark.parametrize("name", ["BERT", "BERT tagger", "GPT-2", "GPT-2 LoRA", "T5", "ViT"])


def count_labels(name, rows):
    labels = collate(rows)["labels"]
    return ((labels[:, 1:] if name.startswith("GPT-2") else labels) != -100).sum().item()


def count_outputs(name, rows):
    if CASES[name].output == "classes":
        return len(rows)
    return sum(len(row["labels"]) for row in rows)


def compute_expected_gradient(name, model, rows, compute_objective):
    """Each batch has its own v. `compute_objective` gets its fractions of the labels and the outputs."""

    def compute_batch_gradient(batch):
        fractions = [count(name, batch) / count(name, rows) for count in (count_labels, count_outputs)]
        return oracle.compute_awp_gradient(
            model, lambda copy: compute_objective(copy, batch, *fractions), GAMMA
        )

    return compute_batch_gradient(rows[:4]) + compute_batch_gradient(rows[4:])


@every_case
@pytest.mark.parametrize("weight", [1.0, 0.25])
def test_awp_replaces_the_clean_loss(name, weight):
    model, rows, _ = CASES[name].make()
    term = compute_expected_gradient(
        name, model, rows, lambda copy, batch, fraction, _: fraction * copy(**collate(batch)).loss
    )
    clean = oracle.gradient(model, model(**collate(rows)).loss)
    trainer = trainer_for(
        model, rows, lisse.AWPLoss(gamma=GAMMA), extras={"adversarial_weight": weight}, **UNEVEN
    )
    assert_same(descent(trainer), weight * term + (1 - weight) * clean, 1e-4)


@every_case
def test_inner_fgm_searches_at_the_original_weights(name):
    model, rows, _ = CASES[name].make()

    def compute_objective(copy, batch, fraction, _):
        r = EPS * oracle.uphill(model, batch := collate(batch), oracle.own_loss)
        return fraction * (oracle.run(copy, batch).loss + 2 * oracle.run(copy, batch, r).loss)

    loss = lisse.AWPLoss(gamma=GAMMA, inner=lisse.FGMLoss(eps=EPS), inner_weight=2.0)
    expected = compute_expected_gradient(name, model, rows, compute_objective)
    assert_same(descent(trainer_for(model, rows, loss, **UNEVEN)), expected, 1e-4)


@every_case
def test_inner_divergence_is_weighted_by_its_outputs(name):
    model, rows, _ = CASES[name].make()

    def compute_objective(copy, batch, label_fraction, output_fraction):
        term = oracle.smoothness(copy, batch, [], CASES[name].output, symmetric=True)
        return label_fraction * copy(**collate(batch)).loss + 9 * output_fraction * term

    loss = lisse.AWPLoss(gamma=GAMMA, inner=lisse.SMARTLoss(eps=EPS, norm=Corner()), inner_weight=9.0)
    expected = compute_expected_gradient(name, model, rows, compute_objective)
    assert_same(descent(trainer_for(model, rows, loss, **UNEVEN)), expected, 1e-4)
    assert (loss.inner_weight, loss.head, loss.criterion, loss.inner.head) == (9.0, None, None, None)


@pytest.mark.parametrize("inner", [None, lisse.FreeLBLoss(eps=EPS), lisse.VATLoss(eps=EPS)], ids=str)
@pytest.mark.parametrize("change", [{"activation_checkpointing": True}, {"logging_steps": 1}], ids=str)
def test_checkpointing_and_logging_leave_the_gradient_unchanged(inner, change):
    model, rows, _ = Case(lambda: bert(dropout=0.2), classes).make()
    loss = lisse.AWPLoss(gamma=GAMMA, inner=inner)
    assert_same(descent(trainer_for(model, rows, loss, **change)), descent(trainer_for(model, rows, loss)))


def test_logs_compare_with_a_random_weight_perturbation():
    model, rows, _ = CASES["BERT"].make()
    trainer = trainer_for(model, rows, lisse.AWPLoss(gamma=GAMMA), logging_steps=1)
    trainer.train()
    logged = trainer.state.log_history[0]
    assert logged["loss"] == pytest.approx(logged["adversarial_loss"])
    assert logged["adversarial_over_random"] > 1
    assert not {"clean_loss", "adversarial_length"} & logged.keys()


def test_bfloat16_stays_close_to_float32():
    model, rows, _ = CASES["BERT"].make()
    loss = lisse.AWPLoss(gamma=GAMMA, inner=lisse.FGMLoss(eps=EPS))
    expected = descent(trainer_for(model.float(), rows, loss))
    assert_same(descent(trainer_for(model, rows, loss, bf16=True)), expected, 0.1)


@pytest.mark.parametrize(
    ("inner", "extras", "message"),
    [
        (None, {"adversarial_weight": 2}, "at most 1"),
        (lisse.VATLoss(eps=1), {"unlabeled_dataset": [{}]}, "AWPLoss needs labels"),
        (lisse.VATLoss(eps=1, reduction="sum"), {}, "reduction"),
        (lisse.FGMLoss(eps=1, criterion=torch.dist), {}, "compute_loss_func"),
    ],
)
def test_invalid_settings_are_rejected(inner, extras, message):
    model, rows, _ = CASES["BERT"].make()
    with pytest.raises(ValueError, match=message):
        trainer_for(model, rows, lisse.AWPLoss(gamma=GAMMA, inner=inner), extras=extras)
