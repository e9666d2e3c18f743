"""`select_rows`: the rows whose labels would teach a model most, from no label on."""

__lazy_modules__ = ["lisse.ensemble.training_data"]

from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lisse.arrays import Array, Mask
from lisse.ensemble.training_data import TrainingData
from lisse.errors import InputError
from lisse.estimators.base import Sampling
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.targets import find_labeled_rows, read_class_labels, read_indicators, to_label_array
from lisse.preprocessing.class_names import NoTextError
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.labels import ClassLabels
from lisse.preprocessing.sources import FrameSource
from lisse.selection.queries import EXPLORATION_FRACTION, MAX_QUERY_COUNT, RowKernel, select_query_rows

_MIN_UNCERTAINTY, _MAX_CODE_COUNT = 1e-3, 30
_ONE_CLASS_EXPLORATION_FRACTION = 0.5  # the central rows have shown no other class


def select_rows(X: Any, y: Any = None, count: int = 20, **settings: Any) -> Array:
    """The indices of up to `count` unlabeled rows, the most useful first. Equal rows are selected once.

    With no labels the rows cover the data. With labels of two classes or more, they cover what the fast
    members of a `VATClassifier` with `settings` are unsure of. They are no random sample, so they cannot
    measure it.

    >>> X = np.repeat([[0.0, 0.0], [9.0, 9.0]], 50, 0) + np.random.default_rng(0).normal(size=(100, 2))
    >>> sorted((select_rows(X, count=2) // 50).tolist())
    [0, 1]
    """
    model, source = VATClassifier(**settings), FrameSource(X)
    array = np.full(source.row_count, np.nan) if y is None else to_label_array(y)
    if len(array) != source.row_count:
        raise InputError(f"X has {source.row_count:,} rows, but y has {len(array):,}.")
    is_labeled = read_indicators(array)[1] if array.ndim == 2 else find_labeled_rows(array)
    labels: ClassLabels | Array | None = None
    class_count = pd.Series(list(map(str, array[is_labeled].tolist()))).nunique()
    if model.classes is None and _is_quantity(array[is_labeled], class_count):
        labels = np.where(is_labeled, array, np.nan).astype(np.float64)
    elif model.classes is not None or class_count >= 2:
        labels = read_class_labels(y, array, True, model.multilabel, model.classes)
    table = model.infer_table(source, is_labeled)
    return select_table_rows(table, labels, count, is_excluded=is_labeled, is_labeled=is_labeled, **settings)


def select_table_rows(
    table: FeatureTable,
    labels: ClassLabels | Array | None,
    count: int,
    *,
    is_excluded: Mask,
    is_labeled: Mask | None = None,
    groups: Array | None = None,
    on_sketch: Callable[["TrainingData", Array], object] | None = None,
    **settings: Any,
) -> Array:
    """
    Args:
        labels: classes, numbers with NaN in unlabeled rows, or None if there are too few to fit a model.
        is_excluded: rows that may not be selected.
        is_labeled: rows that need no similar one, since they have or await a label. By default, by `labels`.
        on_sketch: gets the sample and the fast members' outputs, if they are fitted.
    """
    if not (isinstance(count, Integral) and 0 <= count <= MAX_QUERY_COUNT):
        raise InputError(f"count must be a whole number from 0 to {MAX_QUERY_COUNT:,}, got {count!r}.")
    model = VATClassifier(**settings)
    is_labeled = np.zeros(table.row_count, bool) if is_labeled is None else is_labeled
    has_label, data = np.zeros(table.row_count, bool), None
    if isinstance(labels, ClassLabels):
        has_label = labels.is_labeled
        with suppress(NoTextError):  # the class names have no text to classify
            data, outputs, uncertainty = model.sketch_table(table, labels, Sampling(groups))
            if on_sketch:
                on_sketch(data, outputs)
    elif labels is not None:
        has_label = ~np.isnan(labels)
    lacks_classes = data is None and not isinstance(labels, np.ndarray)
    if data is None:
        data = model.sample_table(table, has_label | is_labeled)
        uncertainty = np.ones(data.split.teacher_row_count)
    rows = data.split.rows[: len(uncertainty)]
    is_covered = has_label | is_labeled
    # Where every prediction is certain, the rows still cover the data.
    uncertainty = uncertainty.clip(min=_MIN_UNCERTAINTY) * ~is_excluded[rows]
    kernel = RowKernel(data.points[: len(rows)].cpu().numpy(), data.manifold_graph.compute_diffusion_map())
    exploration_fraction = _ONE_CLASS_EXPLORATION_FRACTION if lacks_classes else EXPLORATION_FRACTION
    return rows[select_query_rows(kernel, uncertainty, is_covered[rows], count, exploration_fraction)]


def _is_quantity(labels: Array, distinct_count: int) -> bool:
    """Whether they are numbers that cannot be classes, so that coverage alone decides."""
    values = pd.Series(labels.tolist() if labels.ndim == 1 else []).infer_objects()
    is_numeric = len(values) > 0 and values.dtype.kind in "iuf"
    return is_numeric and bool((values % 1).any() or distinct_count > max(_MAX_CODE_COUNT, len(labels) / 2))
