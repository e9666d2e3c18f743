import pytest
import torch
from loss_cases import device  # noqa: F401
from torch import nn

from lisse.training.weights import EarlyStopping, ExponentialMovingAverage


@pytest.mark.parametrize(
    ("scores", "has_collapsed"),
    [
        ([0.8, 0.65], False),
        ([0.8, 0.55], True),
        ([0.18, 0.1], False),
        ([0.18, 0.02], True),
        ([0.11, 0.0], False),
        ([0.5, float("nan")], True),
    ],
)
def test_collapse_is_a_large_absolute_or_relative_drop(scores, has_collapsed):
    assert EarlyStopping(nn.Linear(1, 1)).has_collapsed(scores) is has_collapsed


def test_the_average_follows_a_buffer_that_is_replaced():
    average = ExponentialMovingAverage(model := nn.BatchNorm1d(1), decay=0.9)
    for step, value in enumerate([2.0, 4.0], start=1):
        model.running_mean = torch.tensor([value])
        average.update(step)
    assert average.state["running_mean"] == 3
