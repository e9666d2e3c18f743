"""Rows that affect each other, as in a graph network, against autograd on a handwritten loss."""

import pytest
import torch
from loss_cases import assert_trains, device, every_preset, problem, seeded  # noqa: F401
from torch import nn
from torch.nn.functional import cross_entropy, kl_div, normalize
from torch.testing import assert_close

import lisse

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR|invariant)")


class GraphNetwork(nn.Module):
    """Its logits are large, so that the nodes' losses differ by orders of magnitude."""

    def __init__(self, adjacency):
        super().__init__()
        self.register_buffer("adjacency", adjacency)
        self.first, self.second = nn.Linear(5, 8).double(), nn.Linear(8, 3).double()

    def forward(self, x, adjacency=None):
        adjacency = self.adjacency if adjacency is None else adjacency
        return 8 * (adjacency @ self.second((adjacency @ self.first(x)).tanh()))


def create_graph():
    adjacency = normalize((torch.rand(12, 12) < 0.2) + torch.eye(12).double(), p=1)
    return adjacency, torch.randn(12, 5).double(), torch.randint(3, (12,)).where(torch.arange(12) > 2, -100)


@pytest.mark.parametrize("coupling", ["graph", "batch norm"])
def test_a_step_follows_the_gradient_of_the_mean_loss(coupling):
    adjacency, x, y = create_graph()
    model = GraphNetwork(adjacency) if coupling == "graph" else problem(nn.BatchNorm1d(8))[0]
    (gradient,) = torch.autograd.grad(cross_entropy(model(x.requires_grad_()), y), x)
    is_reached = gradient.any(1)
    assert_close(
        lisse.FGMLoss(eps=1.0).perturbation(model, x, y)[is_reached], normalize(gradient)[is_reached]
    )


def test_vat_on_a_graph_is_the_power_iteration_of_the_mean_divergence():
    adjacency, x, _ = create_graph()
    model, generator = GraphNetwork(adjacency), torch.Generator(x.device)
    start = normalize(
        torch.randn(x.shape, dtype=x.dtype, generator=generator.manual_seed(0))
    ).requires_grad_()
    kl_div(model(x + 0.1 * start).log_softmax(1), model(x).softmax(1).detach(), reduction="sum").backward()
    vat = lisse.VATLoss(eps=1.0, xi=0.1, generator=generator.manual_seed(0))
    assert_close(vat.perturbation(model, x), normalize(start.grad))


@every_preset
@pytest.mark.parametrize(
    "to_sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr], ids=["COO", "CSR"]
)
@pytest.mark.parametrize("is_input", [False, True], ids=["buffer", "input"])
def test_a_sparse_adjacency_gives_the_dense_result(make, to_sparse, is_input):
    adjacency, x, y = create_graph()
    model, loss_fn = GraphNetwork(adjacency), make(eps=0.5, update_stats=True)
    expected = seeded(loss_fn, model, x, y)
    model.adjacency = sparse = to_sparse(adjacency)
    inputs = (x, sparse) if is_input else x
    assert_close(seeded(loss_fn, model, inputs, y), expected)
    assert_trains(model, make(eps=0.5, at=lisse.Layer("first"))(model, inputs, y))
    assert "error" not in [problem.kind for problem in lisse.check(model, inputs, loss_fn, y)]
    assert model.adjacency is sparse
