"""The VAT paper's three studies, on a small network with all of MNIST's labels and held-out training rows.

Writes docs/pictures/studies.png.
"""

import pandas as pd
import torch
from matplotlib.figure import Figure
from torch.nn.functional import cross_entropy

import lisse
from experiments.images import load_mnist
from experiments.records import create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import train
from reproductions.networks import perceptron
from reproductions.runs import PICTURES, Runs, outcome

SIZES, STEPS, SEEDS, XI = (784, 256, 128, 10), 1500, (0, 1), 0.01
CENTRE = {"eps": 2.0, "alpha": 1.0, "K": 1}
STUDIES = {"eps": [0.1, 0.5, 1.0, 2.0, 4.0, 8.0], "alpha": [0.0, 0.3, 1.0, 3.0, 10.0], "K": [0, 1, 2, 4]}


def vat(eps, K):
    return lisse.VATLoss(eps=eps, ip=K, xi=XI) if K else lisse.RPTLoss(eps=eps)


def gradient_spread(model, term, x):
    """The deviation of the weights' gradient over 30 random starts on one batch, relative to its mean."""
    draws = [torch.autograd.grad(term(model, x), list(model.parameters())) for _ in range(30)]
    variance, mean = torch.var_mean(torch.stack([torch.cat([g.flatten() for g in d]) for d in draws]), 0)
    return round((variance.sum().sqrt() / mean.norm()).item(), 3)


def run(data, checkpoint, eps, alpha, K, seed):
    torch.manual_seed(seed)
    model, term = perceptron(SIZES), vat(eps, K)

    def objective(model, progress):
        rows = draw_rows(data.x, 100)
        logits = model(x := data.x[rows])
        return {"labels": cross_entropy(logits, data.y[rows]), "VAT": alpha * term(model, x, clean=logits)}

    history = train(model, objective, steps=STEPS, learning_rate=0.005, seed=seed, checkpoint=checkpoint)
    with torch.no_grad():
        lds = {k: round(vat(eps, k)(model, data.test_x[:2000]).item(), 4) for k in STUDIES["K"]}
    spread = {k: gradient_spread(model, vat(eps, k), data.x[:100]) for k in (0, 1)}
    return outcome(model, data, history) | {"LDS": lds, "spread": {"RPT": spread[0], "VAT": spread[1]}}


def varying(frame, setting):
    others = pd.Series(CENTRE).drop(setting)
    return frame[(frame[others.index] == others).all(axis=1)].groupby(setting).mean(numeric_only=True)


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    data = load_mnist(options.data).flat().split_validation()
    runs = Runs(options.results, "mnist_studies", __file__, device="cpu")
    for seed in SEEDS:
        for setting, values in STUDIES.items():
            for value in values:
                runs.measure(run, data, **CENTRE | {setting: value}, seed=seed)
    tables = {setting: varying(runs.frame(), setting) for setting in STUDIES}
    for setting in ("eps", "alpha"):
        print_table(f"Error, %, against {setting}", tables[setting][["error"]].T, 2)
    print_table("Networks trained with K power iterations", tables["K"].filter(regex="error|LDS|spread"), 3)
    figure = Figure((10, 2.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    tables["eps"]["error"].plot(ax=left, marker="o", logx=True, ylabel="Error, %")
    tables["alpha"]["error"].plot(ax=middle, marker="o", ylabel="Error, %")
    lds = tables["K"].filter(like="LDS").loc[[0, 1]].set_axis(["trained with RPT", "trained with VAT"]).T
    lds.set_axis(STUDIES["K"]).plot(ax=right, marker="o", logy=True, xlabel="K of the search", ylabel="LDS")
    figure.savefig(PICTURES / "studies.png", dpi=90)
