"""The ways in which hand-written adversarial losses go wrong, each tried on every preset it applies to."""

import copy
import gc
import random
import weakref
from collections import namedtuple
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from loss_cases import (
    Wrapped,
    assert_all,
    assert_trains,
    device,  # noqa: F401
    every_preset,
    lengths,
    mlp,
    on_the_sphere,
    presets,
    problem,
    record_inputs,
    searching,
    seeded,
    stored_gradient,
    supervised,
    unsupervised,
    weight_gradient,
)
from torch import nn
from torch.nn.functional import cosine_similarity, cross_entropy
from torch.nn.utils import parametrizations, spectral_norm
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close

import lisse

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
Pair = namedtuple("Pair", ["features", "logits"])


class TestLengthOfR:
    @on_the_sphere
    @pytest.mark.parametrize("rows", [1, 4096])
    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_is_eps_at_any_batch_size_and_precision(self, make, rows, dtype):
        model, x, y = problem(rows=rows, dtype=dtype)
        loss_fn = make(eps=0.5)
        r = loss_fn.perturbation(model, x, y)
        assert r.dtype == dtype and not r.requires_grad
        assert_all(lengths(r), 0.5, 4 * torch.finfo(dtype).eps)
        loss_fn(model, x, y)
        assert not loss_fn.diagnostics.zero_directions

    @every_preset
    @pytest.mark.parametrize("unit", [2.0**-50, 2.0**50])
    def test_follows_the_unit_of_the_data(self, make, unit):
        model, x, y = problem(dtype=torch.float32)
        rescaled = seeded(make(eps=0.5 * unit).perturbation, lambda x: model(x / unit), x * unit, y)
        assert_close(rescaled / unit, seeded(make(eps=0.5).perturbation, model, x, y))

    @presets("VAT", "FastVAT", "FGM", "FreeLB")
    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_a_saturated_softmax_still_gives_the_direction(self, make, dtype):
        model, x = nn.Linear(5, 2).to(dtype), torch.randn(6, 5).to(dtype)
        lead = torch.tensor([[0, 0], [20, 0], [120, 0]] * 2, dtype=dtype)
        settings = {"step_size": 1e4} if make is lisse.FreeLBLoss else {}
        loss_fn = make(eps=8.0, **settings)
        r = loss_fn.perturbation(lambda x: model(x) + lead, x, torch.zeros(6).long())
        assert_all(cosine_similarity(r, model.weight.diff(dim=0)).abs(), 1, 0.02)

    @on_the_sphere
    def test_is_eps_on_flat_ground_which_is_reported(self, make):
        model, x, y = problem()
        nn.init.zeros_(model[-1].weight)
        loss_fn = make(eps=0.5)
        assert_all(lengths(loss_fn.perturbation(model, x, y)), 0.5)
        loss_fn(model, x, y)
        assert loss_fn.diagnostics.zero_directions == (None if make is lisse.RPTLoss else 1)

    @every_preset
    def test_never_exceeds_eps(self, make):
        model, x, y = problem()
        loss_fn = make(eps=0.5, bounds=(0, 1))  # most of x lies outside already
        r = loss_fn.perturbation(model, x, y)
        assert r.norm(p=2 if loss_fn.norm == "l2" else torch.inf, dim=1).max() <= 0.5 + 1e-12


class TestDivergence:
    @every_preset
    @pytest.mark.parametrize("lowest", [-torch.inf, torch.finfo(torch.float32).min, -1e4])
    def test_a_class_that_is_ruled_out_changes_nothing(self, make, lowest):
        net, x, y = problem(dtype=torch.float32)
        model = Wrapped(net, lambda net, x: nn.functional.pad(net(x), (0, 1), value=lowest))
        loss = seeded(make(eps=0.5), model, x, y)
        assert_trains(model, loss)
        if make is not lisse.FastVATLoss:  # whose draw of a rival depends on the number of classes
            assert_close(loss, seeded(make(eps=0.5), net, x, y))

    @every_preset
    @pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
    def test_is_float32_and_never_negative(self, make, dtype):
        model, x, y = problem(rows=500, dtype=dtype)
        losses = make(eps=1e-3, reduction="none")(model, x, y)
        assert losses.dtype == torch.float32 and losses.shape == (500,) and losses.min() >= 0
        assert weight_gradient(model, losses.mean()).isfinite().all()


