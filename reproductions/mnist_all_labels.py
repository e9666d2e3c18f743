"""Permutation-invariant MNIST with all labels: the VAT paper's network and schedule, and its five methods.

The radii that the authors' code does not give are chosen by shorter runs on held-out training rows.
"""

import torch
from torch.nn.functional import cross_entropy

import lisse
from experiments.images import load_mnist
from experiments.records import create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from reproductions import side_by_side
from reproductions.runs import CHECKPOINT_INTERVAL, SEEDS, TRIAL_SEEDS, Runs

FULL_LENGTH, TRIAL_FRACTION, TRIAL_REPEATS, BATCH_SIZE = 60_000, 0.25, 2, 100
# The paper's error, the loss, its ball, and the radii to choose from.
METHODS = {
    "Baseline": (1.11, None, None, [0.0]),
    "VAT": (0.64, lisse.VATLoss, lisse.L2, [2.1]),
    "AT L2": (0.71, lisse.FGMLoss, lisse.L2, [1.0, 2.0, 3.0, 4.0]),
    "AT Linf": (0.79, lisse.FGSMLoss, lisse.Linf, [0.05, 0.1, 0.15, 0.2]),
    "RPT": (0.84, lisse.RPTLoss, lisse.L2, [5.0, 10.0, 15.0, 20.0]),
}


def run(data, checkpoint, method, radii, steps, seed):
    """Train one network per entry of `radii`, each from its own weights and on its own batches."""
    torch.manual_seed(seed)
    count, (_, loss_type, ball_type, _) = len(radii), METHODS[method]
    model, settings = side_by_side.create_network(data, count), {"xi": 1e-6} if method == "VAT" else {}
    loss = loss_type and side_by_side.create_loss(
        loss_type, ball_type, radii, BATCH_SIZE, data.x.device, **settings
    )

    def objective(model, progress):
        rows = draw_rows(data.x, count * BATCH_SIZE)
        x, y = data.x[rows], data.y[rows]
        terms = {"labels": count * cross_entropy(logits := model(x), y)}
        return terms | ({method: count * loss(model, x, y, clean=logits)} if loss else {})

    # VAT's probe is a finite difference, which needs all of float32.
    with side_by_side.allow_tf32(method != "VAT"):
        train(
            model,
            objective,
            steps=steps,
            learning_rate=0.002,
            schedule=lambda progress: 0.9 ** int(100 * progress),
            seed=seed,
            capture=True,
            checkpoint=checkpoint,
            checkpoint_interval=CHECKPOINT_INTERVAL,
        )
    return {"errors": side_by_side.compute_errors(model, data)}


def choose_radius(trials, data, method, steps):
    radii = METHODS[method][3]
    if len(radii) == 1:
        return radii[0]
    key = {"method": method, "radii": radii * TRIAL_REPEATS, "steps": steps, "seed": TRIAL_SEEDS[0]}
    errors = trials.measure(run, data.split_validation(), **key)["errors"]
    return radii[torch.tensor(errors).view(TRIAL_REPEATS, -1).sum(0).argmin()]


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--steps", type=int, default=FULL_LENGTH)
    options = parser.parse_args()
    data = load_mnist(options.data).flat().to(default_device())
    trials = Runs(options.results, "mnist_all_labels_trials", __file__)
    runs = Runs(options.results, "mnist_all_labels", __file__, tuned_fields=["radii"])
    for method in options.methods:
        eps = choose_radius(trials, data, method, round(TRIAL_FRACTION * options.steps))
        runs.measure(run, data, method=method, radii=[eps] * len(SEEDS), steps=options.steps, seed=0)
    table = runs.frame().set_index("method")
    table = table.assign(eps=table["radii"].str[0], paper=[METHODS[name][0] for name in table.index])
    print_table("Test error, %", table[["eps", "steps", "errors", "paper"]], 2)
