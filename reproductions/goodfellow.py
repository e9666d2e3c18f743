"""Goodfellow, Shlens and Szegedy (2015): a maxout network on MNIST, trained plainly and on half FGSM loss."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import lisse
from experiments.images import load_mnist
from experiments.records import create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from reproductions.robust_parts import PIXELS, attacked_rows
from reproductions.runs import Runs, accuracy, percent

EPS, STEPS, UNITS, PIECES, ATTACKED = 0.25, 6000, 240, 2, 500
PAPER = {"plain": 89.4, "FGSM": 17.9}


def maxout(inputs):
    return nn.Linear(inputs, UNITS * PIECES), nn.MaxPool1d(PIECES), nn.Dropout(0.2)


def run(data, checkpoint, training, steps, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(*maxout(784), *maxout(UNITS), nn.Linear(UNITS, 10)).to(data.x.device)
    fgsm = lisse.FGSMLoss(eps=EPS, bounds=PIXELS)

    def objective(model, progress):
        rows = draw_rows(data.x, 100)
        x, y = data.x[rows], data.y[rows]
        clean = cross_entropy(model(x), y)
        return (
            {"clean": clean} if training == "plain" else {"clean": clean / 2, "FGSM": fgsm(model, x, y) / 2}
        )

    train(model, objective, steps=steps, learning_rate=0.002, seed=seed, checkpoint=checkpoint)
    strong = lisse.evaluate(model, attacked_rows(data, ATTACKED), eps=EPS, bounds=PIXELS)
    accuracies = {
        "clean": accuracy(model, data.test_x, data.test_y),
        "under FGSM": accuracy(model, data.test_x, data.test_y, fgsm),
        "under evaluate": percent(strong.robust_accuracy),
    }
    return {name: round(100 - value, 2) for name, value in accuracies.items()} | {"warnings": strong.warnings}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    data = load_mnist(options.data).flat().to(default_device())
    runs = Runs(options.results, "goodfellow", __file__)
    for training in PAPER:
        runs.measure(run, data, training=training, steps=options.steps, seed=0)
    table = runs.frame().set_index("training").assign(**{"paper, under FGSM": lambda t: t.index.map(PAPER)})
    print_table(
        "Test error, %", table[["steps", "clean", "under FGSM", "paper, under FGSM", "under evaluate"]]
    )
