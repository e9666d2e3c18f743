"""The rest of what a Trainer does: windows, precision, checkpoints, evaluation, logs and refusals."""

import importlib
import sys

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
    text,
    trainer_for,
    weights,
)
from torch.utils.data import IterableDataset
from transformers.distributed import DistributedConfig

import lisse
from lisse.integrations.transformers import AdversarialTrainer, Seq2SeqAdversarialTrainer

NOISY = Case(lambda: bert(dropout=0.2), classes)


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


def exact_losses(unlabeled):
    """One loss of each kind that draws nothing at random."""
    yield lisse.FGMLoss(eps=EPS), {}
    yield (
        lisse.FastVATLoss(eps=EPS, norm=Corner()),
        {"unlabeled_dataset": unlabeled, "adversarial_weight": 9.0},
    )


@pytest.mark.parametrize("wrap", [list, Stream])
def test_accumulation_equals_whole_batches_also_in_a_short_last_window(wrap):
    model, rows, unlabeled = CASES["BERT tagger"].make(count=9, unlabeled=7)
    for loss, extras in exact_losses(wrap(unlabeled)):
        run = {"extras": extras, "max_steps": 3, "learning_rate": 0.1}
        split = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}
        whole = descent(trainer_for(model, wrap(rows), loss, **run))
        assert_same(descent(trainer_for(model, wrap(rows), loss, **run, **split)), whole)


@pytest.mark.parametrize("name", ["BERT", "GPT-2 LoRA", "T5", "ViT"])
def test_checkpointing_changes_nothing(name):
    model, rows, unlabeled = CASES[name].make(unlabeled=6)
    vat = lisse.VATLoss(eps=EPS, norm=Corner()), {"unlabeled_dataset": unlabeled, "adversarial_weight": 9.0}
    for loss, extras in (*exact_losses(unlabeled), vat):
        saving = trainer_for(model, rows, loss, extras=extras, activation_checkpointing=True)
        assert_same(descent(saving), descent(trainer_for(model, rows, loss, extras=extras)))


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.SMARTLoss])
def test_checkpointing_replays_dropout(preset):
    model, rows, _ = NOISY.make()
    saving = descent(trainer_for(model, rows, preset(eps=EPS), activation_checkpointing=True))
    assert_same(saving, descent(trainer_for(model, rows, preset(eps=EPS))))


@pytest.mark.parametrize("name", ["BERT", "GPT-2", "T5", "ViT"])
def test_bfloat16_stays_close_to_float32(name):
    model, rows, unlabeled = CASES[name].make(unlabeled=6)
    model.float()
    rows, unlabeled = (
        [
            {key: value.float() if value.is_floating_point() else value for key, value in row.items()}
            for row in part
        ]
        for part in (rows, unlabeled)
    )
    for loss, extras in exact_losses(
        None if name == "T5" else unlabeled
    ):  # rounding may change a translation
        exact = descent(trainer_for(model, rows, loss, extras=extras))
        rounded = descent(trainer_for(model, rows, loss, extras=extras, bf16=True))
        assert_same(rounded, exact, 0.1)
        assert (rounded - exact).norm() > 1e-4 * exact.norm()


def test_every_backward_goes_through_the_gradient_scaler():
    model, rows, unlabeled = CASES["BERT"].make(unlabeled=6)
    for loss, extras in [*exact_losses(unlabeled), (lisse.FreeLBLoss(eps=EPS), {"adversarial_weight": 0.5})]:
        expected = descent(trainer_for(model, rows, loss, extras=extras))
        trainer = trainer_for(model, rows, loss, extras=extras)
        trainer.accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
        assert_same(descent(trainer), expected)


@pytest.mark.parametrize("wrap", [list, Stream])
@pytest.mark.parametrize("stop", [2, 3])
def test_a_resumed_run_ends_where_an_unbroken_one_does(wrap, stop, tmp_path):
    model, rows, unlabeled = NOISY.make(count=10, unlabeled=7)

    def trainer(**changes):
        run = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 5}
        extras = {"unlabeled_dataset": wrap(unlabeled)}
        loss = lisse.VATLoss(eps=1.0)
        return trainer_for(
            model, rows, loss, extras=extras, output_dir=tmp_path, learning_rate=0.1, **run, **changes
        )

    unbroken = descent(trainer(save_strategy="steps", save_steps=stop))
    assert_same(
        descent(trainer(), resume_from_checkpoint=str(tmp_path / f"checkpoint-{stop}")), unbroken, 1e-9
    )


