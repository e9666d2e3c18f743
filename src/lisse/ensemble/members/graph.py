"""The graph member: label spreading over nearest neighbors, whose boundaries then move into the gaps."""

from collections.abc import Sequence

import numpy as np

from lisse.arrays import Array
from lisse.ensemble.members.base import TeachingMember
from lisse.ensemble.members.network import NetworkMember
from lisse.ensemble.tasks import Task, get_output_count, unflatten

_DAMPING, _ITERATION_COUNT = 0.99, 60
_ROUND_COUNT, _STEPS_PER_ROUND, _SHARPNESS, _LABEL_FRACTION = 6, 15, 4, 0.2
_MIN_MARGIN, _MAX_PRIOR_COUNT, _FULL_PRIOR_LABEL_COUNT = 0.9, 60, 20


class GraphMember(TeachingMember):
    name = "graph"
    is_semi_supervised = True

    @classmethod
    def supports(cls, task: Task) -> bool:
        return task.has_classes

    def predict_teacher_rows(self, train_indices: Sequence[Array]) -> Array:
        task, split, graph = self.data.task, self.data.split, self.data.manifold_graph
        counts = np.zeros((len(graph.nodes), len(train_indices), get_output_count(task)), np.float32)
        for fold, indices in enumerate(train_indices):
            indices = indices[indices < len(graph.node_indices)]
            weighted = task.encode(split.y[indices]) * split.weights[indices, None]
            np.add.at(counts[:, fold], graph.node_indices[indices], weighted)
        mass = seeds = _balance_classes(counts)
        for _ in range(_ITERATION_COUNT):
            mass = _DAMPING * graph.diffuse(mass, 1) + seeds
        probabilities = task.scale_temperature(mass + 1e-12, 1)
        row_probabilities = unflatten(task, probabilities.mean(1)[graph.node_indices])
        evidence = _compute_cluster_evidence(row_probabilities, len(split.labeled_indices))
        self.extra_prior_counts = {self.name: evidence, NetworkMember.name: evidence}

        # Threshold dynamics (Merriman, Bence and Osher, 1992) shrink the cut between the classes.
        is_labeled, mass = counts.any(2), _normalize_folds(mass)
        for _ in range(_ROUND_COUNT):
            sharpened = task.scale_temperature(probabilities, _SHARPNESS)
            sharpened[is_labeled] = task.scale_temperature(counts[is_labeled], 1)
            diffused = graph.diffuse(_normalize_folds(_balance_classes(sharpened)), _STEPS_PER_ROUND)
            probabilities = task.scale_temperature(diffused + _LABEL_FRACTION * (mass - diffused) + 1e-20, 1)
        return probabilities[graph.node_indices].transpose(1, 0, 2)


def _balance_classes(mass: Array) -> Array:
    """The square root is halfway between trusting the class proportions of `mass` and ignoring them."""
    return np.asarray(mass / np.sqrt(mass.sum(0).clip(min=1e-12)))


def _normalize_folds(mass: Array) -> Array:
    return np.asarray(mass / mass.sum((0, 2), keepdims=True).clip(min=1e-12))


def _compute_cluster_evidence(probabilities: Array, label_count: int) -> float:
    """A prior count for the members that follow clusters: 0 unless the graph is nearly certain.

    A few labels cannot show that two moons are two moons, but the gap between them can.
    """
    _, group_count, class_count = probabilities.shape
    second, first = np.moveaxis(np.partition(probabilities, -2)[..., -2:], -1, 0)
    winners = (probabilities.argmax(-1) + class_count * np.arange(group_count)).ravel()
    counts = np.bincount(winners, minlength=group_count * class_count).clip(min=1)
    mean_margin = float((np.bincount(winners, (first - second).ravel(), len(counts)) / counts).mean())
    certainty = max(0.0, (mean_margin - _MIN_MARGIN) / (1 - _MIN_MARGIN))
    return certainty * _MAX_PRIOR_COUNT * min(1, _FULL_PRIOR_LABEL_COUNT / label_count)
