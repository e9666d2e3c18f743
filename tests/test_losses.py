"""Each method against a slow, plain float64 reference that shares no code with the engine."""

import pytest
import torch
from loss_cases import (
    assert_all,
    device,  # noqa: F401
    every_preset,
    lengths,
    presets,
    problem,
    record_inputs,
    seeded,
    weight_gradient,
)
from scipy import stats
from torch import nn
from torch.nn.functional import cross_entropy, one_hot
from torch.testing import assert_close

import lisse

EPS = 0.4


def kl(p, q):
    return (p.softmax(1) * (p.log_softmax(1) - q.log_softmax(1))).sum(1).mean()


def unit(vectors):
    return vectors / vectors.norm(dim=1, keepdim=True)


def slope(function, r):
    r = r.clone().requires_grad_()
    return torch.autograd.grad(function(r), r)[0]


def plain_term(loss_fn, model, x, y):
    """The method's term as a function of r."""
    return {
        "VATLoss": lambda r: kl(model(x).detach(), model(x + r)),
        "RPTLoss": lambda r: kl(model(x).detach(), model(x + r)),
        "FastVATLoss": lambda r: kl(model(x).detach(), model(x + r)),
        "TRADESLoss": lambda r: kl(model(x), model(x + r)),
        "SMARTLoss": lambda r: kl(model(x), model(x + r)) + kl(model(x + r), model(x)),
    }.get(type(loss_fn).__name__, lambda r: cross_entropy(model(x + r), y))


def plain_ascent(term, start, moves, step_size, norm, room):
    path = [start]
    for _ in range(moves):
        gradient = slope(term, path[-1])
        if norm == "linf":
            r = (path[-1] + step_size * gradient.sign()).clamp(-EPS, EPS)
        else:
            r = path[-1] + step_size * unit(gradient)
            r = r * (EPS / r.norm(dim=1, keepdim=True)).clamp_max(1)
        path.append(r.clamp(*room))
    return path


def test_vat_converges_to_the_top_eigenvector_of_the_dense_hessian():
    model, x, _ = problem()
    tops = []
    for row in x.split(1):
        hessian = torch.autograd.functional.hessian(
            lambda r, row=row: kl(model(row).detach(), model(row + r)), torch.zeros_like(row[0])
        )
        tops.append(torch.linalg.eigh(hessian).eigenvectors[:, -1])
    errors = []
    for ip in (0, 1, 4, 80):
        d = seeded(lisse.VATLoss(eps=1.0, xi=1e-6, ip=ip).perturbation, model, x)
        errors.append(float((1 - (d * torch.stack(tops)).sum(1).abs()).mean()))
    assert errors == sorted(errors, reverse=True) and errors[-1] < 1e-9


@pytest.mark.parametrize("ip", [1, 3])
def test_the_familiar_vat_call_is_the_power_iteration(ip):
    model, x, _ = problem()
    loss_fn = lisse.VATLoss(xi=10.0, eps=1.0, ip=ip)
    seen = record_inputs(model)
    loss = loss_fn(model, x)
    term, d = plain_term(loss_fn, model, x, None), (seen[1] - x) / 10
    assert_all(lengths(d), 1)
    for _ in range(ip):
        d = unit(slope(term, 10 * d))
    assert_close(loss, term(d))


def test_rpt_is_uniform_on_the_sphere():
    r = lisse.RPTLoss(eps=2.0).perturbation(nn.Linear(3, 2), torch.zeros(20_000, 3))
    assert_all(lengths(r), 2)
    # Archimedes: on a sphere in three dimensions, the height along any axis is uniform.
    for axis in torch.cat([torch.eye(3), unit(torch.randn(3, 3))]):
        assert stats.kstest((r @ axis).cpu(), stats.uniform(-2, 4).cdf).pvalue > 1e-3


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_pgd_starts_uniformly_in_the_ball(norm):
    model, x = nn.Linear(3, 2), torch.zeros(20_000, 3)
    seen = record_inputs(model)
    lisse.PGDLoss(eps=2.0, norm=norm, steps=1)(model, x, x[:, 0].long())
    radius = (seen[0].norm(dim=1) if norm == "l2" else seen[0].abs().amax(1)) / 2
    assert stats.kstest((radius**3).cpu(), "uniform").pvalue > 1e-3
    assert seen[0].mean(0).abs().max() < 0.04


