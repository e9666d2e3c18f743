"""How long Madry's MNIST recipe would take here: 50 of its 100,000 steps, with torchattacks' PGD-40."""

import time

import torch
import torchattacks
from torch import nn
from torch.nn.functional import cross_entropy

from experiments.images import load_mnist
from experiments.records import Records, create_parser, print_table
from lisse.training.loop import default_device

FULL_LENGTH, TIMED, BATCH = 100_000, 50, 50


def extrapolate(data, steps):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(64 * 7 * 7, 1024), nn.ReLU(), nn.Linear(1024, 10)),
    ).to(data.x.device, memory_format=torch.channels_last)
    attack, optimizer = torchattacks.PGD(model, 0.3, 0.01, 40), torch.optim.Adam(model.parameters(), 1e-4)
    times = []
    for x, y in zip(data.x.split(BATCH)[: steps + 1], data.y.split(BATCH), strict=False):
        loss = cross_entropy(model(attack(x, y)), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()  # which waits for the device
        times.append(time.perf_counter())  # the first step only warms up
    seconds = (times[-1] - times[0]) / steps
    return {"seconds a step": round(seconds, 3), "hours in all": round(seconds * FULL_LENGTH / 3600, 1)}


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "madry_time", __file__)
    records.measure(extrapolate, load_mnist(options.data).to(default_device()), steps=TIMED)
    print_table("Madry's recipe", records.frame().set_index("steps"), 2)
