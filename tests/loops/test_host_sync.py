"""A step reads no value back from its device. Meta tensors have no values, so there any read would raise."""

import pytest
import torch
from loss_cases import every_preset, problem
from torch import nn

import lisse

HEADS = {
    "classes": (lisse.Categorical(), ()),
    "labels": (lisse.Bernoulli(), (3,)),
    "means": (lisse.Gaussian(), (3,)),
}


@every_preset
@pytest.mark.parametrize(("head", "shape"), HEADS.values(), ids=HEADS)
def test_a_step_runs_on_tensors_without_values(make, head, shape):
    with torch.device("meta"):
        model, x, y = problem(nn.BatchNorm1d(8), nn.Dropout(), dtype=torch.float32)
        y, given = torch.rand(6, *shape) if shape else y, {"mask": x > 0, "weight": torch.rand(6)}
    # The meta device has no generator of its own.
    loss_fn = make(eps=0.5, head=head, bounds=(0, 1), relative=True, generator=torch.Generator())
    loss_fn(model, x.requires_grad_(), y, clean=model(x), **given).backward()
    assert loss_fn.accumulate(model, x, y).is_meta
    assert all(weight.grad.is_meta for weight in model.parameters())
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        _ = loss_fn.diagnostics


def test_the_terms_beside_vat_run_there_too():
    output = torch.randn(6, 3, device="meta")
    assert (lisse.entropy(output) + lisse.class_balance(output, [1, 2, 3])).is_meta
