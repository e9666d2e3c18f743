"""The shortcuts for a model of torch's own layers give what the careful way gives."""

import pytest
import torch
from loss_cases import Wrapped, every_preset, seeded, weight_gradient
from torch import nn
from torch.testing import assert_close

import lisse


def images(channels):
    torch.manual_seed(0)
    layers = nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, 3)), torch.randn(5, channels, 6, 6), torch.randint(3, (5,))


@pytest.fixture
def layouts(monkeypatch):
    """Whether each tensor that reached the pooling layer was channels-last."""
    seen, forward = [], nn.AvgPool2d.forward
    monkeypatch.setattr(
        nn.AvgPool2d, "forward", lambda self, x: seen.append(x.stride(1) == 1) or forward(self, x)
    )
    return seen


@every_preset
@pytest.mark.parametrize("channels", [1, 3])
def test_images_run_channels_last_and_the_caller_cannot_tell(make, channels, layouts):
    model, x, y = images(channels)
    loss, r = seeded(make(eps=0.5), model, x, y), seeded(make(eps=0.5).perturbation, model, x, y)
    assert all(layouts) and r.stride() == x.stride()
    expected = seeded(make(eps=0.5), Wrapped(model, lambda net, x: net(x)), x, y)
    assert not layouts[-1]
    assert_close(loss, expected)
    assert_close(weight_gradient(model, loss), weight_gradient(model, expected), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("place", ["layer", "hook", "forward", "clean"])
def test_any_code_of_the_callers_keeps_the_layout(place, layouts):
    model, x, _ = images(3)
    if place == "layer":
        model[4] = Wrapped(None, lambda _, x: x.view(len(x), -1))
    elif place == "hook":
        model[0].register_forward_hook(lambda *_: None)
    elif place == "forward":
        model[4].forward = lambda x: x.view(len(x), -1)
    lisse.VATLoss(eps=0.5)(model, x, clean=model if place == "clean" else None).backward()
    assert layouts == [False] * 3


@pytest.mark.parametrize("stride", [2, (1, 2)])
def test_a_strided_pointwise_convolution_keeps_the_layout(stride, layouts):
    model = nn.Sequential(nn.Conv2d(3, 8, 1, stride), nn.AvgPool2d(2), nn.Flatten())
    term = lisse.RPTLoss(eps=0.5)(model, torch.randn(4, 3, 32, 32))
    assert layouts == [False] * 2  # before the backward, which would end the process
    term.backward()


def test_statistics_come_back_after_a_failure():
    model, x, _ = images(3)
    buffers = list(model.buffers())
    with pytest.raises(RuntimeError, match="shapes"):
        lisse.VATLoss(eps=0.5)(model, x.repeat(1, 1, 2, 2))
    assert all(now is then for now, then in zip(model.buffers(), buffers, strict=True))


def test_a_map_of_outputs_comes_back_in_the_usual_layout():
    def criterion(perturbed, clean):
        return (perturbed.view(2, -1) - clean.view(2, -1)).square().sum(1)

    assert lisse.VATLoss(eps=0.5, criterion=criterion)(nn.Conv2d(3, 4, 1), torch.randn(2, 3, 5, 5)) > 0
