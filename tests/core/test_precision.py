"""A fixed `xi` in each working precision, against the power iteration in float64."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from loss_cases import DEVICE, assert_all, device, lengths, record_inputs  # noqa: F401
from torch import nn
from torch.nn.functional import cosine_similarity, kl_div, normalize

import lisse
from lisse.core.precision import get_machine_epsilon

CONTEXTS = {
    "float32": nullcontext,
    "float16": lambda: torch.autocast(DEVICE, torch.float16),
    "bfloat16": lambda: torch.autocast(DEVICE, torch.bfloat16),
}


def create_problem():
    return nn.Sequential(nn.Linear(100, 64), nn.Tanh(), nn.Linear(64, 10, bias=False)), torch.rand(64, 100)


@pytest.mark.parametrize("context", CONTEXTS.values(), ids=CONTEXTS)
@pytest.mark.parametrize("unit", [1.0, 255.0])
def test_a_tiny_xi_gives_the_float64_direction(context, unit):
    model, x = create_problem()
    model[0].weight.data /= unit
    x, exact_model, generator = x * unit, copy.deepcopy(model).double(), torch.Generator(DEVICE)
    with context():
        actual = lisse.VATLoss(eps=1.0, xi=1e-8, generator=generator.manual_seed(0)).perturbation(model, x)

    start = normalize(torch.randn(x.shape, generator=generator.manual_seed(0)).double()).requires_grad_()
    log_q = exact_model(x + 1e-6 * unit * start).log_softmax(1)
    kl_div(log_q, exact_model(x.double()).softmax(1).detach(), reduction="sum").backward()
    assert cosine_similarity(actual.double(), start.grad, eps=0).median() > 0.98


@pytest.mark.parametrize(
    ("dtype", "xi"), [(torch.float64, 1e-6), (torch.float32, 0.01), (torch.bfloat16, 2.0)]
)
def test_a_representable_xi_is_kept(dtype, xi):
    model, x = (part.to(dtype) for part in create_problem())
    seen = record_inputs(model)
    lisse.VATLoss(eps=1.0, xi=xi)(model, x)
    assert_all(lengths(seen[1] - x), xi, 0.01)


@pytest.mark.parametrize(
    ("matmul", "convolution", "layers", "dtype", "expected"),
    [
        ("ieee", "tf32", [nn.Linear(1, 1)], torch.float32, 2**-23),
        ("ieee", "tf32", [nn.Conv2d(1, 1, 1)], torch.float32, 2**-10),
        ("ieee", "ieee", [nn.Conv2d(1, 1, 1)], torch.float32, 2**-23),
        ("ieee", "tf32", [], torch.float32, 2**-10),
        ("tf32", "ieee", [nn.Linear(1, 1)], torch.float32, 2**-10),
        ("tf32", "tf32", [nn.Conv2d(1, 1, 1).double()], torch.float64, 2**-52),
        ("ieee", "ieee", [nn.Linear(1, 1).bfloat16()], torch.float32, 2**-7),
    ],
)
def test_tf32_counts_where_a_layer_may_use_it(matmul, convolution, layers, dtype, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision=matmul))
    monkeypatch.setattr(torch.backends.cudnn, "conv", SimpleNamespace(fp32_precision=convolution))
    assert get_machine_epsilon(layers, dtype, torch.device("cuda")) == expected