@pytest.mark.parametrize(("make", "direction"), [(lisse.FGSMLoss, torch.sign), (lisse.FGMLoss, unit)])
def test_one_step_has_the_closed_form_on_a_linear_model(make, direction):
    _, x, y = problem()
    model = nn.Linear(5, 3).double()
    gradient = (model(x).softmax(1) - one_hot(y, 3)) @ model.weight
    assert_close(make(eps=EPS).perturbation(model, x, y), EPS * direction(gradient))


@presets("FGM", "FGSM", "PGD")
def test_the_worst_case_of_a_linear_logit_is_reached(make):
    _, x, y = problem()
    model, y, loss_fn = nn.Linear(5, 1).double(), y % 2, make(eps=EPS, head=lisse.Bernoulli())
    dual_norm = model.weight.norm(p=1 if loss_fn.norm == "linf" else 2)
    margin = (2 * y - 1) * model(x)[:, 0] - EPS * dual_norm
    assert_close(loss_fn(model, x, y), (-margin).exp().log1p().mean())


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("step_size", [None, 0.07])
@pytest.mark.parametrize("norm", ["l2", "linf"])
@presets("PGD", "TRADES", "SMART", "FreeLB")
def test_ascent_equals_a_hand_written_loop(make, norm, step_size, bounded):
    model, x, y = problem()
    x, limit = x.clamp(-1, 1), 1 if bounded else torch.inf
    loss_fn = make(eps=EPS, norm=norm, steps=4, step_size=step_size, bounds=(-1, 1) if bounded else None)
    seen = record_inputs(model)
    loss = seeded(loss_fn, model, x, y)
    is_freelb, term = isinstance(loss_fn, lisse.FreeLBLoss), plain_term(loss_fn, model, x, y)
    moves = 3 if is_freelb else 4
    start = seen[-1 - moves] - x
    path = plain_ascent(term, start, moves, step_size or 2.5 * EPS / moves, norm, (-limit - x, limit - x))
    expected = sum(map(term, path)) / 4 if is_freelb else term(path[-1])
    assert_close(seeded(loss_fn.perturbation, model, x, y), path[-1])
    assert_close(loss, expected)
    assert_close(weight_gradient(model, loss), weight_gradient(model, expected))


@every_preset
def test_value_and_weight_gradient_equal_the_plain_term(make):
    model, x, y = problem()
    loss_fn, seen = make(eps=EPS), record_inputs(model)
    loss = loss_fn(model, x, y)
    points = seen[-3:] if isinstance(loss_fn, lisse.FreeLBLoss) else seen[-1:]
    expected = sum(plain_term(loss_fn, model, x, y)(point - x) for point in points) / len(points)
    assert_close(loss, expected)
    assert_close(weight_gradient(model, loss), weight_gradient(model, expected))


@pytest.mark.parametrize("reuse", [False, True])
def test_fast_vat_steps_toward_a_uniformly_drawn_rival(reuse):
    model, x, _ = problem(rows=1)
    top = model(x).argmax()
    jacobian = torch.autograd.functional.jacobian(model, x[0])
    candidates = EPS * unit((jacobian - jacobian[top])[torch.arange(3) != top])
    x = x.repeat(2000, 1).requires_grad_(reuse)
    r = lisse.FastVATLoss(eps=EPS).perturbation(model, x, clean=model(x) if reuse else None)
    distance, rival = (r[:, None] - candidates).norm(dim=2).min(1)
    assert distance.max() < 1e-12 and abs(rival.double().mean() - 0.5) < 0.04


def test_fast_vat_pushes_each_bernoulli_logit_toward_zero():
    model, x, _ = problem()
    r = lisse.FastVATLoss(eps=EPS, head=lisse.Bernoulli()).perturbation(model, x)
    assert_close(r, EPS * unit(slope(lambda r: -model(x + r).abs().sum(), torch.zeros_like(x))))


def test_fast_vat_follows_a_random_mix_of_a_gaussian_jacobians_rows():
    model, x = nn.Linear(5, 2).double(), torch.randn(4000, 5).double()
    r = lisse.FastVATLoss(eps=EPS, head=lisse.Gaussian()).perturbation(model, x)
    u = r @ model.weight.detach().pinverse()
    assert_close(u @ model.weight, r)
    angle = torch.atan2(*u.T).cpu()
    assert stats.kstest(angle, stats.uniform(-torch.pi, 2 * torch.pi).cdf).pvalue > 1e-3
