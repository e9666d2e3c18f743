"""The arguments of `fit` besides X: which rows have a label, and whether the values are valid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from lisse.arrays import Array, Mask
from lisse.cells.text import format_value
from lisse.errors import InputError, format_option
from lisse.preprocessing.class_names import add_named_classes, check_class_names, subtract_names
from lisse.preprocessing.class_order import infer_class_values
from lisse.preprocessing.groups import encode_groups
from lisse.preprocessing.labels import ClassLabels, check_class_count, encode_tag_cells, encode_tag_sets
from lisse.preprocessing.tags import TagContainer, TagStyle, find_combined_cells

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def to_label_array(y: Any) -> Array:
    """One entry per row, or (rows, tags) for an indicator matrix."""
    y = y.toarray() if sparse.issparse(y) else y
    if not isinstance(y, pd.Series | pd.DataFrame) and hasattr(y, "to_pandas"):  # Polars and Arrow
        y = y.to_pandas()
    # As objects, or NumPy would turn the -1 of ["cat", -1] into text, and pandas a 2 beside NaN into 2.0.
    if isinstance(y, np.ma.MaskedArray | list | tuple):
        rows = y.tolist() if isinstance(y, np.ma.MaskedArray) else y
        y = np.array(rows, object) if _is_numeric_matrix(rows) else np.fromiter(rows, object, len(rows))
    elif isinstance(getattr(y, "dtype", None), pd.api.extensions.ExtensionDtype):
        y = y.astype(object)
    y = np.asarray(y)
    y = _stack_indicator_rows(y) if y.dtype == object and y.ndim == 1 else y
    return y if y.ndim == 2 and y.shape[1] > 1 else np.asarray(column_or_1d(y, warn=True))


def find_labeled_rows(y: Array, *, minus_one_is_class: bool | None = None) -> Mask:
    """By default -1 is a class among numbers if NaN or None marks the unlabeled rows."""
    is_labeled = np.asarray(pd.notna(y))
    labels = pd.Series(y[is_labeled])
    if any(isinstance(label, _COLLECTIONS) for label in labels[:1_000].tolist()):
        is_labeled[is_labeled] = [not np.isscalar(label) or label not in (-1, "") for label in labels]
        return is_labeled
    texts = [label for label in labels.unique() if isinstance(label, str)]
    markers: list[Any] = [text for text in texts if not text.strip()]
    if minus_one_is_class is None:
        minus_one_is_class = len(texts) == len(markers) and bool(markers or not is_labeled.all())
    is_labeled[is_labeled] = ~labels.isin(markers + [-1] * (not minus_one_is_class)).to_numpy()
    return is_labeled


def get_labels(y: Array, is_labeled: Mask) -> Array:
    """Python objects that are all numbers become an array of numbers."""
    return (
        np.asarray(pd.Series(y[is_labeled], dtype=object).infer_objects())
        if y.dtype == object
        else y[is_labeled]
    )


def read_class_labels(
    y: Any, array: Array, has_weight: Mask | bool, multilabel: bool | None, class_names: Any = None
) -> ClassLabels:
    """`array` is `to_label_array(y)`. A row without `has_weight` counts as unlabeled."""
    if class_names is None:
        return _read_labels(y, array, has_weight, multilabel, min_class_count=2)
    names, labels = check_class_names(class_names), _read_labels(y, array, has_weight, multilabel, 0)
    if labels.tag_style or multilabel:
        raise InputError("classes applies to classes that exclude each other, but y holds tags.")
    classes = [*labels.classes.tolist(), *subtract_names(names, labels.classes.tolist())]
    if len({isinstance(name, str) for name in classes}) > 1:
        raise InputError(f"classes must be spelled as in y, but they mix text and numbers: {classes}.")
    return add_named_classes(labels, np.array(classes, object if isinstance(classes[0], str) else None))[0]


def _read_labels(
    y: Any, array: Array, has_weight: Mask | bool, multilabel: bool | None, min_class_count: int
) -> ClassLabels:
    if array.ndim == 2:
        indicators, is_labeled = read_indicators(array)
        check_class_count(array.shape[1], len(array), "tags")
        if len(np.unique(indicators[is_labeled & has_weight], axis=0)) < 2:
            raise InputError(
                "y must have at least two different rows of indicators, but has at most one class."
            )
        tags = np.array(list(y.columns), object) if hasattr(y, "columns") else np.arange(array.shape[1])
        style = TagStyle(TagContainer.INDICATORS, "; ", "none")
        return ClassLabels(indicators, is_labeled & has_weight, tags, tag_style=style)
    is_labeled = find_labeled_rows(array) & has_weight
    labels, indices = get_labels(array, is_labeled), np.full(len(array), -1)
    if not (len(labels) or min_class_count):
        return ClassLabels(np.zeros((len(array), 1), np.intp), is_labeled, labels)
    if not len(labels):
        raise InputError("y has no labels: every row is -1, NaN or None. Label a few rows of each class.")
    if labels.dtype == object and any(isinstance(label, _COLLECTIONS) for label in labels):
        tag_sets = [to_tag_list(label) for label in labels]
        indices[is_labeled] = np.arange(len(labels))
        style = TagStyle(TagContainer.LIST, None, None if all(tag_sets) else "[]")
        return encode_tag_sets(tag_sets, indices, style, lambda tag: tag)
    if labels.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in labels):
        types = sorted({type(label).__name__ for label in labels})
        raise InputError(f"Unknown label type: y must hold only text or only whole numbers, but has {types}.")
    classes, indices[is_labeled] = np.unique(labels, return_inverse=True)
    names = [format_value(name) for name in classes.tolist()]
    if multilabel or (multilabel is None and classes.dtype.kind in "OU" and find_combined_cells(names, ".")):
        return encode_tag_cells(names, indices)
    _check_classes(classes, array, min_class_count, has_other_marker=not is_labeled.all())
    class_values = _get_categorical_order(y, classes) if len(classes) > 2 else None
    class_values = infer_class_values(names) if class_values is None else class_values
    return ClassLabels(indices.clip(min=0)[:, None], is_labeled, classes, class_values)


def to_tag_list(label: Any) -> list[Any]:
    if not isinstance(label, _COLLECTIONS):
        return [label]
    tags = label.tolist() if isinstance(label, np.ndarray) else list(label)
    if invalid := [tag for tag in tags if not np.isscalar(tag) or pd.isna(tag)]:
        raise InputError(f"Unknown label type: a tag must be text or a number, got {invalid[0]!r}.")
    return tags


def read_indicators(y: Array) -> tuple[Array, Mask]:
    """The matrix as 0 and 1, and which rows have a label."""
    is_missing = np.asarray(pd.isna(y))
    y = np.where(is_missing, -1, y.astype(np.int64) if y.dtype.kind in "bu" else y)
    if not ((y == 0) | (y == 1) | (y == -1)).all():
        raise InputError(
            "Unknown label type: a y of several columns must hold 0 and 1, or NaN or -1 in unlabeled rows."
        )
    is_labeled = (y != -1).all(1)
    if len(partial_rows := np.flatnonzero((y != -1).any(1) & ~is_labeled)):
        raise InputError(
            f"Row {partial_rows[0]} of y has only some indicators. Give all of a row's, or none."
        )
    return ((y == 1) & is_labeled[:, None]).astype(np.int8), is_labeled


def read_values(y: Array) -> Array:
    """Floats, with NaN for the unlabeled rows."""
    y = column_or_1d(y)
    values, is_labeled = np.full(len(y), np.nan), np.asarray(pd.notna(y))
    try:
        values[is_labeled] = y[is_labeled].astype(
            np.float64, casting="unsafe" if y.dtype.kind in "OU" else "same_kind"
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}. For classes, use lisse.VATClassifier.") from error
    if np.isinf(values).any():
        raise InputError("y contains infinity. Mark unlabeled rows with NaN.")
    return values


def read_weights(sample_weight: Any, row_count: int) -> Array | None:
    """NaN counts as 0, as it is natural in unlabeled rows."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}.") from error
    if weights.shape not in ((), (row_count,)):
        raise InputError(f"sample_weight must have the shape ({row_count},), got {weights.shape}.")
    weights = np.broadcast_to(np.where(np.isnan(weights), 0, weights), row_count)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise InputError("Every sample weight is zero, but at least one must be positive.")
    return np.asarray(weights / weights.max())


