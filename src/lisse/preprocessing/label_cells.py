"""The label column of a file, read as classes, tags or numbers."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.numbers import parse_quantities
from lisse.cells.text import MISSING_MARKERS, normalize_category, normalize_class, normalize_text, strip_cell
from lisse.errors import SELECT_COMMAND, InputError, format_list, format_option
from lisse.preprocessing.class_names import add_named_classes, subtract_names
from lisse.preprocessing.class_order import infer_class_values
from lisse.preprocessing.conventions import Conventions, resolve_conventions
from lisse.preprocessing.inference import infer_numbers
from lisse.preprocessing.labels import ClassLabels, check_class_count, encode_tag_cells, to_typed_classes
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.tags import split_tags

CONFIDENCE_DECIMALS = 3
CLASS_PARSER = ColumnParser(ColumnKind.CATEGORY)
_HEDGE = r"(?:maybe|probably|possibly|perhaps|likely|check)"
# Unlike "probably yes", these are never a class of their own.
_DOUBT = re.compile(r"(.+?)[ ,;:(\[-]+(?:not sure|unsure|unclear|todo|tbd|i think)\b.*")
_QUESTION = re.compile(r"\?* ?(.*?) ?\(?\?*\)?")
_COMMENTS = [
    re.compile(r"(.+?) ?(?:[(\[].*[)\]]|(?: - |: |#|//) ?[^\W\d].*)"),
    re.compile(r"(.{3,}?) ?[*!]+"),
    re.compile(rf"(.+?)[ ,;:-]+{_HEDGE}\b.*"),
    re.compile(rf"{_HEDGE}[ ,:]+(.+)"),
]
_ALTERNATIVES = re.compile(r"(.+?)(?: or | ?/ ?)(.+?)\?*")
_MAX_COMMENT_COUNT, _MAX_COMMENT_LENGTH = 2, 200


@dataclass(frozen=True)
class LabelColumn:
    name: str
    cells: Sequence[str]
    format_rows: Callable[[Sequence[int]], str]  # names rows for the user, given their indices

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of each spelling of a label, the most frequent first."""
        counts = Counter(self.cells).most_common()
        return {cell: count for cell, count in counts if normalize_text(cell) not in MISSING_MARKERS}

    @cached_property
    def is_labeled(self) -> Mask:
        return np.fromiter(map(self.counts.__contains__, self.cells), bool, len(self.cells))

    def describe_cells(self, spellings: Collection[str]) -> str:
        indices = [index for index, cell in enumerate(self.cells) if cell in spellings]
        examples = [repr(cell[:40]) for cell in dict.fromkeys(self.cells[index] for index in indices)]
        return f"column {self.name!r} has {format_list(examples, 5)} in {self.format_rows(indices)}"


@dataclass(frozen=True)
class FileLabels:
    labels: ClassLabels | Array  # numbers have NaN where there is no label
    is_labeled: Mask
    parser: ColumnParser = CLASS_PARSER
    class_names: Sequence[str] | None = None
    example_indices: Mapping[str, int] = field(default_factory=dict)  # by class name, a row that spells it so
    decimals: int = CONFIDENCE_DECIMALS
    notes: Sequence[str] = ()


def infer_unlabeled_marker(column: LabelColumn) -> str:
    """`-1` if it evidently marks the unlabeled rows, as in scikit-learn, and otherwise an empty string."""
    marker_count = sum(count for cell, count in column.counts.items() if normalize_category(cell) == "-1")
    others = {normalize_category(cell) for cell in column.counts} - {"-1"}
    empty_count, is_majority = (
        len(column.cells) - sum(column.counts.values()),
        marker_count > len(column.cells) / 2,
    )
    if not marker_count or len(others) < 2 or empty_count > is_majority * marker_count / 10:
        return ""
    if is_majority and not empty_count:
        return "-1"
    if not is_majority and (parse_quantities(list(others)).values < 0).any():
        return ""
    raise InputError(
        f"column {column.name!r} has -1 in {marker_count:,} rows, and is empty in {empty_count:,}; give "
        f"{format_option('unlabeled', '-1')} if that marks unlabeled rows, or "
        f"{format_option('unlabeled', '')} "
        "if it is a label"
    )


def clear_marker(cells: Sequence[str], marker: str) -> Sequence[str]:
    """`cells` with an empty one for each spelling of `marker`."""
    if not marker:
        return cells
    spellings = {cell for cell in set(cells) if normalize_category(cell) == normalize_category(marker)}
    return ["" if cell in spellings else cell for cell in cells]


def read_classes(column: LabelColumn) -> FileLabels:
    """Raises InputError unless the column holds at least two classes."""
    _check_has_labels(column)
    if len(keys := set(map(normalize_class, column.counts))) == 1:
        raise InputError(
            f"column {column.name!r} has a single class, {keys.pop()!r}; label rows of another too"
        )
    return _encode_classes(column)


def read_named_classes(column: LabelColumn, stated_names: Sequence[str]) -> FileLabels:
    """The classes are those of the column and `stated_names`. The column's spelling takes precedence."""
    found = _encode_classes(column)
    assert isinstance(found.labels, ClassLabels) and found.class_names is not None
    names = [*found.class_names, *subtract_names(stated_names, found.class_names)]
    labels, order = add_named_classes(found.labels, to_typed_classes(names))
    notes = list(found.notes)
    if others := subtract_names(found.class_names, stated_names):
        listed = format_list(list(map(repr, others)), 5)
        notes.append(f"Labels that {format_option('classes')} does not name are further classes: {listed}.")
    return replace(found, labels=labels, class_names=[names[index] for index in order], notes=notes)


