"""A loss's settings, its `accumulate`, and its life as an object."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from loss_cases import (
    device,  # noqa: F401
    every_preset,
    presets,
    problem,
    record_inputs,
    seeded,
    stored_gradient,
    supervised,
    weight_gradient,
)
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import lisse

BAD_SETTINGS = [
    *(("eps", eps) for eps in (-1, math.nan, math.inf, "1", None, torch.ones(2))),
    *(("bounds", pair) for pair in ((1, 0), (0,), 1, (None, 1), (0, math.nan), ([0, 0], [1, 1, 1]))),
    ("norm", "l1"),
    ("norm", 2),
    ("at", "0"),
    ("head", lisse.Bernoulli),
    ("reduction", "batchmean"),
]


@every_preset
def test_a_bad_setting_is_named(make):
    for name, value in BAD_SETTINGS:
        with pytest.raises(ValueError, match=name):
            make(**{"eps": 1.0, name: value})


@pytest.mark.parametrize(
    ("make", "name", "values"),
    [
        (lisse.VATLoss, "xi", [0, -1, math.nan, "auto"]),
        (lisse.VATLoss, "ip", [-1, 1.5]),
        *((make, "steps", [0, 2.0]) for make in (lisse.PGDLoss, lisse.TRADESLoss, lisse.FreeLBLoss)),
        (lisse.PGDLoss, "step_size", [0, -1]),
        (lisse.VATLoss, "eps", [-1]),
        (lisse.VATLoss, "reduction", ["average"]),
    ],
)
def test_a_bad_setting_is_named_when_assigned_later_too(make, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            make(**{"eps": 1.0, name: value})
        loss_fn = make(eps=1.0)
        setattr(loss_fn, name, value)
        with pytest.raises(ValueError, match=name):
            loss_fn(*problem())


@supervised
def test_a_missing_target_is_named(make):
    with pytest.raises(ValueError, match="needs a target"):
        make(eps=0.5)(*problem()[:2])


@pytest.mark.parametrize("name", ["mask", "weight", "clean"])
def test_an_argument_of_the_wrong_shape_is_named(name):
    with pytest.raises(ValueError, match=f"{name} has"):
        lisse.VATLoss(eps=0.5)(*problem(), **{name: torch.ones(5, 3)})


@every_preset
@pytest.mark.parametrize("number", [float, np.float32, torch.tensor])
def test_eps_can_follow_a_schedule(make, number):
    loss_fn, case = make(eps=9), problem()
    loss_fn.eps = number(0.5)
    assert_close(seeded(loss_fn, *case), seeded(make(eps=0.5), *case))


@every_preset
def test_a_generator_alone_decides_the_start_and_spares_the_global_one(make):
    case, before = problem(), torch.get_rng_state()
    first = make(eps=0.5, generator=torch.Generator().manual_seed(3)).perturbation(*case)
    assert torch.equal(torch.get_rng_state(), before)
    assert_close(seeded(make(eps=0.5, generator=torch.Generator().manual_seed(3)).perturbation, *case), first)


@presets("VAT", "RPT", "FastVAT")
def test_each_call_draws_a_new_start(make):
    loss_fn, case = make(eps=0.5), problem(rows=40)
    assert not torch.equal(loss_fn.perturbation(*case), loss_fn.perturbation(*case))


@every_preset
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_used_loss_can_be_copied(make, duplicate):
    case = problem()
    loss_fn = make(eps=0.5, norm=lisse.L2(bounds=(-9, 9)), at=lisse.Layer("0"), generator=torch.Generator())
    loss_fn(*case)
    twin = duplicate(loss_fn)
    assert twin.diagnostics is None and loss_fn.diagnostics is not None
    assert_close(twin(*case), loss_fn(*case))


@every_preset
def test_a_module_can_hold_a_loss_without_gaining_state(make):
    model, x, y = problem()
    owner = nn.ModuleDict({"net": model})
    keys = list(owner.state_dict())
    owner.adversarial = make(eps=0.5, at=lisse.Layer(model[0]), norm=lisse.L2(scale=torch.ones(8)))
    owner.adversarial(model, x, y)
    assert list(owner.eval().state_dict()) == keys and "Loss(eps=0.5, " in repr(owner)
    twin = copy.deepcopy(owner)
    assert_close(seeded(twin.adversarial, twin.net, x, y), seeded(owner.adversarial, model, x, y))


class TestAccumulate:
    @every_preset
    @pytest.mark.parametrize("site", ["input", "layer", "upstream"])
    def test_gives_the_gradient_of_the_plain_call(self, make, site):
        model, x, y = problem()
        loss_fn = make(eps=0.5, at=lisse.Layer("0") if site == "layer" else lisse.Input())

        def case():
            return (model[1:], model[0](x), y) if site == "upstream" else (model, x, y)

        expected = 0.3 * seeded(loss_fn, *case())
        if isinstance(loss_fn, lisse.FGMLoss):
            expected = expected + cross_entropy(model(x), y)
        total = seeded(loss_fn.accumulate, *case(), alpha=0.3, backward=lambda loss: (64 * loss).backward())
        assert not total.requires_grad
        assert_close(total, expected)
        assert_close(stored_gradient(model), 64 * weight_gradient(model, expected))

    @pytest.mark.parametrize(
        ("loss_fn", "pairs"),
        [
            (lisse.FGMLoss(eps=0.5), 2),
            (lisse.FGSMLoss(eps=0.5), 2),
            *((lisse.FreeLBLoss(eps=0.5, steps=steps), steps) for steps in (1, 2, 5)),
        ],
    )
    def test_takes_no_more_passes_than_the_hand_written_loop(self, loss_fn, pairs):
        model, x, y = problem(nn.BatchNorm1d(8))
        forwards, backwards = record_inputs(model), []
        model[-1].register_full_backward_hook(lambda *_: backwards.append(1))
        loss_fn.accumulate(model, x, y)
        assert len(forwards) == len(backwards) == pairs and model[1].num_batches_tracked == 1

    @supervised
    def test_shares_the_dropout_mask_and_adds_to_grad(self, make):
        model, x, y = problem(nn.Dropout(0.5))
        loss_fn, seen = make(eps=0.5), record_inputs(model[2])
        seeded(loss_fn.accumulate, model, x, y)
        once = stored_gradient(model)
        for _ in range(2):
            seeded(loss_fn.accumulate, model, x, y)
        assert all(torch.equal(other == 0, seen[0] == 0) for other in seen)
        assert_close(stored_gradient(model), 2 * once)

    def test_misuse_is_named(self):
        loss_fn, case = lisse.FGMLoss(eps=0.5), problem()
        with pytest.raises(ValueError, match="alpha"):
            loss_fn.accumulate(*case, alpha=-1)
        with pytest.raises(ValueError, match="did not backpropagate"):
            loss_fn.accumulate(*case, backward=lambda loss: loss * 2)
        with pytest.raises(ValueError, match="reduction"):
            lisse.FGMLoss(eps=0.5, reduction="none").accumulate(*case)
        with torch.no_grad(), pytest.raises(ValueError, match="gradients are off"):
            loss_fn.accumulate(*case)
