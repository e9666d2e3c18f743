"""`evaluate` against answers that are known by other means."""

import numpy as np
import pytest
import torch
from loss_cases import device  # noqa: F401
from scipy.optimize import brentq
from scipy.stats import binomtest
from torch import nn

import lisse

BRIEF = 0.01


def linear_case(seed, classes, rows=60, features=12):
    torch.manual_seed(seed)
    model, x = nn.Linear(features, classes), torch.rand(rows, features).round(decimals=1)
    with torch.no_grad():
        model.bias -= model(x).mean(0)
        y = model(x).argmax(1)
    y[:3] = (y[:3] + 1) % classes
    return model, x, y


def largest_gain(w, low, high, eps, norm):
    """The maximum of w·r over the ball and the box from `low` to `high`."""
    if norm == "linf":
        return w @ np.clip(eps * np.sign(w), low, high)

    def excess(factor):
        return np.linalg.norm(np.clip(factor * w, low, high)) - eps

    return w @ np.clip((1e9 if excess(1e9) <= 0 else brentq(excess, 0, 1e9)) * w, low, high)


def truly_robust(model, x, y, eps, norm, bounds=(-np.inf, np.inf), scale=1.0):
    weight, bias = (part.detach().double().numpy(force=True) for part in (model.weight, model.bias))
    units = np.where(scale == 0, 1, scale)
    verdicts = []
    for row, label in zip(x.double().numpy(force=True), y.tolist(), strict=True):
        low, high = ((np.asarray(bound) - row) / units for bound in bounds)
        leads = [
            w @ row + b + largest_gain(w * scale, low, high, eps, norm)
            for rival, (w, b) in enumerate(zip(weight - weight[label], bias - bias[label], strict=True))
            if rival != label
        ]
        verdicts.append(bool(max(leads) < 0))
    return verdicts


@pytest.mark.parametrize("classes", [2, 5, 30])
@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.03), ("l2", 0.1)])
def test_it_is_exact_on_linear_models(classes, bounds, norm, eps):
    model, x, y = linear_case(classes, classes)
    result = lisse.evaluate(model, (x, y), eps=eps, norm=norm, bounds=bounds, effort=BRIEF)
    assert result.robust.tolist() == truly_robust(model, x, y, eps, norm, bounds or (-np.inf, np.inf))
    assert 0 < result.robust_accuracy < result.clean_accuracy == 57 / 60


@pytest.mark.parametrize("ball", [lisse.Linf, lisse.L2])
def test_it_is_exact_on_a_table_with_units_bounds_and_fixed_columns(ball):
    model, x, y = linear_case(0, 4)
    scale, free = np.linspace(0, 2, 12), torch.arange(12) % 4 != 1
    low, high = np.where(np.arange(12) < 6, 0, -np.inf), np.linspace(1, 1.1, 12)
    settings = {"norm": ball(scale=scale.tolist()), "bounds": (low.tolist(), high.tolist()), "mask": free}
    result = lisse.evaluate(model, (x, y), eps=0.07, effort=BRIEF, **settings)
    expected = truly_robust(
        model, x, y, 0.07, ball.__name__.lower(), (low, high), scale * free.numpy(force=True)
    )
    assert result.robust.tolist() == expected
    assert 0 < sum(expected) < 50
    assert torch.equal(result.examples[:, [0, 1, 5, 9]], x[:, [0, 1, 5, 9]])


@pytest.mark.parametrize("miss", [-1e-3, 1e-3])
def test_the_nearest_boundary_is_found_behind_the_bounds_and_many_likelier_classes(miss):
    # The least likely class is the nearest: at (0.1, 0.2, 0.3), of which the bounds hold the first two.
    weight, x = torch.zeros(40, 3), torch.tensor([[0.9, 0.8, 0.0]])
    weight[1:-1], weight[-1] = -0.1, torch.tensor([300.0, 100, 10])
    bias = torch.tensor([0.0, *[-1] * 38, -403])
    settings = {"eps": 0.14**0.5 + miss, "norm": "l2", "bounds": (0, 1), "effort": BRIEF}
    result = lisse.evaluate(lambda x: x @ weight.T + bias, (x, [0]), **settings)
    assert result.robust_accuracy == (miss < 0)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.25), ("l2", 0.3)])
def test_it_finds_what_a_fine_grid_finds_on_a_wrinkled_network(norm, eps):
    torch.manual_seed(0)
    first, last, x = nn.Linear(2, 32), nn.Linear(32, 4), torch.randn(100, 2)

    def model(x):
        return last((4 * first(x)).tanh())

    y, grid = model(x).argmax(1), torch.cartesian_prod(*[torch.linspace(-eps, eps, 41)] * 2)
    grid = grid[grid.norm(dim=1) <= eps] if norm == "l2" else grid
    survives = (model(x[:, None] + grid).argmax(2) == y[:, None]).all(1)
    result = lisse.evaluate(model, (x, y), eps=eps, norm=norm, effort=0.2)
    assert 10 < survives.sum() < 90
    assert not (result.robust & ~survives).any()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("norm", "order", "eps"), [("linf", torch.inf, 0.013), ("l2", 2, 0.11)])
