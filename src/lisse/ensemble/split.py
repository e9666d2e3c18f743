"""Which rows are trained on, and the cross-validation folds of their labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import bdtrc

from lisse.arrays import Array, Mask
from lisse.ensemble.tasks import Task, get_output_count

FOLD_COUNT = 5
_RELATIVES_P_VALUE = 0.02
_MAX_SAMPLE_ROWS, _MAX_CELLS, _MIN_ROWS = 100_000, 50_000_000, 4_000
_MAX_TEACHER_ROWS, _MAX_TEACHER_OUTPUTS = 20_000, 4_000_000


@dataclass(frozen=True)
class Targets:
    """An entry for each of the user's rows."""

    y: Array  # (rows, groups)
    is_labeled: Mask
    weights: Array | None = None  # positive for the labeled rows
    groups: Array | None = None  # integer codes
    is_audit: Mask | None = None  # drawn uniformly at random from the rows to predict

    @property
    def skipped_count(self) -> int:
        """Of the audit rows with no label."""
        return 0 if self.is_audit is None else int(np.count_nonzero(self.is_audit & ~self.is_labeled))

    def find_audit_relatives(self) -> Mask:
        """Other labeled rows in audit rows' groups, if those have more of them than rows to predict have.

        That happens when a person labels an audit row's whole group, which would make the row look easy.
        """
        if self.groups is None or self.is_audit is None:
            return np.zeros(len(self.y), bool)
        is_other = self.is_labeled & ~self.is_audit
        has_relative = np.isin(self.groups, self.groups[is_other])
        audit, unlabeled = has_relative[self.is_audit & self.is_labeled], has_relative[~self.is_labeled]
        rate = (unlabeled.sum() + 0.5) / (len(unlabeled) + 1)
        is_significant = bdtrc(audit.sum() - 1, len(audit), rate) < _RELATIVES_P_VALUE
        return np.asarray(is_other & np.isin(self.groups, self.groups[self.is_audit]) & is_significant)


