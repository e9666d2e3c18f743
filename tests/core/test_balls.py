import pandas as pd
import pytest
import torch
from loss_cases import assert_all, device, every_preset, on_the_sphere, problem, record_inputs, seeded  # noqa: F401
from torch import nn
from torch.testing import assert_close

import lisse


def images():
    model = nn.Sequential(nn.Flatten(), nn.Linear(24, 3)).double()
    return model, torch.rand(3, 2, 3, 4).double(), torch.arange(3)


@on_the_sphere
def test_each_token_that_may_move_gets_the_whole_radius(make):
    mask = torch.rand(3, 2, 3) < 0.7
    r = make(eps=0.5, norm=lisse.L2(per_token=True)).perturbation(*images(), mask=mask)
    assert_close(r.norm(dim=-1), 0.5 * mask.double())


@on_the_sphere
def test_the_linf_sphere_is_met_at_a_corner(make):
    assert_all(make(eps=0.5, norm="linf").perturbation(*images()).abs(), 0.5)


@every_preset
@pytest.mark.parametrize("ball", [lisse.L2, lisse.Linf])
def test_no_pass_leaves_the_bounds_of_a_channel(make, ball):
    model, x, y = images()
    x[:, 1] += 5
    seen = record_inputs(model)
    make(eps=3.0, norm=ball(), bounds=([0, 5], [1, 6]))(model, x, y)
    within = torch.stack(seen) - torch.tensor([0, 5]).view(2, 1, 1)
    assert within.min() == 0 and within.max() == 1


@every_preset
@pytest.mark.parametrize("ball", [lisse.L2, lisse.Linf])
@pytest.mark.parametrize("reuse", [False, True])
def test_a_scale_is_a_change_of_units_and_zero_fixes_a_feature(make, ball, reuse):
    model, x, y = problem()
    scale = torch.tensor([0.01, 1, 30, 2, 0]).double()
    unit, clean = scale.where(scale > 0, 1), model(x.requires_grad_()) if reuse else None
    r = seeded(make(eps=0.5, norm=ball(scale=scale, bounds=(-2, 2))).perturbation, model, x, y, clean=clean)
    plain = make(eps=0.5, norm=ball(), bounds=(-2 / unit, 2 / unit))
    assert_close(
        r, unit * seeded(plain.perturbation, lambda z: model(z * unit), x / unit, y, mask=scale[None])
    )


@every_preset
@pytest.mark.parametrize("ball", [lisse.L2, lisse.Linf])
@pytest.mark.parametrize("per_token", [False, True])
def test_a_relative_radius_is_a_share_of_each_vectors_own_size(make, ball, per_token):
    model, x, y = images()
    x, mask = x * torch.tensor([0, 1, 9]).view(3, 1, 1, 1), torch.rand_like(x) < 0.8
    axes = (3,) if per_token else (1, 2, 3)
    entries = 1 if ball is lisse.L2 else mask.sum(axes, keepdim=True).clamp_min(1)
    unit = ((x * mask).square().sum(axes, keepdim=True) / entries).sqrt()
    relative = make(eps=0.1, relative=True, norm=ball(per_token=per_token))
    r = seeded(relative.perturbation, model, x.requires_grad_(), y, mask=mask, clean=model(x))
    scaled = make(eps=0.1, norm=ball(per_token=per_token, scale=unit))
    assert_close(r, seeded(scaled.perturbation, model, x, y, mask=mask))
    assert r[1:].any() and not r[0].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"norm": lisse.L2(scale=[1, -1])}, "not negative"),
        ({"norm": lisse.L2(scale=[1, 1, 1])}, "does not broadcast"),
        ({"norm": lisse.L2(scale=[1, 1])}, "fits both"),
        ({"norm": lisse.L2(bounds=(0, 1)), "bounds": (0, 1)}, "Keep one"),
    ],
)
def test_an_unclear_ball_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        lisse.VATLoss(eps=0.5, **settings)(nn.Flatten(), torch.rand(4, 2, 2))


def test_scale_and_bounds_may_be_a_tables_own_statistics():
    model, x, y = nn.Linear(3, 2), torch.randn(6, 3), torch.arange(6) % 2
    table = pd.DataFrame(x.numpy(), columns=["age", "height", "weight"])
    loss = lisse.FGSMLoss(eps=0.5, norm=lisse.Linf(scale=table.std()), bounds=(table.min(), table.max()))
    signs = (model.weight[1 - y] - model.weight[y]).sign()
    assert_close(x + loss.perturbation(model, x, y), (x + 0.5 * x.std(0) * signs).clamp(*x.aminmax(dim=0)))
