import pytest
import torch
from loops.cases import (
    STEPS,
    accumulating,
    every_preset,
    flat_gradient,
    gradient_after,
    make_batch,
    make_loss,
    make_net,
    on_device,
    usual,
)
from torch.nn.functional import cosine_similarity

every_half = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def outside_autocast(device, scale):
    def backward(loss):
        with torch.autocast(device, enabled=False):
            scale(loss).backward()

    return backward


@on_device
@every_preset
@every_half
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_autocast_gives_every_weight_the_float32_gradient(device, preset, dtype, step):
    net, loss_fn = make_net(device, torch.float32, noisy=False), make_loss(preset)
    batch = make_batch(0, device, torch.float32, rows=64)
    expected = gradient_after(step, net, loss_fn, batch)
    with torch.autocast(device, dtype):
        found = gradient_after(
            step, net, loss_fn, batch, backward=outside_autocast(device, lambda loss: loss)
        )
    assert found.shape == expected.shape
    assert (found - expected).norm() < 0.1 * expected.norm()


@on_device
@every_preset
@every_half
def test_the_search_does_not_underflow_on_a_large_confident_batch(device, preset, dtype):
    # A logit of 25 has steps of 1/8 in bfloat16, and eps is wide enough for every start to show in it.
    net, loss_fn = make_net(device, torch.float32, noisy=False), make_loss(preset, norm="l2", eps=2.0)
    net.out.bias.data[0] = 25
    x, y = make_batch(0, device, torch.float32, rows=2048)
    torch.manual_seed(1)
    expected = loss_fn.perturbation(net, x, torch.zeros_like(y))
    with torch.autocast(device, dtype):
        torch.manual_seed(1)
        found = loss_fn.perturbation(net, x, torch.zeros_like(y))
        assert loss_fn(net, x, torch.zeros_like(y)).dtype == torch.float32
    assert cosine_similarity(found, expected).median() > 0.9
    assert (loss_fn.diagnostics.zero_directions or 0) < 0.02


@on_device
@every_preset
@pytest.mark.parametrize("step", [usual, accumulating])
@pytest.mark.parametrize("scale", [2.0**4, 2.0**12])
def test_a_grad_scaler_changes_nothing(device, preset, step, scale):
    net, loss_fn = make_net(device, torch.float32), make_loss(preset)
    batch = make_batch(0, device, torch.float32)
    scaler = torch.amp.GradScaler(device, init_scale=scale)
    with torch.autocast(device, torch.float16):
        expected = gradient_after(step, net, loss_fn, batch, backward=outside_autocast(device, lambda x: x))
        gradient_after(step, net, loss_fn, batch, backward=outside_autocast(device, scaler.scale))
    scaler.unscale_(torch.optim.SGD(net.parameters()))
    assert (flat_gradient(net) - expected).norm() < 0.01 * expected.norm()


@on_device
@every_preset
def test_an_overflowing_scale_skips_the_update_and_recovers(device, preset):
    net, loss_fn = make_net(device, torch.float32), make_loss(preset)
    optimizer, scaler = torch.optim.SGD(net.parameters()), torch.amp.GradScaler(device, init_scale=2.0**30)
    before, moved = net.out.weight.clone(), []
    for _ in range(20):
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            accumulating(
                net, loss_fn, *make_batch(0, device, torch.float32), outside_autocast(device, scaler.scale)
            )
        scaler.step(optimizer)
        scaler.update()
        moved.append(not torch.equal(net.out.weight, before))
    assert (moved[0], moved[-1]) == (False, True)
    assert all(value.isfinite().all() for value in net.state_dict().values())
