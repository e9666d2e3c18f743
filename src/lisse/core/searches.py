"""Searches: how a perturbation is improved. They are update rules, and never call the model."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import torch
from torch import Tensor

from lisse.core.constraints import ConstraintSet, Gradient

MIN_PROBE_IN_EPSILONS = 128


class Search(ABC):
    """The engine takes the gradient at `compute_probe(state)`, `steps` times, and ends at `result(state)`."""

    steps: int
    #: Take the gradient of a random target class's margin, in place of the loss's.
    uses_target_class: ClassVar[bool] = False

    @property
    def is_random(self) -> bool:
        return True

    @abstractmethod
    def start(self, constraints: ConstraintSet) -> Tensor:
        """The first state."""

    @abstractmethod
    def update(self, constraints: ConstraintSet, state: Tensor, gradient: Gradient) -> Tensor:
        """The next state."""

    def compute_probe(self, constraints: ConstraintSet, state: Tensor) -> Tensor:
        return state

    def result(self, constraints: ConstraintSet, state: Tensor) -> Tensor:
        return state


@dataclass(frozen=True)
class Power(Search):
    """Power iteration on the loss's Hessian, whose products come from a probe of length `xi`.

    With no steps it is the random search.
    """

    steps: int
    xi: float | None = None

    def __post_init__(self) -> None:
        _check_length("xi", self.xi)

    def start(self, constraints: ConstraintSet) -> Tensor:
        return constraints.draw_direction()

    def update(self, constraints: ConstraintSet, state: Tensor, gradient: Gradient) -> Tensor:
        return constraints.compute_ascent_direction(gradient, fallback=state)

    def compute_probe(self, constraints: ConstraintSet, state: Tensor) -> Tensor:
        length = (
            _compute_min_probe_length(constraints).clamp_min(self.xi)
            if self.xi
            else _compute_probe_length(constraints)
        )
        return constraints.clip(state * length)

    def result(self, constraints: ConstraintSet, state: Tensor) -> Tensor:
        return constraints.clip(state * constraints.eps)


@dataclass(frozen=True)
class Step(Search):
    """One step from the clean input to the edge of the ball."""

    steps: int = 1

    @property
    def is_random(self) -> bool:
        return self.uses_target_class

    def start(self, constraints: ConstraintSet) -> Tensor:
        return constraints.create_zeros()

    def update(self, constraints: ConstraintSet, state: Tensor, gradient: Gradient) -> Tensor:
        return constraints.clip(constraints.compute_ascent_direction(gradient) * constraints.eps)


@dataclass(frozen=True)
class TargetClassStep(Step):
    """One step toward a random target class."""

    uses_target_class: ClassVar[bool] = True


@dataclass(frozen=True)
class Ascent(Search):
    """Projected steepest ascent, from a point uniform within `spread` · eps of the clean input."""

    steps: int
    step_size: float | None
    spread: float

    def __post_init__(self) -> None:
        _check_length("step_size", self.step_size)

    @property
    def is_random(self) -> bool:
        return self.spread > 0

    def start(self, constraints: ConstraintSet) -> Tensor:
        if not self.spread:
            return constraints.create_zeros()
        return constraints.clip(constraints.draw_uniform_delta() * (self.spread * constraints.eps))

    def update(self, constraints: ConstraintSet, state: Tensor, gradient: Gradient) -> Tensor:
        # The default crosses the ball with room to spare. Rows with a zero gradient keep moving outward.
        step_size = self.step_size or 2.5 * constraints.eps / self.steps
        return constraints.project(
            torch.add(state, constraints.compute_ascent_direction(gradient, fallback=state), alpha=step_size)
        )


def _compute_probe_length(constraints: ConstraintSet) -> Tensor:
    """Long enough to reach the class boundary, never longer than the example itself: see docs/methods.md."""
    reach = constraints.size**0.5 * (constraints.eps / 2)
    norm, eps = constraints.compute_input_norm(), constraints.eps
    if isinstance(reach, Tensor):
        return norm.clamp_max_(reach).clamp_min_(eps)
    return norm.clamp_(eps, max(reach, eps))


def _compute_min_probe_length(constraints: ConstraintSet) -> Tensor:
    """Below this length, rounding error dominates the difference between the probe and the clean output."""
    epsilon = constraints.machine_epsilon
    # The root, the usual step of a finite difference, keeps the probe local in half precision.
    return constraints.compute_input_norm() * min(MIN_PROBE_IN_EPSILONS * epsilon, epsilon**0.5)


def is_number(value: object) -> bool:
    return isinstance(value, (float, Real)) or (isinstance(value, Tensor) and value.ndim == 0)


def check_count(name: str, value: int, minimum: int) -> int:
    if not hasattr(value, "__index__") or value < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}, not {value!r}.")
    return value


def _check_length(name: str, value: float | None) -> None:
    if value is not None and not (is_number(value) and 0 < value < math.inf):
        raise ValueError(f"{name} must be positive and finite, not {value!r}. Leave it out for the default.")
