"""Kept dropout masks change nothing but the number of draws."""

import weakref
from functools import partial

import pytest
import torch
from loss_cases import Wrapped, every_preset, presets, seeded, weight_gradient
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import lisse
from lisse.core import forward_runner


class Draws(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func.overloadpacket is torch.ops.aten.bernoulli_
        return func(*args, **(kwargs or {}))


def network(*middle):
    torch.manual_seed(0)
    hidden = nn.Linear(5, 256), nn.Dropout(0.3), *middle, nn.Tanh(), nn.Dropout(0.5)
    return nn.Sequential(*hidden, nn.Linear(256, 3)), torch.randn(64, 5), torch.randint(3, (64,))


def block(function):
    return Wrapped(nn.Sequential(nn.Linear(256, 256), nn.Dropout(0.2)), function)


MIDDLES = {
    "in place": lambda: nn.Sequential(nn.Linear(256, 256), nn.Dropout(0.1, inplace=True)),
    "other noise": lambda: Wrapped(None, lambda _, x: x + torch.randn_like(x)),
    "transposed": lambda: Wrapped(None, lambda _, x: nn.functional.dropout(x.T).T),
    "checkpoint": lambda: block(partial(checkpoint, use_reentrant=False)),
    "vmap": lambda: block(
        lambda net, x: torch.vmap(net, randomness="different")(x.view(2, 32, 256)).flatten(0, 1)
    ),
    "another path with gradients": lambda: block(lambda net, x: net(x) if torch.is_grad_enabled() else x),
}


@presets("VAT", "FastVAT", "FreeLB")
@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
@pytest.mark.parametrize("site", [lisse.Input(), lisse.Layer("0")], ids=["input", "layer"])
def test_results_are_exactly_those_of_drawing_again(make, middle, site, monkeypatch):
    model, x, y = network(middle())

    def outcome():
        loss = seeded(make(eps=0.5, at=site), model, x, y)
        return loss, torch.get_rng_state(), weight_gradient(model, loss)

    kept = outcome()
    monkeypatch.setattr(forward_runner, "draws_masks", lambda _: False)
    assert_close(kept, outcome(), rtol=0, atol=0)


@every_preset
def test_each_mask_is_drawn_once_and_freed_with_the_graph(make):
    model, x, y = network()
    saved = []

    def note(tensor):
        saved.append(weakref.ref(tensor))
        return tensor.detach()

    loss_fn = make(eps=0.5)
    with Draws() as draws, torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss_fn(model, x, y).backward()
    assert draws.count == 2
    assert not any(tensor() is not None and tensor().shape == (64, 256) for tensor in saved)


def test_a_mask_that_no_graph_holds_is_not_kept():
    model, x, _ = network(MIDDLES["checkpoint"]())
    model[0].requires_grad_(False)
    with Draws() as draws:
        lisse.FastVATLoss(eps=0.5, at=lisse.Layer("1"))(model, x)
    # Two passes below the site; two passes and one rerun in the block; one draw above it.
    assert draws.count == 2 + 3 + 1


def test_a_compiled_function_inside_the_model_still_works():
    torch.compiler.reset()
    compiled = torch.compile(lambda net, x: net(x), backend="aot_eager", fullgraph=True)
    losses = []
    for function in (compiled, lambda net, x: net(x)):
        torch.manual_seed(2)
        model, x, _ = network(block(function))
        losses.append(seeded(lisse.VATLoss(eps=0.5), model, x))
    torch.compiler.reset()
    assert_close(*losses)
