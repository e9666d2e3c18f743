"""Models with several inputs, outputs or calls of one layer, against autograd on a handwritten loss."""

import pytest
import torch
from loss_cases import (
    Wrapped,
    assert_trains,
    device,  # noqa: F401
    every_preset,
    presets,
    problem,
    seeded,
    stored_gradient,
    weight_gradient,
)
from torch import nn
from torch.nn.functional import cross_entropy, kl_div, normalize
from torch.testing import assert_close

import lisse

HEADS = [lisse.Categorical(), lisse.Gaussian()]


def normalize_rows(gradient):
    return normalize(gradient.flatten(1), eps=1e-300).view_as(gradient)


def compute_unit_gradients(loss, sources):
    return tuple(map(normalize_rows, torch.autograd.grad(loss, sources)))


def create_two_input_model():
    layers = nn.ModuleList([nn.Linear(4, 3), nn.Linear(6, 3)]).double()
    model = Wrapped(layers, lambda net, a, b: net[0](a) * net[1](b.flatten(1)).tanh())
    return model, (torch.randn(5, 4).double(), torch.randn(5, 2, 3).double()), torch.randint(3, (5,))


def test_each_of_several_inputs_follows_its_own_gradient():
    model, inputs, y = create_two_input_model()
    expected = compute_unit_gradients(cross_entropy(model(*(x.requires_grad_() for x in inputs)), y), inputs)
    fgm = lisse.FGMLoss(eps=1.0, at=lisse.Input([0, 1]))
    assert_close(fgm.perturbation(model, inputs, y), expected)
    term = cross_entropy(model(*map(torch.add, inputs, expected)), y)
    assert_close(fgm.accumulate(model, inputs, y), cross_entropy(model(*inputs), y) + term)
    first, second = fgm.perturbation(model, inputs, y, mask=[None, torch.zeros(5)])
    assert_close(first, expected[0])
    assert not second.any()
    with pytest.raises(ValueError, match="mask lists 1 masks"):
        fgm(model, inputs, y, mask=[None])


@every_preset
def test_every_preset_and_check_take_several_inputs(make):
    model, inputs, y = create_two_input_model()
    loss_fn = make(eps=0.5, at=lisse.Input([0, 1]))
    assert [r.shape for r in loss_fn.perturbation(model, inputs, y) if r.all()] == [x.shape for x in inputs]
    assert_trains(model, loss_fn(model, inputs, y, clean=model(*(x.requires_grad_() for x in inputs))))
    assert not lisse.check(model, inputs, loss_fn, y)


def test_a_list_of_images_holds_one_example_in_each():
    net, y = nn.Conv2d(2, 3, 2).double(), torch.tensor([0, 2])
    model = Wrapped(
        net, lambda net, images: torch.stack([net(image).tanh().mean((1, 2)) for image in images])
    )
    images = [torch.rand(2, 4, size).double().requires_grad_() for size in (3, 5)]
    gradients = torch.autograd.grad(cross_entropy(model(images), y), images)
    actual = lisse.FGMLoss(eps=1.0).perturbation(model, (images,), y)
    assert_close(actual, tuple(gradient / gradient.norm() for gradient in gradients))
    r = lisse.PGDLoss(eps=1.0, bounds=([0, 0], [1, 1])).perturbation(model, (images,), y)
    assert all((image + part).min() >= 0 and part.any() for image, part in zip(images, r, strict=True))


class TwoTowers(nn.Module):
    def __init__(self, is_shared):
        super().__init__()
        self.left = nn.Embedding(9, 4).double()
        self.right = self.left if is_shared else nn.Embedding(12, 4).double()

    def forward(self, left_input_ids, right_input_ids, **masks):
        self.vectors = self.left(left_input_ids), self.right(right_input_ids)
        return self.vectors[0].tanh().mean(1) @ self.vectors[1].tanh().mean(1).T  # in-batch negatives


@pytest.mark.parametrize("is_shared", [True, False])
def test_both_towers_are_perturbed_each_with_its_own_mask(is_shared):
    model, y, mask = TwoTowers(is_shared), torch.arange(3), torch.arange(5).expand(3, 5) < 4
    ids = torch.randint(9, (3, 2)), torch.randint(9, (3, 5))
    left, right = torch.autograd.grad(cross_entropy(model(*ids), y), model.vectors)
    fgm = lisse.FGMLoss(eps=1.0, at=lisse.Embeddings())
    assert_close(fgm.perturbation(model, ids, y), (normalize_rows(left), normalize_rows(right)))
    batch = {"left_input_ids": ids[0], "right_input_ids": ids[1], "right_attention_mask": mask}
    expected = normalize_rows(left), normalize_rows(right * mask[..., None])
    assert_close(fgm.perturbation(model, batch, y), expected)


