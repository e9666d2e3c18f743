"""The VAT paper's networks, and those of the timed CIFAR-10 recipes."""

from itertools import pairwise

import torch
from torch import nn

from lisse.geometry import compute_principal_components

PAPER_SIZES = (784, 1200, 600, 300, 150, 10)


class GaussianNoise(nn.Module):
    def __init__(self, deviation):
        super().__init__()
        self.deviation = deviation

    def forward(self, x):
        return x.add(torch.randn_like(x), alpha=self.deviation) if self.training and self.deviation else x


def perceptron(sizes=PAPER_SIZES, noise=0.0):
    """Batch norm on every layer and on the logits. The noise comes after each hidden layer's ReLU."""
    layers = []
    for before, after in pairwise(sizes):
        layers += [
            nn.Linear(before, after, bias=False),
            nn.BatchNorm1d(after),
            nn.ReLU(),
            GaussianNoise(noise),
        ]
    return nn.Sequential(*layers[:-2])


def convolution(before, after, size=3, padding="same", stride=1):
    layer = nn.Conv2d(before, after, size, stride, padding, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.LeakyReLU(0.1))


def conv_large(normalize_logits=False):
    def block(before, after):
        stack = convolution(before, after), convolution(after, after), convolution(after, after)
        return *stack, nn.MaxPool2d(2), nn.Dropout(0.5)

    top = convolution(256, 512, padding=0), convolution(512, 256, 1), convolution(256, 128, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10), *[nn.BatchNorm1d(10)] * normalize_logits
    return nn.Sequential(*block(3, 128), *block(128, 256), *top, *head)


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class Standardize(nn.Module):
    def forward(self, pixels):
        return (pixels - 0.5) * 4


def create_normalized_convolution(in_channels, out_channels, size=3, stride=1):
    layer = nn.Conv2d(in_channels, out_channels, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels))


def create_resnet18():
    """For 32 × 32 pixels in [0, 1], with SiLU activations."""
    layers = [Standardize(), create_normalized_convolution(3, 64), nn.SiLU()]
    for before, after in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = after // before
        first = create_normalized_convolution(before, after, stride=stride)
        body = nn.Sequential(first, nn.SiLU(), create_normalized_convolution(after, after))
        shortcut = create_normalized_convolution(before, after, 1, stride) if stride > 1 else None
        layers += [Residual(body, shortcut), nn.SiLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def create_patch_whitening(images, floor=3e-5):
    """Return a frozen convolution that whitens 2 × 2 patches. It gives each component with both signs."""
    patches = images.unfold(2, 2, 2).unfold(3, 2, 2).movedim(1, 3).reshape(-1, 12)
    variances, axes = compute_principal_components(patches, 12)
    matrix = (axes * (variances + floor).rsqrt()).T
    matrix = torch.cat([matrix, -matrix])
    layer = nn.Conv2d(3, len(matrix), 2, device=images.device).requires_grad_(False)
    layer.weight.copy_(matrix.view_as(layer.weight))
    layer.bias.copy_(-matrix @ patches.mean(0))
    return layer.to(memory_format=torch.channels_last)


def create_pooling_network(in_channels, widths):
    """One block per width. Each pools after its first convolution, so most layers run on few pixels."""
    layers = [nn.GELU()]
    for before, after in pairwise([in_channels, *widths]):
        first, norm = create_normalized_convolution(before, after)
        body = [layer for _ in range(2) for layer in (create_normalized_convolution(after, after), nn.GELU())]
        layers += [first, nn.MaxPool2d(2), norm, nn.GELU(), Residual(nn.Sequential(*body))]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10))
