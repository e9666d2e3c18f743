"""The directions in which rows vary, learned from pairs of near neighbors and with no label.

The difference between two neighbors is taken to be Gaussian, with covariance TᵀT + σ²I at their midpoint x.
Each row of T is an affine function of x, so a row with no near neighbor gets its directions too. Nothing
here depends on the order of the columns.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lisse.core.constraints import ConstraintSet
from lisse.core.searches import Search, TargetClassStep
from lisse.losses import FastVATLoss
from lisse.training.batches import draw_rows
from lisse.training.loop import train

_BATCH_SIZE = 256


@dataclass(frozen=True)
class TangentScales:
    """Divided by these, a row's entries should be about 0.75 in size, and a difference's about 0.46."""

    row: float = 1.0
    difference: float = 1.0


class Tangents(nn.Module):
    def __init__(self, feature_count: int, count: int, scales: TangentScales) -> None:
        super().__init__()
        self.affine, self.log_noise = (
            nn.Linear(feature_count, count * feature_count),
            nn.Parameter(torch.tensor(-1.3)),
        )
        self.scales = scales
        with torch.no_grad():
            for part in self.affine.parameters():
                part.mul_(0.05)

    def forward(self, x: Tensor) -> Tensor:
        """T for each row, in the differences' unit: (rows, count, feature_count)."""
        axes: Tensor = self.affine(x / self.scales.row)
        return axes.view(len(x), -1, x.shape[1])

    def compute_negative_log_likelihood(self, a: Tensor, b: Tensor) -> Tensor:
        """The negative log likelihood of a − b, but for a constant. No matrix is as wide as a row."""
        both = torch.cat([self.forward((a + b) / 2), (a - b)[:, None] / self.scales.difference], 1)
        inner = both @ both.mT * (-2 * self.log_noise).exp() + torch.eye(both.shape[1], device=a.device)
        # The last pivot of this bordered matrix holds what the axes leave unexplained of the difference.
        pivots: Tensor = torch.linalg.cholesky(inner).diagonal(0, 1, 2)
        return (pivots[:, -1].square() - 1) / 2 + pivots[:, :-1].log().sum(1) + a.shape[1] * self.log_noise

    @torch.no_grad()
    def compute_squared_distances(self, x: Tensor, others: Tensor) -> Tensor:
        """Mahalanobis, times σ², from each row to its `others`, which is (rows, count, feature_count)."""
        axes, differences = self.forward(x), (others - x[:, None]) / self.scales.difference
        noise = (2 * self.log_noise).exp() * torch.eye(axes.shape[1], device=x.device)
        components = axes @ differences.mT
        explained = components * torch.linalg.solve(axes @ axes.mT + noise, components)
        distances: Tensor = differences.square().sum(2) - explained.sum(1)
        return distances

    @torch.no_grad()
    def compute_step(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Of the steps Tᵀc with ‖c‖ = 1, the one that gains most along `gradient`."""
        axes = self.forward(x)
        return (normalize(gradient[:, None] @ axes.mT, dim=2) @ axes)[:, 0] * self.scales.difference


@dataclass(kw_only=True, eq=False)
class TangentVATLoss(FastVATLoss):
    """Fast VAT with a second step, along the tangents, in the direction that best agrees with the first.

    Args:
        tangent_step_size: the factor of that step.
        max_tangent_step: its largest length.
    """

    tangents: Tangents
    tangent_step_size: float
    max_tangent_step: float

    def search(self) -> Search:
        return _TangentSearch(loss=self)


@dataclass(frozen=True, kw_only=True)
class _TangentSearch(TargetClassStep):
    loss: TangentVATLoss

    def result(self, constraints: ConstraintSet, state: Tensor) -> Tensor:
        step = self.loss.tangent_step_size * self.loss.tangents.compute_step(constraints.clean_input, state)
        return state + step.renorm(2, 0, self.loss.max_tangent_step)


def learn_tangents(
    tangents: Tangents, x: Tensor, neighbors: Tensor, *, steps: int, learning_rate: float, seed: int
) -> None:
    """`neighbors[i]` holds the indices of row i's neighbors. It may end before `x` does."""

    def objective(_: nn.Module, progress: float) -> dict[str, Tensor]:
        rows = draw_rows(neighbors, _BATCH_SIZE)
        partners = neighbors[rows, draw_rows(neighbors.T, _BATCH_SIZE)]
        return {"likelihood": tangents.compute_negative_log_likelihood(x[rows], x[partners]).mean()}

    train(tangents, objective, steps=steps, learning_rate=learning_rate, seed=seed)
