"""Fitted members as plain arrays, which are saved without pickle and predict without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from lisse.arrays import Array
from lisse.ensemble.bitset_traversal import BitsetTraversal
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.tasks import Task
from lisse.errors import InputError

_TREE_CHUNK_SIZE = 512  # rows, so that the traversal stays in the CPU cache
_LEVELS_PER_CHECK = 4
_MAX_BITSET_NODES_PER_TREE, _MIN_BITSET_ROW_COUNT = 150, 128
_MLP_CHUNK_SIZE = 256  # rows, so that the activations stay in the CPU cache


class Predictor(Protocol):
    def predict(self, task: Task, x: Array) -> Array:
        """(models, rows, outputs), with a model per fold or per repetition."""


@dataclass(frozen=True)
class MLP:
    """Perceptrons with ReLU. A linear model has a single layer."""

    weights: Sequence[Array]  # each (models, inputs, outputs)
    biases: Sequence[Array]  # each (models, 1, outputs)
    projection: Array | None = None  # applied first, and shared by the models

    def predict(self, task: Task, x: Array) -> Array:
        x = x if self.projection is None else x @ self.projection
        dtype = np.result_type(x, *self.weights)
        layers = [
            (w.astype(dtype, copy=False), b.astype(dtype))
            for w, b in zip(self.weights, self.biases, strict=True)
        ]
        logits = np.empty((len(self.weights[-1]), len(x), self.weights[-1].shape[2]), dtype)
        for start in range(0, len(x), _MLP_CHUNK_SIZE):
            chunk = np.ascontiguousarray(x[start : start + _MLP_CHUNK_SIZE], dtype)
            for model_index, model_logits in enumerate(logits):
                hidden = chunk
                for depth, (weight, bias) in enumerate(layers):
                    hidden = (np.maximum(hidden, 0, out=hidden) if depth else hidden) @ weight[model_index]
                    hidden += bias[model_index]
                model_logits[start : start + _MLP_CHUNK_SIZE] = hidden
        return task.activate(logits)


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees in one list. A leaf is its own child."""

    roots: Array  # (models, trees)
    features: Array
    thresholds: Array
    children: Array  # (nodes, 2)
    leaf_indices: Array  # into `leaf_predictions`
    leaf_predictions: Array  # (distinct predictions, outputs)

    def __post_init__(self) -> None:
        node_indices = np.arange(len(self.children))[:, None]
        if not ((self.children > node_indices).all(1) | (self.children == node_indices).all(1)).all():
            raise InputError("a tree has a cycle")
        if not 0 <= self.leaf_indices.min() <= self.leaf_indices.max() < len(self.leaf_predictions):
            raise InputError("a leaf has no prediction")

    def predict(self, task: Task, x: Array) -> Array:
        x = np.ascontiguousarray(x, np.float32)
        model_count, tree_count = self.roots.shape
        table = self.leaf_predictions.astype(np.float64)
        totals = np.zeros((model_count, len(x), table.shape[1]))
        is_small = len(self.children) <= _MAX_BITSET_NODES_PER_TREE * self.roots.size
        for start in range(0, len(x), _TREE_CHUNK_SIZE):
            chunk = slice(start, start + _TREE_CHUNK_SIZE)
            if is_small and len(x) >= _MIN_BITSET_ROW_COUNT:
                indices = self._bitset_traversal.find_leaf_indices(x[chunk])
            else:
                indices = self.leaf_indices[self._find_leaves(x[chunk])]
            totals[:, chunk] = _sum_predictions(table, indices)
        return np.asarray(totals / tree_count)

    @cached_property
    def _bitset_traversal(self) -> BitsetTraversal:
        return BitsetTraversal(self.roots, self.features, self.thresholds, self.children, self.leaf_indices)

    def _find_leaves(self, x: Array) -> Array:
        """All rows descend all trees together: (models, trees, rows)."""
        values, children = x.ravel(), self.children.ravel()
        leaves = np.repeat(self.roots.ravel(), len(x))
        active = np.arange(len(leaves))
        nodes, offsets = leaves, np.tile(np.arange(len(x)) * x.shape[1], self.roots.size)
        while len(active):
            for _ in range(_LEVELS_PER_CHECK):
                goes_right = values.take(offsets + self.features.take(nodes)) > self.thresholds.take(nodes)
                parents, nodes = nodes, children.take(2 * nodes + goes_right).astype(np.intp)
            leaves[active] = nodes
            moved = np.flatnonzero(nodes != parents)
            active, nodes, offsets = active.take(moved), nodes.take(moved), offsets.take(moved)
        return leaves.reshape(*self.roots.shape, len(x))


def _sum_predictions(table: Array, indices: Array) -> Array:
    """Over the trees: from (models, trees, rows) `indices` into `table` to (models, rows, outputs)."""
    model_count, tree_count, row_count = indices.shape
    if len(table) > tree_count:
        return np.asarray(sum(table.take(indices[:, tree], 0) for tree in range(tree_count)))
    offsets = np.arange(model_count * row_count).reshape(model_count, 1, row_count) * len(table)
    counts = np.bincount((offsets + indices).ravel(), minlength=offsets.size * len(table))
    return np.asarray(counts.reshape(model_count, row_count, -1).astype(np.float64) @ table)


@dataclass(frozen=True)
class CalibratedEnsemble:
    task: Task
    members: Mapping[str, Predictor]
    calibration: Calibration

    def predict(self, x: Array) -> Array:
        """(rows, outputs)."""
        predictions = {name: member.predict(self.task, x).mean(0) for name, member in self.members.items()}
        return self.calibration.apply(self.task, predictions)

    def choose_classes(self, probabilities: Array) -> Array:
        """From (rows, groups, classes), the classes with the least expected cost.

        An error costs 1. For ordered classes, each step of its size adds the ordinal member's weight.
        """
        for name, member in self.members.items():
            if isinstance(member, OrdinalPredictor):
                values = member.link.class_values
                steps = np.abs(values[:, None] - values) / np.diff(np.sort(values)).min()
                probabilities = probabilities - self.calibration.weights[name] * probabilities @ steps
        return np.asarray(probabilities.argmax(-1))


@dataclass(frozen=True)
class OrderedProbit:
    """Class probabilities from a value: the mass of a Gaussian around it that is nearest to each class."""

    class_values: Array
    slope: float
    deviation: float

    def to_probabilities(self, values: Array) -> Array:
        """From (..., 1) to (..., classes)."""
        order = np.argsort(self.class_values)
        sorted_values = self.class_values[order]
        edges = np.r_[-np.inf, (sorted_values[1:] + sorted_values[:-1]) / 2, np.inf]
        return np.asarray(
            np.diff(ndtr((edges - self.slope * values) / self.deviation))[..., np.argsort(order)]
        )


@dataclass(frozen=True)
class OrdinalPredictor:
    regression: CalibratedEnsemble
    link: OrderedProbit

    def predict(self, task: Task, x: Array) -> Array:
        return self.link.to_probabilities(self.regression.predict(x))[None]
