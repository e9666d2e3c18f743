import pytest
import torch
from loss_cases import device  # noqa: F401
from torch.distributions import MultivariateNormal
from torch.nn import functional

import lisse
from lisse.training.tangents import Tangents, TangentScales, TangentVATLoss, learn_tangents


@torch.no_grad()
@pytest.mark.parametrize("scales", [TangentScales(), TangentScales(row=3, difference=0.2)])
def test_negative_log_likelihood_equals_that_of_a_gaussian(scales):
    tangents, (a, b) = Tangents(6, 2, scales), torch.randn(2, 5, 6)
    tangents.affine.weight.normal_()
    axes = tangents((a + b) / 2)
    gaussian = MultivariateNormal(
        torch.zeros(6), axes.mT @ axes + (2 * tangents.log_noise).exp() * torch.eye(6)
    )
    expected = -gaussian.log_prob((a - b) / scales.difference) - 3 * torch.tensor(2 * torch.pi).log()
    torch.testing.assert_close(tangents.compute_negative_log_likelihood(a, b), expected, rtol=1e-3, atol=1e-3)


@torch.no_grad()
def test_step_maximizes_the_inner_product_with_the_gradient():
    tangents, (x, gradient) = Tangents(6, 2, TangentScales(difference=5)), torch.randn(2, 9, 6)
    angle = torch.linspace(0, 2 * torch.pi, 2000)
    steps = 5 * torch.stack([angle.cos(), angle.sin()], 1) @ tangents(x)
    expected = (steps @ gradient[..., None]).amax((1, 2))
    torch.testing.assert_close((tangents.compute_step(x, gradient) * gradient).sum(1), expected)
    assert not tangents.compute_step(x, 0 * gradient).any()


def test_the_tangent_of_a_circle_is_learned():
    angle = torch.rand(150) * 2 * torch.pi
    x = 9 * functional.pad(torch.stack([angle.cos(), angle.sin()], 1), (0, 2))
    expected = functional.pad(torch.stack([-angle.sin(), angle.cos()], 1), (0, 2))
    tangents, neighbors = Tangents(4, 1, TangentScales()), torch.cdist(x, x).argsort(1)[:, 1:6]
    learn_tangents(tangents, x, neighbors, steps=150, learning_rate=0.004, seed=0)
    assert functional.cosine_similarity(tangents.compute_step(x, expected), expected).mean() > 0.98


@pytest.mark.parametrize("max_tangent_step", [0.0, 0.05, 100.0])
def test_tangent_vat_equals_the_closed_form_for_a_linear_model(max_tangent_step):
    model, x = torch.nn.Linear(6, 2).double(), torch.randn(9, 6).double()
    tangents = Tangents(6, 2, TangentScales(row=2, difference=3)).double()
    torch.nn.init.normal_(tangents.affine.weight, std=0.3)
    loss = TangentVATLoss(
        eps=0.4, tangents=tangents, tangent_step_size=0.7, max_tangent_step=max_tangent_step
    )

    with torch.no_grad():
        clean = model(x)
        predicted = clean.argmax(1)
        direction = functional.normalize(model.weight[1 - predicted] - model.weight[predicted])
        axes = tangents(x)
        coefficients = functional.normalize(torch.einsum("rtf,rf->rt", axes, direction))
        step = 0.7 * 3 * torch.einsum("rt,rtf->rf", coefficients, axes)
        step *= (max_tangent_step / step.norm(dim=1, keepdim=True)).clamp_max(1)
        perturbation = 0.4 * direction + step
    log_q = model(x + perturbation).log_softmax(1)
    expected = functional.kl_div(log_q, clean.softmax(1), reduction="batchmean")

    torch.testing.assert_close(loss.perturbation(model, x), perturbation, atol=1e-6, rtol=1e-5)
    actual = loss(model, x)
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-5)
    actual.backward()
    torch.testing.assert_close(
        model.weight.grad, torch.autograd.grad(expected, model.weight)[0], atol=1e-6, rtol=1e-5
    )
    assert all(parameter.grad is None for parameter in tangents.parameters())


def test_tangent_vat_with_step_size_zero_equals_fast_vat():
    model, x = torch.nn.Linear(6, 4), torch.randn(9, 6)
    tangents = Tangents(6, 2, TangentScales())
    torch.manual_seed(1)
    actual = TangentVATLoss(eps=0.4, tangents=tangents, tangent_step_size=0, max_tangent_step=1)(model, x)
    torch.manual_seed(1)
    torch.testing.assert_close(actual, lisse.FastVATLoss(eps=0.4)(model, x))