@dataclass(frozen=True)
class TrainingSplit:
    """The sample that training sees. All indices but `rows` point into the sample.

    The cross-validated labels come first, then unlabeled rows, then any further labels.
    """

    rows: Array  # indices in the user's data
    y: Array  # 0 where there is no label
    weights: Array  # with a mean of 1 over the labeled rows
    labeled_indices: Array
    folds: Array  # of the cross-validated labels; -1 for a class's only group, which is always trained on
    teacher_row_count: int  # the first rows, for which the members predict soft targets
    #: Codes below the row count. An audit row is its own group if rows to predict have as many relatives.
    groups: Array
    is_audit: Mask
    seen_fraction: float = 0.0  # of the unlabeled rows, those that belong to a labeled row's group

    @classmethod
    def draw(
        cls, task: Task, targets: Targets, is_blank: Mask, feature_count: int, rng: np.random.Generator
    ) -> Self:
        """Takes as many labeled rows as fit the budget, and as many unlabeled ones that are not blank."""
        y, is_labeled, output_count = targets.y, targets.is_labeled, get_output_count(task)
        max_rows = _compute_max_rows(max(feature_count, output_count))
        max_teacher_rows = min(_MAX_TEACHER_ROWS, _MAX_TEACHER_OUTPUTS // output_count)
        labeled_rows = rng.permutation(np.flatnonzero(is_labeled))
        labeled_rows = labeled_rows[_interleave_strata(task.get_strata(y[labeled_rows]))]
        is_audit = np.zeros(len(y), bool) if targets.is_audit is None else targets.is_audit & is_labeled
        labeled_rows = labeled_rows[np.argsort(~is_audit[labeled_rows], kind="stable")]
        validated, further = np.split(labeled_rows[:max_rows], [max_teacher_rows // 2])
        unlabeled_rows = rng.permutation(np.flatnonzero(~(is_labeled | is_blank)))[:max_rows]
        rows = np.concatenate([validated, unlabeled_rows, further])

        groups, seen_fraction = np.arange(len(rows)), 0.0
        if targets.groups is not None:
            is_single = is_audit[rows] & ~targets.find_audit_relatives().any()
            codes = np.where(is_single, -1 - groups, targets.groups[rows])
            _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
            groups, is_seen = first_indices[inverse], np.isin(codes, codes[is_labeled[rows]])
            seen_fraction = float(is_seen[~is_labeled[rows]].sum() / max(1, len(unlabeled_rows)))
        labeled_indices = np.flatnonzero(is_labeled[rows])
        weights = np.ones(len(rows))
        if targets.weights is not None and len(labeled_indices):
            weights = targets.weights[rows]
            weights = weights / weights[labeled_indices].max()  # so that equal weights are exactly 1
            weights = weights / weights[labeled_indices].mean()
        return cls(
            rows,
            np.where(is_labeled[rows, None], y[rows], 0),
            weights,
            labeled_indices,
            np.zeros(len(validated), np.intp),
            min(max_teacher_rows, len(rows)),
            groups,
            is_audit[rows],
        ).assign_folds(task, groups, seen_fraction)

    def assign_folds(self, task: Task, groups: Array, seen_fraction: float) -> Self:
        """A copy with each of `groups` in one fold, stratified by the group's first label."""
        y = self.y[: len(self.folds)]
        _, first_indices, inverse = np.unique(groups[: len(y)], return_index=True, return_inverse=True)
        group_folds = np.empty(len(first_indices), np.intp)
        group_folds[np.lexsort([first_indices, *y[first_indices].T])] = (
            np.arange(len(first_indices)) % FOLD_COUNT
        )
        strata, members = np.unique([task.get_strata(y), inverse], axis=1)
        group_folds[members[np.bincount(strata)[strata] == 1]] = -1
        return replace(self, folds=group_folds[inverse], groups=groups, seen_fraction=seen_fraction)

    @cached_property
    def validation_indices(self) -> Array:
        return np.flatnonzero(self.folds >= 0)

    @cached_property
    def unlabeled_indices(self) -> Array:
        return np.setdiff1d(np.arange(len(self.rows)), self.labeled_indices, assume_unique=True)

    @cached_property
    def train_indices(self) -> list[Array]:
        """Of each fold."""
        labeled, groups = self.labeled_indices, self.groups
        held_out = (groups[np.flatnonzero(self.folds == fold)] for fold in range(FOLD_COUNT))
        return [labeled[~np.isin(groups[labeled], fold_groups)] for fold_groups in held_out]

    @cached_property
    def validation_weights(self) -> Array:
        """For each cross-validated label, its weight over the size of its group, which so counts once."""
        groups = self.groups[: len(self.folds)]
        return np.asarray(self.weights[: len(groups)] / np.bincount(groups)[groups])

    @property
    def is_weighted(self) -> bool:
        return len(np.unique(self.weights[self.labeled_indices])) > 1

    def get_oof_predictions(self, fold_predictions: Array) -> Array:
        """From (folds, rows, outputs), each validation row's prediction by the fold that held it out."""
        return fold_predictions[self.folds[self.validation_indices], self.validation_indices]


def _compute_max_rows(row_size: int) -> int:
    """How many rows of `row_size` numbers a sample may hold."""
    return min(_MAX_SAMPLE_ROWS, max(_MIN_ROWS, _MAX_CELLS // row_size))


def _interleave_strata(strata: Array) -> Array:
    """An order that starts with two rows of each stratum, and keeps their proportions wherever it is cut."""
    counts = np.bincount(strata)
    ranks = np.empty(len(strata))
    ranks[np.argsort(strata, kind="stable")] = np.arange(len(strata)) - np.repeat(
        counts.cumsum() - counts, counts
    )
    return np.argsort(np.where(ranks < 2, 0, ranks / counts[strata]), kind="stable")
