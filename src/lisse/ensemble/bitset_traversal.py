"""Traversal of small trees with a bit per row: every split is tested, and 64 rows descend per operation."""

import numpy as np

from lisse.arrays import Array

_NODE_CHUNK_SIZE = 128  # so that their feature values stay in the CPU cache


class BitsetTraversal:
    """Its cost grows with the node count, not with the depth. The arguments are the fields of `Forest`."""

    def __init__(
        self, roots: Array, features: Array, thresholds: Array, children: Array, leaf_indices: Array
    ) -> None:
        ancestors = np.arange(len(children))
        is_leaf = children[:, 0] == ancestors
        splits = np.flatnonzero(~is_leaf)
        self._features, self._thresholds = features[splits], thresholds[splits, None]
        self._children, self._node_count = children[splits].T, len(children)
        ancestors[self._children] = splits
        # Pointer jumping: each node's ancestors 1, 2, 4, ... levels above it, up to its root.
        self._ancestors = [ancestors]
        while not np.array_equal(ancestors := ancestors[ancestors], self._ancestors[-1]):
            self._ancestors.append(ancestors)
        self._leaves = np.flatnonzero(is_leaf)[np.argsort(ancestors[is_leaf], kind="stable")]
        leaf_roots, self._tree_starts = np.unique(ancestors[self._leaves], return_index=True)
        self._tree_order = np.searchsorted(leaf_roots, roots)
        self._leaf_indices = leaf_indices[self._leaves]

    def find_leaf_indices(self, x: Array) -> Array:
        """(models, trees, rows)."""
        columns = np.zeros((x.shape[1], -(-len(x) // 64) * 64), x.dtype)
        columns[:, : len(x)] = x.T
        goes_right = np.empty((len(self._features), columns.shape[1] // 64), np.uint64)
        for start in range(0, len(goes_right), _NODE_CHUNK_SIZE):
            chunk = slice(start, start + _NODE_CHUNK_SIZE)
            is_greater = columns.take(self._features[chunk], 0) > self._thresholds[chunk]
            goes_right[chunk] = np.packbits(is_greater, 1, bitorder="little").view(np.uint64)
        is_reached = np.full((self._node_count, goes_right.shape[1]), ~np.uint64(0))
        is_reached[self._children[0]], is_reached[self._children[1]] = ~goes_right, goes_right
        for ancestors in self._ancestors:
            is_reached &= is_reached.take(ancestors, 0)
        # A row reaches one leaf per tree, so an OR over the tree's leaves gives each bit of its index.
        is_reached, max_index = is_reached.take(self._leaves, 0), int(self._leaf_indices.max())
        indices = np.zeros((len(self._tree_starts), len(x)), np.min_scalar_type(max_index))
        for bit in reversed(range(max_index.bit_length())):
            has_bit = (self._leaf_indices[:, None] >> bit & 1).astype(np.uint64)
            bits = np.bitwise_or.reduceat(is_reached * has_bit, self._tree_starts).view(np.uint8)
            indices += indices
            indices += np.unpackbits(bits, 1, len(x), bitorder="little")
        return np.asarray(indices[self._tree_order])
