import copy
import math

import pytest
import torch
from loss_cases import Wrapped, assert_all, device, lengths, presets, problem, seeded  # noqa: F401
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from torch.testing import assert_close

import lisse

automatic = presets("VAT", "FastVAT")
HEADS = {
    "classes": (lisse.Categorical(), lambda z: Categorical(logits=z), lambda p: Categorical(p.probs.mean(0))),
    "labels": (
        lisse.Bernoulli(),
        lambda z: Bernoulli(logits=z),
        lambda p: Bernoulli(p.probs.mean(0).expand(256, 3)),
    ),
    "means": (lisse.Gaussian(), lambda z: Normal(z, 1), lambda p: Normal(p.mean.mean(0), 1)),
}


def get_state(loss_fn):
    (log_fraction,) = loss_fn.state_dict().values()
    return log_fraction.item()


@automatic
@pytest.mark.parametrize(("head", "create_distribution", "average"), HEADS.values(), ids=HEADS)
def test_the_term_settles_at_a_tenth_of_the_information(make, head, create_distribution, average):
    model, x, _ = problem(rows=256)
    loss_fn = make(eps="auto", head=head)
    for _ in range(100):
        loss_fn(model, x)
    clean, perturbed = (create_distribution(model(x + r)) for r in (0, loss_fn.perturbation(model, x)))
    ratio = kl_divergence(clean, perturbed).mean() / kl_divergence(clean, average(clean)).mean()
    assert ratio.item() == pytest.approx(0.1, rel=0.2)


@automatic
@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_it_starts_at_a_tenth_of_the_spread_in_any_unit(make, norm):
    model, x, _ = problem(rows=20)
    x = 1000 * x + 5000
    r = make(eps="auto", norm=norm).perturbation(lambda x: model(x / 1000 - 5), x)
    assert_all(lengths(r), 0.1 * x.var(0, correction=0).sum().sqrt().item(), 1e-5)


def test_padding_changes_neither_the_radius_nor_its_update():
    model, x = nn.Linear(4, 2).double(), torch.randn(3, 5, 4).double()
    padded, mask = torch.cat([x, 9 * x], 1), (torch.arange(10) < 5).expand(3, 10)
    settings = {"eps": "auto", "head": lisse.Categorical(), "norm": lisse.L2(per_token=True)}
    expected, actual = lisse.FastVATLoss(**settings), lisse.FastVATLoss(**settings)
    assert_close(actual(model, padded, mask=mask, weight=mask), expected(model, x))
    assert get_state(actual) == pytest.approx(get_state(expected)) != math.log(0.1)


@automatic
def test_only_a_training_call_on_a_usable_batch_changes_the_state(make):
    model, x, y = problem()
    loss_fn = make(eps="auto")
    initial = get_state(loss_fn)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            loss_fn(model, x)
    loss_fn.perturbation(model, x), loss_fn.random_baseline(model, x), loss_fn.eval()(model, x)
    assert not lisse.check(model, x, loss_fn.train())
    assert loss_fn(model, x[:1]) > 0 and loss_fn(model, x * torch.nan).isnan() and loss_fn(model, x[:0]) == 0
    assert get_state(loss_fn) == initial
    states = [initial]
    for step in (loss_fn, loss_fn.accumulate, lisse.AWPLoss(gamma=0.01, inner=loss_fn)):
        step(model, x, y)
        states.append(get_state(loss_fn))
    assert len(set(states)) == 4


@automatic
@pytest.mark.parametrize("site", [lisse.Input(), lisse.Layer("net.0")], ids=["input", "layer"])
def test_a_module_that_holds_the_loss_saves_and_resumes_it(make, site):
    net, x, _ = problem()
    model = Wrapped(net, nn.Module.__call__)
    model.loss_fn = make(eps="auto", at=site)
    resumed = copy.deepcopy(model)
    for _ in range(5):
        model.loss_fn(model, x)
    assert get_state(resumed.loss_fn) != get_state(model.loss_fn)
    resumed.load_state_dict(model.state_dict())
    assert seeded(resumed.loss_fn, resumed, x) == seeded(model.loss_fn, model, x)


@automatic
def test_a_step_reads_no_value_from_the_device_and_updates_in_place(make):
    with torch.device("meta"):
        model, x, _ = problem(dtype=torch.float32)
    loss_fn = make(eps="auto", generator=torch.Generator())
    loss_fn(model, x, mask=x > 0, weight=x[:, 0]).backward()
    (state,) = loss_fn.buffers()
    loss_fn(model, x).backward()
    assert state.is_meta and next(loss_fn.buffers()) is state


def test_other_losses_refuse_it():
    with pytest.raises(ValueError, match="is for VATLoss and FastVATLoss"):
        lisse.PGDLoss(eps="auto")
