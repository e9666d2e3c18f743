"""What the experiments on robustness share: one small network, and the test rows that are attacked."""

import torch
from torch import nn

PIXELS = (0, 1)


def small_cnn():
    """1.2 MFLOP an image. The first two layers are a 6×6 convolution of stride 2, in a faster form."""
    return nn.Sequential(
        *(nn.PixelUnshuffle(2), nn.Conv2d(4, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(1024, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(memory_format=torch.channels_last)


def ramp(progress, until):
    """The share of eps to train with. At the full radius from the start, a network may learn nothing."""
    return min(1, 0.02 + progress / until)


def attacked_rows(data, count):
    """Always the same rows, drawn at random: MNIST's first test images are harder than its last."""
    rows = torch.randperm(len(data.test_y), generator=torch.Generator().manual_seed(0))[:count]
    return data.test_x[rows], data.test_y[rows]
