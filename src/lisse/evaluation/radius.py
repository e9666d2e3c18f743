"""Propose a radius from the spacing of the data."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from lisse.core.balls import Ball, Linf, make_ball
from lisse.core.shapes import align_features
from lisse.core.sites import Input
from lisse.evaluation.loader_sample import MAX_ROWS, get_sample_size, sample_loader
from lisse.geometry import find_nearest_neighbors

NEIGHBOR_RANK = 10
MAX_QUERIES = 512
DEFAULT_INPUT = Input()


def suggest_eps(
    x: Any, *, norm: str | Ball = "l2", fraction: float = 0.4, at: Input = DEFAULT_INPUT
) -> float:
    """A radius for data like `x`: a fraction of the median distance from a row to its 10th neighbour.

    It needs no labels and draws nothing from the global random state. Repeated rows count once. For L∞ it is
    the cube whose corners lie that far out.

    >>> import torch
    >>> round(suggest_eps(torch.arange(100.0)), 3)
    2.0

    The rule follows Hu, Miyato, Tokui, Matsumoto and Sugiyama, "Learning Discrete Representations via
    Information Maximizing Self-Augmented Training", ICML 2017, where each row has a radius of its own.

    Args:
        x: a tensor or array of examples along its first axis, scaled as the model sees them. A few hundred
            are enough; with fewer, neighbours lie further apart and the radius grows. Or a data set or a
            loader, whose batches are tensors, `(inputs, labels)` or mappings. At most 65,536 rows are read.
        norm: the loss's `norm`. A ball's `per_token` and `scale` are taken into account.
        fraction: how far toward that neighbour a perturbation may reach.
        at: which entry of a loader's batches is measured, if several could be.
    """
    if not 0 < fraction < math.inf:
        raise ValueError(f"fraction must be positive and finite, not {fraction!r}.")
    ball = make_ball(norm, None)
    if isinstance(x, Dataset) or (isinstance(x, Iterable) and not _is_single_batch(x)):
        x = sample_loader(x, at, per_token=ball.per_token)
    rows = _list_distinct_vectors(_sample_rows(_convert_to_tensor(x)), ball)
    if len(rows) < 2:
        raise ValueError("All rows of x are the same, so it has no scale. Pass a batch of different rows.")
    return fraction * _compute_neighbor_distance(rows) / _compute_unit_reach(rows, ball)


def compute_spread(x: Tensor, ball: Ball) -> float:
    """The radius at which `ball` reaches from the middle of `x` to a typical row."""
    rows = _list_distinct_vectors(_sample_rows(x), ball)
    return float((rows - rows.mean(0)).square().sum(1).mean().sqrt()) / _compute_unit_reach(rows, ball)


def _compute_unit_reach(rows: Tensor, ball: Ball) -> float:
    """How far a ball of radius 1 reaches."""
    return math.sqrt(rows.shape[1]) if isinstance(ball, Linf) else 1.0


def _is_single_batch(x: Any) -> bool:
    """A plain list or tuple could hold rows, batches or `(inputs, labels)`, so it is not read as a loader."""
    return hasattr(x, "__array__") or isinstance(x, Mapping | tuple | list | str)


def _convert_to_tensor(x: Any) -> Tensor:
    if not isinstance(x, Tensor) and not hasattr(x, "__array__"):
        raise TypeError(
            f"x must be the tensor or array that is perturbed, or a loader, not a {type(x).__name__}."
        )
    # torch takes neither a read-only array nor one with negative strides.
    values = x.detach() if isinstance(x, Tensor) else torch.from_numpy(x.__array__().copy())
    if not values.is_floating_point():
        raise ValueError(
            f"x holds {values.dtype}, not floating-point numbers. For token ids pass their word vectors, as "
            "in suggest_eps(model.get_input_embeddings()(ids)); otherwise pass x as the model gets it."
        )
    if values.ndim == 0 or len(values) < 2 or not values.numel():
        raise ValueError(f"x has shape {tuple(values.shape)}, but distances take at least two rows.")
    if not (values.amin().isfinite() and values.amax().isfinite()):
        raise ValueError("x holds NaN or infinite values. Fill them in first, as the model will need too.")
    return values


def _sample_rows(x: Tensor) -> Tensor:
    count = get_sample_size(x[0].numel())
    sample = x[_sample_indices(len(x), count).to(x.device)]
    if len(x) > count and (sample == sample[0]).all():  # the rows that differ may be rare
        differs = (x != sample[0]).reshape(len(x), -1).any(1)
        sample = torch.cat([sample[:1], x[differs.nonzero()[:count, 0]]])
    return sample.cpu().double()


def _list_distinct_vectors(x: Tensor, ball: Ball) -> Tensor:
    """The distinct vectors that `ball` measures, one per row, in its units."""
    if ball.scale is not None:
        scale = align_features(ball.scale, x, "scale")
        x = torch.where(scale > 0, x / scale, 0)
    rows = x.reshape(-1, x.shape[-1]) if ball.per_token and x.ndim > 1 else x.reshape(len(x), -1)
    distinct: Tensor = rows[_sample_indices(len(rows), MAX_ROWS)].unique(dim=0)
    return distinct


def _compute_neighbor_distance(rows: Tensor) -> float:
    # Centered and scaled, the squares neither cancel nor overflow.
    rows = rows - rows.median(0).values
    unit = rows.abs().max()
    rows = rows / unit
    rank = min(NEIGHBOR_RANK, len(rows) // 2) + 1  # each row is its own nearest
    squared_distances, _ = find_nearest_neighbors(rows[_sample_indices(len(rows), MAX_QUERIES)], rows, rank)
    return float(squared_distances[:, -1].median().sqrt() * unit)


def _sample_indices(total: int, count: int) -> Tensor:
    """`count` indices below `total`, or all. They are scattered, as data may be sorted or periodic."""
    if total <= count:
        return torch.arange(total, device="cpu")
    generator = torch.Generator().manual_seed(0)
    edges = torch.arange(count + 1, device="cpu") * total // count
    return edges[:-1] + torch.randint(total, (count,), generator=generator, device="cpu") % edges.diff()
