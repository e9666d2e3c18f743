"""`AWPLoss` against the textbook procedure, which edits the weights of a copy of the model."""

import copy
from functools import partial

import pytest
import torch
from loss_cases import (
    PRESETS,
    Wrapped,
    device,  # noqa: F401
    problem,
    record_inputs,
    seeded,
    stored_gradient,
    weight_gradient,
)
from torch import nn
from torch.nn.functional import cosine_similarity, cross_entropy, kl_div
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lisse

GAMMA = 0.05
every_inner = pytest.mark.parametrize("name", [None, *PRESETS])


def create_awp(name, inner_settings=None, **settings):
    inner = name and PRESETS[name](eps=0.5, **(inner_settings or {}))
    return lisse.AWPLoss(**{"gamma": GAMMA, "inner": inner, **settings})


def run_textbook_awp(model, compute_objective):
    """Return the objective at w + v and its gradient."""
    model = copy.deepcopy(model)
    model.zero_grad()
    compute_objective(model).backward()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim > 1 and weight.grad is not None:
                gradient = weight.grad.to_dense()
                weight += GAMMA * weight.norm() * gradient / gradient.norm()
    objective = compute_objective(model)
    return objective.detach(), weight_gradient(model, objective)


def compute_kl(logits, other):
    return kl_div(other.log_softmax(1), logits.log_softmax(1), reduction="batchmean", log_target=True)


def create_textbook_objective(name, model, x, y, inner_weight):
    points = []
    if name is not None:
        seen = record_inputs(twin := copy.deepcopy(model))
        seeded(PRESETS[name](eps=0.5), twin, x, y)
        points = seen if name == "FreeLB" else seen[-1:]

    def compute_objective(model):
        clean, outputs = model(x), [model(point) for point in points]
        if name in ("PGD", "FreeLB"):
            return inner_weight * sum(cross_entropy(output, y) for output in outputs) / len(outputs)
        terms = {
            None: lambda: 0,
            "FGM": lambda: cross_entropy(outputs[0], y),
            "FGSM": lambda: cross_entropy(outputs[0], y),
            "TRADES": lambda: compute_kl(clean, outputs[0]),
            "SMART": lambda: compute_kl(clean, outputs[0]) + compute_kl(outputs[0], clean),
        }
        term = terms.get(name, lambda: compute_kl(clean.detach(), outputs[0]))()
        return cross_entropy(clean, y) + inner_weight * term

    return compute_objective


@every_inner
@pytest.mark.parametrize("form", ["module", "function", "checkpointed", "compiled"])
def test_objective_and_gradient_equal_the_textbook(name, form):
    net, x, y = problem(nn.BatchNorm1d(8), nn.Linear(8, 8))
    expected = run_textbook_awp(net, create_textbook_objective(name, net, x, y, inner_weight=3))
    model = {
        "module": lambda: net,
        "function": lambda: lambda x: net(x),
        "checkpointed": lambda: Wrapped(net, partial(checkpoint, use_reentrant=False)),
        "compiled": lambda: torch.compile(net, backend="eager"),
    }[form]()
    objective = seeded(create_awp(name, inner_weight=3), model, x, y)
    assert_close((objective.detach(), weight_gradient(net, objective)), expected)
    assert net[1].num_batches_tracked == 1


@every_inner
def test_weights_are_never_written_and_no_hook_fires(name):
    model, x, y = problem()
    weights, hook_calls = list(model.parameters()), []
    before = [(weight.clone(), weight._version) for weight in weights]
    for weight in weights:
        weight.register_hook(hook_calls.append)
    seen = record_inputs(model)
    create_awp(name)(model, x, y)
    pass_count = len(seen)

    def fail_in_last_pass(*_):
        if len(seen) == 2 * pass_count:
            raise KeyboardInterrupt

    model.register_forward_hook(fail_in_last_pass)
    with pytest.raises(KeyboardInterrupt):
        create_awp(name)(model, x, y)
    assert all(actual is expected for actual, expected in zip(model.parameters(), weights, strict=True))
    assert_close([(weight, weight._version) for weight in weights], before, rtol=0, atol=0)
    assert not hook_calls and all(weight.grad is None for weight in weights)


class TiedModel(nn.Module):
    """Its output layer shares the embedding table, and one of its weights is frozen."""

    def __init__(self):
        super().__init__()
        self.table, self.recurrent = nn.Embedding(7, 4), nn.LSTM(4, 4, batch_first=True)
        self.frozen, self.output = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 7)
        self.output.weight = self.table.weight

    def forward(self, ids):
        return self.output(self.frozen(self.recurrent(self.table(ids))[0][:, -1]))


def test_a_tied_weight_is_perturbed_once_and_a_frozen_one_not_at_all():
    model, ids, y = TiedModel().double(), torch.randint(7, (5, 3)), torch.randint(7, (5,))
    expected = run_textbook_awp(model, lambda model: cross_entropy(model(ids), y))
    objective = create_awp(None)(model, ids, y)
    assert_close((objective.detach(), weight_gradient(model, objective)), expected)
    offsets = create_awp(None).perturbation(model, ids, y)
    assert set(offsets) == {"table.weight", "recurrent.weight_ih_l0", "recurrent.weight_hh_l0"}
    assert model.output.weight is model.table.weight
    assert_close(copy.deepcopy(model)(ids), model(ids))


