"""The VAT paper's 2-D figure: 4 labels per class, 1,000 unlabeled points, 50 hidden units, 1,000 updates.

Writes docs/pictures/two-moons.png and .gif, and prints each method's accuracy for five seeds.
"""

import time

import torch
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from torch import nn
from torch.nn.functional import cross_entropy

import lisse
from experiments.records import Records, create_parser, print_table
from lisse.training.loop import train
from reproductions.runs import PICTURES

EPS, UPDATES, EVERY = 0.3, 1000, 25
METHODS = {"No regulariser": None, "RPT": lisse.RPTLoss(eps=EPS), "VAT": lisse.VATLoss(eps=EPS)}


def moons(seed):
    x, y = map(torch.tensor, make_moons(1008, noise=0.06, random_state=seed))
    labeled = torch.cat([(y == c).nonzero()[:4, 0] for c in (0, 1)])
    return ((x - x.mean(0)) / x.std(0)).float(), y, labeled


def run(term, seed):
    """Each point's probability of class 1 and its LDS, before training and after every 25 updates."""
    x, y, labeled = moons(seed)
    torch.manual_seed(seed)
    model, frames = nn.Sequential(nn.Linear(2, 50), nn.ReLU(), nn.Linear(50, 2)), []
    smoothness = lisse.VATLoss(eps=EPS, reduction="none", generator=torch.Generator().manual_seed(seed))

    @torch.no_grad()
    def look():
        frames.append((model(x).softmax(1)[:, 1], smoothness(model, x)))

    def objective(model, progress):
        if round(progress * UPDATES) % EVERY == 0:
            look()
        return {"labels": cross_entropy(model(x[labeled]), y[labeled])} | (
            {"LDS": term(model, x)} if term else {}
        )

    train(model, objective, steps=UPDATES, learning_rate=0.03, seed=seed)
    look()
    return frames


def draw(figure, runs, shown):
    """A row for each method; for each frame in `shown` its predictions, and then for each its LDS."""
    x, y, labeled = moons(0)
    figure.clear()
    grid = figure.subplots(len(runs), 2 * len(shown), subplot_kw={"xticks": [], "yticks": []})
    kinds = [("Prediction", "coolwarm", 1), ("LDS", "viridis", 0.5)]
    for row, (name, frames) in zip(grid, runs.items(), strict=True):
        row[0].set_ylabel(name)
        for place, axes in enumerate(row):
            kind, frame = place // len(shown), shown[place % len(shown)]
            title, colours, top = kinds[kind]
            axes.scatter(*x.T, c=frames[frame][kind], s=3, cmap=colours, vmin=0, vmax=top)
            axes.scatter(*x[labeled].T, c=y[labeled], s=32, cmap="coolwarm", edgecolors="black")
            axes.set_title(f"{title}, update {frame * EVERY:,}" if axes in grid[0] else "", fontsize=9)


def measure(method, eps, steps, seed):
    start = time.process_time()
    right = (run(METHODS[method], seed)[-1][0] > 0.5) == moons(seed)[1]
    seconds = round(time.process_time() - start, 1)
    return {"accuracy": round(100 * right.double().mean().item(), 1), "cpu_seconds": seconds}


if __name__ == "__main__":
    records = Records(
        create_parser(__doc__, __file__).parse_args().results, "two_moons", __file__, device="cpu"
    )
    for method in METHODS:
        for seed in range(5):
            records.measure(measure, method=method, eps=EPS, steps=UPDATES, seed=seed)
    print_table("Accuracy, %, by seed", records.frame().pivot_table("accuracy", "method", "seed", sort=False))
    first = {name: run(term, 0) for name, term in METHODS.items()}
    draw(figure := Figure((11, 4.4), layout="constrained"), first, [1, 4, UPDATES // EVERY])
    figure.savefig(PICTURES / "two-moons.png", dpi=90)
    figure = Figure((4.4, 4.8), layout="constrained")
    film = FuncAnimation(figure, lambda frame: draw(figure, first, [frame]), UPDATES // EVERY + 1)
    film.save(PICTURES / "two-moons.gif", writer="pillow", fps=6, dpi=75)
