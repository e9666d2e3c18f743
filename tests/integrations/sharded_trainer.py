"""Run by torchrun: train under FSDP2, and save the change of the weights and the logged losses."""

import os
from datetime import timedelta
from unittest.mock import patch

import pytest
import torch
import transformers as hf
from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState
from integrations import shared_trainer
from integrations.trainer_cases import CASES, EPS, Case, Corner, continuation, descent, llama, trainer_for
from torch.distributed.fsdp import FSDPModule
from transformers.distributed import DistributedConfig

import lisse

LOAD_TIME_CASE = Case(llama, continuation, "tokens")
LOAD_TIME_LOSSES = {"FGM": lisse.FGMLoss(eps=EPS), "VAT": lisse.VATLoss(eps=EPS, norm=Corner())}
STEPS = {"gradient_accumulation_steps": 2, "max_steps": 3, "learning_rate": 0.1}


def enable_fsdp_on_cpu():
    """Accelerate ignores its FSDP plugin on CPUs. Set the attributes that it sets on GPUs."""
    initialize = AcceleratorState.__init__

    def initialize_with_plugin(state, *arguments, fsdp_plugin=None, **settings):
        initialize(state, *arguments, fsdp_plugin=fsdp_plugin, **settings)
        if fsdp_plugin is not None:
            state.distributed_type, state.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            PartialState().distributed_type = DistributedType.FSDP

    return patch.object(AcceleratorState, "__init__", initialize_with_plugin)


def train_sharded_at_load_time():
    model, rows, _ = LOAD_TIME_CASE.make(count=12)
    model.save_pretrained("model")  # by the first process
    torch.distributed.barrier()
    results = {}
    for name, loss in LOAD_TIME_LOSSES.items():
        sharded = hf.AutoModelForCausalLM.from_pretrained(
            "model", distributed_config=DistributedConfig(fsdp_size=2)
        )
        assert isinstance(sharded, FSDPModule)
        trainer = trainer_for(sharded, rows, loss, per_device_train_batch_size=2, **STEPS)
        results[name] = descent(trainer)
    return results


def get_awp_error():
    model, rows, _ = CASES["GPT-2"].make()
    with pytest.raises(ValueError, match="AWPLoss") as raised:
        trainer_for(model, rows, lisse.AWPLoss(gamma=0.01), fsdp=True).train()
    return str(raised.value)


def train_with_evaluation_and_checkpoint():
    """Return the change of the weights in an uninterrupted run, and in a resumed one."""
    model, rows, unlabeled = LOAD_TIME_CASE.make(count=12, unlabeled=7)

    def create_trainer(**changes):
        extras = {"unlabeled_dataset": unlabeled, "eval_dataset": rows}
        settings = {"per_device_train_batch_size": 2, "output_dir": "run", "max_grad_norm": 1.0, "bf16": True}
        loss = lisse.FastVATLoss(eps="auto")
        return trainer_for(
            model.float(),
            rows,
            loss,
            extras=extras,
            fsdp=True,
            optim="adamw_torch",
            **settings,
            **STEPS,
            **changes,
        )

    uninterrupted = descent(
        create_trainer(save_strategy="steps", save_steps=2, eval_strategy="steps", eval_steps=1)
    )
    return uninterrupted, descent(create_trainer(), resume_from_checkpoint="run/checkpoint-2")


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=120))
    results = {"load time": train_sharded_at_load_time()}
    with enable_fsdp_on_cpu():
        results["plugin"] = shared_trainer.results(batch_size=2, is_sharded=True)
        results["AWP"] = get_awp_error()
        results["resumed"] = train_with_evaluation_and_checkpoint()
    torch.save(results, f"{os.environ['RANK']}.pt")
    torch.distributed.destroy_process_group()
