"""Schedules: factors that depend on how far training has got, from 0 to 1."""

from collections.abc import Callable

Schedule = Callable[[float], float]


def linear_decay(start: float = 0.5, end: float = 1.0) -> Schedule:
    """1 until `start`, then a straight line down to 0 at `end`.

    >>> [linear_decay()(progress) for progress in (0, 0.5, 0.75, 1)]
    [1.0, 1.0, 0.5, 0.0]
    """
    return lambda progress: min(1.0, max(0.0, (end - progress) / (end - start)))
