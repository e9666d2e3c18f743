"""`train(capture=True)`. On the CPU it runs eagerly, with the same meaning."""

import subprocess
import sys

import pytest
import torch
from loops.cases import every_preset, make_batch, make_loss, make_net
from loss_cases import DEVICE
from torch.nn.functional import cross_entropy

from lisse.training.batches import draw_rows
from lisse.training.capture import WARMUP_STEP_COUNT
from lisse.training.loop import train
from lisse.training.optimizer import Adam

STEP_COUNT = 12
SETTINGS = {
    "steps": STEP_COUNT,
    "learning_rate": 2**-6,
    "schedule": lambda progress: 2 ** -int(4 * progress),  # exact in float32
    "term_weights": {"term": lambda progress: round(STEP_COUNT * progress) / 8},
    "seed": 3,
}


def create_objective(preset="VAT", interrupted_at=None):
    (x, y), loss_fn = make_batch(device=DEVICE, rows=64), make_loss(preset)

    def objective(model, progress):
        if progress == interrupted_at:
            raise KeyboardInterrupt
        rows, loss_fn.eps = draw_rows(x, 16), 0.25 if progress < 0.5 else 0.5
        return {"labels": cross_entropy(model(x[rows]), y[rows]), "term": loss_fn(model, x[rows], y[rows])}

    return objective


@every_preset
def test_it_takes_the_steps_of_a_hand_written_loop(preset):
    actual, expected, objective = make_net(DEVICE), make_net(DEVICE), create_objective(preset)
    optimizer = Adam(actual.parameters(), beta1=0.5)
    history = train(actual, objective, **SETTINGS, optimizer=optimizer, capture=True, phases=[0.5])

    torch.manual_seed(SETTINGS["seed"])
    optimizer, values = torch.optim.Adam(expected.parameters(), betas=(0.5, 0.999)), []
    for step in range(STEP_COUNT):
        optimizer.param_groups[0]["lr"] = 2 ** -(6 + step // 3)
        optimizer.zero_grad()
        terms = objective(expected, step / STEP_COUNT)
        (terms["labels"] + (term := step / 8 * terms["term"])).backward()
        optimizer.step()
        values.append(term.item())
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
    assert history["term"] == pytest.approx(values)


def test_the_objective_receives_the_start_of_its_phase_and_is_not_called_during_replay():
    calls = []

    def objective(model, progress):
        calls.append(progress)
        return {"bias": model.out.bias.sum()}

    train(make_net(DEVICE), objective, steps=20, learning_rate=0.1, capture=True, phases=[0.7, 0.22])
    counts = [WARMUP_STEP_COUNT + 1] * 3 if DEVICE == "cuda" else [5, 9, 6]
    assert calls == [0] * counts[0] + [0.22] * counts[1] + [0.7] * counts[2]


def test_an_interrupted_run_resumes_exactly(tmp_path):
    settings = SETTINGS | {"capture": True, "phases": [0.5], "average": 0.7, "score": lambda model: 0.5}
    actual, expected, path = make_net(DEVICE), make_net(DEVICE), tmp_path / "run.safetensors"
    train(expected, create_objective(), **settings)
    with pytest.raises(KeyboardInterrupt):
        train(make_net(DEVICE), create_objective(interrupted_at=0.5), **settings, checkpoint=path)
    train(actual, create_objective(interrupted_at=0), **settings, checkpoint=path)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_long_checkpoint_interval_writes_the_last_entry_only(tmp_path):
    path, was_written = tmp_path / "run.safetensors", []

    def record_existence(_):
        was_written.append(path.exists())
        return 0.5

    settings = {"checkpoint": path, "checkpoint_interval": torch.inf, "score": record_existence}
    train(make_net(DEVICE), create_objective(), **SETTINGS, **settings)
    assert was_written == [False] * STEP_COUNT and path.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"phases": [0.5]}, "with capture=True"),
        ({"phases": [100], "capture": True}, "fractions from 0 to 1"),
        ({"distributed": True, "capture": True}, "one process only"),
        ({"term_weights": {"other": abs}}, r"names 'other', but the objective returns \['labels', 'term'\]"),
    ],
)
def test_invalid_settings_raise(settings, message):
    with pytest.raises(ValueError, match=message):
        train(make_net(DEVICE), create_objective(), **SETTINGS | settings)


@pytest.mark.cuda
def test_a_host_read_in_the_objective_is_explained():
    # In a subprocess, since a failed capture leaves the CUDA generator unusable.
    program = (
        "import torch; from lisse.training.loop import train; "
        "objective = lambda net, _: {'loss': net.bias.sum() * net.weight.item()}; "
        "train(torch.nn.Linear(1, 1).cuda(), objective, steps=5, learning_rate=1, capture=True)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode and "must not read values from the GPU" in result.stderr