def read_groups(groups: Any, row_count: int) -> Array | None:
    if groups is None:
        return None
    if (values := np.asarray(groups, object)).shape != (row_count,):
        raise InputError(f"groups must have one value per row, the shape ({row_count},), got {values.shape}.")
    return encode_groups(values)


def read_audit(audit: Any, row_count: int) -> Mask | None:
    if audit is None:
        return None
    if (mask := np.asarray(audit)).shape != (row_count,) or mask.dtype != bool:
        raise InputError(
            f"audit must be a boolean mask of the shape ({row_count},), "
            f"got {mask.dtype} of the shape {mask.shape}."
        )
    return mask


def read_class_prior(class_prior: Any, labels: ClassLabels) -> Array | None:
    """The proportions in the order of the classes. None unless `class_prior` holds numbers."""
    if class_prior is None or (isinstance(class_prior, str) and class_prior == "labeled"):
        return None
    if labels.tag_style:
        raise InputError(
            f"{format_option('class_prior')} applies to classes that exclude each other, but y holds tags."
        )
    if isinstance(class_prior, str) and class_prior == "balanced":
        return None
    if hasattr(class_prior, "items"):
        class_prior = [dict(class_prior.items()).get(name, np.nan) for name in labels.classes.tolist()]
    prior = np.asarray(class_prior)
    if (
        prior.shape != labels.classes.shape
        or prior.dtype.kind not in "iuf"
        or not (np.isfinite(prior) & (prior > 0)).all()
    ):
        raise InputError(
            "class_prior must give a positive proportion for each of the classes "
            f"{labels.classes.tolist()}, or be 'balanced' or 'labeled'."
        )
    return np.asarray(prior / prior.sum())


