"""The column that ties labeled rows together, as a patient's ID ties the visits."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from lisse.arrays import Array, Mask
from lisse.preprocessing.inference import is_id_name
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.sources import Cells

#: Fewer independent groups support no estimate.
MIN_GROUP_COUNT = 8
_MIN_UNLABELED_COUNT, _MAX_UNLABELED_COUNT = 20, 2_000
_MIN_LABELED_RATE, _MAX_RATE_RATIO, _MAX_ID_RATE_RATIO = 0.25, 0.25, 0.7
_MAX_P_VALUE = 1e-5  # every column is tested


class GroupColumn(NamedTuple):
    name: str
    codes: Array  # for each row
    is_identifier: bool  # its values mean nothing beyond the group, so it is not a feature

    def is_function_of(self, y: Array, is_labeled: Mask) -> bool:
        """Whether it has a few values with one label each, as a formula over the label has."""
        codes = self.codes[is_labeled]
        count = len(np.unique(codes))
        is_candidate = count < MIN_GROUP_COUNT and not self.is_identifier
        return is_candidate and len(np.unique(np.c_[codes, y[is_labeled]], axis=0)) == count


def encode_groups(values: Any) -> Array:
    """Equal values get equal codes, from 0. Each missing value gets its own.

    >>> encode_groups(np.array(["b", None, "b", None], object))
    array([0, 1, 0, 2])
    """
    codes, distinct = pd.factorize(values)
    return np.asarray(np.where(codes < 0, len(distinct) + np.cumsum(codes < 0) - 1, codes))


def compute_match_p_value(
    labeled_count: Any, labeled_total: int, unlabeled_count: Any, unlabeled_total: int
) -> Any:
    """The probability that so many random labels match another label, given how often unlabeled rows do.

    Labeled rows match in pairs, so only half of them are independent trials.
    """
    rate = (unlabeled_count + 1) / (unlabeled_total + 1)
    return bdtrc(labeled_count // 2 - 1, labeled_total // 2, rate)


class GroupDetector:
    """Labeled rows share a group's value far more often than unlabeled rows share it with a labeled one.

    With labels drawn row by row the two rates are equal, and folds of single rows are right.
    """

    def __init__(self, is_labeled: Mask) -> None:
        self._labeled_rows, unlabeled_rows = np.flatnonzero(is_labeled), np.flatnonzero(~is_labeled)
        self._sample_rows = np.r_[
            self._labeled_rows, unlabeled_rows[:: len(unlabeled_rows) // _MAX_UNLABELED_COUNT + 1]
        ]
        self._best_score: tuple[bool, float] = False, 0.0
        self.group_column: GroupColumn | None = None

    def inspect_identifiers(self, name: str, cells: Cells) -> None:
        """For a column that was not parsed. Most never repeat, which its labeled cells show quickly."""
        indexable = cells.to_numpy() if isinstance(cells, pd.Series) else cells
        if len({indexable[row] for row in self._labeled_rows.tolist()}) < len(self._labeled_rows):
            self.inspect(name, ColumnParser(ColumnKind.CATEGORY).parse(cells).values, is_feature=False)

    def inspect(self, name: str, values: Any, *, is_feature: bool) -> None:
        sample, is_categorical = values[self._sample_rows], isinstance(values, pd.Categorical)
        sample = np.where(sample.codes < 0, np.nan, sample.codes) if is_categorical else sample
        labeled, unlabeled = np.split(sample, [len(self._labeled_rows)])
        distinct, counts = np.unique(labeled, return_counts=True, equal_nan=False)
        labeled_count, is_id = int(counts[counts > 1].sum()), is_id_name(name)
        has_many = len(distinct) >= MIN_GROUP_COUNT
        # A feature with few values among the labels is one by which the file is sorted.
        if labeled_count <= _MIN_LABELED_RATE * len(labeled) or (is_feature and not (has_many or is_id)):
            return
        labeled_rate, unlabeled_rate = labeled_count / len(labeled), 0.0
        if len(unlabeled) < _MIN_UNLABELED_COUNT:  # there is no rate to compare with
            is_group = is_id and len(distinct) >= _MIN_UNLABELED_COUNT
        else:
            count = int((distinct.take(distinct.searchsorted(unlabeled), mode="clip") == unlabeled).sum())
            unlabeled_rate = count / len(unlabeled)
            is_group = (
                unlabeled_rate <= (_MAX_ID_RATE_RATIO if is_id else _MAX_RATE_RATIO) * labeled_rate
                and compute_match_p_value(labeled_count, len(labeled), count, len(unlabeled)) < _MAX_P_VALUE
            )
        if is_group and (score := (is_id, labeled_rate - unlabeled_rate)) > self._best_score:
            self._best_score = score
            self.group_column = GroupColumn(
                name, encode_groups(values), is_categorical and (has_many or is_id)
            )
