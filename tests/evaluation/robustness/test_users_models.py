"""`evaluate` with data and models in the forms that users bring."""

import copy
from functools import partial

import pandas as pd
import pytest
import torch
from loss_cases import DEVICE, device  # noqa: F401
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import lisse

evaluate = partial(lisse.evaluate, eps=0.2, effort=0.01)


@pytest.fixture
def case():
    torch.manual_seed(0)
    model, x = nn.Linear(6, 3), torch.randn(23, 6)
    return model, x, model(x).argmax(1)


FORMS = {
    "loader": lambda x, y: DataLoader(TensorDataset(x, y), batch_size=5),
    "data set": lambda x, y: TensorDataset(x, y),
    "uneven batches": lambda x, y: [(x[:1], y[:1]), (x[:0], y[:0]), (x[1:], y[1:])],
    "two batches": lambda x, y: ((x[:9], y[:9]), (x[9:], y[9:])),
    "generator": lambda x, y: zip(x.split(7), y.split(7), strict=True),
    "numpy": lambda x, y: (x.double().numpy(force=True), y.int().numpy(force=True)),
    "pandas": lambda x, y: (pd.DataFrame(x.double().numpy(force=True)), pd.Series(y.numpy(force=True))),
    "list of labels": lambda x, y: [x, y.tolist()],
    "column of labels": lambda x, y: (x, y[:, None].float()),
    "one-hot": lambda x, y: (x, torch.eye(3)[y]),
    "mapping": lambda x, y: {"input": x, "labels": y},
    "mappings": lambda x, y: DataLoader([{"input": a, "labels": b} for a, b in zip(x, y, strict=True)], 4),
    "with a graph": lambda x, y: (x.clone().requires_grad_() * 1, y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_one_result(case, form):
    model, x, y = case
    expected, result = evaluate(model, (x, y)), evaluate(model, FORMS[form](x, y))
    assert 0 < result.robust_accuracy == expected.robust_accuracy < 1
    assert torch.equal(result.examples, expected.examples)


OUTPUTS = {
    "dict": (lambda z: {"hidden": z * 0, "logits": z}, None),
    "tuple": (lambda z: (z, None), None),
    "keyed": (lambda z: {"a": -z, "b": z}, lisse.Categorical(key="b")),
    "squeezed": (torch.squeeze, None),
    "a barred class": (lambda z: torch.cat([z, torch.full_like(z[:, :1], -torch.inf)], 1), None),
}


@pytest.mark.parametrize("form", OUTPUTS)
def test_every_form_of_the_output_gives_one_result(case, form):
    (model, x, y), (wrap, head) = case, OUTPUTS[form]
    result = evaluate(lambda x: wrap(model(x)), (x, y), head=head, batch_size=11)
    assert torch.equal(result.robust, evaluate(model, (x, y)).robust)


@pytest.mark.parametrize("shape", [lambda z: z, lambda z: z[:, 0], torch.squeeze])
@pytest.mark.parametrize("dtype", [torch.bool, torch.long, torch.float32])
def test_one_logit_stands_for_two_classes(case, shape, dtype):
    model, x = nn.Linear(6, 1), case[1]
    logits = model(x)[:, 0]
    result = evaluate(lambda x: shape(model(x)), (x, (logits > 0).to(dtype)), batch_size=11)
    assert torch.equal(result.robust, logits.abs() > 0.2 * model.weight.abs().sum())


def test_a_scikit_learn_model_on_a_data_frame(case):
    table, y = (
        pd.DataFrame(case[1].double().numpy(force=True), columns=list("abcdef")),
        case[2].numpy(force=True) > 0,
    )
    model = LogisticRegression().fit(table.to_numpy(), y)
    settings = {"norm": lisse.Linf(scale=table.std()), "mask": table.std() > 0, "effort": 0.2}
    with pytest.warns(UserWarning, match="no gradient"):
        result = evaluate(lambda x: model.predict_proba(x.cpu().numpy()), (table, y), **settings)
    margins = model.decision_function(table.to_numpy()) * (2 * y - 1)
    assert result.robust.tolist() == (margins > 0.2 * abs(model.coef_[0]) @ table.std()).tolist()


def test_other_inputs_follow_their_rows_and_stay_as_they_are(case):
    model, x, _ = case
    shift = torch.randn(23, 3)
    y = (logits := model(x) + shift).argmax(1)
    data = {"x": x, "shift": shift, "labels": y}
    result = evaluate(lambda x, shift: model(x) + shift, data, at=lisse.Input("x"), batch_size=4)
    reach = 0.2 * (model.weight[None] - model.weight[y][:, None]).abs().sum(2)
    assert torch.equal(result.robust, (logits + reach).argmax(1) == y)


def test_a_mask_may_differ_by_row_and_fixed_values_may_be_anything(case):
    model, x, y = case
    mask = torch.rand(23, 6) < 0.5
    x = x.sigmoid().where(mask, torch.tensor([torch.nan, 7] * 3))
    result = evaluate(lambda x: model(x.nan_to_num()), (x, y), mask=mask, bounds=(0, 1), batch_size=5)
    torch.testing.assert_close(result.examples[~mask], x[~mask], rtol=0, atol=0, equal_nan=True)
    assert (result.examples != x)[mask].any()


def test_rows_labeled_minus_100_do_not_count(case):
    model, x, y = case
    result = evaluate(model, (x, y.masked_fill(torch.arange(23) >= 10, -100)))
    assert (result.rows, result.clean_accuracy) == (10, 1)
    assert result.robust_accuracy == evaluate(model, (x[:10], y[:10])).robust_accuracy


class Scaling(nn.Module):
    """It works in place, and counts its calls even in eval mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x.mul_(2)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x), nn.DataParallel])
@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_model_in_training_is_measured_in_eval_mode_and_left_as_it_was(case, wrap, context):
    _, x, y = case
    model = nn.Sequential(Scaling(), nn.BatchNorm1d(6), nn.Dropout(), nn.BatchNorm1d(6).eval(), case[0])
    expected = evaluate(copy.deepcopy(model).eval(), (x, y))
    state, random_state, before = copy.deepcopy(model.state_dict()), torch.get_rng_state(), x.clone()
    with context():
        result = evaluate(wrap(model), DataLoader(TensorDataset(x * 1, y), 8))
    assert torch.equal(result.examples, expected.examples)
    assert [module.training for module in model.modules()] == [True, True, True, True, False, True]
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(weight.grad is None for weight in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(x, before)
    assert torch.equal(result.inputs, before)


def test_a_large_image_stays_in_the_l2_ball():
    x = torch.zeros(1, 3, 600, 600)
    result = evaluate(lambda x: x.mean((1, 2, 3)) - 1, (x, [0]), norm="l2", eps=3.0, effort=0.001)
    assert 2.99 < result.examples.double().norm() <= 3.00001


def test_modes_come_back_after_an_error(case):
    model, x, y = case
    with pytest.raises(ValueError, match="Class indices"):
        evaluate(model, (x, y + 5))
    assert model.training


def test_the_weights_still_train_after_it_ran_under_autocast(case):
    model, x, y = case
    with torch.autocast(DEVICE, torch.bfloat16):
        result = evaluate(model, (x, y))
        model(x).sum().backward()
    assert model.weight.grad is not None
    assert result.robust_accuracy == pytest.approx(evaluate(model, (x, y)).robust_accuracy, abs=0.05)


def test_bounds_may_miss_normalised_data_by_a_rounding(case):
    model, x, y = case
    x = ((x > 0).float() - 0.1307) / 0.3081
    bounds = (-0.1307 / 0.3081, float(x.max().nextafter(torch.tensor(0.0))))
    assert evaluate(model, (x, y), bounds=bounds).examples.max() == x.max()


REFUSED = {
    "outside the bounds": lambda m, x, y: evaluate(m, (x, y), bounds=(0, 1)),
    "low <= high": lambda m, x, y: evaluate(m, (x, y), bounds=(1, 0)),
    r"must lie in \[0, 2\]": lambda m, x, y: evaluate(m, (x, y + 1)),
    r"must lie in \[0, 1\]": lambda m, x, y: evaluate(lambda x: m(x)[:, 0], (x, y.sign() * 2 - 1)),
    "not shares": lambda m, x, y: evaluate(m, (x, m(x).softmax(1))),
    "or several": lambda m, x, y: evaluate(m, (x, torch.ones(23, 3))),
    "Every label is -100": lambda m, x, y: evaluate(m, (x, y * 0 - 100)),
    "other things than numbers": lambda m, x, y: evaluate(m, (x, pd.Series(["cat"] * 23))),
    "first axis that runs over the rows": lambda m, x, y: evaluate(m, (x, y[1:])),
    "with no labels": lambda m, x, y: evaluate(m, x),
    "of 3 entries": lambda m, x, y: evaluate(m, [(x, y, y)]),
    "cannot be split into rows": lambda m, x, y: evaluate(m, {"input": x, "names": ["a"] * 23, "labels": y}),
    "no rows": lambda m, x, y: evaluate(m, iter([])),
    "Pad them": lambda m, x, y: evaluate(m, [(x, y), (x[:, 1:], y)]),
    "no floating-point tensor": lambda m, x, y: evaluate(m, (x.byte(), y)),
    "NaN for 23 of the 23": lambda m, x, y: evaluate(m, (x * torch.nan, y)),
    "may be a probability": lambda m, x, y: evaluate(lambda x: m(x)[:, 0].sigmoid(), (x, y.sign())),
    "one label per row": lambda m, x, y: evaluate(lambda x: m(x)[:, None], (x, y)),
    "one class per row from": lambda m, x, y: evaluate(m, (x, y), head=lisse.Gaussian()),
    "nothing move": lambda m, x, y: evaluate(m, (x, y), mask=torch.zeros(6)),
    "fits both": lambda m, x, y: evaluate(m, (x[:6], y[:6]), mask=torch.ones(6)),
    "mask has shape": lambda m, x, y: evaluate(m, (x, y), mask=torch.ones(5)),
    r"not \[0.1, -1\]": lambda m, x, y: evaluate(m, (x, y), eps=[0.1, -1]),
    r"not \[\]": lambda m, x, y: evaluate(m, (x, y), eps=[]),
    "not nan": lambda m, x, y: evaluate(m, (x, y), eps=float("nan")),
    "norm must be": lambda m, x, y: evaluate(m, (x, y), norm="l1"),
    "effort must be": lambda m, x, y: evaluate(m, (x, y), effort=0),
    "batch_size must be": lambda m, x, y: evaluate(m, (x, y), batch_size=0),
    "attacks an input": lambda m, x, y: evaluate(m, (x, y), at=lisse.Embeddings()),
    "model must be": lambda m, x, y: evaluate((x, y), m),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_with_its_cause(case, message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSED[message](*case)
