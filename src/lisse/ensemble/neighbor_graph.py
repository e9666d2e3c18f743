"""`NeighborGraph`: each row's nearest neighbors, and diffusion over them."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import embedding_bag

from lisse.arrays import Array, find_distinct_rows
from lisse.geometry import find_nearest_neighbors
from lisse.training.tangents import Tangents

_NEIGHBOR_COUNT, _CANDIDATE_COUNT, _CHUNK_SIZE = 10, 30, 2_000
_DIFFUSION_STEP_COUNT, _DIFFUSION_SIZE = 80, 96


@dataclass
class NeighborGraph:
    nodes: torch.Tensor  # equal rows are one node, or they would be each other's only neighbors
    node_indices: Array  # of each row
    neighbors: torch.Tensor  # of each node, the nearest first
    squared_distances: torch.Tensor
    candidates: torch.Tensor  # the neighbors, and the next nearest nodes

    @classmethod
    def build(cls, points: torch.Tensor, previous: Self | None = None) -> Self:
        """`previous` is reused if it has the same points, in any order."""
        first_rows, node_indices = find_distinct_rows(points.cpu().numpy())
        nodes = points[torch.from_numpy(first_rows)]
        if previous and torch.equal(previous.nodes, nodes):
            return previous.reorder(node_indices)
        distances, nearest = find_nearest_neighbors(nodes, nodes, min(_CANDIDATE_COUNT + 1, len(nodes)))
        kept = slice(1, _NEIGHBOR_COUNT + 1)
        return cls(nodes, node_indices, nearest[:, kept], distances[:, kept].clamp_min(1e-12), nearest[:, 1:])

    def reorder(self, node_indices: Array) -> Self:
        """For other rows of the same nodes. Unlike `replace`, it keeps the cached properties."""
        graph = copy.copy(self)
        graph.node_indices = node_indices
        return graph

    def rerank(self, tangents: Tangents) -> Self:
        """With the candidates that are nearest along the manifold, which more often share a node's class."""
        chunks = zip(self.nodes.split(_CHUNK_SIZE), self.candidates.split(_CHUNK_SIZE), strict=True)
        distances = torch.cat([tangents.compute_squared_distances(x, self.nodes[rows]) for x, rows in chunks])
        distances, order = distances.clamp_min(1e-12).topk(self.neighbors.shape[1], largest=False)
        return replace(self, neighbors=self.candidates.gather(1, order), squared_distances=distances)

    @cached_property
    def affinities(self) -> sparse.csr_array:
        """Self-tuned (Zelnik-Manor and Perona, 2004) and symmetrically normalized (Zhou et al., 2004)."""
        node_count, neighbor_count = self.neighbors.shape
        if not neighbor_count:
            return sparse.csr_array(np.ones((1, 1), np.float32))
        radii = self.squared_distances[:, -1].sqrt()
        weights = torch.exp(-4 * self.squared_distances / (radii[:, None] * radii[self.neighbors]))
        row_starts = np.arange(node_count + 1) * neighbor_count
        directed = sparse.csr_array(
            (weights.cpu().numpy().ravel(), self.neighbors.cpu().numpy().ravel(), row_starts),
            (node_count, node_count),
        )
        undirected = directed + directed.T
        normalizer = sparse.diags_array((undirected.sum(1) + 1e-30) ** -0.5)
        return sparse.csr_array(normalizer @ undirected @ normalizer, dtype=np.float32)

    def diffuse(self, mass: Array, step_count: int) -> Array:
        """`affinities` to that power, times `mass`, which is (nodes, ...) in float32."""
        matrix = self.affinities
        indices, offsets, weights = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
        columns = torch.from_numpy(np.ascontiguousarray(mass).reshape(len(mass), -1))
        for _ in range(step_count):
            # A sparse product, with SIMD and threads, which SciPy's lacks.
            columns = embedding_bag(indices, columns, offsets, mode="sum", per_sample_weights=weights)
        return columns.numpy().reshape(mass.shape)

    def compute_diffusion_map(self) -> Array:
        """A unit vector per row. The product of two is the overlap of the random walks that start there.

        It is a random projection of the diffusion map (Coifman and Lafon, 2006), so it takes no eigenvectors.
        """
        return np.asarray(self._node_diffusion_map[self.node_indices])

    @cached_property
    def _node_diffusion_map(self) -> Array:
        vectors = np.random.default_rng(0).standard_normal((len(self.nodes), _DIFFUSION_SIZE), np.float32)
        vectors = self.diffuse(vectors, _DIFFUSION_STEP_COUNT)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30))