class TestGradients:
    @every_preset
    @pytest.mark.parametrize("method", ["forward", "perturbation", "random_baseline"])
    def test_grad_is_untouched_and_no_hook_fires(self, make, method):
        model, x, y = problem()
        fired = []
        for weight in model.parameters():
            weight.grad = torch.ones_like(weight)
            weight.register_hook(fired.append)
            weight.register_post_accumulate_grad_hook(fired.append)
        getattr(make(eps=0.5), method)(model, x.requires_grad_(), y, clean=model(x))
        assert not fired and x.grad is None
        assert_all(stored_gradient(model), 1)

    @every_preset
    def test_an_upstream_layer_trains_as_if_it_were_inside(self, make):
        model, x, y = problem()
        outside = seeded(make(eps=0.5), model[1:], model[0](x), y)
        inside = seeded(make(eps=0.5, at=lisse.Layer("0")), model, x, y)
        gradient = weight_gradient(model, outside)
        assert_close(gradient, weight_gradient(model, inside))
        assert gradient[:40].all()

    @every_preset
    def test_any_order_of_calls_gives_the_same_gradient(self, make):
        # Two classes leave Fast VAT one rival, which it draws anew on finding the clean graph spent.
        model, x, y = (
            mlp(nn.BatchNorm1d(8), outputs=2).double(),
            torch.randn(6, 5).double(),
            torch.arange(6) % 2,
        )
        loss_fn = make(eps=0.5)
        (cross_entropy(model(x), y) + seeded(loss_fn, model, x, y)).backward()
        expected = stored_gradient(model)
        (seeded(loss_fn, model, x, y) + cross_entropy(model(x), y)).backward()
        assert_close(stored_gradient(model), expected)
        clean = model(x.requires_grad_())
        cross_entropy(clean, y).backward(retain_graph=loss_fn.attaches_clean)
        seeded(loss_fn, model, x, y, clean=clean).backward()
        assert_close(stored_gradient(model), expected)

    @every_preset
    def test_a_frozen_model_can_be_searched(self, make):
        model, x, y = problem()
        expected = seeded(make(eps=0.5), model, x, y)
        assert_close(seeded(make(eps=0.5), model.requires_grad_(False), x, y), expected)

    @searching
    @pytest.mark.parametrize("method", ["forward", "accumulate"])
    def test_a_cut_graph_is_named_and_leaves_no_trace(self, make, method):
        net, x, y = problem(nn.BatchNorm1d(8))
        with pytest.raises(ValueError, match=r"no gradient back.*lisse\.Layer"):
            getattr(make(eps=0.5), method)(Wrapped(net, lambda net, x: net(x.detach())), x, y)
        assert net[0].weight.grad is None and net[1].num_batches_tracked == 0

    @every_preset
    def test_nothing_of_a_call_waits_for_the_garbage_collector(self, make):
        model, x, y = problem()
        loss_fn, alive = make(eps=0.5), weakref.ref(x)
        gc.disable()
        try:
            loss_fn(model, x, y).backward()
            del x
            assert alive() is None
        finally:
            gc.enable()


def twice(layer):
    return layer, nn.Tanh(), layer


STATEFUL = {
    "batch norm": lambda: [nn.BatchNorm1d(8)],
    "cumulative": lambda: [nn.BatchNorm1d(8, momentum=None)],
    "frozen norm": lambda: [nn.BatchNorm1d(8).eval(), nn.BatchNorm1d(8)],
    "instance norm": lambda: [
        nn.Unflatten(1, (2, 4)),
        nn.InstanceNorm1d(2, track_running_stats=True),
        nn.Flatten(),
    ],
    "spectral norm": lambda: [parametrizations.spectral_norm(nn.Linear(8, 8))],
    "spectral hook": lambda: [spectral_norm(nn.Linear(8, 8))],
    "shared": lambda: twice(nn.BatchNorm1d(8)),
}


def state(model):
    return copy.deepcopy(model.state_dict()), [module.training for module in model.modules()]


