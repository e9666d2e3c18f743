"""A 2-D map of a sample of the rows."""

__lazy_modules__ = ["sklearn.manifold"]

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.manifold import TSNE

from lisse.arrays import Array
from lisse.ensemble.split import TrainingSplit

_MAX_LABELED, _MAX_UNLABELED = 500, 1_000


@dataclass
class RowMap:
    rows: Array  #: indices in X, the labeled ones first
    _features: Array

    @classmethod
    def from_split(cls, split: TrainingSplit, points: Array) -> Self:
        indices = np.concatenate(
            [split.labeled_indices[:_MAX_LABELED], split.unlabeled_indices[:_MAX_UNLABELED]]
        )
        return cls(split.rows[indices], points[indices])

    @cached_property
    def points(self) -> Array:
        """(rows, 2), by t-SNE. It takes seconds, so it is computed on first use."""
        if self._features.shape[1] <= 2 or len(self.rows) < 5 or not np.ptp(self._features, axis=0).any():
            return np.pad(self._features, ((0, 0), (0, 1)))[:, :2]
        embedding = TSNE(perplexity=min(30, (len(self.rows) - 1) / 3), max_iter=500, random_state=0)
        return np.asarray(embedding.fit_transform(self._features))
