from functools import partial

import pytest
import torch
from loops.cases import (
    SITES,
    STEPS,
    Net,
    accumulating,
    every_preset,
    gradient_after,
    make_batch,
    make_loss,
    make_net,
    on_device,
    term_alone,
)
from torch import nn
from torch.utils.checkpoint import checkpoint

import lisse

plain_kind = partial(checkpoint, use_reentrant=False)
reentrant_kind = partial(checkpoint, use_reentrant=True)
pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")


@on_device
@every_preset
@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_checkpointing_changes_no_gradient(device, preset, site, step):
    loss_fn, batch = make_loss(preset, at=SITES[site]), make_batch(device=device)
    expected = gradient_after(step, make_net(device), loss_fn, batch)
    found = gradient_after(step, make_net(device, through=plain_kind), loss_fn, batch)
    torch.testing.assert_close(found, expected)


@every_preset
@pytest.mark.parametrize("step", [term_alone, accumulating])
@pytest.mark.parametrize("hidden", [False, True], ids=["module", "function"])
def test_a_rerun_block_moves_no_running_statistics(preset, step, hidden):
    plain, checkpointed = make_net(), make_net(through=plain_kind)
    buffers = list(checkpointed.buffers())
    for net in (plain, checkpointed):
        torch.manual_seed(1)
        step((lambda x, net=net: net(x)) if hidden else net, make_loss(preset), *make_batch())
    torch.testing.assert_close(checkpointed.state_dict(), plain.state_dict())
    assert all(now is before for now, before in zip(checkpointed.buffers(), buffers, strict=True))


def test_a_rerun_block_starts_from_the_state_its_pass_had():
    def gradient(**options):
        torch.manual_seed(0)
        net = Net(nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8)), **options).double()
        with torch.no_grad():
            net.block[1].parametrizations.weight.original.normal_()  # far from the stored singular vectors
        return gradient_after(term_alone, net, make_loss("VAT"), make_batch())

    torch.testing.assert_close(gradient(through=plain_kind), gradient())


@every_preset
@pytest.mark.parametrize("step", [term_alone, accumulating])
def test_the_reentrant_kind_is_right_or_refused(preset, step):
    net, plain, loss_fn = make_net(through=reentrant_kind), make_net(), make_loss(preset)
    if preset == "RPT" or (step is accumulating and loss_fn.shares_backward):  # these need no autograd.grad
        expected = gradient_after(step, plain, loss_fn, make_batch())
        torch.testing.assert_close(gradient_after(step, net, loss_fn, make_batch()), expected)
    else:
        with pytest.raises(ValueError, match="use_reentrant=False"):
            step(net, loss_fn, *make_batch())
        assert all(weight.grad is None for weight in net.parameters())
    torch.testing.assert_close(net.state_dict(), plain.state_dict())


@every_preset
@pytest.mark.parametrize("kind", [plain_kind, reentrant_kind], ids=["plain", "reentrant"])
def test_a_site_inside_the_block_is_refused(preset, kind):
    net = make_net(through=kind)
    with pytest.raises(ValueError, match="outside the block"):
        term_alone(net, make_loss(preset, at=lisse.Layer("block.2")), *make_batch())
    torch.testing.assert_close(net.state_dict(), make_net().state_dict())
    assert not net.block[2]._forward_hooks