@pytest.mark.parametrize("layers", STATEFUL.values(), ids=STATEFUL)
@pytest.mark.parametrize("as_function", [False, True], ids=["module", "function"])
@every_preset
class TestRunningStatistics:
    def test_stay_put_under_a_pending_backward(self, make, layers, as_function):
        model, x, y = problem(*layers())
        pending = cross_entropy(model(x), y)
        before, buffers = state(model), list(model.buffers())
        loss = make(eps=0.5, update_stats=False)((lambda x: model(x)) if as_function else model, x, y)
        (pending + loss).backward()
        assert_close(state(model), before, rtol=0, atol=0)
        assert all(now is then for now, then in zip(model.buffers(), buffers, strict=True))

    def test_move_by_the_final_pass_alone_if_asked(self, make, layers, as_function):
        model, x, y = problem(*layers())
        twin, seen = copy.deepcopy(model), record_inputs(model)
        make(eps=0.5, update_stats=True)((lambda x: model(x)) if as_function else model, x, y).backward()
        twin(seen[-1])
        assert_close(state(model), state(twin))

    def test_stay_put_when_the_final_pass_fails(self, make, layers, as_function):
        model, x, y = problem(*layers())
        loss_fn, seen = make(eps=0.5, update_stats=True), record_inputs(model)
        loss_fn(model, x, y)
        before, passes = state(model), len(seen)

        def fail(*_):
            if len(seen) == 2 * passes:
                raise KeyboardInterrupt

        model.register_forward_hook(fail)
        with pytest.raises(KeyboardInterrupt):
            loss_fn((lambda x: model(x)) if as_function else model, x, y)
        assert_close(state(model), before, rtol=0, atol=0)


def encoder(dropout):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, dropout, batch_first=True), 1)


NOISY = {
    "dropout": lambda: [nn.Dropout(0.5)],
    "added noise": lambda: [Wrapped(None, lambda _, x: x + torch.randn_like(x))],
    "Python and NumPy": lambda: [Wrapped(None, lambda _, x: x * random.random() + np.random.randn())],
    "attention": lambda: [nn.Unflatten(1, (2, 4)), encoder(0.5), nn.Flatten()],
}


class TestDropout:
    @unsupervised
    @pytest.mark.parametrize("layers", NOISY.values(), ids=NOISY)
    @pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
    def test_the_loss_vanishes_with_eps(self, make, layers, mode):
        model, x, _ = problem(*layers())
        with mode():
            assert make(eps=0.0)(model, x) < 1e-14
            assert 0 < make(eps=1e-4)(model, x) < 1e-6

    @every_preset
    def test_one_mask_serves_a_call_and_the_next_gets_another(self, make):
        model, x, y = problem(nn.Dropout(0.5))
        masks = []
        for _ in range(2):
            seen = record_inputs(model[2])
            make(eps=0.5)(model, x, y)
            assert all(torch.equal(other == 0, seen[0] == 0) for other in seen)
            masks.append(seen[0] == 0)
        assert not torch.equal(*masks)

    @presets("VAT", "RPT", "TRADES")
    def test_clean_is_taken_as_given(self, make):
        model, x, _ = problem()
        teacher = torch.randn(6, 3).double()
        expected = nn.functional.kl_div(model(x).log_softmax(1), teacher.softmax(1), reduction="batchmean")
        assert_close(make(eps=0.0)(model, x, clean=teacher), expected)

    @unsupervised
    def test_clean_saves_one_pass_and_changes_nothing_else(self, make):
        model, x, _ = problem()
        clean, seen = model(x.requires_grad_()), record_inputs(model)
        expected, passes = seeded(make(eps=0.5), model, x), len(seen)
        loss = seeded(make(eps=0.5), model, x, clean=clean)
        assert len(seen) == 2 * passes - 1
        assert_close(weight_gradient(model, loss), weight_gradient(model, expected))

    @unsupervised
    @pytest.mark.parametrize("site", [lisse.Input(), lisse.Layer("0")], ids=["input", "layer"])
    @pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
    def test_a_training_pass_takes_the_place_of_the_clean_one(self, make, site, mode):
        model, x, y = problem(nn.BatchNorm1d(8), nn.Dropout(0.5))
        model[0].requires_grad_(False)
        loss_fn, seen, kept = make(eps=0.5, relative=True, at=site), record_inputs(model), []
        expected, passes = seeded(loss_fn, model, x), len(seen)

        def training_pass(x):
            kept.append(model(x))
            return kept[-1]

        with mode():
            loss = seeded(loss_fn, model, x, clean=training_pass)
        assert_close(loss, expected)
        assert len(kept) == model[1].num_batches_tracked == 1
        assert kept[0].requires_grad == loss.requires_grad == (mode is nullcontext)
        if loss.requires_grad:
            assert len(seen) == 2 * passes
            assert_trains(model, cross_entropy(kept[0], y) + loss)

    def test_fast_vat_redoes_a_clean_pass_that_it_cannot_differentiate(self):
        model, x, _ = problem(nn.Dropout(0.5))
        spent = model(x.requires_grad_())
        spent.sum().backward()
        for clean in (spent, spent.detach()):
            assert lisse.FastVATLoss(eps=0.0)(model, x, clean=clean) == 0


