"""Nearest neighbors and principal components."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_QUERY_CHUNK_SIZE, _BLOCK_SIZE = 256, 16
_MAX_EXACT_FEATURE_COUNT = 1024
_OVERSAMPLING, _POWER_ITERATIONS = 32, 4


def find_nearest_neighbors(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The squared distances and the indices of the `count` points nearest to each query, nearest first.

    Both inputs must be roughly centered, or the distances lose precision.

    >>> find_nearest_neighbors(torch.tensor([[0.0]]), torch.tensor([[3.0], [-1.0], [2.0]]), 2)
    (tensor([[1., 4.]]), tensor([[1, 2]]))
    """
    # With a further column, one product gives the distances less the queries' squared norms.
    keys = points.new_zeros(-(-len(points) // _BLOCK_SIZE) * _BLOCK_SIZE, points.shape[1] + 1)
    keys[: len(points)] = torch.cat([-2 * points, points.square().sum(1, keepdim=True)], 1)
    keys[len(points) :, -1] = torch.finfo(points.dtype).max
    # One buffer: new ones, each pinned by a small result, can fragment the heap into the whole matrix.
    buffer = points.new_empty(min(_QUERY_CHUNK_SIZE, len(queries)), len(keys))
    nearest = [
        _find_smallest(torch.mm(pad(chunk, (0, 1), value=1), keys.T, out=buffer[: len(chunk)]), count)
        for chunk in queries.split(_QUERY_CHUNK_SIZE)
    ]
    partial_distances, indices = (torch.cat(parts) for parts in zip(*nearest, strict=True))
    return (partial_distances + queries.square().sum(1, keepdim=True)).clamp_min(0), indices


def _find_smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, but faster: a row's smallest entries lie in the blocks that have the smallest minima."""
    block_count = values.shape[1] // _BLOCK_SIZE
    if block_count < 4 * count:
        return values.topk(count, largest=False)
    blocks = values.unflatten(1, (_BLOCK_SIZE, block_count))
    best_blocks = blocks.amin(1).topk(count, largest=False, sorted=False).indices
    candidates = blocks.gather(2, best_blocks[:, None].expand(-1, _BLOCK_SIZE, -1))
    smallest, indices = candidates.flatten(1).topk(count, largest=False)
    return smallest, indices // count * block_count + best_blocks.gather(1, indices % count)


def compute_principal_components(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest `count` variances of the rows of `x`, and their axes as (features, count).

    It does not use the global random state. Past 1,024 features it is approximate (Halko et al., 2011).

    >>> compute_principal_components(torch.tensor([[0.0, 1.0], [0.0, 5.0]]), 1)[0]
    tensor([8.])
    """
    centered, basis = x - x.mean(0), None
    if x.shape[1] > max(_MAX_EXACT_FEATURE_COUNT, 2 * (count + _OVERSAMPLING)):
        basis = torch.randn(x.shape[1], count + _OVERSAMPLING, generator=torch.Generator().manual_seed(0)).to(
            x
        )
        for _ in range(_POWER_ITERATIONS):
            basis = torch.linalg.qr(centered.T @ (centered @ basis)).Q
        centered = centered @ basis
    covariance = (centered.T @ centered).cpu().double() / max(1, len(x) - 1)
    variances, axes = (part.flip(-1)[..., :count].to(x) for part in torch.linalg.eigh(covariance))
    return variances.clamp_min(0), (axes if basis is None else basis @ axes).contiguous()