def test_the_saved_model_is_an_ordinary_one_and_evaluation_is_plain(tmp_path):
    model, rows, _ = CASES["BERT"].make()
    trainer = trainer_for(model, rows, lisse.VATLoss(eps=1.0))
    trainer.train()
    trainer.save_model(tmp_path)
    loaded, problems = hf.AutoModelForSequenceClassification.from_pretrained(
        tmp_path, output_loading_info=True
    )
    assert not any(problems.values())
    assert torch.equal(weights(loaded), weights(trainer.model))
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(loaded(**collate(rows)).loss.item())
    assert not any(module._forward_hooks for module in trainer.model.get_input_embeddings().modules())


def test_seq2seq_trainer_trains_alike_and_generates():
    model, rows, _ = CASES["T5"].make()
    loss = lisse.FGMLoss(eps=EPS)
    generating = {
        "settings": hf.Seq2SeqTrainingArguments,
        "predict_with_generate": True,
        "generation_max_length": 4,
    }
    with pytest.raises(ValueError, match="Seq2SeqAdversarialTrainer"):
        trainer_for(model, rows, loss, **generating)
    trainer = trainer_for(model, rows, loss, kind=Seq2SeqAdversarialTrainer, **generating)
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows))))
    assert trainer.predict(rows).predictions.dtype.kind == "i"


@pytest.mark.parametrize("preset", [lisse.FGMLoss, lisse.FastVATLoss])
@pytest.mark.parametrize("when", [{"logging_steps": 2}, {"logging_strategy": "epoch"}])
def test_logs_hold_diagnostics_and_leave_training_alone(preset, when):
    model, rows, _ = NOISY.make(count=12)
    run = {"max_steps": 4, "learning_rate": 0.01}
    silent = descent(trainer_for(model, rows, preset(eps=0.3), **run))
    trainer = trainer_for(model, rows, preset(eps=0.3), **run, **when)
    assert torch.equal(descent(trainer), silent)
    assert [line["step"] for line in trainer.state.log_history[:-1]] == [2, 4]
    for line in trainer.state.log_history[:-1]:
        assert line["loss"] == pytest.approx(line["clean_loss"] + line["adversarial_loss"], rel=1e-5)
        assert line["adversarial_length"] == pytest.approx(0.3)
        assert line["adversarial_zero_directions"] == 0
        assert line["adversarial_over_random"] > 1
        assert preset.needs_labels or 0.5 <= line["adversarial_top_class_share"] <= 1


