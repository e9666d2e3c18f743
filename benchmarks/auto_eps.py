"""`eps="auto"` against the best of five fixed radii in hindsight, with a few labels and one plain loop.

The controller's constants were chosen on the training rows of the pairs that are not held out, with other
label draws. This script scores rows that neither that choice nor the training saw.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import avg_pool2d, cross_entropy

import lisse
from benchmarks import datasets
from benchmarks.step_models import Residual, convolution, normalised, perceptron, pooled
from experiments.images import Images, load_fashion_mnist, load_mnist
from experiments.records import Records, create_parser, print_table

SEEDS, IMAGE_COUNT, LABELED_BATCH_SIZE = range(3), 10_000, 32
#: The fixed radii, as multiples of `suggest_eps`. At 0 there is no term.
FACTORS = [0.25, 0.5, 1, 2, 4]
IMAGE_SETS = {"MNIST": load_mnist, "Fashion-MNIST": load_fashion_mnist}
#: All columns of these have one unit, so they are scaled by their range. Others are standardized.
RANGE_SCALED = ("optdigits", "pendigits", "usps", "dna")


class Pair(NamedTuple):
    data: str
    model: str
    loss: type
    is_held_out: bool = False


PAIRS = {
    f"{pair.data}, {pair.model}": pair
    for pair in (
        Pair("optdigits", "MLP", lisse.VATLoss),
        Pair("pendigits", "MLP with batch norm", lisse.FastVATLoss),
        Pair("drybean", "MLP", lisse.VATLoss),
        Pair("spambase", "MLP", lisse.FastVATLoss),
        Pair("MNIST", "MLP with batch norm", lisse.VATLoss),
        Pair("MNIST", "ResNet", lisse.FastVATLoss),
        Pair("usps", "MLP", lisse.FastVATLoss, is_held_out=True),
        Pair("dna", "MLP with batch norm", lisse.VATLoss, is_held_out=True),
        Pair("Fashion-MNIST", "CNN", lisse.VATLoss, is_held_out=True),
    )
}


@cache
def load_data(directory, name):
    """Images are reduced to 14 × 14 pixels."""
    if name in IMAGE_SETS:
        x, y, test_x, test_y = IMAGE_SETS[name](directory)
        return Images(avg_pool2d(x[:IMAGE_COUNT], 2), y[:IMAGE_COUNT], avg_pool2d(test_x, 2), test_y)
    table = datasets.table(name, directory)
    x, y, split = (
        torch.tensor(table.X.to_numpy(float)).float().contiguous(),
        torch.tensor(table.y),
        table.split,
    )
    if name in RANGE_SCALED:
        low, high = x[:split].aminmax(dim=0)
        x = (x - low) / (high - low).where(high > low, 1)
    else:
        x = ((x - x[:split].mean(0)) / x[:split].std(0).clamp_min(1e-9)).asinh()
    return Images(x[:split], y[:split], x[split:], y[split:])


def create_model(name, feature_count, class_count):
    if name == "ResNet":
        return nn.Sequential(*convolution(1, 8), Residual(8, 16, 2), Residual(16, 32, 2), *pooled(32))
    if name == "CNN":
        layers = *convolution(1, 8), nn.MaxPool2d(2), *convolution(8, 16), nn.MaxPool2d(2), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(16 * 3 * 3, class_count))
    activation = normalised if "batch norm" in name else lambda _: [nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *perceptron([feature_count, 128, 128, class_count], activation))


def measure_error(directory, pair, radius, seed):
    """`radius` is "auto" or a multiple of `suggest_eps`."""
    pair = PAIRS[pair]
    x, y, test_x, test_y = load_data(directory, pair.data)
    class_count, suggested = int(y.max()) + 1, lisse.suggest_eps(x)
    steps, batch_size, rate = (500, 128, 0.003) if "MLP" in pair.model else (300, 48, 0.01)
    labels_per_class = 10 if pair.data in IMAGE_SETS else max(5, 30 // class_count)
    torch.manual_seed(seed)
    order = torch.randperm(len(x))
    labeled = torch.cat([order[y[order] == index][:labels_per_class] for index in range(class_count)])
    model = create_model(pair.model, x[0].numel(), class_count)
    loss_fn = pair.loss(eps=radius if radius == "auto" else radius * suggested)
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
        indices = labeled[torch.randint(len(labeled), (LABELED_BATCH_SIZE,))]
        term = loss_fn(model, x[torch.randint(len(x), (batch_size,))]) if radius else 0
        optimizer.zero_grad()
        (cross_entropy(model(x[indices]), y[indices]) + term).backward()
        optimizer.step()
    with torch.no_grad():
        predictions = torch.cat([model.eval()(batch).argmax(1) for batch in test_x.split(500)])
    return {
        "error": round(100 * float((predictions != test_y).float().mean()), 2),
        "final radius": round(loss_fn.diagnostics.length / suggested, 2) if radius else 0,
    }


def print_summary(frame):
    errors = frame.pivot_table("error", "pair", "radius", sort=False)
    best = errors[FACTORS].min(axis=1)
    ratios = errors.div(best, axis=0)
    automatic = frame[frame["radius"] == "auto"].groupby("pair")["final radius"].mean()
    print_table(
        "Test error, %", errors.assign(**{"auto / best": ratios["auto"], "final radius": automatic}), 2
    )
    is_held_out = np.array([PAIRS[name].is_held_out for name in errors.index])
    for title, rows in {"All pairs": ratios, "Held-out pairs": ratios[is_held_out]}.items():
        print(
            f"{title}, geometric mean over the best fixed radius:",
            np.exp(np.log(rows).mean()).round(3).to_dict(),
        )


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    torch.set_flush_denormal(True)
    records = Records(options.results, "auto_eps", __file__, device="cpu")
    for seed in SEEDS:
        for name in PAIRS:
            for radius in (0, *FACTORS, "auto"):
                records.measure(measure_error, options.data, pair=name, radius=radius, seed=seed)
    print_summary(records.frame())
