import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from loops.launching import torchrun
from torch import nn
from training import shared_training

import lisse
from lisse.training.batches import RowGroups, draw_rows
from lisse.training.loop import train

VAT = lisse.VATLoss(eps=0.5)


def test_it_takes_the_steps_of_a_hand_written_loop():
    ours, theirs = shared_training.new_model(0), shared_training.new_model(0)
    x, y = shared_training.X, shared_training.Y

    def loss(model):
        return nn.functional.cross_entropy(model(x[rows := draw_rows(x, 8)]), y[rows])

    history = train(ours, lambda model, _: {"loss": loss(model)}, steps=4, learning_rate=0.1, seed=7)
    torch.manual_seed(7)
    optimizer, losses = torch.optim.Adam(theirs.parameters()), []
    for rate in (0.1, 0.1, 0.1, 0.05):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        losses.append(loss(theirs))
        losses[-1].backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert history == {
        "step": [1, 2, 3, 4],
        "loss": pytest.approx([value.item() for value in losses], rel=1e-5),
    }


def test_parameters_only_skips_the_input_gradient_and_trains_the_same_weights():
    def run_training(parameters_only):
        model, x = shared_training.new_model(0), shared_training.X.clone().requires_grad_()
        model[0].bias.requires_grad_(False)

        def objective(model, _):
            return {"VAT": lisse.FastVATLoss(eps=0.5)(model, x, clean=model(x))}

        train(model, objective, steps=3, learning_rate=0.1, parameters_only=parameters_only)
        return model.state_dict(), x.grad

    (actual, skipped_gradient), (expected, gradient) = run_training(True), run_training(False)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert skipped_gradient is None and gradient.any()


def test_it_does_not_import_the_compiler():
    program = (
        "import sys, torch; from lisse.training.loop import train; "
        "train(torch.nn.Linear(1, 1), lambda net, _: {'loss': net.bias.sum()}, steps=1, learning_rate=1); "
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="'loss' is nan"):
        train(
            nn.Linear(1, 1), lambda model, _: {"loss": model.bias.sum() * torch.nan}, steps=2, learning_rate=1
        )


def test_each_group_is_drawn_from_alone():
    drawn = RowGroups([torch.tensor([5]), torch.tensor([7, 8, 9])]).draw(200)
    assert [set(rows.tolist()) for rows in drawn] == [{5}, {7, 8, 9}]


def test_two_processes_train_as_one_does_on_both_their_batches(tmp_path):
    torchrun(shared_training.__file__, folder=tmp_path)
    (first, batches), (second, other_batches) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert not torch.equal(batches, other_batches)
    alone, joined = shared_training.new_model(0), iter(torch.cat([batches, other_batches], 1))
    train(
        alone,
        lambda model, _: shared_training.terms(model, next(joined)),
        steps=len(batches),
        learning_rate=0.05,
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone.state_dict())


def noisy_objective(killed_at=None):
    x, y = shared_training.X, shared_training.Y

    def objective(model, progress):
        if progress == killed_at:
            raise KeyboardInterrupt
        rows = draw_rows(x, 8)
        return {"loss": nn.functional.cross_entropy(model(x[rows]), y[rows]), "VAT": VAT(model, x[rows])}

    return objective


def network_with_state():
    torch.manual_seed(0)
    width = shared_training.X.shape[1]
    layers = nn.Unflatten(1, (1, width, 1)), nn.Conv2d(1, 4, 1), nn.Conv2d(4, 4, 3, padding=1), nn.Flatten()
    top = nn.BatchNorm1d(4 * width), nn.Dropout(0.2), nn.Linear(4 * width, 3)
    return nn.Sequential(*layers, *top).to(memory_format=torch.channels_last)


def test_a_killed_run_goes_on_exactly(tmp_path):
    settings = {"steps": 8, "learning_rate": 0.1, "average": 0.7, "score": lambda model: 0.5}
    whole, resumed, path = network_with_state(), network_with_state(), tmp_path / "run.safetensors"
    expected = train(whole, noisy_objective(), **settings)
    with pytest.raises(KeyboardInterrupt):
        train(network_with_state(), noisy_objective(killed_at=5 / 8), **settings, checkpoint=path)
    history = train(resumed, noisy_objective(killed_at=0), **settings, checkpoint=path)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert (seconds := history.pop("cpu_seconds")) == sorted(seconds)
    assert history == expected
    with pytest.raises(ValueError, match="is from a run with"):
        train(resumed, noisy_objective(), **settings, seed=1, checkpoint=path)


class Reassigning(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls = self.calls + 1
        return super().forward(x)


def run_with_checkpoint(model, path):
    def objective(model, _):
        return {"output": model(torch.ones(1)).sum()}

    train(model, objective, steps=3, learning_rate=0.1, checkpoint=path)
    return model


def test_a_checkpoint_holds_a_buffer_that_the_model_reassigns(tmp_path):
    path = str(tmp_path / "run.safetensors")
    run_with_checkpoint(Reassigning(), path)
    assert run_with_checkpoint(Reassigning(), path).calls == 3


@pytest.mark.parametrize("other", [nn.Linear(1, 2), nn.Sequential(nn.Linear(1, 1))], ids=["shapes", "names"])
def test_the_checkpoint_of_another_network_is_refused(other, tmp_path):
    run_with_checkpoint(nn.Linear(1, 1), tmp_path / "run.safetensors")
    with pytest.raises(ValueError, match="another network"):
        run_with_checkpoint(other, tmp_path / "run.safetensors")


def recorded_training(**settings):
    """The model, its history, and its first parameter after each step."""
    model, seen, scores = shared_training.new_model(0), [], iter(settings.pop("scores"))

    def score(model):
        assert not model.training
        seen.append(next(model.parameters()).detach().clone())
        return next(scores)

    return model, train(model, noisy_objective(), learning_rate=0.1, score=score, **settings), seen


def test_the_average_is_a_plain_mean_at_first_and_then_exponential():
    model, _, (a, b, c, d) = recorded_training(steps=4, average=0.5, scores=[0.9, 0.8, 0.75, 0.8])
    torch.testing.assert_close(next(model.parameters()), (a + b) / 8 + c / 4 + d / 2)


def test_a_catastrophic_fall_brings_the_best_weights_back():
    with pytest.warns(UserWarning, match="fell from 0.80 to 0.10 by step 4.*weights of step 2"):
        model, history, seen = recorded_training(steps=9, average=0.5, scores=[0.3, 0.8, 0.7, 0.1])
    assert history["step"] == [1, 2, 3, 4]
    assert torch.equal(next(model.parameters()), seen[1])
    assert not model.training


def train_deterministically(checkpoint, interrupted_at=None):
    model, x = nn.Linear(2, 1), torch.arange(6.0).view(3, 2)
    nn.init.ones_(model.weight), nn.init.ones_(model.bias)

    def objective(model, progress):
        if progress == interrupted_at:
            raise KeyboardInterrupt
        return {"loss": model(x).square().mean()}

    train(model, objective, steps=8, learning_rate=0.1, average=0.7, checkpoint=checkpoint)
    return model


def test_a_checkpoint_from_0_3_0_resumes(tmp_path):
    """That release wrote the file, in `train_deterministically(path, interrupted_at=0.5)`."""
    path = shutil.copy(Path(__file__).with_name("checkpoint-0.3.0.safetensors"), tmp_path)
    actual = train_deterministically(path, interrupted_at=0)
    torch.testing.assert_close(actual.state_dict(), train_deterministically(None).state_dict())