class TestValidation:
    @every_preset
    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    @pytest.mark.parametrize("site", [lisse.Input(), lisse.Layer("1")], ids=["input", "layer"])
    def test_gives_the_same_loss_without_a_graph(self, make, mode, site):
        model, x, y = problem(nn.BatchNorm1d(8))
        loss_fn, weight, mask = make(eps=0.5, at=site), torch.rand(6), torch.arange(6) > 0
        expected = seeded(loss_fn, model.eval(), x, y, weight=weight, mask=mask)
        with mode():
            loss = seeded(
                loss_fn, model, x.clone(), y.clone(), clean=model(x), weight=weight + 0, mask=mask.clone()
            )
            assert not torch.is_grad_enabled()
        assert not loss.requires_grad
        assert_close(loss, expected)
        assert_trains(model, loss_fn(model.train(), x, y))

    @unsupervised
    @pytest.mark.parametrize("mode", [nullcontext, torch.no_grad])
    def test_a_transformer_is_one_function_with_gradients_and_without(self, make, mode):
        padding = torch.arange(5) >= torch.tensor([[5], [2], [3]])
        model = Wrapped(encoder(0.0), lambda net, x: net(x, src_key_padding_mask=padding).mean(1)).eval()
        with mode():
            assert make(eps=0.0)(model, torch.randn(3, 5, 4)) < 1e-6
        assert torch.backends.mha.get_fastpath_enabled()

    @searching
    def test_a_captured_inference_tensor_is_named_with_its_remedy(self, make):
        model, x, y = problem()
        with torch.inference_mode():
            gain = torch.rand(6, 1)
            with pytest.raises(ValueError, match="among the inputs"):
                make(eps=0.5)(lambda x: model(x) * gain, x, y)
            assert make(eps=0.5)(lambda x, pair: model(x) * pair.features, (x, Pair(gain, None)), y) > 0

    @every_preset
    @pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
    @pytest.mark.parametrize("training", [False, True])
    def test_recurrent_layers_work_in_either_mode(self, make, kind, training):
        model = Wrapped(kind(4, 3, 2, dropout=0.3), lambda net, x: net(x)[0][-1]).train(training)
        loss_fn = make(eps=0.5, at=lisse.Input(batch_dim=1))
        assert_trains(model, loss_fn(model, torch.randn(7, 2, 4), torch.tensor([0, 2])))
        assert model.net.training == training and torch.backends.cudnn.enabled


