"""`CapturedStep` on the CPU, with a stand-in for a CUDA graph that repeats the recorded operations."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from loops.cases import make_batch, make_loss, make_net
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lisse.training import capture
from lisse.training.optimizer import Adam


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it runs no Python code again and writes to the tensors of the capture."""

    def __init__(self):
        super().__init__()
        self._operations, self._replay_count = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not function.is_view:
            self._operations.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self._replay_count += 1
        if self._replay_count == 1:  # unlike a capture, the recording has already run the step
            return
        for function, args, kwargs, result in self._operations:
            for static, value in zip(
                tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True
            ):
                if isinstance(static, torch.Tensor):
                    static.data.copy_(value)


@pytest.fixture(autouse=True)
def simulate_cuda(monkeypatch):
    cuda = Mock(CUDAGraph=RecordedGraph, graph=lambda graph, **_: graph, stream=nullcontext)
    for name in ("CUDAGraph", "graph", "stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, getattr(cuda, name))
    monkeypatch.setattr(capture, "_get_capture_stream", cuda.Stream)


def run_steps(is_captured):
    net, (x, y), calls = make_net("cpu", torch.float32, noisy=False), make_batch(0, "cpu", torch.float32), []
    optimizer = Adam(net.parameters())

    def run_step(progress, factors):
        calls.append(progress)
        optimizer.zero_grad()
        (term := factors[1] * make_loss("FGM", eps=0.5 + progress)(net, x, y)).backward()
        optimizer.step(factors[0])
        return term.detach()

    step = capture.CapturedStep(run_step, 2, torch.device("cpu")) if is_captured else run_step
    values = [step(index // 7 / 2, [0.01 * (index + 1), 2 - index / 10]) for index in range(14)]
    return (values, net.state_dict()), calls


def test_replay_follows_the_factors_and_the_phases():
    (actual, calls), (expected, _) = run_steps(is_captured=True), run_steps(is_captured=False)
    torch.testing.assert_close(actual, expected)
    assert calls == [0] * 3 + [0.5] * 3


def test_a_failed_capture_is_explained():
    step = Mock(side_effect=[torch.zeros(1)] * capture.WARMUP_STEP_COUNT + [RuntimeError("not permitted")])
    captured = capture.CapturedStep(step, 0, torch.device("cpu"))
    with pytest.raises(RuntimeError, match="must not read values from the GPU"):
        for _ in range(capture.WARMUP_STEP_COUNT + 1):
            captured(0.0, [])
