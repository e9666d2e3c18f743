"""CIFAR-10 with 4,000 labels on a CPU: VAT, the same recipe at eps 0 and supervised training, in equal time.

It trains a small network on ZCA-whitened images with the objective of `reproductions.consistency`.
"""

from time import process_time

import torch
from torch import nn

from experiments.images import load_cifar10
from experiments.records import Records, create_parser, print_table
from lisse.training.schedules import linear_decay
from reproductions import consistency
from reproductions.colour import augment_whitened, whitened
from reproductions.muon import Muon
from reproductions.networks import convolution
from reproductions.runs import error

BATCH_SIZES = {"supervised": (48, 0), "eps 0": (32, 96), "VAT": (32, 96)}


def create_network():
    def create_block(before, after, size=3, stride=1):  # pooling first leaves the norm a quarter of the work
        layer = nn.Conv2d(before, after, size, stride, 1, bias=False)
        return layer, nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU(inplace=True)

    top = convolution(96, 96, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 10)
    return nn.Sequential(*create_block(3, 24, 4, 2), *create_block(24, 48), *create_block(48, 96), *top)


def train_for_cpu_seconds(model, objective, rate, seconds):
    """Return the step count. Progress is the elapsed CPU time, as a short run mispredicts a long one's."""
    optimizer, schedule = Muon(model.parameters()), linear_decay(0.2)
    start, step_count = process_time(), 0
    while (progress := (process_time() - start) / seconds) < 1:
        optimizer.zero_grad()
        sum(objective(model, progress).values()).backward()
        optimizer.step(rate * schedule(progress))
        step_count += 1
    return step_count


def run(data, method, eps, rate, seconds, seed=0):
    torch.manual_seed(seed)
    model = create_network().to(memory_format=torch.channels_last)
    views = {"weak_view": nn.Identity(), "strong_view": augment_whitened}
    objective = consistency.create_objective(
        data, **views, batch_sizes=BATCH_SIZES[method], eps=eps if method == "VAT" else 0.0, seed=seed
    )
    step_count = train_for_cpu_seconds(model, objective, rate, seconds)
    torch.optim.swa_utils.update_bn(data.x[:5000].split(500), model)
    return {"error": error(model.eval(), data), "steps": step_count}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--eps", type=float, default=0.3, help="of the method VAT")
    parser.add_argument("--rate", type=float, default=0.05)
    parser.add_argument("--seconds", type=float, default=480, help="of CPU time, for each method and seed")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--trials", action="store_true", help="score on held-out training rows")
    options = parser.parse_args()
    data = load_cifar10(options.data)
    data = whitened(data.split_validation(5000) if options.trials else data, floor=0.01)
    data = data._replace(x=data.x.contiguous(memory_format=torch.channels_last))
    records = Records(options.results, "cifar_small" + "_trials" * options.trials, __file__, device="cpu")
    key = {"eps": options.eps, "rate": options.rate, "seconds": options.seconds}
    for seed in options.seeds:
        for method in BATCH_SIZES:
            records.measure(run, data, method=method, **key, seed=seed)
    print_table("Error, %", records.frame().set_index("method"), 2)
