"""The presets, and the small models and probes that their tests share."""

import pytest
import torch
from torch import nn

import lisse

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # `--device cpu` hides the GPUs
PRESETS = {
    "VAT": lisse.VATLoss,
    "RPT": lisse.RPTLoss,
    "FastVAT": lisse.FastVATLoss,
    "FGM": lisse.FGMLoss,
    "FGSM": lisse.FGSMLoss,
    "PGD": lambda **settings: lisse.PGDLoss(**{"steps": 3, **settings}),
    "TRADES": lambda **settings: lisse.TRADESLoss(**{"steps": 3, **settings}),
    "SMART": lisse.SMARTLoss,
    "FreeLB": lisse.FreeLBLoss,
}


def presets(*names):
    """Run a test once per preset, which it receives as `make`."""
    names = names or tuple(PRESETS)
    return pytest.mark.parametrize("make", [PRESETS[name] for name in names], ids=names)


every_preset = presets()
on_the_sphere = presets("VAT", "RPT", "FastVAT", "FGM")
unsupervised = presets("VAT", "RPT", "FastVAT", "TRADES", "SMART")
supervised = presets("FGM", "FGSM", "PGD", "FreeLB")
searching = presets(*(name for name in PRESETS if name != "RPT"))


@pytest.fixture(autouse=True)
def device():
    """Import this into a test file to seed its tests and to create their tensors on pytest's `--device`."""
    torch.manual_seed(0)
    if DEVICE == "cpu":
        yield DEVICE
    else:
        with torch.device(DEVICE), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield DEVICE


def mlp(*middle, outputs=3):
    return nn.Sequential(nn.Linear(5, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


def problem(*middle, rows=6, dtype=torch.float64):
    """A model, its inputs and their labels."""
    return mlp(*middle).to(dtype), torch.randn(rows, 5).to(dtype), torch.randint(3, (rows,))


class Wrapped(nn.Module):
    """A model whose forward is `function(net, ...)`."""

    def __init__(self, net, function):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, *arguments, **named):
        return self.function(self.net, *arguments, **named)


def seeded(function, *arguments, **named):
    """Call `function` from a fixed random state, so that two calls draw the same start."""
    torch.manual_seed(1)
    return function(*arguments, **named)


def lengths(r):
    return r.double().reshape(len(r), -1).norm(dim=1)


def assert_all(values, expected, tolerance=1e-6):
    torch.testing.assert_close(values, torch.full_like(values, expected), rtol=tolerance, atol=0)


def weight_gradient(model, loss):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    parts = torch.autograd.grad(loss, weights, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def stored_gradient(model):
    """What `.grad` holds, which is then cleared."""
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    model.zero_grad()
    return gradient


def assert_trains(model, loss):
    gradient = weight_gradient(model, loss)
    assert loss > 0 and gradient.isfinite().all() and gradient.any()


def record_inputs(module):
    """A list that receives the first argument of each call of `module`."""
    seen = []
    module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].detach().clone()))
    return seen
