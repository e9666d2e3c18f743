import pytest
import torch
from loops.cases import (
    STEPS,
    every_preset,
    flat_gradient,
    gradient_after,
    make_batch,
    make_loss,
    make_net,
)
from loss_cases import device  # noqa: F401

every_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


@every_preset
@every_step
def test_gradients_add_up_over_batches(preset, step):
    net, loss_fn = make_net(), make_loss(preset)
    first = gradient_after(step, net, loss_fn, make_batch(0))
    second = gradient_after(step, net, loss_fn, make_batch(1))
    torch.manual_seed(1)
    step(net, loss_fn, *make_batch(0))
    torch.testing.assert_close(flat_gradient(net), first + second)


@every_step
@pytest.mark.parametrize("preset", ["FGM", "FGSM", "PGD", "FreeLB"])
def test_two_half_batches_equal_one_whole_where_nothing_is_random(preset, step):
    loss_fn = make_loss(preset, **({"random_start": False} if preset in ("PGD", "FreeLB") else {}))
    net, (x, y) = make_net(noisy=False), make_batch()
    expected = gradient_after(step, net, loss_fn, (x, y))
    net.zero_grad()
    for half in zip(x.chunk(2), y.chunk(2), strict=True):
        step(net, loss_fn, *half, backward=lambda loss: (loss / 2).backward())
    torch.testing.assert_close(flat_gradient(net), expected)
