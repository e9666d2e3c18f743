"""What a refit with more labels takes over from the previous fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lisse.arrays import Array
from lisse.ensemble.model import transform_rows
from lisse.ensemble.split import Targets, TrainingSplit
from lisse.ensemble.tasks import Task
from lisse.ensemble.training_data import TrainingData, TrainingSettings
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.preprocessor import Preprocessor

_CHECKED_UNLABELED_COUNT = 500
_NEW, _UNVALIDATED = -2, -1


@dataclass(frozen=True)
class WarmStart:
    task: Task
    settings: TrainingSettings
    preprocessor: Preprocessor
    split: TrainingSplit
    row_count: int
    checked_x: Array  # the features of the labeled rows, and of some others
    state: Mapping[str, Any]  # that of `TrainingData`

    @classmethod
    def capture(cls, table: FeatureTable, preprocessor: Preprocessor, data: TrainingData) -> Self:
        x = data.x[_get_checked_indices(data.split)]
        return cls(data.task, data.settings, preprocessor, data.split, table.row_count, x, data.state)

    def applies_to(
        self, table: FeatureTable, task: Task, targets: Targets, settings: TrainingSettings
    ) -> bool:
        """Whether nothing has changed, except that there are more labels."""
        split, parsers = self.split, {name: column.parser for name, column in table.columns.items()}
        before = type(self.task), self.task.output_shape, self.settings, self.row_count
        if before != (type(task), task.output_shape, settings, table.row_count):
            return False
        rows, old_y = split.rows[split.labeled_indices], split.y[split.labeled_indices]
        if parsers != self.preprocessor.parsers or not targets.is_labeled[rows].all():
            return False
        # Values are standardized anew in each fit.
        old_y, y = (y if task.has_classes else _standardize(y) for y in (old_y, targets.y[rows]))
        if not np.allclose(old_y, y, atol=1e-6):
            return False
        encoders = {name: column.encoder for name, column in table.columns.items() if column.encoder}
        if any(encoders[column.name] != column.encoder for column in self.preprocessor.embedded_columns):
            return False
        x = transform_rows(self.preprocessor, table, split.rows[_get_checked_indices(split)])
        return np.allclose(x, self.checked_x, atol=1e-4)

    def restore_folds(self, split: TrainingSplit) -> TrainingSplit | None:
        """`split` with each earlier label, and its group, in the fold that it had.

        None if a fold's networks would then be validated on a group that they have trained on.
        """
        old, count = self.split, len(split.folds)
        folds_by_row = np.full(self.row_count, _NEW)
        folds_by_row[old.rows[old.labeled_indices]] = _UNVALIDATED
        folds_by_row[old.rows[: len(old.folds)]] = old.folds
        indices = split.labeled_indices[folds_by_row[split.rows[split.labeled_indices]] != _NEW]
        groups, old_folds = split.groups[indices], folds_by_row[split.rows[indices]]
        folds_by_group = np.full(len(split.rows), _NEW)
        folds_by_group[groups] = old_folds
        folds = folds_by_group[split.groups[:count]]
        has_leak = (folds_by_group[groups] != old_folds).any() or _UNVALIDATED in folds[split.folds >= 0]
        if has_leak or len(indices) < len(old.labeled_indices):
            return None
        return replace(split, folds=np.where((folds == _NEW) | (split.folds < 0), split.folds, folds))


def _get_checked_indices(split: TrainingSplit) -> Array:
    return np.r_[split.labeled_indices, split.unlabeled_indices[:_CHECKED_UNLABELED_COUNT]]


def _standardize(y: Array) -> Array:
    return np.asarray((y - y.mean()) / (y.std() or 1))