def _encode_classes(column: LabelColumn) -> FileLabels:
    spellings: dict[str, list[str]] = {}
    for cell in column.counts:
        spellings.setdefault(normalize_class(cell), []).append(cell)
    check_class_count(len(spellings), len(column.cells))

    groups = list(spellings.values())
    classes = to_typed_classes([strip_cell(group[0]) for group in groups])
    order = np.argsort(classes, kind="stable")  # as in Python
    groups = [groups[index] for index in order]
    names = [strip_cell(group[0]) for group in groups]
    index_by_cell = {cell: index for index, group in enumerate(groups) for cell in group}
    indices = np.array([index_by_cell.get(cell, -1) for cell in column.cells], np.intp)
    first_indices = dict(zip(reversed(column.cells), range(len(indices) - 1, -1, -1), strict=True))
    notes = _describe_missing_markers(column) + [
        f"Read as one class: {', '.join(map(repr, distinct))}."
        for group in groups
        if len(distinct := dict.fromkeys(map(normalize_text, group))) > 1
    ]
    return FileLabels(
        ClassLabels(indices.clip(min=0)[:, None], indices >= 0, classes[order], infer_class_values(names)),
        indices >= 0,
        class_names=names,
        example_indices={name: first_indices[group[0]] for name, group in zip(names, groups, strict=True)},
        notes=notes,
    )


def read_tags(column: LabelColumn) -> FileLabels:
    _check_has_labels(column)
    indices = {cell: index for index, cell in enumerate(column.counts)}
    labels = encode_tag_cells(list(indices), np.array([indices.get(cell, -1) for cell in column.cells]))
    return FileLabels(
        labels,
        labels.is_labeled,
        class_names=list(map(str, labels.classes.tolist())),
        notes=_describe_missing_markers(column),
    )


def read_numbers(column: LabelColumn, conventions: Conventions) -> FileLabels:
    """Raises InputError for a label that is not a number."""
    _check_has_labels(column)
    name, cells, mark = column.name, column.cells, conventions.decimal_mark
    parser, _, evidence = infer_numbers(name, cells, parse_quantities(cells, mark), mark)
    assert evidence is not None
    parser = resolve_conventions({name: parser}, {name: evidence}, conventions, is_trained=False)[name]
    values, unparsable_indices = parser.parse(cells)
    if len(unparsable_indices):
        raise InputError(
            f"{column.describe_cells([cells[unparsable_indices[0]]])}, which is not a number"
            f"{f' in {parser.unit}' * bool(parser.unit)}; correct it, or give "
            f"{format_option('task', 'classify')}"
        )
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        raise InputError(f"column {name!r} needs at least two different numbers as labels; fill in more rows")
    # The typical step between labels, not their range, so that an outlier does not round the rest away.
    return FileLabels(
        values, ~np.isnan(values), parser, decimals=count_decimals(np.median(np.diff(distinct)))
    )


def count_decimals(step: float) -> int:
    """Enough to show a tenth of `step`."""
    return min(300, max(0, 1 - math.floor(math.log10(step or 1))))


def check_no_comments(column: LabelColumn, *, has_tags: bool) -> None:
    """Raises InputError for another class with a remark, such as `cat?` or `dog (not sure)`."""
    counts: Counter[str] = Counter()
    parts = split_tags(column.counts) if has_tags else {cell: [cell] for cell in column.counts}
    keys = {cell: list(map(normalize_class, names)) for cell, names in parts.items()}
    for cell, count in column.counts.items():
        counts.update(dict.fromkeys(keys[cell], count))

    def is_comment(key: str) -> bool:
        if len(key) > _MAX_COMMENT_LENGTH:
            return False
        if (
            "?" in key
            and (match := _QUESTION.fullmatch(key))
            and match[1] != key
            and (not match[1] or match[1] in counts)
        ):
            return True
        if (match := _DOUBT.fullmatch(key)) and match[1] in counts:
            return True
        matches = (pattern.fullmatch(key) for pattern in (*_COMMENTS, _ALTERNATIVES))
        return counts[key] <= _MAX_COMMENT_COUNT and any(
            all(counts[base] >= 3 * counts[key] for base in match.groups()) for match in matches if match
        )

    if commented := {cell for cell in column.counts if any(map(is_comment, keys[cell]))}:
        raise InputError(
            f"{column.describe_cells(commented)}: a class with a remark would become a class of its "
            "own. Leave "
            "only the class or nothing there, or give "
            f"{format_option('task', 'multilabel' if has_tags else 'classify')} to keep them"
        )


def _check_has_labels(column: LabelColumn) -> None:
    if not column.counts:
        raise InputError(
            f"column {column.name!r} has no labels; label a few rows of each class first, or let "
            f"{SELECT_COMMAND} choose them"
        )


def _describe_missing_markers(column: LabelColumn) -> list[str]:
    counts = Counter(normalize_text(cell) for cell in column.cells if cell and cell not in column.counts)
    return [
        f"Read as unlabeled: {marker!r} in {count:,} of the rows."
        for marker, count in counts.items()
        if marker
    ]
