import shutil

import pytest
import torch
from loops.cases import (
    PRESETS,
    SITES,
    STEPS,
    gradient_after,
    make_batch,
    make_loss,
    make_net,
    on_device,
    term_alone,
    usual,
)
from torch import nn

import lisse

QUICK = {"backend": "aot_eager"}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


def in_place(net):
    net.compile(**QUICK)
    return net


def one_block(net):
    net.block = torch.compile(net.block, **QUICK)
    return net


def forward_method(net):
    net.forward = torch.compile(net.forward, **QUICK)
    return net


WAYS = [lambda net: torch.compile(net, **QUICK), in_place, one_block, forward_method]


# The presets loop inside each test, so that they share its compilation.
@on_device
@pytest.mark.parametrize("way", WAYS, ids=["wrapped", "in_place", "one_block", "forward_method"])
def test_compiling_changes_no_gradient_and_no_statistic(device, way):
    plain, compiled, batch = make_net(device), way(make_net(device)), make_batch(device=device)
    for preset in PRESETS:
        for site in (*SITES.values(), lisse.Layer("out")):
            for name, step in STEPS.items():
                if (preset, name) == ("FastVAT", "reusing_clean"):
                    continue  # it redoes a compiled pass, with another dropout mask: see the next test
                loss_fn = make_loss(preset, at=site)
                found, expected = (gradient_after(step, net, loss_fn, batch) for net in (compiled, plain))
                torch.testing.assert_close(found, expected, msg=f"{preset}, {site}, {name}")
    torch.testing.assert_close(list(compiled.buffers()), list(plain.buffers()))


def test_fast_vat_takes_a_compiled_clean_pass():
    plain, step = make_net(noisy=False), STEPS["reusing_clean"]
    expected = gradient_after(step, plain, make_loss("FastVAT"), make_batch())
    found = gradient_after(step, torch.compile(plain, **QUICK), make_loss("FastVAT"), make_batch())
    torch.testing.assert_close(found, expected)


def test_the_model_stays_compiled_and_compiles_no_more_after_one_step():
    graphs, runs = [], []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *values: runs.append(1) or graph(*values)

    model, loss_fn = torch.compile(make_net(), backend=backend), make_loss("VAT")
    usual(model, loss_fn, *make_batch())
    after_one_step = len(graphs)
    for seed in (1, 2):
        loss_fn.eps /= 2
        usual(model, loss_fn, *make_batch(seed))
    assert len(graphs) == after_one_step <= 3
    assert len(runs) == 3 * 4


@pytest.mark.parametrize("site", SITES)
def test_a_whole_step_can_be_compiled(site):
    def objective(net, loss_fn, x, y):
        return nn.functional.cross_entropy(net(x), y) + loss_fn(net, x, y)

    compiled = torch.compile(objective, **QUICK)
    for preset in PRESETS:
        loss_fn = make_loss(preset, at=SITES[site])
        expected = gradient_after(usual, make_net(), loss_fn, make_batch())
        found = gradient_after(lambda *given: compiled(*given).backward(), make_net(), loss_fn, make_batch())
        torch.testing.assert_close(found, expected, msg=preset)


def test_attention_needs_no_double_backward():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
    net = nn.Sequential(nn.Linear(6, 8), nn.Unflatten(1, (2, 4)), layer, nn.Flatten(), nn.Linear(8, 3))
    compiled = torch.compile(net.double(), **QUICK)
    for preset in PRESETS:
        found, expected = (
            gradient_after(usual, model, make_loss(preset), make_batch()) for model in (compiled, net)
        )
        torch.testing.assert_close(found, expected, msg=preset)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore:`torch.jit.trace")
def test_a_site_that_cannot_fire_is_refused():
    traced = torch.jit.trace(make_net(noisy=False), make_batch()[0])
    with pytest.raises(ValueError, match="TorchScript"):
        term_alone(traced, make_loss("VAT", at=SITES["layer"]), *make_batch())


@on_device
@pytest.mark.skipif(shutil.which("g++") is None, reason="the default backend needs a C++ compiler")
def test_the_default_backend_shares_one_dropout_mask(device):
    torch.manual_seed(0)
    model = torch.compile(nn.Sequential(nn.Linear(6, 8), nn.Dropout(), nn.Linear(8, 3)).to(device))
    x, _ = make_batch(0, device, torch.float32)
    assert make_loss("VAT", eps=0.0)(model, x) < 1e-6
    assert make_loss("VAT")(model, x) > 1e-3
