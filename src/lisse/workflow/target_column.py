"""Which column holds the labels."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from lisse import limits
from lisse.cells.content import sample_evenly
from lisse.cells.numbers import is_number
from lisse.cells.text import MISSING_MARKERS, normalize_class, normalize_name, normalize_text, strip_cell
from lisse.errors import SELECT_COMMAND, InputError, format_list, format_option
from lisse.preprocessing.sources import FileSource
from lisse.workflow.previous_output import PreviousOutputColumns

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "category", "y"})
DEFAULT_TARGET_NAME = "label"
NO_LABELS_HINT = f"If the file has no labels yet, {SELECT_COMMAND} chooses rows to label"
_REMARK_NAME = re.compile(r"(notes?|comments?|remarks?)")
_MIN_RIVAL_EMPTY_FRACTION = 0.1  # beside a named column with no empty cell


class MissingColumnError(InputError):
    """The file has no such column. `similar_index` is that of one whose name may have been meant."""

    def __init__(self, message: str, similar_index: int | None = None) -> None:
        super().__init__(message)
        self.similar_index = similar_index


class Target(NamedTuple):
    name: str
    column_index: int | None  # None if the file has no label column
    note: str = ""


def choose_target(
    source: FileSource,
    previous: PreviousOutputColumns,
    requested: str | None,
    recorded: str | None,
    *,
    may_be_absent: bool,
    class_names: Sequence[str] = (),
) -> Target:
    """The requested target, or else the one that the annotations have recorded, or else the evident one.

    Args:
        may_be_absent: whether labels can come from elsewhere, so that the file needs no column for them.
        class_names: those that the user has stated. An inferred column must not contradict them.
    """
    names = source.column_names
    # An output of a file with no label column has labels among its predictions.
    absent_names = {c.target_name for c in previous.values() if c.target_index is None}
    if requested is not None:
        try:
            return Target(names[index := find_column(source, requested)], index)
        except MissingColumnError as error:
            name, similar = strip_cell(requested), error.similar_index
            is_known = normalize_name(name) in {*absent_names, normalize_name(recorded or "")}
            is_misspelled = similar is not None and _compute_empty_fraction(source.read_column(similar)) > 0
            if not name or name.isdecimal() or not (is_known or (may_be_absent and not is_misspelled)):
                raise
            return Target(name, None)
    if recorded is not None:
        keys = list(map(normalize_name, names))
        if (key := normalize_name(recorded)) not in keys:
            return Target(recorded, None)
        return Target(names[index := names.index(recorded) if recorded in names else keys.index(key)], index)
    override = f"{format_option('target')} overrides that"
    try:
        index, reason = infer_target(source, previous)
    except MissingColumnError:
        if len(absent_names) == 1:
            return Target(absent_names.pop(), None)
        if not may_be_absent:
            raise
    else:
        name, cells = names[index], source.read_column(index)
        # A full column with a name such as `category` is a feature of a file that is yet to be labeled.
        is_full = not (_compute_empty_fraction(cells) or "-1" in cells or "-1.0" in cells)
        if not (may_be_absent and is_full) or normalize_name(name) == DEFAULT_TARGET_NAME:
            _check_class_names_occur(name, cells, class_names)
            note = f"Took {name!r} as the labels because {reason}; {override}."
            return Target(name, index, note)
    note = f"No column holds labels, so the target is {DEFAULT_TARGET_NAME!r}; {override}."
    return Target(DEFAULT_TARGET_NAME, None, note)


def _check_class_names_occur(name: str, cells: Sequence[str], class_names: Sequence[str]) -> None:
    # A single name adds a class.
    if len(class_names) < 2 or normalize_name(name) == DEFAULT_TARGET_NAME:
        return
    labels = {normalize_class(cell) for cell in set(cells) if strip_cell(cell) not in ("", "-1", "-1.0")}
    if labels and not any(normalize_class(stated) in label for stated in class_names for label in labels):
        raise InputError(
            f"{name!r} looks like the label column, but has none of {format_option('classes')}; give "
            f"{format_option('target', name)} if it is, and else "
            f"{format_option('target', DEFAULT_TARGET_NAME)}"
        )


def find_column(source: FileSource, requested: str) -> int:
    """The index of the column with that name, whatever its case and spaces, or else with that number."""
    names = source.column_names
    if strip_cell(requested) in names:
        return names.index(strip_cell(requested))
    keys = [normalize_name(name) for name in names]
    matches = [index for index, key in enumerate(keys) if key == normalize_name(requested)]
    if len(matches) > 1:
        raise InputError(f"{requested!r} could be {_list_columns(source, matches)}; give the exact name")
    if matches:
        return matches[0]
    if requested.strip().isdecimal() and 1 <= int(requested) <= len(names):
        return int(requested) - 1
    if source.file.header is None:
        raise MissingColumnError(
            f"no column {requested!r}: there is no header, so give a number from 1 to {len(names)}"
        )
    if similar := difflib.get_close_matches(normalize_name(requested), keys, n=1):
        index = keys.index(similar[0])
        raise MissingColumnError(f"no column {requested!r}; did you mean {names[index]!r}?", index)
    raise MissingColumnError(
        f"no column {requested!r}; the columns are {_list_columns(source, range(len(names)))}"
    )


def infer_target(source: FileSource, previous: PreviousOutputColumns) -> tuple[int, str]:
    """The index of the column that evidently holds the labels, and why."""
    names = source.column_names
    indices = [index for index in range(len(names)) if index not in previous]
    named = [index for index in indices if normalize_name(names[index]) in LABEL_NAMES]
    named_label = [index for index in named if normalize_name(names[index]) in ("label", "labels")]
    if len(named_label) == 1:
        return named_label[0], "of its name"

    empty_fractions = {index: _compute_empty_fraction(source.read_column(index)) for index in indices}
    for index in named:
        cells = source.read_column(index)
        if (fraction := (cells.count("-1") + cells.count("-1.0")) / len(cells)) > 0.5:
            empty_fractions[index] += fraction
    incomplete = [index for index in indices if empty_fractions[index]]
    predicted = {c.target_index for c in previous.values() if c.is_score}
    if len(predicted_incomplete := [index for index in incomplete if index in predicted]) == 1:
        return predicted_incomplete[0], "the file holds predictions for it"
    # An empty column without a name is a margin or a trailing separator.
    incomplete = [
        i for i in incomplete if empty_fractions[i] < 1 or names[i] != f"column {i + 1}"
    ] or incomplete
    sparse = [
        i
        for i in incomplete
        if empty_fractions[i] >= 0.5 and not _REMARK_NAME.fullmatch(normalize_name(names[i]))
    ]
    if len(named_sparse := [index for index in named if index in sparse]) == 1:
        return named_sparse[0], "of its name"
    # A name such as `category` does not outweigh another column with more rows to label.
    min_fraction = (
        (max(map(empty_fractions.__getitem__, named)) or _MIN_RIVAL_EMPTY_FRACTION) if named else 0.5
    )
    usable = [
        i
        for i in incomplete
        if (i in sparse or min_fraction <= empty_fractions[i] < 0.5)
        and _could_be_labels(source.read_column(i))
    ]
    is_contested = bool(usable) and not set(usable) & set(sparse)
    candidates = [i for i in indices if i in usable or (i in named and (i in incomplete or is_contested))]
    # A label column that cannot be used comes last: reading it will say why.
    if len(candidates := candidates or sparse or named) == 1:
        return candidates[0], "of its name" if candidates[0] in named else "it is the one mostly empty column"
    if not incomplete:
        raise MissingColumnError(
            "no column has empty cells, so there is nothing to label; leave the label empty in the rows to "
            f"predict, or name its column with {format_option('target')}. {NO_LABELS_HINT}"
        )
    listed = _list_columns(source, candidates or incomplete)
    message = f"cannot tell which column has the labels; give {format_option('target')} one of: {listed}"
    raise InputError(message) if candidates else MissingColumnError(f"{message}. {NO_LABELS_HINT}")


def _compute_empty_fraction(cells: Sequence[str]) -> float:
    return sum(map(MISSING_MARKERS.__contains__, map(str.strip, cells))) / len(cells)


def _could_be_labels(cells: Sequence[str]) -> bool:
    texts = sorted(set(map(normalize_text, set(cells))) - MISSING_MARKERS)
    sample = sample_evenly(texts)
    return len(texts) > 1 and (
        len(texts) <= limits.MAX_CLASSES or sum(map(is_number, sample)) > len(sample) / 2
    )


def _list_columns(source: FileSource, indices: Sequence[int]) -> str:
    shown = [repr(source.column_names[i]) if source.file.header else str(i + 1) for i in indices[:20]]
    return format_list(shown, 20, len(indices))