def test_a_callback_can_schedule_eps():
    model, rows, _ = CASES["BERT"].make()
    loss = lisse.FGMLoss(eps=1.0)

    class Ramp(hf.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            loss.eps = (state.global_step + 1) / 10

    trainer = trainer_for(model, rows, loss, extras={"callbacks": [Ramp]}, max_steps=2, logging_steps=1)
    trainer.train()
    assert [line["adversarial_length"] for line in trainer.state.log_history[:2]] == pytest.approx([0.1, 0.2])


def with_unlabeled(model, rows, unlabeled, **extras):
    extras = {"unlabeled_dataset": unlabeled, "adversarial_weight": 9.0, **extras}
    return descent(trainer_for(model, rows, lisse.RPTLoss(eps=EPS, norm=Corner()), extras=extras))


@pytest.mark.parametrize("name", ["BERT", "T5"])
def test_labels_and_unused_columns_of_unlabeled_rows_are_ignored(name):
    model, rows, unlabeled = CASES[name].make(unlabeled=6)
    expected = with_unlabeled(model, rows, unlabeled)
    for label in (None, rows[0]["labels"]):
        marked = [row | {"labels": label, "text": "words"} for row in unlabeled]
        assert_same(with_unlabeled(model, rows, marked), expected)


def test_a_collator_that_reads_labels_needs_placeholders():
    model, rows, unlabeled = CASES["BERT"].make(unlabeled=6)

    def reading(rows):
        return collate(rows) | {"labels": torch.stack([row["labels"] for row in rows])}

    marked = [row | {"labels": torch.tensor(-1)} for row in unlabeled]
    assert_same(
        with_unlabeled(model, rows, marked, data_collator=reading), with_unlabeled(model, rows, unlabeled)
    )
    with pytest.raises(ValueError, match="reads 'labels', which the unlabeled rows lack"):
        with_unlabeled(model, rows, unlabeled, data_collator=reading)


def test_each_pass_takes_every_unlabeled_row_once_in_a_new_order():
    model, rows, unlabeled = CASES["BERT"].make(unlabeled=9)
    taken = []

    class Watched(list):
        def __getitem__(self, index):
            taken.append(index)
            return super().__getitem__(index)

    extras = {"unlabeled_dataset": Watched(unlabeled)}
    trainer_for(model, rows, lisse.RPTLoss(eps=EPS), extras=extras, max_steps=3).train()
    assert sorted(taken[:9]) == sorted(taken[9:]) == list(range(9))
    assert taken[:9] != taken[9:]


@pytest.mark.parametrize(
    ("loss", "changes", "message"),
    [
        (lisse.FGMLoss, {}, "must be one of lisse's losses"),
        (lisse.FGMLoss(eps=1), {"extras": {"adversarial_weight": -1}}, "not negative"),
        (lisse.FreeLBLoss(eps=1), {"extras": {"adversarial_weight": 2}}, "at most 1"),
        (lisse.FGMLoss(eps=1), {"extras": {"unlabeled_dataset": [{}]}}, "FGMLoss needs labels"),
        (lisse.VATLoss(eps=1), {"extras": {"unlabeled_dataset": []}}, "no rows"),
        (lisse.VATLoss(eps=1), {"extras": {"unlabeled_dataset": {"input_ids": [[2]]}}}, "must hold rows"),
        (lisse.VATLoss(eps=1), {"extras": {"unlabeled_dataset": iter([classes()])}}, "start afresh"),
        (lisse.VATLoss(eps=1), {"extras": {"unlabeled_dataset": [{"text": "a"}]}}, "none of which the model"),
        (lisse.VATLoss(eps=1, reduction="sum"), {}, "reduction"),
        (lisse.FGMLoss(eps=1, criterion=torch.dist), {}, "compute_loss_func"),
        (lisse.FGMLoss(eps=1), {"optim": "lomo"}, "every backward pass"),
        (lisse.FGMLoss(eps=1), {"ddp_static_graph": True}, "static graph"),
    ],
)
def test_what_cannot_work_is_refused(loss, changes, message):
    model, rows, _ = CASES["BERT"].make()
    with pytest.raises((ValueError, TypeError), match=message):
        trainer_for(model, rows, loss, **changes).train()


@pytest.mark.parametrize("name", ["tp_size", "pp_size"])
def test_model_parallelism_is_rejected(name):
    model, rows, _ = CASES["BERT"].make()
    model.config.distributed_config = DistributedConfig(**{name: 2})
    with pytest.raises(ValueError, match=f"data parallelism only .* {name}=2"):
        trainer_for(model, rows, lisse.FGMLoss(eps=EPS))


def test_soft_labels_under_an_own_loss_ask_for_a_head():
    model, rows, _ = Case(bert, text(lambda ids: ids[:2].float().softmax(0))).make()
    extras = {
        "compute_loss_func": lambda out, labels, **_: torch.nn.functional.cross_entropy(out.logits, labels)
    }
    with pytest.raises(ValueError, match=r"head=lisse\.Categorical"):
        trainer_for(model, rows, lisse.VATLoss(eps=1), extras=extras).train()
    assert descent(
        trainer_for(model, rows, lisse.VATLoss(eps=1, head=lisse.Categorical()), extras=extras)
    ).any()


def test_a_model_or_a_loss_that_withholds_the_logits_is_named():
    class NeedsLabels(hf.BertForSequenceClassification):
        def forward(self, input_ids, attention_mask, labels):
            return super().forward(input_ids, attention_mask, labels=labels)

    class LossAlone(AdversarialTrainer):
        def compute_loss(self, model, inputs, **_):
            return model(**inputs).loss

    model, rows, _ = Case(lambda: bert(NeedsLabels), classes).make()
    with pytest.raises(ValueError, match="forward requires 'labels'"):
        trainer_for(model, rows, lisse.VATLoss(eps=EPS)).train()
    model, rows, _ = CASES["BERT"].make()
    with pytest.raises(ValueError, match="return_outputs"):
        trainer_for(model, rows, lisse.VATLoss(eps=EPS), kind=LossAlone).train()
    trainer = trainer_for(model, rows, lisse.FGMLoss(eps=EPS), kind=LossAlone)
    assert_same(descent(trainer), oracle.gradient(model, sum(oracle.fgm(model, rows))))


@pytest.mark.parametrize("package", ["transformers", "accelerate"])
def test_a_missing_package_gives_the_install_command(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"needs {package}\. .*pip install '\.\[transformers\]'"):
        importlib.reload(lisse.integrations.transformers)