class TestOutputs:
    @every_preset
    @pytest.mark.parametrize(
        ("pack", "key"),
        [
            (lambda z: {"loss": z.sum(), "logits": z}, None),
            (lambda z: {"scores": z}, None),
            (lambda z: {"aux": -z, "out": z}, "out"),
            (lambda z: (z, None), None),
            (lambda z: (z.sum(), z), None),
            (lambda z: [-z, z], 1),
            (lambda z: Pair(-z, z), None),
            (lambda z: Pair(z, -z), "features"),
        ],
    )
    def test_logits_are_found_in_a_container(self, make, pack, key):
        model, x, y = problem()
        loss_fn = make(eps=0.5, head=None if key is None else lisse.Categorical(key=key))
        loss = seeded(loss_fn, lambda x: pack(model(x)), x, y, clean=pack(model(x)))
        assert_close(loss, seeded(make(eps=0.5), model, x, y))

    @every_preset
    @pytest.mark.parametrize(
        ("pack", "key", "remedy"),
        [
            (lambda z: z[:, 0], None, "Bernoulli"),
            (lambda z: z[:, :1], None, "Bernoulli"),
            (lambda z: z[:, None], None, r"Categorical\(dim=-1\)"),
            (lambda z: z.argmax(1), None, "Return the logits"),
            (lambda z: z.sum(), None, "its own loss.*without a target"),
            (lambda z: (z, -z), None, r"several.*key=0.*head=\["),
            (lambda z: {"logits": z, "aux_logits": z}, None, "several"),
            (lambda z: (), None, "Return the logits"),
            (lambda z: {"aux": z, "out": z}, None, r"\['aux', 'out'\].*key="),
            (lambda z: (z, z), 2, "key="),
        ],
    )
    def test_an_unclear_output_names_the_remedy(self, make, pack, key, remedy):
        model, x, y = problem()
        loss_fn = make(eps=0.5, head=None if key is None else lisse.Categorical(key=key))
        with pytest.raises(ValueError, match=remedy):
            loss_fn(lambda x: pack(model(x)), x, y)

    @every_preset
    def test_weight_and_reduction_give_a_weighted_mean(self, make):
        model, x, y = problem()
        weight = torch.tensor([2.0, 0, 1, 1, 0.5, 0]).requires_grad_()
        rows = seeded(make(eps=0.5, reduction="none"), model, x, y)
        assert_close(seeded(make(eps=0.5, reduction="sum"), model, x, y), rows.sum())
        loss = seeded(make(eps=0.5), model, x, y, weight=weight)
        assert_close(loss, (rows * weight).sum() / 4.5)
        loss.backward()
        assert weight.grad is None

    @every_preset
    def test_nothing_to_count_gives_zero(self, make):
        model, x, y = problem()
        loss = make(eps=0.5)(model, x, y, weight=torch.zeros(6))
        assert loss == 0 and not weight_gradient(model, loss).any()

    @supervised
    def test_ignored_targets_do_not_count(self, make):
        model, x, y = problem()
        kept = torch.arange(6) > 1
        expected = seeded(make(eps=0.5), model, x, y, weight=kept)
        assert_close(seeded(make(eps=0.5), model, x, y.where(kept, -100)), expected)

    @every_preset
    def test_a_criterion_replaces_the_heads_loss(self, make):
        model, x, y = problem()
        loss_fn, y[0] = make(eps=0.5), -100

        def criterion(logits, other):
            if loss_fn.needs_labels:
                return 2 * cross_entropy(logits, other, reduction="none")
            share = other.softmax(1) - (logits.softmax(1) if loss_fn.is_symmetric else 0)
            return 2 * (share * (other.log_softmax(1) - logits.log_softmax(1))).sum(1)

        loss = seeded(make(eps=0.5, criterion=criterion), model, x, y)
        assert_close(weight_gradient(model, loss), 2 * weight_gradient(model, seeded(loss_fn, model, x, y)))

    def test_a_reduced_criterion_cannot_be_weighted(self):
        model, x, y = problem()
        loss_fn = lisse.FGMLoss(eps=0.5, criterion=nn.CrossEntropyLoss())
        assert_close(loss_fn(model, x, y), lisse.FGMLoss(eps=0.5)(model, x, y))
        with pytest.raises(ValueError, match="reduction='none'"):
            loss_fn(model, x, y, weight=torch.ones(6))


