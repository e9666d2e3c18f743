"""Permutation-invariant MNIST with 100 and 1,000 labels: RPT and VAT by the paper's recipe.

No code was published for it. The batch sizes, the number of updates, the learning rate and the position of
the noise are assumptions. Shorter runs on held-out training rows choose eps and the source of batch norm's
statistics.
"""

from itertools import product

import pandas as pd
import torch
from torch.nn.functional import cross_entropy, kl_div

import lisse
from experiments.images import load_mnist
from experiments.records import create_parser, print_table
from lisse.training.batches import RowGroups, draw_rows
from lisse.training.loop import default_device, train
from reproductions import side_by_side
from reproductions.runs import CHECKPOINT_INTERVAL, SEEDS, TRIAL_SEEDS, Runs

FULL_LENGTH, TRIAL_FRACTION, LABELED, UNLABELED, NOISE = 100_000, 0.15, 64, 256, 0.5
LOSSES = {"VAT": (lisse.VATLoss, {"xi": 1e-6}), "RPT": (lisse.RPTLoss, {})}
PAPER = {("VAT", 100): 1.36, ("VAT", 1000): 1.27, ("RPT", 100): 6.81, ("RPT", 1000): 1.58}
RADII = {"VAT": [1.0, 2.0, 3.0, 5.0], "RPT": [5.0, 10.0, 20.0, 40.0]}
STATISTICS = ["labeled, noisy", "unlabeled, noisy", "unlabeled"]
TRIAL_DRAWS = [TRIAL_SEEDS[0], TRIAL_SEEDS[0] + 1]


def create_term(method, noise, radii, device):
    """Return `term(model, x)`. `noise` is "fresh" in each of the loss's passes, or "shared" between them."""
    loss_type, settings = LOSSES[method]
    loss = side_by_side.create_loss(loss_type, lisse.L2, radii, UNLABELED, device, **settings)

    def compute_with_fresh_noise(model, x):
        with torch.no_grad():
            clean = model(x)
        log_q = model(x + loss.perturbation(model, x, clean=clean)).log_softmax(1)
        return kl_div(log_q, clean.log_softmax(1), reduction="batchmean", log_target=True)

    return loss if noise == "shared" else compute_with_fresh_noise


def run(data, checkpoint, method, noise, members, steps, seed):
    """Train one network per (label count, eps, seed of the label draw) in `members`."""
    torch.manual_seed(seed)
    model = side_by_side.create_network(data, len(members), NOISE)
    labeled_rows = RowGroups([data.draw_labels(label_count, draw) for label_count, _, draw in members])
    term = create_term(method, noise, [eps for _, eps, _ in members], data.x.device)
    # With shared noise the probe is a finite difference, which needs all of float32.
    with side_by_side.allow_tf32(noise == "fresh"):
        train_members(model, data, labeled_rows, term, steps, seed, checkpoint, capture=True)
    return compute_errors_by_statistics(model, data, labeled_rows)


def train_members(model, data, labeled_rows, term, steps, seed, checkpoint, *, capture):
    count = model.member_count

    def objective(model, progress):
        rows, x = labeled_rows.draw(LABELED).flatten(), data.x[draw_rows(data.x, count * UNLABELED)]
        labels = cross_entropy(model(data.x[rows]), data.y[rows])
        return {"labels": count * labels, "unlabeled": count * term(model, x)}

    train(
        model,
        objective,
        steps=steps,
        learning_rate=0.002,
        seed=seed,
        capture=capture,
        checkpoint=checkpoint,
        checkpoint_interval=CHECKPOINT_INTERVAL,
    )


def compute_errors_by_statistics(model, data, labeled_rows):
    """Return the members' errors for each source of batch norm's statistics.

    Running statistics that only the labeled pass updates correspond to "labeled, noisy".
    """
    labeled_indices = labeled_rows.draw(side_by_side.STATISTICS_ROW_COUNT)
    return {
        "labeled, noisy": side_by_side.compute_errors(model.train(), data, labeled_indices),
        "unlabeled, noisy": side_by_side.compute_errors(model.train(), data),
        "unlabeled": side_by_side.compute_errors(model.eval(), data),
    }


def tabulate(record):
    """Return the errors of one batched run, with a row per member and source of statistics."""
    members = pd.DataFrame(record["members"], columns=["labels", "eps", "draw"])
    return pd.concat(members.assign(statistics=name, error=record[name]) for name in STATISTICS)


def choose_settings(trial):
    """Return the eps and the statistics with the lowest mean error in `trial`, for each label count."""
    means = tabulate(trial).groupby(["labels", "eps", "statistics"], as_index=False)["error"].mean()
    return means.loc[means.groupby("labels")["error"].idxmin()].drop(columns="error")


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--methods", nargs="+", choices=LOSSES, default=list(LOSSES))
    parser.add_argument("--labels", nargs="+", type=int, choices=[100, 1000], default=[100, 1000])
    parser.add_argument("--noise", choices=["fresh", "shared"], default="fresh")
    parser.add_argument("--steps", type=int, default=FULL_LENGTH)
    parser.add_argument("--trials-only", action="store_true")
    options = parser.parse_args()
    data = load_mnist(options.data).flat().to(default_device())
    trials = Runs(options.results, "mnist_few_labels_trials", __file__)
    runs = Runs(options.results, "mnist_few_labels", __file__)
    for method in options.methods:
        key, trial_steps = {"method": method, "noise": options.noise}, round(TRIAL_FRACTION * options.steps)
        members = list(product(options.labels, RADII[method], TRIAL_DRAWS))
        trial = trials.measure(
            run, data.split_validation(), **key, members=members, steps=trial_steps, seed=TRIAL_SEEDS[0]
        )
        table = tabulate(trial).pivot_table("error", ["labels", "eps"], "statistics")
        print_table(
            f"{method}: validation error, %, by the source of statistics", table.reset_index("eps"), 2
        )
        if options.trials_only:
            continue
        chosen = choose_settings(trial)
        members = [(row.labels, row.eps, draw) for row in chosen.itertuples() for draw in SEEDS]
        record = runs.measure(run, data, **key, members=members, steps=options.steps, seed=0)
        table = (
            tabulate(record).merge(chosen).groupby(list(chosen))["error"].agg(["mean", list]).reset_index()
        )
        table["paper"] = [PAPER[method, label_count] for label_count in table["labels"]]
        print_table(
            f"{method}: test error, %", table.rename(columns={"list": "draws"}).set_index("labels"), 2
        )