def test_r_at_the_embeddings_is_searched_once_at_w():
    model, ids, y = TiedModel().double(), torch.randint(7, (5, 3)), torch.randint(7, (5,))
    fgm = lisse.FGMLoss(eps=0.5, at=lisse.Embeddings())
    r = fgm.perturbation(model, ids, y)

    def compute_objective(model):
        with model.table.register_forward_hook(lambda *arguments: arguments[-1] + r):
            term = cross_entropy(model(ids), y)
        return cross_entropy(model(ids), y) + term

    objective = lisse.AWPLoss(gamma=GAMMA, inner=fgm)(model, ids, y)
    actual = objective.detach(), weight_gradient(model, objective)
    assert_close(actual, run_textbook_awp(model, compute_objective))


def test_a_sparse_gradient_gives_the_dense_perturbation():
    ids, y, table = torch.arange(4), torch.arange(4) % 3, nn.Embedding(9, 3)
    expected = create_awp(None).perturbation(table, ids, y)
    table.sparse = True
    assert_close(create_awp(None).perturbation(table, ids, y), expected)


@every_inner
def test_all_passes_share_one_dropout_mask(name):
    model, x, y = problem(nn.Dropout(0.5))
    seen = record_inputs(model[2])
    create_awp(name)(model, x, y)
    assert len(seen) > 1 and all(torch.equal(other == 0, seen[0] == 0) for other in seen)


@every_inner
def test_accumulate_and_validation_match_the_plain_call(name):
    (model, x, y), awp = problem(), create_awp(name)
    expected = seeded(awp, model, x, y)
    for _ in range(2):
        assert_close(seeded(awp.accumulate, model, x, y, alpha=0.5), expected / 2)
    assert_close(stored_gradient(model), weight_gradient(model, expected))
    with torch.inference_mode():
        assert_close(seeded(awp, model, x.clone(), y.clone()), expected)
    assert awp.diagnostics.loss == pytest.approx(expected.item())
    assert awp.random_baseline(model, x, y) < expected


@pytest.mark.parametrize("name", [None, "PGD", "TRADES"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_and_a_scaler_give_the_float32_gradient(name, dtype, device):  # noqa: F811
    model, x, y = problem(rows=64, dtype=torch.float32)
    awp, scaler = create_awp(name, {"norm": "l2"}), torch.amp.GradScaler(device, init_scale=1024)
    expected = weight_gradient(model, seeded(awp, model, x, y))
    with torch.autocast(device, dtype):
        objective = seeded(awp, model, x, y)
    scaler.scale(objective).backward()
    assert (stored_gradient(model) / 1024 - expected).norm() < 0.05 * expected.norm()


def test_v_does_not_underflow_in_float16_on_a_large_confident_batch(device):  # noqa: F811
    model, x, _ = problem(rows=2048, dtype=torch.float32)
    model[-1].bias.data[0] = 12
    y, awp = torch.zeros(2048).long(), create_awp(None)
    expected = awp.perturbation(model, x, y)
    with torch.autocast(device, torch.float16):
        actual = awp.perturbation(model, x, y)
    assert all(
        cosine_similarity(actual[key].flatten(), expected[key].flatten(), 0) > 0.99 for key in expected
    )


@pytest.mark.parametrize("name", [None, "FGM", "TRADES"])
def test_without_a_target_it_takes_the_models_own_loss(name):
    net, x, y = problem()

    def run_with_loss(net, x, labels):
        return {"loss": cross_entropy(logits := net(x), labels), "logits": logits}

    actual = seeded(create_awp(name), Wrapped(net, run_with_loss), {"x": x, "labels": y})
    expected = seeded(create_awp(name), net, x, y)
    assert_close(weight_gradient(net, actual), weight_gradient(net, expected))


@pytest.mark.parametrize("name", ["FGM", "VAT"])
def test_a_head_on_either_loss_serves_both(name):
    model, x, _ = problem()
    y, head = torch.randn(6, 3).double(), {"head": lisse.Gaussian()}
    assert_close(seeded(create_awp(name, head), model, x, y), seeded(create_awp(name, **head), model, x, y))


@every_inner
def test_a_step_reads_no_value_from_the_device(name):
    with torch.device("meta"):
        model, x, y = problem(nn.BatchNorm1d(8), dtype=torch.float32)
    assert create_awp(name, {"generator": torch.Generator()}).accumulate(model, x, y).is_meta


def test_check_covers_it_and_its_inner_loss():
    model, x, y = problem(rows=32)
    assert not lisse.check(model, x, create_awp("PGD"), y)
    problems = lisse.check(model, x, create_awp("PGD", {"bounds": (0, 1)}), y)
    assert "outside_bounds" in [problem.kind for problem in problems]
    assert "needs a target" in lisse.check(model, x, create_awp(None))[0].cause


def test_misuse_names_its_cause():
    model, x, y = problem()
    for name, value in (("gamma", -1), ("inner_weight", "6"), ("inner", lisse.PGDLoss)):
        with pytest.raises(ValueError, match=name):
            lisse.AWPLoss(**{"gamma": 0.1, name: value})
    with pytest.raises(ValueError, match="use_reentrant=False"):
        create_awp(None)(Wrapped(model, partial(checkpoint, use_reentrant=True)), x.requires_grad_(), y)
    with pytest.raises(ValueError, match="no trainable weight"):
        create_awp(None)(model.requires_grad_(False), x, y)
