"""Two processes, under DDP and FSDP2, against one process with twice the batch."""

import pytest
import torch
from integrations import sharded_trainer, shared_trainer
from integrations.trainer_cases import assert_same, descent, trainer_for
from loops.launching import torchrun


def run_two_processes(script, directory):
    torchrun(script.__file__, folder=directory)
    return [torch.load(directory / f"{rank}.pt") for rank in (0, 1)]


@pytest.fixture(scope="module")
def single_process_results():
    return shared_trainer.results(batch_size=4)


@pytest.fixture(scope="module")
def sharded_results(tmp_path_factory):
    return run_two_processes(sharded_trainer, tmp_path_factory.mktemp("fsdp"))


def assert_same_results(first, second, expected):
    for name, (change, logged) in expected.items():
        assert torch.equal(first[name][0], second[name][0]), name
        assert_same(first[name][0], change)
        assert first[name][1] == pytest.approx(logged, rel=1e-4), name


def test_ddp_equals_one_process(single_process_results, tmp_path):
    accumulated = shared_trainer.train_per_batch_losses(batch_size=2, gradient_accumulation_steps=2)
    assert_same_results(*run_two_processes(shared_trainer, tmp_path), single_process_results | accumulated)


def test_fsdp2_equals_one_process(single_process_results, sharded_results):
    assert_same_results(*(results["plugin"] for results in sharded_results), single_process_results)


@pytest.mark.parametrize("name", sharded_trainer.LOAD_TIME_LOSSES)
def test_model_sharded_at_load_time_equals_one_process(name, sharded_results):
    model, rows, _ = sharded_trainer.LOAD_TIME_CASE.make(count=12)
    loss = sharded_trainer.LOAD_TIME_LOSSES[name]
    trainer = trainer_for(model, rows, loss, per_device_train_batch_size=4, **sharded_trainer.STEPS)
    assert_same(sharded_results[0]["load time"][name], descent(trainer))


def test_fsdp2_resumes_in_bfloat16_with_clipping_and_evaluation(sharded_results):
    assert_same(*sharded_results[0]["resumed"])


def test_awp_under_fsdp2_raises_in_every_process(sharded_results):
    for results in sharded_results:
        assert "Use DistributedDataParallel" in results["AWP"]