def test_each_call_of_a_recurrent_cell_is_perturbed():
    cell, x, y, states = nn.RNNCell(4, 3).double(), torch.randn(3, 5, 4).double(), torch.arange(5) % 3, []

    def unroll(cell, x):
        states[:] = [None]
        for step in x:
            states.append(cell(step, states[-1]))
        return states[-1]

    expected = compute_unit_gradients(cross_entropy(unroll(cell, x), y), states[1:])
    assert_close(
        lisse.FGMLoss(eps=1.0, at=lisse.Layer("net")).perturbation(Wrapped(cell, unroll), x, y), expected
    )


def test_a_layer_whose_calls_change_between_passes_is_refused():
    net, x, _ = problem()
    sizes = iter([6, 5])
    model = Wrapped(net, lambda net, x: net(x[: next(sizes)]))
    with pytest.raises(ValueError, match="differ in number or shape"):
        lisse.VATLoss(eps=0.5, at=lisse.Layer("net.0"))(model, x)


def test_a_layer_of_several_outputs_needs_a_key():
    net, x, y = problem()
    layer = Wrapped(net, lambda net, x: {"a": net(x), "b": net(-x)})
    model = Wrapped(layer, lambda layer, x: torch.mul(*layer(x).values()))
    with pytest.raises(ValueError, match=r"key=\['a', 'b'\]"):
        lisse.FGMLoss(eps=1.0, at=lisse.Layer(layer))(model, x, y)
    outputs = list(layer(x).values())
    expected = compute_unit_gradients(cross_entropy(torch.mul(*outputs), y), outputs)
    for key, part in ((["a", "b"], expected), (1, expected[1])):
        assert_close(lisse.FGMLoss(eps=1.0, at=lisse.Layer(layer, key=key)).perturbation(model, x, y), part)


def create_two_head_model():
    net, x, y = problem()
    model = Wrapped(nn.ModuleList([net, nn.Linear(5, 2).double()]), lambda net, x: (net[0](x), net[1](x)))
    return model, x, (y.where(torch.arange(6) > 1, -100), torch.randn(6, 2).double())


def compute_two_head_loss(output, target):
    return cross_entropy(output[0], target[0]) + (output[1] - target[1]).square().sum(1).mean() / 2


@pytest.mark.parametrize("settings", [{"head": HEADS}, {"criterion": compute_two_head_loss}], ids=str)
def test_several_outputs_follow_the_gradient_of_the_summed_loss(settings):
    model, x, target = create_two_head_model()
    (r,) = compute_unit_gradients(compute_two_head_loss(model(x.requires_grad_()), target), [x])
    fgm = lisse.FGMLoss(eps=1.0, **settings)
    assert_close(fgm.perturbation(model, x, target), r)
    assert_close(fgm(model, x, target), compute_two_head_loss(model(x + r), target))


@presets("VAT", "FastVAT", "RPT", "TRADES")
def test_the_divergences_of_several_heads_are_added(make):
    model, x, _ = create_two_head_model()
    loss_fn = make(eps=0.5, head=HEADS)
    clean, output = model(x), model(x + seeded(loss_fn.perturbation, model, x))
    expected = kl_div(output[0].log_softmax(1), clean[0].softmax(1), reduction="batchmean")
    expected = expected + (output[1] - clean[1]).square().sum(1).mean() / 2
    assert_close(seeded(loss_fn, model, x), expected)
    assert not lisse.check(model, x, loss_fn)


def test_heads_and_targets_can_be_named():
    model, x, target = create_two_head_model()
    named = Wrapped(model, lambda model, x: dict(zip("ab", model(x), strict=True)))
    fgm = lisse.FGMLoss(eps=0.5, head=[lisse.Gaussian(key="b"), lisse.Categorical(key="a")])
    expected = lisse.FGMLoss(eps=0.5, head=HEADS)(model, x, target)
    assert_close(fgm(named, x, {"a": target[0], "b": target[1]}), expected)
    with pytest.raises(ValueError, match="1 tensors for 2 heads"):
        fgm(named, x, target[0])


@presets("FGM", "FGSM", "PGD", "FreeLB")
@pytest.mark.parametrize(
    "pack",
    [
        lambda loss, logits: loss,
        lambda loss, logits: (loss, logits),
        lambda loss, logits: {"logits": logits, "loss": loss, "accuracy": loss * 9},
        lambda loss, logits: {"classification": loss / 4, "regression": loss * 0.75},
    ],
    ids=["scalar", "tuple", "mapping", "losses"],
)
def test_without_a_target_the_models_own_loss_is_attacked(make, pack):
    net, x, y = problem()
    model = Wrapped(net, lambda net, x, labels: pack(cross_entropy(logits := net(x), labels), logits))
    loss_fn, batch = make(eps=0.5), {"x": x, "labels": y}
    expected = weight_gradient(net, seeded(loss_fn, net, x, y))
    assert_close(weight_gradient(net, seeded(loss_fn, model, batch)), expected)
    seeded(loss_fn.accumulate, net, x, y)
    expected = stored_gradient(net)
    seeded(loss_fn.accumulate, model, batch)
    assert_close(stored_gradient(net), expected)
    with pytest.raises(ValueError, match="weight and reduction cannot apply"):
        loss_fn(model, batch, weight=torch.ones(6))