class TestInputs:
    @every_preset
    @pytest.mark.parametrize("at_layer", [False, True])
    def test_are_neither_clamped_nor_overwritten(self, make, at_layer):
        net, x, y = problem()
        model, given = Wrapped(net, lambda net, x: net(x.sub_(100))), x + 100
        loss_fn = make(eps=0.5, at=lisse.Layer(net[0]) if at_layer else lisse.Input())
        assert_close(seeded(loss_fn, model, given, y), seeded(loss_fn, net, x, y))
        assert torch.equal(given, x + 100)

    @every_preset
    def test_masked_entries_stay_and_the_rest_get_the_whole_radius(self, make):
        model, x, y = problem()
        mask = torch.rand(6, 5) < 0.5
        mask[:, 0], mask[0] = True, False
        r = make(eps=0.5, norm="l2").perturbation(model, x, y, mask=mask)
        assert not r[~mask].any() and r[mask].all()
        if not hasattr(make(eps=0.5), "steps"):  # an ascent may end inside the ball
            assert_all(lengths(r[1:]), 0.5)

    @every_preset
    @pytest.mark.parametrize("bounds", [None, (-9, 9)])
    def test_may_hold_nan_that_the_model_fills_in(self, make, bounds):
        net, x, y = problem()
        x[:, 1] = torch.nan
        model, loss_fn = Wrapped(net, lambda net, x: net(x.nan_to_num())), make(eps=0.5, bounds=bounds)
        seen = record_inputs(model)
        assert_trains(model, loss_fn(model, x, y))
        assert all(torch.equal(given.isnan(), x.isnan()) for given in seen)
        assert loss_fn.diagnostics.length > 0

    @every_preset
    def test_a_nan_that_reaches_the_output_shows_in_the_loss(self, make):
        model, x, y = problem()
        x[0, 0] = torch.nan
        assert make(eps=0.5, reduction="none")(model, x, y).isnan().tolist() == [True] + [False] * 5

    @every_preset
    def test_keep_their_memory_layout(self, make):
        model = nn.Sequential(nn.Conv2d(2, 3, 4), nn.Flatten()).double()
        x, y = torch.randn(3, 2, 4, 4).double(), torch.arange(3)
        expected, seen = seeded(make(eps=0.5), model, x, y), record_inputs(model)
        assert_close(seeded(make(eps=0.5), model, x.to(memory_format=torch.channels_last), y), expected)
        assert all(given.is_contiguous(memory_format=torch.channels_last) for given in seen)

    @on_the_sphere
    def test_may_be_one_number_per_row(self, make):
        model = nn.Linear(1, 3)
        r = make(eps=0.5).perturbation(lambda x: model(x[:, None]), torch.randn(3), torch.arange(3))
        assert_all(r.abs(), 0.5)

    @presets("FGM", "FGSM")
    @pytest.mark.parametrize(("steps", "rows"), [(4, 2), (4, 3), (3, 3)])  # sizes that equal the classes'
    @pytest.mark.parametrize(
        "read", [lambda z: z.mean(0), lambda z: z, lambda z: z.transpose(0, 1), lambda z: z.flatten(0, 1)]
    )
    def test_may_be_time_first(self, make, steps, rows, read):
        net, x = mlp().double(), torch.randn(steps, rows, 5).double().requires_grad_()
        y = torch.randint(3, read(net(x)).shape[:-1])
        loss_fn = make(eps=0.5, at=lisse.Input(batch_dim=1), head=lisse.Categorical())
        (gradient,) = torch.autograd.grad(cross_entropy(read(net(x)).flatten(0, -2), y.flatten()), x)
        expected = (
            gradient / gradient.norm(dim=(0, 2), keepdim=True) if loss_fn.norm == "l2" else gradient.sign()
        )
        assert_close(loss_fn.perturbation(lambda x: read(net(x)), x, y), 0.5 * expected)

    @every_preset
    def test_may_have_no_rows(self, make):
        net, x, y = problem(rows=0)
        model, loss_fn = Wrapped(net, lambda net, x: net(x.view(len(x), -1))), make(eps=0.5)
        loss = loss_fn(model, x, y)
        loss.backward()
        assert loss == loss_fn.accumulate(model, x, y) == loss_fn.random_baseline(model, x, y) == 0
        assert loss_fn.diagnostics.loss == 0
        assert loss_fn.perturbation(net, x, y).shape == (0, 5)

    @every_preset
    def test_a_block_of_no_columns_is_not_an_empty_batch(self, make):
        model, x, y = problem()
        loss = seeded(make(eps=0.5, at=lisse.Input(1)), lambda _, x: model(x), (x[:, :0], x), y)
        assert_close(loss, seeded(make(eps=0.5), model, x, y))

    @every_preset
    def test_may_be_a_tuple_or_a_mapping(self, make):
        net, x, y = problem()
        model, sign = Wrapped(net, lambda net, sign, x, **masks: net(x) * sign), torch.ones(6, 1).long()
        expected = seeded(make(eps=0.5), net, x, y)
        named = {"sign": sign, "pixel_mask": x + 1, "x": x, "labels": y}
        for inputs in ((sign, x), [sign, x], named):
            assert_close(seeded(make(eps=0.5), model, inputs, y), expected)
        assert named["x"] is x and "labels" in named

    @pytest.mark.parametrize(
        ("inputs", "error", "message"),
        [
            (lambda x: x.long(), ValueError, r"Embeddings\(\)"),
            (lambda x: {"a": x, "b": x}, ValueError, r"Input\(key\)"),
            (lambda x: [x, x], ValueError, r"Input\(\[0, 1\]\).*\(images,\)"),
            (lambda x: x.to_sparse(), ValueError, "dense"),
            (lambda x: x.cpu().numpy(), TypeError, "ndarray"),
            (lambda x: pack_padded_sequence(x, [6] * 5), TypeError, r"\(inputs,\)"),
        ],
    )
    def test_that_cannot_be_perturbed_name_the_remedy(self, inputs, error, message):
        model, x, _ = problem()
        with pytest.raises(error, match=message):
            lisse.VATLoss(eps=0.5)(model, inputs(x))
