"""Class names that the user states, from which a model can learn texts without any label."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.cells.text import MISSING_MARKERS, format_value, normalize_class, normalize_text, strip_cell
from lisse.errors import InputError, format_option
from lisse.preprocessing.class_order import infer_class_values
from lisse.preprocessing.labels import ClassLabels, check_class_count

#: The key of the names' classifier among the members of an ensemble.
NAMES_MEMBER = "names"


class NoTextError(InputError):
    """There are too few labels to learn from, and no text to compare the class names with."""

    def __init__(self) -> None:
        super().__init__(
            f"{format_option('classes')} can replace labels only for free text, but no column is read as "
            f"text; name one with {format_option('text_columns')}, or label rows of two classes"
        )


def parse_class_names(classes: str | Iterable[Any] | None) -> list[str]:
    """One string is a line of CSV. Of equal names, the first is kept.

    >>> parse_class_names('cat, "Smith, J.", Cat,')
    ['cat', 'Smith, J.']
    """
    if isinstance(classes, str):
        lines = csv.reader(classes.splitlines(), skipinitialspace=True)
        classes = [name for line in lines for name in line if name.strip()]
    names = _remove_duplicates(strip_cell(format_value(n)) for n in (() if classes is None else classes))
    if markers := [name for name in names if normalize_text(name) in MISSING_MARKERS]:
        raise InputError(f"{format_option('classes')} has {markers[0]!r}, which is read as no label")
    return names


def check_class_names(classes: Any) -> list[Any]:
    """The estimator's setting `classes` as a list. Raises InputError if it is invalid."""
    names = [] if isinstance(classes, str) or not isinstance(classes, Iterable) else list(classes)
    if not names or not all(np.isscalar(name) and not pd.isna(name) and str(name).strip() for name in names):
        raise InputError(f"classes must be a list of class names, such as ['ham', 'spam'], got {classes!r}.")
    return names


def subtract_names(names: Iterable[Any], others: Sequence[Any]) -> list[Any]:
    """The distinct `names` that are not among `others`, whatever their case."""
    keys = set(map(_get_key, others))
    return [name for name in _remove_duplicates(names) if _get_key(name) not in keys]


def add_named_classes(labels: ClassLabels, classes: Array) -> tuple[ClassLabels, Array]:
    """`classes` holds those of `labels`, and then further ones. Also returns the order that sorts it."""
    if len(classes) < 2:
        raise InputError(f"{format_option('classes')} must name at least two classes, got {classes.tolist()}")
    check_class_count(len(classes), len(labels.y))
    order, class_values = np.argsort(classes, kind="stable"), labels.class_values
    if len(classes) > len(labels.classes):
        class_values = infer_class_values([format_value(name) for name in classes[order].tolist()])
    y = np.argsort(order)[labels.y] * labels.is_labeled[:, None]
    return replace(labels, y=y, classes=classes[order], class_values=class_values, uses_names=True), order


def _remove_duplicates(names: Iterable[Any]) -> list[Any]:
    by_key: dict[str, Any] = {}
    for name in names:
        by_key.setdefault(_get_key(name), name)
    return list(by_key.values())


def _get_key(name: Any) -> str:
    return normalize_class(format_value(name))
