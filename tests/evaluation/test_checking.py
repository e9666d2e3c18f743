import random
import re

import pytest
import torch
from loops.cases import every_preset, make_batch, make_loss, make_net, usual
from loss_cases import DEVICE, PRESETS, device  # noqa: F401
from torch import nn
from torch.nn.functional import cross_entropy

import lisse


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def kinds(*arguments, **options):
    return [problem.kind for problem in lisse.check(*arguments, **options)]


def setting():
    return make_net(dtype=torch.float32, noisy=False), *make_batch(dtype=torch.float32, rows=64)


def clusters(features, classes, layers, updates):
    y = torch.arange(64) % classes
    x = 2 * torch.randn(classes, features)[y] + torch.randn(64, features)
    net = nn.Sequential(nn.Linear(features, 32), *layers, nn.ReLU(), nn.Linear(32, classes))
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
    for _ in range(updates):
        optimizer.zero_grad()
        cross_entropy(net(x), y).backward()
        optimizer.step()
    return net, x, y


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("updates", [0, 100], ids=["new", "trained"])
@pytest.mark.parametrize(("features", "classes"), [(2, 2), (8, 3), (100, 10)])
def test_a_healthy_model_has_no_problems(seed, updates, features, classes):
    torch.manual_seed(seed)
    net, x, y = clusters(features, classes, [nn.BatchNorm1d(32), nn.Dropout(0.2)][: seed % 2 * 2], updates)
    for preset in PRESETS:
        loss_fn = make_loss(preset)
        loss_fn.eps = lisse.suggest_eps(x, norm=loss_fn.norm)
        assert not lisse.check(net, x, loss_fn, y), preset


@every_preset
def test_other_heads_and_sites_have_no_problems(preset):
    _, x, y = setting()
    single = nn.Linear(6, 1)
    single.weight.data.mul_(0.1), single.bias.data.fill_(0.5)  # logits that all lie in [0, 1]
    assert not lisse.check(single, x, make_loss(preset, head=lisse.Bernoulli()), (y > 0).float())
    assert not lisse.check(nn.Linear(6, 2), x, make_loss(preset, head=lisse.Gaussian()), x[:, :2])
    assert not lisse.check(make_net(), x.double(), make_loss(preset, at=lisse.Layer("stem")), y)
    words = nn.Sequential(nn.Embedding(50, 4), nn.Linear(4, 3))
    loss_fn = make_loss(preset, at=lisse.Embeddings(), head=lisse.Categorical(), reduction="none")
    assert not lisse.check(words, torch.randint(50, (16, 4)), loss_fn, y.view(16, 4))


def test_rows_that_do_not_count_are_no_problem():
    net, x, y = setting()
    few = torch.arange(64) < 10
    assert not lisse.check(net, x, make_loss("FGM"), torch.where(few, y, -100))
    assert not lisse.check(net, x, make_loss("VAT"), weight=few)
    assert not lisse.check(net, x, make_loss("VAT"), mask=few)
    assert not lisse.check(net, x[:1], make_loss("VAT"))


@every_preset
@pytest.mark.parametrize("fails", [False, True])
def test_it_leaves_everything_as_it_was(preset, fails):
    generator = torch.Generator(DEVICE).manual_seed(0)
    net, loss_fn, (x, y) = make_net(), make_loss(preset, generator=generator), make_batch()
    usual(net, loss_fn, x, y)

    def snapshot():
        tensors = [*net.state_dict().values(), *(weight.grad for weight in net.parameters()), x]
        states = [torch.get_rng_state(), generator.get_state()]
        return [tensor.tolist() for tensor in tensors + states], random.getstate(), loss_fn.diagnostics

    model = nn.Sequential(net, nn.Linear(99, 3)) if fails else net
    before = snapshot()
    assert ("error" in kinds(model, x, loss_fn, y)) == fails
    assert snapshot() == before
    assert net.training


@every_preset
def test_it_gives_the_same_answer_without_gradients(preset):
    net, x, y = setting()
    expected = repr(lisse.check(net, x, make_loss(preset), y))
    with torch.inference_mode():
        assert repr(lisse.check(net, x.clone(), make_loss(preset), y.clone())) == expected


def test_the_figures_are_those_of_the_loss():
    net, x, y = setting()
    findings = lisse.check(net, x, loss_fn := make_loss("FGM"), y)
    assert findings.adversarial == pytest.approx(loss_fn(net, x, y).item())
    assert findings.random == pytest.approx(cross_entropy(net(x), y).item(), abs=0.02)
    assert str(findings).startswith("No problems found.\nAdversarial loss 1.")


def test_an_error_is_listed_with_its_remedy():
    net, x, _ = setting()
    (problem,) = lisse.check(net, x, make_loss("FGM"))
    assert problem.kind == "error" and problem.cause.startswith("FGMLoss needs a target")
    assert problem.fix.endswith("Without labels, use lisse.VATLoss.")
    (problem,) = lisse.check(net, x[:, :5], make_loss("VAT"))
    assert re.match("RuntimeError: (addmm: )?mat1 and mat2", problem.cause)
    with pytest.raises(TypeError, match="The order is"):
        lisse.check(net, x, x)


