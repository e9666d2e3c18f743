"""Type aliases for NumPy arrays, and distances between their rows."""

from typing import Any

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]
type Mask = npt.NDArray[np.bool_]

NO_INDICES = np.zeros(0, np.intp)


def find_distinct_rows(points: Array) -> tuple[Array, Array]:
    """As the index and the inverse of `np.unique(axis=0)`, but faster: rows are compared as bytes."""
    rows = np.ascontiguousarray(points + 0.0).view(f"V{points.shape[1] * points.itemsize}")  # no -0.0
    _, first_indices, inverse = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    return first_indices, inverse


def compute_squared_distances(points: Array, others: Array) -> Array:
    """(points, others). Both must be roughly centered."""
    distances = points @ (-2 * others.T)
    distances += np.square(others).sum(1)
    distances += np.square(points).sum(1, keepdims=True)
    return np.asarray(np.maximum(distances, 0, out=distances))
