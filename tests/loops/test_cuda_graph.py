"""A replayed CUDA graph gives the gradients of the eager step, random starts and dropout included."""

import pytest
import torch
from loops.cases import SITES, STEPS, every_preset, flat_gradient, make_batch, make_loss, make_net, usual
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

pytestmark = pytest.mark.cuda


def capture(run_step):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run_step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        run_step()
    return graph.replay


def assert_replay_equals_eager(step, loss_fn, dtype=torch.float32, **options):
    results = []
    for is_captured in (False, True):
        net, (x, y) = make_net("cuda", torch.float32), make_batch(0, "cuda", torch.float32)

        def run_step(net=net, x=x, y=y):
            net.zero_grad()
            with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
                step(net, loss_fn, x, y, **options)

        run_next = capture(run_step) if is_captured else run_step
        net.block[1].reset_running_stats()
        torch.manual_seed(1)
        results.append([])
        for seed in range(3):
            for static, values in zip((x, y), make_batch(seed, "cuda", torch.float32), strict=True):
                static.copy_(values)
            run_next()
            diagnostics = loss_fn.diagnostics
            results[-1].append(
                (
                    flat_gradient(net),
                    net.block[1].running_mean.clone(),
                    diagnostics.loss,
                    diagnostics.top_class_share,
                )
            )
    torch.testing.assert_close(*results)


@every_preset
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@pytest.mark.parametrize("site", SITES)
def test_replay_equals_eager(preset, step, site):
    assert_replay_equals_eager(step, make_loss(preset, at=SITES[site]))


@every_preset
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_replay_equals_eager_under_autocast(preset, dtype):
    assert_replay_equals_eager(usual, make_loss(preset), dtype)


@every_preset
@pytest.mark.parametrize("ball", [lisse.L2, lisse.Linf])
def test_replay_equals_eager_with_constants_on_the_cpu(preset, ball):
    def step(net, loss_fn, x, y):
        output = net(x)
        terms = cross_entropy(output, y) + lisse.entropy(output) + lisse.class_balance(output, [1, 2, 3])
        (terms + loss_fn(net, x, y, mask=x > -1, weight=y + 1)).backward()

    norm = ball(scale=[1, 2, 0, 1, 0.5, 1], bounds=(-1, torch.linspace(1, 2, 6)))
    assert_replay_equals_eager(step, make_loss(preset, norm=norm, relative=True))


def test_replay_equals_eager_with_a_fixed_xi():
    assert_replay_equals_eager(usual, make_loss("VAT", xi=1e-6), torch.bfloat16)


def test_each_replay_draws_a_new_start_and_shares_one_dropout_mask():
    net, (x, _), outputs = make_net("cuda"), make_batch(0, "cuda"), {}

    def run_step():
        outputs["r"] = lisse.RPTLoss(eps=1.0).perturbation(nn.Identity(), x)
        with torch.no_grad():
            outputs["term"] = lisse.VATLoss(eps=0.0, at=SITES["layer"])(net, x)

    replay, starts = capture(run_step), []
    for _ in range(200):
        replay()
        starts.append(outputs["r"].clone())
        assert outputs["term"] < 1e-14
    assert torch.stack(starts).unique().numel() == 200 * x.numel()


@every_preset
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_an_eager_step_neither_synchronizes_nor_creates_a_generator(preset, monkeypatch):
    net, batch, loss_fn = make_net("cuda"), make_batch(0, "cuda"), make_loss(preset, bounds=(0, [1] * 6))
    usual(net, loss_fn, *batch)
    monkeypatch.setattr(torch, "Generator", None)
    torch.cuda.set_sync_debug_mode("error")
    try:
        usual(net, loss_fn, *batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
