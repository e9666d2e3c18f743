"""Columns derived from the labels. A model would rely on them, and cross-validation would not show it."""

from typing import Any

import numpy as np
import pandas as pd

from lisse.arrays import Array, Mask
from lisse.preprocessing.dropped import DropReason

_MIN_UNLABELED_COUNT = 20
_HEAD_SIZE = 64
_MIN_UNSEEN_FRACTION = 0.95


class LeakDetector:
    """Finds columns whose unlabeled rows hold a placeholder, or categories that no labeled row has."""

    def __init__(self, is_labeled: Mask) -> None:
        self._labeled_indices, self._unlabeled_indices = (
            np.flatnonzero(is_labeled),
            np.flatnonzero(~is_labeled),
        )

    def find_leak(self, values: Any) -> DropReason | None:
        labeled_indices, unlabeled_indices = self._labeled_indices, self._unlabeled_indices
        if len(unlabeled_indices) < 2 or not len(labeled_indices):
            return None
        is_present = np.asarray(pd.notna(values))
        if not is_present.all():
            labeled_fraction = is_present[labeled_indices].mean()
            unlabeled_fraction = is_present[unlabeled_indices].mean()
            if unlabeled_fraction < 0.1 and labeled_fraction > 0.9:
                return DropReason.MISSINGNESS_LEAK
            if unlabeled_fraction == 0 and len(unlabeled_indices) >= _MIN_UNLABELED_COUNT:
                return DropReason.MISSINGNESS_LEAK
            labeled_indices, unlabeled_indices = (
                rows[is_present[rows]] for rows in (labeled_indices, unlabeled_indices)
            )
        if not len(unlabeled_indices):
            return None
        placeholder = values[unlabeled_indices[0]]
        if all(
            (values[rows] == placeholder).all()
            for rows in (unlabeled_indices[:_HEAD_SIZE], unlabeled_indices)
        ):
            other_count = int(np.count_nonzero(values[labeled_indices] != placeholder))
            if _is_significant(other_count, len(labeled_indices), len(unlabeled_indices)):
                return DropReason.DERIVED_FROM_LABEL
        if isinstance(values, pd.Categorical) and _are_disjoint(
            values.codes[labeled_indices], values.codes[unlabeled_indices]
        ):
            return DropReason.DISJOINT_CATEGORIES
        return None


def _is_significant(other_count: int, labeled_count: int, unlabeled_count: int) -> bool:
    """Whether chance would seldom put all `other_count` differing rows among the labeled ones."""
    drawn = np.arange(other_count)
    probability = np.exp(np.log((labeled_count - drawn) / (labeled_count + unlabeled_count - drawn)).sum())
    # A column that is constant in most rows is of little use, so dropping it takes less evidence.
    is_mostly_unlabeled = unlabeled_count >= max(labeled_count, _MIN_UNLABELED_COUNT)
    return bool(probability < (0.05 if is_mostly_unlabeled else 1e-3))


def _are_disjoint(labeled_codes: Array, unlabeled_codes: Array) -> bool:
    """Whether categories recur among the labeled rows, but hardly in any other row."""
    counts = np.bincount(labeled_codes)
    if len(unlabeled_codes) < _MIN_UNLABELED_COUNT or counts[counts > 1].sum() < max(
        10, len(labeled_codes) / 2
    ):
        return False
    return bool(np.isin(unlabeled_codes, labeled_codes, invert=True).mean() >= _MIN_UNSEEN_FRACTION)
