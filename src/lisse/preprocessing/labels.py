"""Labels in the form that the estimators train on, whether they came from a file or from Python."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lisse import limits
from lisse.arrays import Array, Mask
from lisse.cells.text import format_value, normalize_class
from lisse.errors import InputError
from lisse.preprocessing.parsers import ColumnParser
from lisse.preprocessing.tags import TagContainer, TagStyle, find_separator, split_tags

_INTEGER_LIST = re.compile(r"[^\"']*")  # given that the cell is a list


@dataclass(frozen=True)
class ClassLabels:
    y: Array  # (rows, 1) class indices, or (rows, tags) indicators; 0 in unlabeled rows
    is_labeled: Mask
    classes: Array  # or tags
    class_values: Array | None = None  # if the classes may be ordered
    tag_style: TagStyle | None = None
    uses_names: bool = False  # the model also learns from the class names, so a class needs no label


@dataclass(frozen=True)
class TargetFormat:
    """How a file's label column was written. It is saved with the model, so that outputs match it."""

    name: str
    class_names: Sequence[str] | None  # in the order of `classes_`; None for numbers
    parser: ColumnParser  # tells which rows have a label
    decimals: int  # of the numbers that are written
    positional_names: Sequence[str] | None = None  # all columns in order, if the file had no header
    unlabeled_marker: str = ""  # a further spelling of an empty label, such as -1


def to_typed_classes(names: Sequence[str]) -> Array:
    """Class names as pandas would read them: integers, floats or booleans if that keeps their spelling.

    >>> to_typed_classes(["10", "2"]), to_typed_classes(["007", "8"])
    (array([10,  2]), array(['007', '8'], dtype=object))
    """
    if set(map(str.lower, names)) == {"true", "false"}:
        return np.array([name.lower() == "true" for name in names])
    for number_type in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            values = np.array(names).astype(number_type)
            is_same = [
                name in (str(value), format_value(value)) for name, value in zip(names, values, strict=True)
            ]
            if all(is_same) and np.isfinite(values).all():
                return values
    return np.array(names, object)


def encode_tag_sets(
    tag_sets: Sequence[Iterable[Any]], set_indices: Array, style: TagStyle, get_key: Callable[[Any], Hashable]
) -> ClassLabels:
    """Row i has the tags `tag_sets[set_indices[i]]`, or no label if that index is -1.

    Tags with the same key are one tag, in its most frequent spelling.
    """
    spellings: dict[Hashable, Any] = {}
    for tag, _ in Counter(tag for tags in tag_sets for tag in tags).most_common():
        spellings.setdefault(get_key(tag), tag)
    check_class_count(len(spellings), len(set_indices), "tags")
    if len({isinstance(tag, str) for tag in spellings.values()}) > 1:
        raise InputError("Unknown label type: tags must be all text or all numbers.")
    tags = sorted(spellings.values())
    index_by_key = {get_key(tag): index for index, tag in enumerate(tags)}
    indicators = np.zeros((len(tag_sets) + 1, len(tags)), np.int8)
    for row, tag_set in zip(indicators, tag_sets, strict=False):
        row[[index_by_key[get_key(tag)] for tag in tag_set]] = 1
    if len(np.unique(indicators[:-1], axis=0)) < 2:
        raise InputError("every label has the same tags, which is one class; label rows with others too")
    classes = np.array(tags, object if isinstance(tags[0], str) else None)
    return ClassLabels(indicators[set_indices], set_indices >= 0, classes, tag_style=style)


def encode_tag_cells(distinct_cells: Sequence[str], cell_indices: Array) -> ClassLabels:
    """`encode_tag_sets` for tags in text."""
    tag_sets = list(split_tags(distinct_cells).values())
    empty_text = next(
        (cell.strip() for cell, tags in zip(distinct_cells, tag_sets, strict=True) if not tags), None
    )
    style = TagStyle(TagContainer.TEXT, find_separator(distinct_cells), empty_text)
    if style.separator is None and all(_INTEGER_LIST.fullmatch(cell) for cell in distinct_cells):
        return encode_tag_sets([list(map(int, tags)) for tags in tag_sets], cell_indices, style, int)
    return encode_tag_sets(tag_sets, cell_indices, style, normalize_class)


def check_class_count(class_count: int, row_count: int, noun: str = "classes") -> None:
    if class_count > limits.MAX_CLASSES:
        raise limits.LimitError(
            f"the labels have {class_count:,} {noun}; the limit is {limits.MAX_CLASSES:,}"
        )
    if row_count * class_count > limits.MAX_PROBABILITIES:
        raise limits.LimitError(
            f"{row_count:,} rows times {class_count:,} {noun} is over the limit of "
            f"{limits.MAX_PROBABILITIES:,}; "
            "train on part of the rows, and predict for the rest"
        )
