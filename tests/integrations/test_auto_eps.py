"""`eps="auto"` in the Trainer."""

import copy

import pytest
import torch
from integrations.trainer_cases import CASES, assert_same, collate, descent, trainer_for

import lisse

SMALL_BATCHES = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3, "learning_rate": 0.1}


def get_state(loss):
    return loss.auto_radius.log_fraction.item()


@pytest.mark.parametrize("has_unlabeled", [False, True])
def test_radius_adapts_once_per_step_on_the_first_batch(has_unlabeled):
    model, rows, unlabeled = CASES["BERT"].make(unlabeled=2)
    loss, expected = (lisse.FastVATLoss(eps="auto", at=lisse.Embeddings()) for _ in range(2))
    initial = get_state(loss)
    extras = {"unlabeled_dataset": unlabeled if has_unlabeled else None}
    settings = {"train_sampling_strategy": "sequential", "logging_steps": 1, **SMALL_BATCHES}
    trainer_for(model, rows, loss, extras=extras, **settings).train()
    expected(model, collate(unlabeled if has_unlabeled else rows[:2]))
    assert get_state(loss) == pytest.approx(get_state(expected), abs=1e-6)
    assert get_state(loss) != initial
    assert loss.training


@pytest.mark.parametrize("is_inside_awp", [False, True])
def test_resumed_run_continues_from_the_saved_radius(is_inside_awp, tmp_path):
    model, rows, _ = CASES["BERT"].make()

    def train_model(checkpoint=None, **changes):
        vat = lisse.VATLoss(eps="auto")
        loss = lisse.AWPLoss(gamma=0.01, inner=vat) if is_inside_awp else vat
        trainer = trainer_for(model, rows, loss, output_dir=tmp_path, max_steps=3, **SMALL_BATCHES, **changes)
        return descent(trainer, resume_from_checkpoint=checkpoint), get_state(vat)

    expected_change, expected_state = train_model(save_strategy="steps", save_steps=2)
    change, state = train_model(str(tmp_path / "checkpoint-2"))
    assert_same(change, expected_change, 1e-9)
    assert state == expected_state != get_state(lisse.VATLoss(eps="auto"))


def test_each_run_with_model_init_starts_from_the_initial_radius():
    model, rows, _ = CASES["BERT"].make()
    loss = lisse.VATLoss(eps="auto")
    trainer = trainer_for(None, rows, loss, extras={"model_init": lambda: copy.deepcopy(model)})
    trainer.train()
    expected = copy.deepcopy(loss.state_dict())
    trainer.train()
    torch.testing.assert_close(loss.state_dict(), expected)
