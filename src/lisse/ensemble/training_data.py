"""`TrainingData`: the features, the labels and the geometry that the members share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lisse.arrays import Array
from lisse.ensemble.manifold import TANGENT_STEPS, fit_tangents, has_manifold_structure
from lisse.ensemble.neighbor_graph import NeighborGraph
from lisse.ensemble.split import TrainingSplit
from lisse.ensemble.tasks import Task
from lisse.evaluation.radius import suggest_eps
from lisse.geometry import compute_principal_components
from lisse.training.devices import select_device
from lisse.training.tangents import Tangents

_MAX_COMPONENTS, _MAX_PROJECTION_ROWS = 96, 10_000
_EPS_FRACTION = 0.3


@dataclass(frozen=True)
class TrainingSettings:
    eps: float | None
    alpha: float
    steps: int | None
    device: str | None
    verbose: bool


def compute_projection(x: Array) -> Array | None:
    """(features, components), or None if there are few enough features."""
    if x.shape[1] <= _MAX_COMPONENTS:
        return None
    rows = torch.from_numpy(x[:_MAX_PROJECTION_ROWS])
    return compute_principal_components(rows, min(len(rows), _MAX_COMPONENTS))[1].numpy()


@dataclass(frozen=True)
class TrainingData:
    task: Task
    x: Array  # the features of `split.rows`
    split: TrainingSplit
    settings: TrainingSettings
    rng: np.random.Generator
    has_embeddings: bool = False
    #: What a refit with more labels may start from, by name: from the previous fit, and from this one.
    previous_state: Mapping[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)

    def reuse_or_compute[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """For a value that does not depend on the labels."""
        value: Value = self.previous_state[name] if name in self.previous_state else compute()
        self.state[name] = value
        return value

    @property
    def teacher_x(self) -> Array:
        return self.x[: self.split.teacher_row_count]

    @cached_property
    def projection(self) -> Array | None:
        return self.reuse_or_compute("projection", lambda: compute_projection(self.x))

    @cached_property
    def points(self) -> torch.Tensor:
        """The projected features, on the training device."""
        points = torch.from_numpy(self.x if self.projection is None else self.x @ self.projection)
        return points.to(select_device(self.settings.device))

    @cached_property
    def graph(self) -> NeighborGraph:
        """Of the teacher rows."""
        points = self.points[: self.split.teacher_row_count]
        self.state["graph"] = graph = NeighborGraph.build(points, self.previous_state.get("graph"))
        return graph

    @cached_property
    def tangents(self) -> Tangents | None:
        """None unless the rows lie on a manifold."""
        if (
            self.has_embeddings
            or not self.task.has_classes
            or not has_manifold_structure(self.teacher_x, self.graph)
        ):
            return None
        steps = min(TANGENT_STEPS, self.settings.steps or TANGENT_STEPS)
        return self.reuse_or_compute("tangents", lambda: fit_tangents(self.graph, steps, self.draw_seed()))

    @cached_property
    def manifold_graph(self) -> NeighborGraph:
        graph, previous = self.graph, self.previous_state.get("manifold graph")
        if previous and previous.nodes is graph.nodes:
            graph = previous.reorder(graph.node_indices)
        elif self.tangents is not None:
            graph = graph.rerank(self.tangents)
        self.state["manifold graph"] = graph
        return graph

    @cached_property
    def eps(self) -> float:
        if self.settings.eps is not None:
            return self.settings.eps
        # Neighbors lie too far apart among many noisy features, and too close among two or three.
        deviation = float(compute_principal_components(self.points, 1)[0].sqrt())
        low, high = (bound * deviation for bound in self.task.eps_range)
        return min(max(suggest_eps(self.points, fraction=_EPS_FRACTION), low), high)

    def draw_seed(self) -> int:
        return int(self.rng.integers(2**31))