def test_examples_lie_in_the_ball_and_give_the_reported_predictions(dtype, norm, order, eps):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(72, 16), nn.ReLU(), nn.Linear(16, 3)).to(dtype)
    x = torch.rand(40, 2, 6, 6).round(decimals=1).to(dtype)
    model[-1].bias.data -= model(x).mean(0).detach()
    y = model(x).argmax(1)
    result = lisse.evaluate(model, (x, y), eps=eps, norm=norm, bounds=(0, 1), effort=BRIEF)
    lengths = (result.examples.double() - x.double()).flatten(1).norm(order, dim=1)
    assert result.examples.dtype == dtype
    assert 0.8 * eps < lengths.max() <= eps * (1 + 1e-6)
    assert 0 <= result.examples.min() <= result.examples.max() <= 1
    assert torch.equal(model(result.examples).argmax(1), result.predictions)
    assert 0 < result.robust_accuracy == (result.predictions == y).double().mean().item() < 1


def test_several_radii_come_back_in_the_order_given():
    model, x, y = linear_case(0, 3)
    radii = [0.06, 0, 0.02, 0.06, 5]
    results = lisse.evaluate(model, (x, y), eps=radii, effort=BRIEF)
    assert [result.eps for result in results] == radii
    assert [result.robust.tolist() for result in results] == [
        truly_robust(model, x, y, eps, "linf") for eps in radii
    ]
    assert torch.equal(results[1].examples, x)
    assert torch.equal(results[0].examples[:3], x[:3])  # those were misclassified as they are
    assert len(lisse.evaluate(model, (x, y), eps=np.array([0.01]), effort=BRIEF)) == 1


@pytest.mark.parametrize("eps", [0, 0.03, 5])
def test_the_intervals_are_wilsons(eps):
    model, x, y = linear_case(0, 3)
    result = lisse.evaluate(model, (x, y), eps=eps, effort=BRIEF)
    for hits, interval in [(57, result.clean_interval), (int(result.robust.sum()), result.robust_interval)]:
        assert interval == pytest.approx(tuple(binomtest(hits, 60).proportion_ci(method="wilson")), abs=1e-12)
    assert f"at most {result.robust_accuracy:.1%}" in repr(result)


def test_broken_rows_get_no_more_work():
    model, x, y = linear_case(0, 3)
    passes = []
    model.register_forward_hook(lambda _, inputs, output: passes.append(len(output)))
    result = lisse.evaluate(model, (x, y), eps=0.05, effort=0.1)
    assert np.median(passes) == result.robust.sum() < 40


@pytest.mark.parametrize(
    "disguise",
    [lambda z: z * 1e6, lambda z: z * 1e-6, lambda z: (z * 50).softmax(1), lambda z: z.log_softmax(1)],
    ids=["saturated", "tiny", "softmax", "log softmax"],
)
def test_the_scale_of_the_logits_hides_nothing(disguise):
    model, x, y = linear_case(0, 5)
    result = lisse.evaluate(lambda x: disguise(model(x)), (x, y), eps=0.03, effort=BRIEF)
    assert result.robust.tolist() == truly_robust(model, x, y, 0.03, "linf")


def through_numpy(x):
    return torch.from_numpy(x.cpu().numpy()).to(x.device)


@pytest.mark.parametrize(
    ("hide", "sign"),
    [
        (torch.Tensor.detach, "no gradient"),
        (through_numpy, "no gradient"),
        (lambda x: (x * 1000).round() / 1000, "zero for most rows"),
        (lambda x: 2 * x.detach() - x, "gradients mislead"),
    ],
    ids=["detached", "numpy", "rounded", "reversed"],
)
def test_masked_gradients_are_seen_through_and_named(hide, sign):
    model, x, y = linear_case(0, 2, features=24)
    with pytest.warns(UserWarning) as caught:
        result = lisse.evaluate(lambda x: model(hide(x)), (x, y), eps=0.03, effort=0.3)
    assert result.robust.tolist() == truly_robust(model, x, y, 0.03, "linf")
    assert [str(warning.message) for warning in caught] == list(result.warnings)
    assert sign in result.warnings[0]


@pytest.mark.filterwarnings("ignore:The model gives no gradient")
@pytest.mark.parametrize("shape", [(1, 6, 6), (6, 6), (6, 6, 1), (3, 12), (3, 3, 4)])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.03), ("l2", 0.15)])
def test_the_gradient_free_attack_works_on_any_layout(shape, norm, eps):
    model, x, y = linear_case(0, 2, features=36)
    data = x.view(-1, *shape), y
    result = lisse.evaluate(lambda x: model(x.detach().flatten(1)), data, eps=eps, norm=norm, effort=0.15)
    truth = np.mean(truly_robust(model, x, y, eps, norm))
    assert truth <= result.robust_accuracy < truth + 0.3 * (result.clean_accuracy - truth)


def test_noise_neither_hides_a_weak_model_nor_counts_as_an_attack():
    torch.manual_seed(0)
    x, y = torch.full((1000, 10), 0.2), torch.ones(1000)

    def model(x):
        return (x + torch.randn_like(x) / 10**0.5).sum(1)

    with pytest.warns(UserWarning, match="random"):
        weak, strong = lisse.evaluate(model, (x, y), eps=[0.1, 0.3], effort=BRIEF)
    # The logit is normal with variance 1, and with mean 2, 1 and -1.
    accuracies = weak.clean_accuracy, weak.robust_accuracy, strong.robust_accuracy
    assert accuracies == pytest.approx((0.977, 0.841, 0.159), abs=0.035)


def test_nan_within_the_ball_counts_as_a_failure():
    x, y = torch.tensor([[0.05, 0.0], [4.0, 0.0]]), torch.tensor([0, 0])
    with pytest.warns(UserWarning, match="NaN for 1 of"):
        result = lisse.evaluate(
            lambda x: torch.stack([x[:, 0].sqrt() + 9, x[:, 1]], 1), (x, y), eps=0.1, effort=BRIEF
        )
    assert result.robust.tolist() == [False, True]
