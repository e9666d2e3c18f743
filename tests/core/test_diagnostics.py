import pytest
import torch
from loss_cases import device, every_preset, problem, searching, seeded  # noqa: F401

import lisse


@every_preset
@pytest.mark.parametrize("rows", [50, 30_000])  # a large output is reduced at once
def test_figures_describe_the_counted_rows_of_the_last_call(make, rows):
    model, x, y = problem(rows=rows)
    loss_fn, counted = make(eps=2.0, norm="l2"), torch.arange(rows) % 2 == 0
    assert loss_fn.diagnostics is None
    loss = seeded(loss_fn, model, x, y, clean=model(x), weight=counted)
    loss *= 2
    r = seeded(loss_fn.perturbation, model, x, y, weight=counted)
    before, after, figures = model(x).argmax(1)[counted], model(x + r).argmax(1)[counted], loss_fn.diagnostics
    assert figures.loss == pytest.approx(loss.item() / 2)
    assert figures.length == pytest.approx(r.norm(dim=1).mean().item())
    assert figures.flipped == pytest.approx((before != after).double().mean().item())
    assert figures.top_class_share == pytest.approx(before.bincount().max().item() / len(before))
    assert figures.looks_like_probabilities is False


def test_probabilities_passed_as_logits_are_noticed():
    model, x, _ = problem()
    for head, squash in ((None, lambda z: z.softmax(1)), (lisse.Bernoulli(), torch.sigmoid)):
        loss_fn = lisse.VATLoss(eps=0.5, head=head)
        loss_fn(lambda x, squash=squash: squash(model(x)), x)
        assert loss_fn.diagnostics.looks_like_probabilities


@pytest.mark.parametrize("per_token", [False, True])
def test_zero_directions_counts_rows_that_could_move_but_have_no_gradient(per_token):
    x = torch.tensor([[9.0, 9.0], [9.0, -9.0], [-9.0, -9.0], [9.0, 9.0]])[..., None]
    loss_fn = lisse.FastVATLoss(eps=0.5, norm=lisse.L2(per_token=per_token))
    loss_fn(lambda x: x.relu()[..., 0], x, mask=torch.arange(4) < 3)
    assert loss_fn.diagnostics.zero_directions == 0.25


@searching
def test_a_search_beats_the_random_baseline(make):
    loss_fn, case = make(eps=0.5), problem(rows=200)
    assert loss_fn(*case) > loss_fn.random_baseline(*case) > 0
