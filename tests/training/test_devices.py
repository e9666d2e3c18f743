"""The choice of the device, and the limits of MPS."""

import pytest
import torch
from loops.cases import every_preset, make_batch, make_loss, make_net
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import lisse
from lisse.errors import InputError
from lisse.training.devices import select_device
from lisse.training.loop import train


@pytest.mark.parametrize(
    ("has_cuda", "has_mps", "expected"), [(True, True, "cuda:0"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_default_is_cuda_then_mps_then_the_cpu(has_cuda, has_mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.mps, "is_available", lambda: has_mps)
    assert str(select_device(None)) == expected


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_a_missing_device_raises(name, monkeypatch):
    monkeypatch.setattr(torch.get_device_module(name), "is_available", lambda: False)
    with pytest.raises(InputError, match=f"no {name.upper()} device"):
        select_device(name)


class WithoutFloat64(TorchDispatchMode):
    """Gives CUDA the limit of MPS."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_cuda and tensor.dtype == torch.float64:
                raise TypeError(f"{function} created a float64 tensor on the device.")
        return result


@pytest.mark.cuda
@every_preset
def test_training_and_checking_need_no_float64_on_the_device(preset):
    net, (x, y) = make_net("cuda", torch.float32), make_batch(0, "cuda", torch.float32, rows=64)
    loss_fn = make_loss(preset, bounds=(-9, 9))
    with WithoutFloat64():
        train(net, lambda net, _: {"term": loss_fn(net, x, y)}, steps=2, learning_rate=0.01, average=0.5)
        assert "error" not in [problem.kind for problem in lisse.check(net, x, loss_fn, y)]
        with pytest.raises(TypeError, match="float64"):
            x.double()


@pytest.mark.cuda
@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("data_device", ["cpu", "cuda"])
def test_evaluate_equals_the_cpu_and_needs_no_float64_on_the_device(norm, data_device):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(6, 3), torch.rand(50, 6)
    y, settings = model(x).argmax(1), {"eps": 0.2, "norm": norm, "bounds": (0, 1), "effort": 0.02}
    expected = lisse.evaluate(model, (x, y), **settings)
    with WithoutFloat64():
        actual = lisse.evaluate(model.cuda(), (x.to(data_device), y.to(data_device)), **settings)
    assert actual.examples.device.type == data_device
    assert torch.equal(actual.robust.cpu(), expected.robust)


@pytest.mark.cuda
@pytest.mark.parametrize("estimator", ["VATClassifier", "VATRegressor"])
def test_estimators_need_no_float64_on_the_device(estimator, monkeypatch):
    monkeypatch.setattr("lisse.training.capture.WARMUP_STEP_COUNT", 99)  # a replay bypasses the dispatcher
    torch.manual_seed(0)
    x = (torch.randn(400, 2) @ torch.randn(2, 14)).sin()  # a manifold, so that tangents are learned
    y = (x[:, 0].sign() + 1).where(torch.arange(400) < 60, torch.nan)
    with WithoutFloat64():
        getattr(lisse, estimator)(steps=5).fit(
            x.numpy(), y.numpy(), sample_weight=torch.rand(400).double().numpy()
        )
