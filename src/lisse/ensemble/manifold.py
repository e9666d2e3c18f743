"""Whether the rows lie on a manifold, and if so its tangents, along which VAT takes a second step."""

import torch

from lisse.arrays import Array
from lisse.ensemble.neighbor_graph import NeighborGraph
from lisse.training.loop import seeded
from lisse.training.tangents import Tangents, TangentScales, learn_tangents

TANGENT_STEPS = 150
_MIN_ROWS, _MIN_CONTINUOUS_COUNT, _MIN_CONTINUOUS_FRACTION = 300, 12, 0.75
# A neighbor's distance over a random row's. Below this range rows are copies; above it, none is near another.
_DISTANCE_RATIO_RANGE = (0.01, 0.55)
_NEIGHBOR_COUNT, _OUTLIER_FACTOR, _MAX_TANGENTS, _LEARNING_RATE = 5, 4, 12, 0.006


def has_manifold_structure(x: Array, graph: NeighborGraph) -> bool:
    """It takes many continuous features: one indicator may decide the class, and few leave no codimension."""
    low, high = x.min(0), x.max(0)
    continuous_count = ((x > low) & (x < high)).any(0).sum()
    min_count = max(_MIN_CONTINUOUS_COUNT, _MIN_CONTINUOUS_FRACTION * (low < high).sum())
    if len(graph.nodes) < _MIN_ROWS or continuous_count < min_count:
        return False
    sample = graph.nodes[:: len(graph.nodes) // _MIN_ROWS]
    ratio = (
        graph.squared_distances[:, :_NEIGHBOR_COUNT].median().sqrt() / torch.cdist(sample, sample).median()
    )
    return _DISTANCE_RATIO_RANGE[0] < float(ratio) < _DISTANCE_RATIO_RANGE[1]


def fit_tangents(graph: NeighborGraph, steps: int, seed: int) -> Tangents:
    nodes, squared_distances = graph.nodes, graph.squared_distances[:, :_NEIGHBOR_COUNT]
    # An outlier is paired with itself, or its long differences would outweigh all the others.
    is_near = squared_distances <= _OUTLIER_FACTOR**2 * squared_distances.median()
    own_indices = torch.arange(len(nodes), device=nodes.device)[:, None]
    neighbors, feature_count = (
        graph.neighbors[:, :_NEIGHBOR_COUNT].where(is_near, own_indices),
        nodes.shape[1],
    )
    scales = TangentScales(
        row=float(nodes.square().mean().sqrt()) / 0.75,
        difference=float((squared_distances[is_near].mean() / feature_count).sqrt()) / 0.46,
    )
    with seeded(seed, nodes.device):
        tangents = Tangents(feature_count, min(_MAX_TANGENTS, feature_count // 3), scales).to(nodes)
    learn_tangents(tangents, nodes, neighbors, steps=steps, learning_rate=_LEARNING_RATE, seed=seed + 1)
    return tangents
