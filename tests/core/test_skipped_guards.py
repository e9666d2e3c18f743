"""On a CPU, the guards against extreme values are skipped if there are none. An accelerator runs them all."""

import math

import pytest
import torch
from loss_cases import every_preset, problem, seeded, weight_gradient
from torch import nn
from torch.nn.functional import normalize
from torch.testing import assert_close

import lisse
from lisse.core import heads, precision


@pytest.fixture(autouse=True)
def seed_generator():
    torch.manual_seed(0)


@every_preset
@pytest.mark.parametrize("head", [None, lisse.Bernoulli()], ids=["classes", "labels"])
@pytest.mark.parametrize("weight", [None, torch.arange(6.0)], ids=["unweighted", "weighted"])
def test_the_guards_change_no_result_on_ordinary_values(make, head, weight, monkeypatch):
    model, x, y = problem(nn.BatchNorm1d(8))
    target, loss_fn = y if head is None else torch.rand(6, 3), make(eps=0.5, head=head)

    def compute_results():
        term = seeded(loss_fn, model, x, target, weight=weight)
        r = seeded(loss_fn.perturbation, model, x, target, weight=weight)
        return term, weight_gradient(model, term), r, loss_fn.diagnostics.zero_directions

    actual = compute_results()
    for module in (heads, precision):
        monkeypatch.setattr(module, "is_known_within", lambda *_: False)
    assert_close(actual, compute_results())


@pytest.mark.parametrize("margin", [0, 8, 15, 17, 25, 33, 36, 60, 86, 100, 500])
def test_the_divergence_gradient_keeps_its_direction_at_any_saturation(margin):
    clean = torch.randn(50, 4) + torch.tensor([margin, 0, 0, 0])
    scores = clean + torch.randn(50, 4)
    actual = lisse.Categorical().compute_divergence_gradient(scores, clean, symmetric=False).direction
    others = (scores.double().softmax(1) - clean.double().softmax(1))[:, 1:] * math.exp(margin)
    expected = torch.cat([-others.sum(1, keepdim=True), others], 1)
    assert_close(normalize(actual.double(), eps=0), normalize(expected), rtol=0, atol=1e-4)


@pytest.mark.parametrize("extreme", [0.0, 1e-40, 1e-22, 1e20, 1e37, math.inf, math.nan])
def test_one_extreme_gradient_leaves_every_row_at_eps(extreme):
    def model(x):
        if x.requires_grad:
            x.register_hook(lambda gradient: gradient * torch.tensor([[1], [extreme], [1]]))
        return x * 1

    r = lisse.FastVATLoss(eps=0.5).perturbation(model, torch.randn(3, 4))
    assert_close(r.norm(dim=1), torch.full((3,), 0.5))


@pytest.mark.parametrize("lowest", [-math.inf, torch.finfo(torch.float32).min])
def test_fast_vat_never_targets_a_class_that_is_ruled_out(lowest):
    offset = torch.tensor([9, lowest, 0, lowest])
    r = lisse.FastVATLoss(eps=2**0.5).perturbation(lambda x: x + offset, torch.rand(100, 4))
    assert_close(r, torch.tensor([-1.0, 0, 1, 0]).expand(100, 4))
