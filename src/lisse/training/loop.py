"""The training loop. It is handed an objective, and knows nothing of the method behind it."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import torch
import torch.distributed as dist
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lisse.core.random_state import seeded as seeded
from lisse.training.capture import CapturedStep, Step
from lisse.training.checkpoint import Checkpoint
from lisse.training.devices import default_device as default_device
from lisse.training.optimizer import Adam, Optimizer
from lisse.training.schedules import Schedule, linear_decay
from lisse.training.weights import EarlyStopping, ExponentialMovingAverage

#: Given the model and the share of the steps that are done, draws a batch and returns the terms to add up.
Objective = Callable[[nn.Module, float], Mapping[str, Tensor]]
History = dict[str, list[float]]
HISTORY_POINTS = 50
DECAY_OVER_SECOND_HALF = linear_decay()


def train(
    model: nn.Module,
    objective: Objective,
    *,
    steps: int,
    learning_rate: float,
    schedule: Schedule = DECAY_OVER_SECOND_HALF,
    seed: int = 0,
    verbose: bool = False,
    distributed: bool = False,
    average: float | None = None,
    score: Callable[[nn.Module], float] | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_interval: float = 0.0,
    optimizer: Optimizer | None = None,
    term_weights: Mapping[str, Schedule] | None = None,
    capture: bool = False,
    phases: Sequence[float] = (),
    parameters_only: bool = False,
) -> History:
    """Minimise the sum of the objective's terms, on the device that holds the model.

    Returns "step", and each term's mean over the steps since the entry before. There are at most 50 entries.

    Args:
        verbose: show a progress bar on standard error, if that is a terminal.
        distributed: train one model across the default process group, as started by `torchrun`. Each process
            draws its own batches, from `seed` + its rank, and the gradients are averaged.
        average: end with an exponential average of the weights, which decays by this factor per step.
        score: a robust accuracy from 0 to 1, taken in eval mode at each entry and returned as "score". If it
            falls by 0.2, or by three quarters of a best above 0.15, training stops with a warning and the
            model gets its best weights back. Take it on a few hundred fixed rows, or noise will stop the run.
        checkpoint: a file that is written at each entry. If it exists, training goes on from there, exactly
            as long as the objective has no state of its own. Adds "cpu_seconds", summed over all the parts.
        checkpoint_interval: the minimum seconds between two writes of that file. The last entry is written.
        optimizer: over the model's parameters. By default Adam.
        term_weights: by the name of a term, the schedule of its factor.
        capture: on CUDA, record the step in a CUDA graph once per phase and replay it. The objective must
            then run the same operations on the same shapes throughout a phase, and read no value from the
            device. On every device, it receives the start of the current phase as its progress.
        phases: with `capture`, the fractions of the steps at which the objective changes.
        parameters_only: backpropagate to the model's parameters alone. This skips the gradient of an input
            that requires one only for a loss's search. Reentrant checkpointing does not allow it.
    """
    if not learning_rate >= 0:
        raise ValueError(f"learning_rate must be at least 0, not {learning_rate!r}.")
    if distributed and (score or checkpoint):
        raise ValueError("score and checkpoint work in one process only, not with distributed=True.")
    if distributed and capture:
        raise ValueError("capture works in one process only, not with distributed=True.")
    if len(phases) and not (capture and all(0 <= phase <= 1 for phase in phases)):
        raise ValueError(f"phases must be fractions from 0 to 1, with capture=True, not {phases!r}.")
    device = next(model.parameters()).device
    rank = dist.get_rank() if distributed else 0
    runner = DistributedDataParallel(model) if distributed else model
    optimizer, term_weights = optimizer or Adam(model.parameters()), term_weights or {}
    term_names: list[str] = []
    parameters = list(model.parameters()) if parameters_only else None
    run_step = _create_step(runner, objective, optimizer, parameters, list(term_weights), term_names)
    if capture and device.type == "cuda":
        run_step = CapturedStep(run_step, 1 + len(term_weights), device)
    moving_average = None if average is None else ExponentialMovingAverage(model, average)
    early_stopping = EarlyStopping(model) if score else None
    trackers = {"average": moving_average, "best": early_stopping}
    copies = {name: tracker.state for name, tracker in trackers.items() if tracker}
    settings = {"steps": steps, "learning_rate": learning_rate, "seed": seed, "copies": list(copies)}
    file = Checkpoint(Path(checkpoint), settings, model, optimizer, copies) if checkpoint else None
    recent: list[Tensor] = []
    model.train()
    with seeded(seed + rank, device), torch.enable_grad():
        history = (file and file.restore()) or {"step": []}
        start = time.process_time() - max(history.get("cpu_seconds", [0]))
        saved_at = time.monotonic()
        left = range(int(max(history["step"], default=0)), steps)
        for step in _track_progress(left) if verbose and rank == 0 else left:
            progress = step / steps
            factors = [learning_rate * schedule(progress), *(get(progress) for get in term_weights.values())]
            if capture:
                progress = max((phase for phase in phases if phase <= progress), default=0.0)
            recent.append(run_step(progress, factors))
            if moving_average:
                moving_average.update(step + 1)
            if len(recent) * HISTORY_POINTS < steps and step + 1 < steps:  # reading waits for the device
                continue
            means = torch.stack(recent).mean(0).tolist()
            _record(history, step + 1, dict(zip(term_names, means, strict=True)))
            recent.clear()
            if score and early_stopping:
                history.setdefault("score", []).append(float(score(model.eval())))
                if early_stopping.has_collapsed(history["score"]):
                    model.load_state_dict(early_stopping.state)
                    warnings.warn(_collapse_message(history), stacklevel=2)
                    return history
                model.train()
            if file:
                history.setdefault("cpu_seconds", []).append(time.process_time() - start)
                if step + 1 == steps or time.monotonic() - saved_at >= checkpoint_interval:
                    file.save(history)
                    saved_at = time.monotonic()
    if moving_average:
        model.load_state_dict(moving_average.state, strict=False)
    model.eval()
    return history


def _track_progress(steps: range) -> Iterable[int]:
    console = Console(stderr=True)
    return track(steps, "Training", console=console, transient=True) if console.is_terminal else steps


def _create_step(
    model: nn.Module,
    objective: Objective,
    optimizer: Optimizer,
    parameters: Sequence[Tensor] | None,
    weighted_names: list[str],
    names: list[str],
) -> Step:
    """Its factors are the learning rate and the weights of `weighted_names`. It writes the terms' `names`.

    The backward pass reaches only `parameters`, or every leaf if that is None.
    """

    def run_step(progress: float, factors: Sequence[float | Tensor]) -> Tensor:
        optimizer.zero_grad()
        terms = dict(objective(model, progress))
        for name, weight in zip(weighted_names, factors[1:], strict=True):
            if name not in terms:
                raise ValueError(f"term_weights names {name!r}, but the objective returns {list(terms)}.")
            terms[name] = weight * terms[name]
        names[:] = terms
        values = torch.stack(list(terms.values()))
        values.sum().backward(inputs=parameters and [each for each in parameters if each.requires_grad])
        optimizer.step(factors[0])
        return values.detach()

    return run_step


def _collapse_message(history: History) -> str:
    best, step = max(zip(history["score"], history["step"], strict=True))
    return (
        f"Catastrophic overfitting: the score fell from {best:.2f} to {history['score'][-1]:.2f} by step "
        f"{history['step'][-1]}. Training stopped, and the model has the weights of step {step}. "
        "More search steps or a lower learning rate usually prevent this."
    )


def _record(history: History, step: int, means: dict[str, float]) -> None:
    history["step"].append(step)
    for name, mean in means.items():
        if not abs(mean) < torch.inf:
            raise FloatingPointError(f"Training diverged: the term {name!r} is {mean} by step {step}.")
        history.setdefault(name, []).append(mean)
