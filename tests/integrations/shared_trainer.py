"""Run by torchrun: each process saves how far its weights moved, and what it logged."""

import os

import torch
from integrations.test_objectives import squared
from integrations.trainer_cases import CASES, EPS, Corner, descent, trainer_for
from torch.distributed.fsdp import FSDPModule, fully_shard
from transformers.modeling_layers import GradientCheckpointingLayer

import lisse

RUNS = {
    "FGM": ("GPT-2", lisse.FGMLoss(eps=EPS), {}),
    "FGM, own loss": ("BERT", lisse.FGMLoss(eps=EPS), {"compute_loss_func": squared}),
    "FreeLB": ("ViT", lisse.FreeLBLoss(eps=EPS, random_start=False), {"adversarial_weight": 0.5}),
    "PGD": ("BERT LoRA", lisse.PGDLoss(eps=EPS, norm="l2", steps=2, random_start=False), {}),
    "Fast VAT": ("BERT", lisse.FastVATLoss(eps=0.5), {}),
    "VAT": ("BERT tagger", lisse.VATLoss(eps=EPS, norm=Corner()), {"adversarial_weight": 9.0}),
    "SMART": ("T5", lisse.SMARTLoss(eps=EPS, norm=Corner()), {"adversarial_weight": 9.0}),
}


def get_fsdp_settings(case):
    # Accelerate's default policy fails on BERT and ViT, whose input embeddings it shards twice.
    configs = {
        "BERT": {"transformer_layer_cls_to_wrap": ["BertLayer"]},
        "ViT": {"transformer_layer_cls_to_wrap": ["ViTLayer"]},
        "T5": {"auto_wrap_policy": "NO_WRAP"},
    }
    return {"fsdp": True, "fsdp_config": configs.get(case.split()[0])}


def shard_blocks(model):
    """Accelerate fails to shard T5's tied tables, but leaves a sharded model as it is."""
    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            fully_shard(module)
    fully_shard(model)


def run_trainer(trainer):
    change, line = descent(trainer), trainer.state.log_history[0]
    return change, [line["loss"], line["adversarial_loss"]]


def results(batch_size, *, is_sharded=False):
    found = {}
    for name, (case, loss, extras) in RUNS.items():
        model, rows, unlabeled = CASES[case].make(count=12, unlabeled=11)
        if is_sharded and case == "T5":
            shard_blocks(model)
        trainer = trainer_for(
            model,
            rows,
            loss,
            extras=extras | {"unlabeled_dataset": None if loss.needs_labels else unlabeled},
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=2,
            activation_checkpointing=case in ("GPT-2", "T5"),
            max_steps=3,
            logging_steps=2,
            learning_rate=0.1,
            **get_fsdp_settings(case) if is_sharded else {},
        )
        found[name] = run_trainer(trainer)
        assert isinstance(trainer.model, FSDPModule) == trainer.accelerator.is_fsdp2 == is_sharded
    return found


def train_per_batch_losses(batch_size, **settings):
    """Train the losses that depend on how the rows are batched: AWP, and one with in-batch negatives."""
    # sentence-transformers takes seconds to import, which the other users of this module do not need.
    from integrations import sentence_cases
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    settings |= {
        "per_device_train_batch_size": batch_size,
        "max_steps": 2,
        "learning_rate": 0.01,
        "logging_steps": 2,
    }
    model, rows, _ = CASES["GPT-2"].make(count=8)
    awp = lisse.AWPLoss(gamma=0.05, inner=lisse.SMARTLoss(eps=EPS, norm=Corner()))
    encoder, columns = (
        sentence_cases.create_encoder(),
        sentence_cases.create_texts("anchor", "positive", row_count=8),
    )
    trainers = {
        "AWP": trainer_for(model, rows, awp, extras={"adversarial_weight": 0.5}, **settings),
        "sentences": sentence_cases.create_trainer(
            encoder, columns, MultipleNegativesRankingLoss, lisse.FGMLoss(eps=EPS), **settings
        ),
    }
    return {name: run_trainer(trainer) for name, trainer in trainers.items()}


if __name__ == "__main__":
    torch.save(results(batch_size=2) | train_per_batch_losses(batch_size=2), f"{os.environ['RANK']}.pt")
    torch.distributed.destroy_process_group()
