"""Each method on one small network for MNIST: clean accuracy, accuracy under L∞ attack, and training time."""

import pandas as pd
import torch
from torch.nn.functional import cross_entropy

import lisse
from experiments.images import load_mnist
from experiments.records import Records, create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from reproductions.robust_parts import PIXELS, attacked_rows, ramp, small_cnn
from reproductions.runs import TRIAL_SEEDS, Runs, accuracy, percent

STEPS, TRIAL_STEPS, ATTACKED, RADII = 2000, 300, 500, [0.1, 0.3]
CUBE = {"norm": "linf", "eps": 0.3}
BALLS = [{"norm": "l2", "eps": 2.0}, {"norm": "l2", "eps": 5.0}, CUBE]
# The loss, the weight of the clean loss, and settings. Of several, a short run on held-out rows picks one.
METHODS = {
    "plain": (None, 1, [{}]),
    "RPT": (lisse.RPTLoss, 1, BALLS[1:]),
    "VAT": (lisse.VATLoss, 1, BALLS),
    "Fast VAT": (lisse.FastVATLoss, 1, BALLS),
    "FGSM": (lisse.FGSMLoss, 1, [CUBE]),
    "PGD, 3 steps": (lisse.PGDLoss, 0, [CUBE | {"steps": 3}]),
    "PGD": (lisse.PGDLoss, 0, [CUBE]),
    "TRADES": (lisse.TRADESLoss, 1, [CUBE | {"beta": 1}, CUBE | {"beta": 6}]),
}


def trained(data, checkpoint, method, setting, steps, seed):
    torch.manual_seed(seed)
    kind, clean_weight, settings = METHODS[method]
    options = dict(settings[setting])
    beta = options.pop("beta", 1)
    model, term = small_cnn().to(data.x.device), kind and kind(**options, bounds=PIXELS)

    def objective(model, progress):
        rows = draw_rows(data.x, 64)
        x, y = data.x[rows].requires_grad_(kind is lisse.FastVATLoss), data.y[rows]
        logits = model(x) if clean_weight else None
        terms = {"clean": cross_entropy(logits, y)} if clean_weight else {}
        if term:
            term.eps = options["eps"] * ramp(progress, until=0.3)
            terms[method] = beta * term(model, x, y, clean=logits)
        return terms

    return model, train(model, objective, steps=steps, learning_rate=0.003, seed=seed, checkpoint=checkpoint)


def trial(data, **key):
    model, _ = trained(data, None, **key)
    results = lisse.evaluate(model, attacked_rows(data, 300), eps=[0.1, 0.2], bounds=PIXELS, effort=0.03)
    return {"error": percent(1 - sum(result.robust_accuracy for result in results) / 2)}


def timed(data, checkpoint, **key):
    model, history = trained(data, checkpoint, **key)
    return {
        "clean": accuracy(model, data.test_x, data.test_y),
        "seconds": round(history["cpu_seconds"][-1], 1),
    }


def attacked(data, checkpoint, **key):
    model, _ = trained(data, checkpoint, **key)
    x, y = attacked_rows(data, ATTACKED)
    results = lisse.evaluate(model, (x, y), eps=RADII, bounds=PIXELS)
    return {f"at {result.eps}": percent(result.robust_accuracy) for result in results} | {
        "FGSM alone at 0.3": accuracy(model, x, y, lisse.FGSMLoss(eps=0.3, bounds=PIXELS)),
        "warnings": results[-1].warnings,
    }


def chosen(folder, data, method):
    """The key of a method's run, after any trials that it needs."""
    trials = Records(folder, "robust_methods_trials", __file__)
    settings = [{"setting": index} for index in range(len(METHODS[method][2]))]
    setting = trials.choose(
        trial, data.split_validation(), settings, TRIAL_SEEDS, method=method, steps=TRIAL_STEPS
    )
    return {"method": method, **setting, "steps": STEPS, "seed": 0}


def network(folder, data, method):
    """A method's network, from its checkpoint if this version of the code has written one."""
    key = chosen(folder, data, method)
    return trained(data, Runs(folder, "robust_methods", __file__).checkpoint(**key), **key)[0]


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    data = load_mnist(options.data).to(default_device())
    runs = Runs(options.results, "robust_methods", __file__, tuned_fields=["setting"])
    attacks = Records(options.results, "robust_methods_attacks", __file__, tuned_fields=["setting"])
    for method in options.methods:
        key = chosen(options.results, data, method)
        runs.measure(timed, data, **key)
        attacks.measure(attacked, data, runs.checkpoint(**key), **key)
    table = pd.merge(runs.frame(), attacks.frame(), on=list(key)).set_index("method")
    settings = (METHODS[name][2][number] for name, number in table["setting"].items())
    table["setting"] = [", ".join(f"{key} {value}" for key, value in one.items()) for one in settings]
    print_table(
        "Accuracy, %", table[["setting", "clean", "at 0.1", "at 0.3", "FGSM alone at 0.3", "seconds"]]
    )