def _is_numeric_matrix(rows: Sequence[Any]) -> bool:
    """Whether nested lists are an indicator matrix or a column, and not the tags of each row."""
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows) or len(set(map(len, rows))) != 1:
        return False
    return (len(rows[0]) == 1 and not isinstance(rows[0][0], str)) or all(
        np.ndim(value) == 0 and (pd.isna(value) or value in (-1, 0, 1)) for row in rows for value in row
    )


def _stack_indicator_rows(y: Array) -> Array:
    """A matrix if each label is a list of indicators, which would otherwise be read as the tags 0 and 1."""
    is_present = np.asarray(pd.notna(y))
    if not any(isinstance(label, _COLLECTIONS) for label in y[is_present][:1_000]):
        return y
    is_labeled = find_labeled_rows(y)
    rows = y[is_labeled].tolist()
    if not _is_numeric_matrix(rows) or len(rows[0]) < 2:
        return y
    matrix = np.full((len(y), len(rows[0])), None)
    matrix[is_labeled] = rows
    return matrix


def _get_categorical_order(y: Any, classes: Array) -> Array | None:
    dtype = getattr(y.to_pandas() if hasattr(y, "to_pandas") else y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return np.asarray(dtype.categories.get_indexer(pd.Index(classes)), np.float64)
    return None


def _check_classes(classes: Array, y: Array, min_count: int, *, has_other_marker: bool) -> None:
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise InputError("Input y contains infinity. Mark unlabeled rows with -1 or NaN.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError("Unknown label type: y holds continuous values. Use lisse.VATRegressor for those.")
    # NumPy turns a -1 or NaN among words into text, and wraps an unsigned -1. It would pass for a class.
    markers: list[Any] = []
    if classes.dtype.kind == "u":
        markers = [np.iinfo(classes.dtype).max] * (2 < len(classes) < 255)
    elif classes.dtype.kind in "OU" and pd.to_numeric(pd.Series(classes), errors="coerce").isna().any():
        markers = ["nan"] if has_other_marker else ["nan", "-1"]
    if found := [marker for marker in markers if marker in classes.tolist()]:
        raise InputError(
            f"y holds {found[0]!r}, which -1 or NaN turns into in an array of its type. If that means "
            "unlabeled, use None in an array of objects; if it is a class, give it another name."
        )
    if len(classes) < min_count:
        message = f"y has only one class, {classes.tolist()[0]!r}, but at least two are needed."
        if pd.Series(y).isin([-1]).any() and -1 not in classes.tolist():
            message += " -1 marks an unlabeled row. To keep it as a class, pass text: y.astype(str)."
        raise InputError(message)
    check_class_count(len(classes), len(y))
