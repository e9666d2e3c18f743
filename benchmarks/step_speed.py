"""VAT against the VAT that most PyTorch code has: the term alone, a whole training step, and accuracy."""

import math
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch.nn import functional

import lisse
from benchmarks import step_models
from benchmarks.step_models import MODELS
from experiments.records import Records, create_parser, print_table
from experiments.textbook_vat import compute_textbook_vat
from experiments.timing import measure_peak_tensor_bytes, measure_time, time_interleaved
from lisse.training.batches import draw_rows
from lisse.training.loop import DECAY_OVER_SECOND_HALF, default_device, seeded, train

EPS, XI, LEARNING_RATE = 1.0, 10.0, 0.003
TERM_SECONDS, LOOP_SECONDS, LOOP_STEPS = 2, 1, 6
ORDERS = 6  # in which three sides can take turns
LOSSES = {"VATLoss": lisse.VATLoss, "FastVATLoss": lisse.FastVATLoss}
LOOP_MODELS = ("MLP", "MLP with dropout", "CNN", "small MLP")
DIGITS_STEPS, DIGITS_ROW_COUNTS, EPS_FACTORS = 300, (192, 48), (0.7, 1.0, 1.4)
TUNING_SEEDS, TEST_SEEDS = range(100, 103), range(10)


def race(actions, model, least_seconds, steps=1):
    """Speed and peak memory of each action, as multiples of the textbook's."""
    peaks = {}
    for name, action in actions.items():  # this is also the warm-up
        model.zero_grad()
        peaks[name] = measure_peak_tensor_bytes(action)
    rounds = ORDERS * math.ceil(least_seconds / ORDERS / measure_time(actions["textbook"])[1])
    times = time_interleaved(actions, rounds, warmup_count=0, setup=model.zero_grad)
    textbook = times.pop("textbook")
    figures = {"textbook, ms": 1000 * np.median(textbook) / steps}
    for name, ours in times.items():
        figures[f"{name} speed"] = np.median(textbook / ours)
        figures[f"{name} memory"] = peaks[name] / peaks["textbook"]
    return {name: round(float(value), 3) for name, value in figures.items()}


def model_and_batch(name):
    torch.manual_seed(0)
    model, shape = MODELS[name]()
    return model.to(default_device()), torch.randn(shape, device=default_device())


def compare(model):
    """The term with its backward pass, for one of `MODELS`."""
    network, x = model_and_batch(model)
    textbook = partial(compute_textbook_vat, eps=EPS, xi=XI)
    terms = {"textbook": textbook} | {name: loss(eps=EPS) for name, loss in LOSSES.items()}
    actions = {name: lambda term=term: term(network, x).backward() for name, term in terms.items()}
    return race(actions, network, TERM_SECONDS)


def plain_loop(model, draw, steps, term):
    """The textbook's training: Adam as it comes, and the same schedule as lisse's loop."""
    optimizer = torch.optim.Adam(model.train().parameters(), LEARNING_RATE)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * DECAY_OVER_SECOND_HALF(step / steps)
        x, y, unlabeled = draw()
        optimizer.zero_grad()
        (term(model, unlabeled) + functional.cross_entropy(model(x), y)).backward()
        optimizer.step()


def own_loop(model, draw, steps, term, seed=0, capture=False):
    def objective(model, _):
        x, y, unlabeled = draw()
        return {"VAT": term(model, unlabeled), "labels": functional.cross_entropy(model(x), y)}

    train(model, objective, steps=steps, learning_rate=LEARNING_RATE, seed=seed, capture=capture)


def loops(eps, xi=XI, seed=0):
    ours = {name: partial(own_loop, term=loss(eps=eps), seed=seed) for name, loss in LOSSES.items()}
    return {"textbook": partial(plain_loop, term=partial(compute_textbook_vat, eps=eps, xi=xi))} | ours


