"""A small network and its data, which every kind of loop is tried with."""

import pytest
import torch
from loss_cases import DEVICE, PRESETS
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

SITES = {"input": lisse.Input(), "layer": lisse.Layer("stem")}

every_preset = pytest.mark.parametrize("preset", PRESETS)
on_device = pytest.mark.parametrize("device", [DEVICE])


def make_loss(preset, **settings):
    if preset.startswith("AWP-"):
        return lisse.AWPLoss(gamma=0.05, inner=make_loss(preset.removeprefix("AWP-"), **settings))
    return PRESETS[preset](**{"eps": 0.5, **settings})


class Net(nn.Module):
    """`through(block, h)` runs the middle block, so that a test can checkpoint it."""

    def __init__(self, *extra_layers, through=nn.Module.__call__):
        super().__init__()
        self.stem = nn.Linear(6, 8)
        self.block = nn.Sequential(nn.Linear(8, 8), *extra_layers, nn.Tanh())
        self.out = nn.Linear(8, 3)
        self.through = through

    def forward(self, x):
        return self.out(self.through(self.block, self.stem(x)))


def make_net(device=None, dtype=torch.float64, *, noisy=True, kind=Net, **options):
    """The same weights every time. A noisy one has batch norm and dropout."""
    torch.manual_seed(0)
    with torch.device("cpu"):
        layers = (nn.BatchNorm1d(8), nn.Dropout(0.25)) if noisy else ()
        net = kind(*layers, **options)
    return net.to(device or torch.get_default_device(), dtype)


def make_batch(seed=0, device=None, dtype=torch.float64, rows=8):
    generator, device = torch.Generator().manual_seed(seed), device or torch.get_default_device()
    with torch.device("cpu"):
        x, y = torch.randn(rows, 6, generator=generator), torch.randint(3, (rows,), generator=generator)
    return x.to(device, dtype), y.to(device)


def usual(model, loss_fn, x, y, backward=torch.Tensor.backward):
    backward(cross_entropy(model(x), y) + loss_fn(model, x, y))


def term_first(model, loss_fn, x, y, backward=torch.Tensor.backward):
    backward(loss_fn(model, x, y) + cross_entropy(model(x), y))


def term_alone(model, loss_fn, x, y, backward=torch.Tensor.backward):
    backward(loss_fn(model, x, y))


def reusing_clean(model, loss_fn, x, y, backward=torch.Tensor.backward):
    clean = model(x := x.clone().requires_grad_())
    backward(cross_entropy(clean, y) + loss_fn(model, x, y, clean=clean))


def accumulating(model, loss_fn, x, y, backward=torch.Tensor.backward):
    loss_fn.accumulate(model, x, y, backward=backward)


STEPS = {step.__name__: step for step in (usual, term_first, term_alone, reusing_clean, accumulating)}


def flat_gradient(model):
    gradients = (weight.grad for weight in model.parameters() if weight.grad is not None)
    return torch.cat([gradient.flatten() for gradient in gradients])


def gradient_after(step, model, loss_fn, batch, **options):
    model.zero_grad()
    torch.manual_seed(1)
    step(model, loss_fn, *batch, **options)
    return flat_gradient(model)
