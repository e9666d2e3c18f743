import pytest
import torch
from loss_cases import device  # noqa: F401
from torch import distributions
from torch.testing import assert_close

import lisse


def assert_same_with_gradient(actual, expected, logits):
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, logits), torch.autograd.grad(expected, logits))


@pytest.mark.parametrize(
    ("head", "distribution"),
    [(None, distributions.Categorical), (lisse.Bernoulli(), distributions.Bernoulli)],
)
def test_entropy_equals_that_of_the_distribution(head, distribution):
    logits = torch.randn(6, 3).double().requires_grad_()
    actual = lisse.entropy(logits, head=head, weight=torch.arange(6) < 4)
    assert_same_with_gradient(actual, distribution(logits=logits[:4]).entropy().mean(), logits)


@pytest.mark.parametrize("prior", [None, [10, 0, 30], [0.1, 0.2, 0.7]])
def test_class_balance_is_the_divergence_from_the_prior_to_the_mean_prediction(prior):
    logits, weight = torch.randn(2, 3, 4).double().requires_grad_(), torch.rand(2, 4).double()
    mean = (logits.softmax(1) * weight[:, None]).sum((0, 2))
    proportions = torch.tensor(prior or [1, 1, 1], dtype=torch.float64)
    expected = distributions.kl_divergence(
        distributions.Categorical(proportions), distributions.Categorical(mean)
    )
    actual = lisse.class_balance(logits, prior, head=lisse.Categorical(dim=1), weight=weight)
    assert_same_with_gradient(actual, expected, logits)


@pytest.mark.parametrize("term", [lisse.entropy, lisse.class_balance])
def test_saturation_empty_batches_and_zero_weights_stay_finite(term):
    logits = torch.tensor([[500, 0, -torch.inf], [0, 1, 2]], dtype=torch.bfloat16, requires_grad=True)
    assert term(logits).dtype == torch.float32
    assert torch.autograd.grad(term(logits), logits)[0].isfinite().all()
    for actual in (term(logits[:0]), term(logits, weight=torch.zeros(2))):
        assert actual == 0 and not torch.autograd.grad(actual, logits)[0].any()
    with pytest.raises(ValueError, match="class probabilities"):
        term(logits, head=lisse.Gaussian())


@pytest.mark.parametrize("prior", [[1, 1], [0, 0, 0], [1, -1, 1], [1, 1, torch.inf]])
def test_a_bad_prior_is_rejected(prior):
    with pytest.raises(ValueError, match="prior"):
        lisse.class_balance(torch.zeros(2, 3), torch.tensor(prior, device="cpu"))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("prior_shape", [(4, 3), (2, 4, 3)])
def test_class_balance_with_a_prior_per_position_is_the_mean_divergence(prior_shape, is_weighted):
    logits = torch.randn(7, 2, 4, 3).double().requires_grad_()
    prior, weight = 10 * torch.rand(prior_shape).double(), torch.rand(7, 2, 4).double()
    probabilities = logits.softmax(-1) * (weight[..., None] if is_weighted else 1)
    totals = probabilities.sum((0, 1) if len(prior_shape) == 2 else 0)
    expected = distributions.kl_divergence(
        distributions.Categorical(prior), distributions.Categorical(totals)
    )
    actual = lisse.class_balance(
        logits, prior, head=lisse.Categorical(dim=-1), weight=weight if is_weighted else None
    )
    assert_same_with_gradient(actual, expected.mean(), logits)


def test_class_balance_takes_one_prior_per_bernoulli_output():
    logits, rates = torch.randn(7, 3).double().requires_grad_(), torch.tensor([0.1, 0.5, 0.7]).double()
    expected = distributions.kl_divergence(
        distributions.Bernoulli(rates), distributions.Bernoulli(logits.sigmoid().mean(0))
    )
    actual = lisse.class_balance(logits, torch.stack([1 - rates, rates], 1), head=lisse.Bernoulli())
    assert_same_with_gradient(actual, expected.mean(), logits)
    with pytest.raises(ValueError, match="exclude each other"):
        lisse.class_balance(logits, head=lisse.Bernoulli())


@pytest.mark.parametrize("prior", [[[1, 1, 1]] * 3, [[1, 1, 1], [0, 0, 0]], [[1, 1, 1], [2, -1, 1]]])
def test_a_bad_prior_per_position_is_rejected(prior):
    with pytest.raises(ValueError, match="prior"):
        lisse.class_balance(
            torch.zeros(5, 2, 3), torch.tensor(prior, device="cpu"), head=lisse.Categorical(dim=-1)
        )