@every_preset
def test_faults_of_the_model(preset):
    net, x, y = setting()
    loss_fn = make_loss(preset)
    assert kinds(nn.Sequential(net, nn.Softmax(1)), x, loss_fn, y) == ["probabilities"]
    assert not kinds(nn.Sequential(net, nn.LogSoftmax(1)), x, loss_fn, y)
    sigmoid = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid(), nn.Flatten(0))
    assert kinds(sigmoid, x, make_loss(preset, head=lisse.Bernoulli()), (y > 0).float()) == ["probabilities"]
    collapsed = nn.Sequential(net, Apply(lambda logits: logits + torch.tensor([6.0, 0, 0])))
    assert kinds(collapsed, x, loss_fn, y) == ["collapse"]
    assert not kinds(collapsed, x, loss_fn, torch.zeros_like(y))
    assert kinds(nn.Sequential(net, Apply(torch.log)), x, loss_fn, y) == ["nonfinite_loss"]
    assert kinds(net.requires_grad_(False), x.requires_grad_(), loss_fn, y) == ["no_weight_gradient"]


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "RPT"])
def test_gradients_that_vanish_or_mislead(preset):
    net, x, y = setting()
    assert kinds(nn.Sequential(Apply(torch.round), net), x, make_loss(preset), y) == ["zero_directions"]

    # The output follows the first three features, but the gradient points at the last three.
    def mislead(x):
        return nn.functional.pad(x[:, :3].detach() + x[:, 3:] - x[:, 3:].detach(), (0, 3))

    steep = nn.Sequential(Apply(mislead), net, Apply(lambda logits: 10 * logits))
    assert kinds(steep, x, make_loss(preset, norm="l2", eps=2.0), y) == ["no_better_than_random"]


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_relative_radius_is_judged_as_a_share(unit):
    net, x, _ = setting()
    model = nn.Sequential(Apply(lambda x: x / unit), net)
    assert not kinds(model, x * unit, lisse.VATLoss(eps=0.2, relative=True))
    assert "eps_too_small" in kinds(model, x * unit, lisse.VATLoss(eps=1e-5, relative=True))
    assert "eps_too_large" in kinds(model, x * unit, lisse.VATLoss(eps=20, relative=True))


@every_preset
def test_faults_of_the_data(preset):
    net, x, y = setting()
    assert "eps_too_small" in kinds(net, x, make_loss(preset, eps=1e-4), y)
    assert "eps_too_small" in kinds(net, x, make_loss(preset, eps=0), y)
    assert "eps_too_large" in kinds(net, x, make_loss(preset, eps=50), y)
    assert "outside_bounds" in kinds(net, x, make_loss(preset, bounds=(0, 1)), y)
    assert "outside_bounds" not in kinds(net, x.clamp(-0.3, 0.7), make_loss(preset, bounds=(-0.3, 0.7)), y)
    assert kinds(net, x, make_loss(preset), y, mask=torch.zeros(64)) == ["nothing_moves"]
    assert kinds(net, x, make_loss(preset), y, weight=torch.zeros(64)) == ["nothing_counts"]
    with torch.autocast(DEVICE, torch.bfloat16):
        assert not kinds(net, x, make_loss(preset), y)
        assert "rounding" in kinds(net, x + 300, make_loss(preset, eps=0.1), y)
    x[3, 2] = torch.nan
    assert kinds(net, x, make_loss(preset), y) == ["nonfinite_inputs"]


def test_several_problems_are_listed_together():
    net, x, _ = setting()
    model = nn.Sequential(net.requires_grad_(False), nn.Softmax(1))
    findings = lisse.check(model, x, make_loss("RPT", eps=50, bounds=(0, 1)))
    expected = ["no_weight_gradient", "probabilities", "eps_too_large", "outside_bounds"]
    assert [problem.kind for problem in findings] == expected
    assert str(findings).count("Fix:") == 4
    assert f"eps={lisse.suggest_eps(x):.2g}" in findings[2].fix


@every_preset
def test_a_new_text_model_with_padding_has_no_problems(preset):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=50, **sizes))
    words = torch.arange(8) < torch.randint(3, 9, (32, 1))
    labels = torch.randint(2, (32,))
    batch = {"input_ids": torch.randint(1, 50, (32, 8)) * words, "attention_mask": words, "labels": labels}
    loss_fn = make_loss(preset, at=lisse.Embeddings())
    loss_fn.eps = lisse.suggest_eps(model.get_input_embeddings()(batch["input_ids"]), norm=loss_fn.norm)
    assert not lisse.check(model, batch, loss_fn, labels)


def test_an_empty_batch_is_named():
    net, x, _ = setting()
    assert lisse.check(net, x[:0], make_loss("VAT"))[0].cause == "The batch is empty."
