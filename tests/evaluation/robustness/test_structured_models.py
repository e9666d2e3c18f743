"""`evaluate` on several inputs, on pixels and on graphs, against exact results for linear models."""

import itertools

import pytest
import torch
from loss_cases import device  # noqa: F401
from torch import nn

import lisse

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR|invariant)")


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_each_of_several_inputs_is_attacked_within_its_own_ball(norm, dual):
    inputs, weights = (torch.randn(60, 3), torch.randn(60, 2, 4)), (torch.randn(3), torch.randn(8))

    def model(table, image):
        return table @ weights[0] + image.flatten(1) @ weights[1]

    margins, reach = model(*inputs), [0.2 * weight.norm(p=dual) for weight in weights]
    data, settings = (inputs, margins > 0), {"eps": 0.2, "norm": norm, "effort": 0.02}
    with pytest.raises(ValueError, match=r"at=lisse\.Input\(\[0, 1\]\)"):
        lisse.evaluate(model, data, **settings)
    settings |= {"at": lisse.Input([0, 1]), "bounds": (-9, 9)}
    result = lisse.evaluate(model, data, **settings)
    assert torch.equal(result.robust, margins.abs() > sum(reach))
    assert torch.equal(result.predictions == 1, model(*result.examples) > 0)
    result = lisse.evaluate(model, data, mask=[torch.zeros(3), None], **settings)
    assert torch.equal(result.robust, margins.abs() > reach[1])


@pytest.mark.parametrize("form", ["channels first", "channels last", "one logit"])
def test_independent_pixels_give_the_exact_accuracy(form):
    layer, x = nn.Conv2d(3, 2, 1), torch.randn(5, 3, 4, 6)
    margins = layer(x).diff(dim=1)[:, 0].detach()
    y = (margins > 0).long().where(torch.rand(5, 4, 6) > 0.1, -100)
    model = {
        "channels first": layer,
        "channels last": lambda x: layer(x).movedim(1, -1),
        "one logit": lambda x: layer(x).diff(dim=1),
    }[form]
    results = lisse.evaluate(model, (x, y), eps=[0.1, 0.3], effort=0.1, batch_size=2)
    for result in results:
        expected = (margins.abs() > result.eps * layer.weight.diff(dim=0).abs().sum()) & (y >= 0)
        assert torch.equal(result.robust, expected)
        assert result.robust_accuracy == pytest.approx(expected.sum().item() / (y >= 0).sum().item())
        assert (result.rows, result.clean_accuracy) == (5, 1)
    assert f"{(y >= 0).sum()} positions of 5 rows" in repr(results[0])


def test_an_ambiguous_class_axis_names_the_head():
    x, y = torch.randn(2, 3, 3, 3), torch.zeros(2, 3, 3).long()
    with pytest.raises(ValueError, match=r"Categorical\(dim=1\)"):
        lisse.evaluate(lambda x: x, (x, y), eps=0.1)
    result = lisse.evaluate(lambda x: x, (x, y), eps=0.0, head=lisse.Categorical(dim=1))
    assert torch.equal(result.predictions, x.argmax(1))


@pytest.mark.parametrize("form", ["edge index", "sparse", "closure", "two graphs"])
def test_a_graph_attack_reaches_the_best_corner_of_the_cube(form):
    node_count, eps = 10, 0.6
    x, edges = torch.randn(node_count, 1), torch.randint(node_count, (2, 20))
    adjacency = torch.eye(node_count).index_put((edges[1], edges[0]), torch.ones(20), accumulate=True)
    y = ((adjacency @ x)[:, 0] > 0).long().where(torch.arange(node_count) > 0, -100)

    def propagate(x, edges):
        return x.index_add(0, edges[1], x[edges[0]])

    model, data = {
        "edge index": (propagate, ((x, edges), y)),
        "sparse": (lambda x, matrix: matrix @ x, ((x, adjacency.to_sparse_csr()), y)),
        "closure": (lambda x: propagate(x, edges), (x, y)),
        "two graphs": (propagate, [((x, edges), y)] * 2),
    }[form]
    result = lisse.evaluate(model, data, eps=eps, effort=0.5, batch_size=4)
    corners = eps * torch.tensor(list(itertools.product([-1.0, 1.0], repeat=node_count)))
    corner_counts = (((x.T + corners) @ adjacency.T > 0) == y).sum(1)
    assert result.clean_accuracy == 1 > corner_counts.min() / 9 >= result.robust_accuracy - 1e-6
    examples = result.examples[:node_count]
    assert (examples - x).abs().max() <= eps * 1.00001
    assert torch.equal(result.predictions[:node_count], ((adjacency @ examples)[:, 0] > 0).long())


@pytest.mark.parametrize("high", [1, torch.inf])
def test_a_rounding_error_below_a_bound_of_zero_is_accepted(high):
    model, x = nn.Linear(4, 2), torch.rand(9, 4)
    x[3, 1] = -6e-8
    assert lisse.evaluate(model, (x, model(x).argmax(1)), eps=0.0, bounds=(0, high)).clean_accuracy == 1
    x[3, 1] = -1e-4
    with pytest.raises(ValueError, match="outside the bounds"):
        lisse.evaluate(model, (x, model(x).argmax(1)), eps=0.0, bounds=(0, high))


def test_progress_is_shown_on_request_and_erased(capsys):
    model, x = nn.Linear(4, 3), torch.randn(9, 4)
    lisse.evaluate(model, (x, model(x).argmax(1)), eps=0.1, effort=0.01)
    assert capsys.readouterr() == ("", "")
    lisse.evaluate(model, (x, model(x).argmax(1)), eps=[0.1, 0.2], effort=0.01, progress=True)
    *lines, blank, end = capsys.readouterr().err.split("\r")[1:]
    percentages = [int(line.split("]")[1].split("%")[0]) for line in lines]
    assert percentages == sorted(percentages) and (percentages[0], percentages[-1]) == (0, 100)
    assert "eps 0.2" in lines[-1] and blank.isspace() and not end
