"""`AdversarialTrainer` mixed into TRL's `SFTTrainer`."""

from unittest.mock import Mock

import pytest
from datasets import Dataset
from integrations import trainer_oracles as oracle
from integrations.trainer_cases import (
    EPS,
    Case,
    Corner,
    assert_same,
    collate,
    continuation,
    create_tokenizer,
    descent,
    llama,
    trainer_for,
)
from trl import SFTConfig, SFTTrainer

import lisse
from lisse.integrations.transformers import AdversarialTrainer

CASE = Case(llama, continuation, "tokens")
UNEVEN = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}


class AdversarialSFTTrainer(AdversarialTrainer, SFTTrainer):
    pass


def to_dataset(rows):
    return Dataset.from_list([{"input_ids": row["input_ids"].tolist()} for row in rows])


def create_trainer(model, rows, loss=None, extras=None, **changes):
    return trainer_for(
        model,
        to_dataset(rows),
        loss,
        kind=SFTTrainer if loss is None else AdversarialSFTTrainer,
        settings=SFTConfig,
        extras={"data_collator": None, "processing_class": create_tokenizer()} | (extras or {}),
        **{"bf16": False, "logging_steps": 1} | UNEVEN | changes,
    )


def test_fgm_matches_the_oracle():
    model, rows, _ = CASE.make()
    trainer = create_trainer(model, rows, lisse.FGMLoss(eps=EPS))
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows))), 1e-4)


@pytest.mark.parametrize("preset", [lisse.VATLoss, lisse.FastVATLoss, lisse.SMARTLoss])
def test_divergence_matches_the_oracle(preset):
    model, rows, unlabeled = CASE.make(unlabeled=8)
    term = oracle.smoothness(model, rows, unlabeled, "tokens", symmetric=preset is lisse.SMARTLoss)
    extras = {"adversarial_weight": 30.0, "unlabeled_dataset": to_dataset(unlabeled)}
    trainer = create_trainer(model, rows, preset(eps=EPS, norm=Corner()), extras)
    assert_same(descent(trainer), oracle.gradient(model, model(**collate(rows)).loss + 30 * term), 1e-4)


@pytest.mark.parametrize(
    "loss",
    [
        lisse.FGMLoss(eps=0.5),
        lisse.FreeLBLoss(eps=0.5, random_start=False),
        lisse.VATLoss(eps=0.5),
        lisse.AWPLoss(gamma=0.1),
    ],
    ids=lambda loss: type(loss).__name__,
)
def test_metrics_count_each_batch_once(loss):
    model, rows, _ = CASE.make()
    actual, expected = (create_trainer(model, rows, each) for each in (loss, None))
    actual.train()
    expected.train()
    assert actual.state.log_history[0]["num_tokens"] == sum(len(row["input_ids"]) for row in rows)
    for name in ("entropy", "mean_token_accuracy"):
        assert actual.state.log_history[0][name] == pytest.approx(expected.state.log_history[0][name])


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.VATLoss])
@pytest.mark.parametrize("changes", [{"packing": True, "max_length": 12}, {"loss_type": "dft"}], ids=str)
def test_zero_weight_equals_sft_trainer(preset, changes):
    model, rows, _ = CASE.make(count=12)
    trainer = create_trainer(model, rows, preset(eps=EPS), {"adversarial_weight": 0.0}, **changes)
    assert_same(descent(trainer), descent(create_trainer(model, rows, **changes)), 1e-4)
    assert trainer.state.log_history[0]["adversarial_loss"] > 0


def test_awp_matches_the_oracle():
    model, rows, _ = CASE.make()
    trainer = create_trainer(model, rows, lisse.AWPLoss(gamma=0.05), per_device_train_batch_size=6)
    assert_same(
        descent(trainer),
        oracle.compute_awp_gradient(model, lambda model: model(**collate(rows)).loss, 0.05),
        1e-4,
    )
    with pytest.raises(ValueError, match="inner=TRADESLoss needs the loss and the logits"):
        create_trainer(model, rows, lisse.AWPLoss(gamma=0.05, inner=lisse.TRADESLoss(eps=EPS)))


def test_activation_offloading_is_rejected(monkeypatch):
    model, rows, _ = CASE.make()
    monkeypatch.setattr("trl.trainer.sft_trainer.get_act_offloading_ctx_manager", Mock())  # it needs a GPU
    with pytest.raises(ValueError, match="activation_offloading expects one backward"):
        create_trainer(model, rows, lisse.FGMLoss(eps=EPS), activation_offloading=True)
