import pytest
import torch
from loss_cases import assert_trains, device, every_preset, problem, seeded  # noqa: F401
from torch import distributions, nn
from torch.testing import assert_close

import lisse

# A head, the shape of its outputs, and the distribution that they stand for.
HEADS = {
    "rows": (lisse.Categorical(), (4, 3), lambda z: distributions.Categorical(logits=z)),
    "tokens": (lisse.Categorical(dim=-1), (4, 5, 3), lambda z: distributions.Categorical(logits=z)),
    "pixels": (
        lisse.Categorical(dim=1),
        (4, 3, 2, 5),
        lambda z: distributions.Categorical(logits=z.permute(0, 2, 3, 1)),
    ),
    "one logit": (lisse.Bernoulli(), (4,), lambda z: distributions.Bernoulli(logits=z)),
    "a column of logits": (lisse.Bernoulli(), (4, 1), lambda z: distributions.Bernoulli(logits=z)),
    "several labels": (lisse.Bernoulli(), (4, 3), lambda z: distributions.Bernoulli(logits=z)),
    "one mean": (lisse.Gaussian(), (4,), lambda z: distributions.Normal(z, 1)),
    "several means": (
        lisse.Gaussian(),
        (4, 3),
        lambda z: distributions.Independent(distributions.Normal(z, 1), 1),
    ),
    "a map of means": (
        lisse.Gaussian(dim=1),
        (4, 3, 5),
        lambda z: distributions.Independent(distributions.Normal(z.transpose(1, 2), 1), 1),
    ),
}
every_head = pytest.mark.parametrize(("head", "shape", "law"), HEADS.values(), ids=HEADS)


def model_and_data(head, shape, law):
    net, x = nn.Linear(6, torch.Size(shape[1:]).numel()).double(), torch.randn(4, 6).double()
    drawn = law(torch.randn(shape).double()).sample()
    y = drawn.movedim(-1, head.dim) if isinstance(head, lisse.Gaussian) else drawn
    return net, lambda x: net(x).reshape(shape), x, y, drawn


@every_preset
@every_head
def test_the_term_is_the_mean_over_positions_of_the_distributions_own_loss(make, head, shape, law):
    net, model, x, y, drawn = model_and_data(head, shape, law)
    loss_fn = make(eps=0.5, head=head, **({"steps": 1} if make is lisse.FreeLBLoss else {}))
    p, q = law(model(x)), law(model(x + seeded(loss_fn.perturbation, model, x, y)))
    if loss_fn.needs_labels:
        constant = q.log_prob(q.mean) if isinstance(head, lisse.Gaussian) else 0
        expected = constant - q.log_prob(drawn)
    else:
        expected = distributions.kl_divergence(p, q) + loss_fn.is_symmetric * distributions.kl_divergence(
            q, p
        )
    assert_close(seeded(loss_fn, model, x, y), expected.mean())
    assert_close(seeded(loss_fn, model, x, y, weight=torch.arange(4) < 2), expected[:2].mean())
    assert_trains(net, loss_fn(model, x, y))


@every_head
def test_a_step_follows_the_gradient_of_the_weighted_positions(head, shape, law):
    _, model, x, y, drawn = model_and_data(head, shape, law)
    losses = -law(model(x.requires_grad_())).log_prob(drawn)
    weight = torch.rand_like(losses)
    (gradient,) = torch.autograd.grad((losses * weight).sum(), x)
    weight = weight.unsqueeze(head.dim) if isinstance(head, lisse.Gaussian) and len(shape) > 1 else weight
    r = lisse.FGMLoss(eps=1.0, head=head).perturbation(model, x, y, weight=weight)
    assert_close(r, gradient / gradient.norm(dim=1, keepdim=True))


@pytest.mark.parametrize("head", [lisse.Categorical(), lisse.Bernoulli(), lisse.Gaussian()], ids=repr)
@pytest.mark.parametrize("objective", ["label", "divergence", "symmetric"])
def test_analytic_gradients_equal_autograd(head, objective):
    output = 3 * torch.randn(20, 4).double()
    scores, clean = head.scores(output).requires_grad_(), head.scores(3 * torch.randn_like(output))
    if objective == "label":
        labels, _ = head.labels(torch.rand_like(output), output)
        loss, gradient = head.label_loss(scores, labels), head.compute_label_gradient(scores.detach(), labels)
    else:
        loss = head.divergence(scores, clean) + (objective == "symmetric") * head.divergence(clean, scores)
        gradient = head.compute_divergence_gradient(scores.detach(), clean, objective == "symmetric")
    size = 1 if gradient.log_size is None else gradient.log_size.exp()
    assert_close(gradient.direction * size, torch.autograd.grad(loss.sum(), scores)[0])


def test_the_gradient_for_class_indices_equals_autograd():
    scores, labels = 3 * torch.randn(20, 4).double().requires_grad_(), torch.randint(4, (20,))
    direction, log_size, _ = lisse.Categorical().compute_label_gradient(scores.detach(), labels[:, None])
    loss = nn.functional.cross_entropy(scores, labels, reduction="sum")
    assert_close(direction * log_size.exp(), torch.autograd.grad(loss, scores)[0])


@pytest.mark.parametrize(
    ("head", "ignored"),
    [(lisse.Categorical(), -100), (lisse.Bernoulli(), -100), (lisse.Gaussian(), torch.nan)],
)
def test_rows_of_floating_point_targets_can_be_ignored(head, ignored):
    model, x, _ = problem()
    y, loss_fn = torch.rand(6, 3).softmax(1), lisse.FGMLoss(eps=0.5, head=head)
    y[4:] = ignored
    assert_close(loss_fn(model, x, y), loss_fn(model, x[:4], y[:4]))
    assert_trains(model, loss_fn(model, x, y))


@pytest.mark.parametrize(
    ("head", "target", "message"),
    [
        (None, [0.0] * 6, "ambiguous"),
        (lisse.Categorical(), [0.0] * 6, "integers"),
        (None, [0] * 5, "shape"),
        (lisse.Gaussian(), [0.0] * 6, "shape"),
        (lisse.Categorical(dim=2), [0] * 6, "no classes on axis 2"),
        (None, [0, 1, 2, 3, 0, 0], r"\[0, 2\]"),
        (None, [-1] * 6, "-100"),
        (lisse.Bernoulli(), [[-1, 1, 1]] * 6, r"\[0, 1\]"),
    ],
)
def test_a_target_that_does_not_fit_is_named(head, target, message):
    model, x, _ = problem()
    with pytest.raises(ValueError, match=message):
        lisse.FGMLoss(eps=0.5, head=head)(model.cpu(), x.cpu(), target)