def create_training_batch(x):
    """Return labeled inputs, their labels, and `x`. There is one labeled row for every four of `x`."""
    labeled = torch.randn_like(x[: len(x) // 4])
    return labeled, torch.arange(len(labeled), device=x.device) % 2, x


def compare_loops(model):
    """A whole step, for one of `MODELS`."""
    network, x = model_and_batch(model)
    batch = create_training_batch(x)
    actions = {name: partial(loop, network, lambda: batch, LOOP_STEPS) for name, loop in loops(EPS).items()}
    return race(actions, network, LOOP_SECONDS, LOOP_STEPS)


def measure_digits(scored_parity, loop, row_count, seed, eps_factor):
    """Error in % and milliseconds per step of one loop, on scikit-learn's digits with 5 labels a class.

    Args:
        scored_parity: 0 scores the unlabeled rows of even index, and 1 those of odd index.
        row_count: of the unlabeled rows in a step.
        eps_factor: eps, as a multiple of `suggest_eps`.
    """
    device = default_device()
    x, y = (torch.tensor(part, device=device) for part in load_digits(return_X_y=True))
    x = x.float() / 16
    with seeded(seed, device):
        order = torch.randperm(len(x), device=device)
        model = step_models.perceptron([64, 128, 128, 10], step_models.normalised).to(device)
    labeled = torch.cat([order[y[order] == digit][:5] for digit in range(10)])
    scored = order[~torch.isin(order, labeled) & (order % 2 == scored_parity)]
    eps = eps_factor * lisse.suggest_eps(x)
    # The textbook gets VATLoss's own probe length, which trains better than the paper's.
    run_loop = loops(eps, min(4 * eps, float(x.norm(dim=1).median())), seed)[loop]
    with seeded(seed, device):
        _, seconds = measure_time(
            run_loop, model, lambda: (x[labeled], y[labeled], x[draw_rows(x, row_count)]), DIGITS_STEPS
        )
    error = float((model.eval()(x[scored]).argmax(1) != y[scored]).float().mean())
    return {"error": round(100 * error, 2), "ms": round(1000 * seconds / DIGITS_STEPS, 3)}


def compare_accuracy(results):
    """Return each loop's error and speed on the digits, at the eps that is best on other seeds and rows."""
    trials = Records(results, "loop_tuning", __file__)
    tests = Records(results, "loop_accuracy", __file__, tuned_fields=["eps_factor"])
    choices = [{"eps_factor": factor} for factor in EPS_FACTORS]
    keys = [{"loop": loop, "row_count": count} for count in DIGITS_ROW_COUNTS for loop in loops(EPS)]
    keys = [key | trials.choose(measure_digits, 0, choices, TUNING_SEEDS, **key) for key in keys]
    runs = pd.DataFrame(
        tests.measure(measure_digits, 1, seed=seed, **key) for seed in TEST_SEEDS for key in keys
    )
    baseline = runs.groupby("seed")[["error", "ms"]].transform("first")  # the textbook with the most rows
    runs = runs.assign(difference=runs["error"] - baseline["error"], speed=baseline["ms"] / runs["ms"])
    table = runs.groupby(["loop", "row_count", "eps_factor"], sort=False).agg(
        error=("error", "mean"),
        difference=("difference", "mean"),
        standard_error=("difference", "sem"),
        speed=("speed", "median"),
    )
    return table.reset_index().set_index("loop")


def run(results):
    """Measure whatever the directory `results` lacks, and print the three tables."""
    terms, steps = (Records(results, name, __file__) for name in ("step_speed", "loop_speed"))
    for name in MODELS:
        terms.measure(compare, model=name)
    for name in LOOP_MODELS:
        steps.measure(compare_loops, model=name)
    print_table("The term, as multiples of the textbook's", terms.frame().set_index("model"), 2)
    print_table(
        "A step of lisse's loop, as multiples of the plain loop's", steps.frame().set_index("model"), 2
    )
    print_table("Digits with 50 labels, against the first line", compare_accuracy(results), 2)


if __name__ == "__main__":
    run(create_parser(__doc__, __file__, takes_data=False).parse_args().results)
