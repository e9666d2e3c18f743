"""The prediction columns that an earlier run left in a file. As features they would leak the labels."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from lisse.cells.text import is_missing_value, normalize_name, normalize_text
from lisse.preprocessing.sources import FileSource
from lisse.selection.annotations.row_ids import IdScheme

CLASS_SUFFIXES = ("_predicted", "_confidence")
NUMBER_SUFFIXES = ("_predicted", "_low", "_high")
ACCEPTED_SUFFIX = "_accepted"
BACKUP_SUFFIX = "_predicted_old"
#: By normalized cell. A tool may have saved the Booleans as numbers.
ACCEPTANCE_VALUES = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_PREDICTED_NAME = re.compile(r"(.*)_predicted(_\d+|)")
_BACKUP_NAME = re.compile(rf"(.*)({BACKUP_SUFFIX}(?:_\d+)?)")
_SCORE = re.compile(r"(-?\d+([.,]\d+)?|\?)?")


class OutputColumn(NamedTuple):
    target_name: str  # normalized
    target_index: int | None
    suffix: str

    @property
    def is_score(self) -> bool:
        """Only scores identify lisse's output: a column such as price_predicted may be the user's own."""
        return not self.suffix.startswith(("_predicted", ACCEPTED_SUFFIX))


#: By column index.
type PreviousOutputColumns = dict[int, OutputColumn]


class OutputColumns(NamedTuple):
    """What a run writes."""

    suffixes: list[str]  # of the prediction and its scores
    replaced_indices: list[int]  # of an earlier output's columns with those suffixes
    accepted_suffix: str | None = None  # None for no such column
    accepted_index: int | None = None  # of the earlier output's


def find_previous_output(source: FileSource, scheme: IdScheme | None = None) -> PreviousOutputColumns:
    """Those whose target is in the file, and those with scores. `scheme` is of the file's annotations."""
    if source.file.header is None:
        return _find_by_content(source, scheme)
    columns = _find_lone_acceptance(source) | find_named_output(source.column_names)
    scored = {c.target_name for c in columns.values() if c.is_score}
    return {i: c for i, c in columns.items() if c.target_index is not None or c.target_name in scored}


def is_acceptance_column(cells: Sequence[str]) -> bool:
    """As lisse writes it: Booleans, and nothing in the labeled rows."""
    return {"", "true", "false"} >= (keys := set(map(normalize_name, set(cells)))) and "" in keys


def find_named_output(names: Sequence[str]) -> PreviousOutputColumns:
    indices = {normalize_name(name): index for index, name in enumerate(names)}
    # Without price_predicted beside them, price_low and price_high are the user's own.
    candidates = [
        (match[1], suffix + match[2])
        for match in filter(None, map(_PREDICTED_NAME.fullmatch, indices))
        for suffix in (*CLASS_SUFFIXES, *NUMBER_SUFFIXES, ACCEPTED_SUFFIX)
        if suffix != ACCEPTED_SUFFIX or indices.get(match[1] + suffix + match[2], -1) > indices[match[0]]
    ]
    candidates += [(match[1], match[2]) for match in filter(None, map(_BACKUP_NAME.fullmatch, indices))]
    return {
        indices[name + suffix]: OutputColumn(name, indices.get(name), suffix)
        for name, suffix in candidates
        if name + suffix in indices
    }


def find_suffixed_columns(names: Sequence[str], target_name: str) -> dict[str, int]:
    """The indices of the columns whose names extend the target's, by what they add to it."""
    stem = normalize_name(target_name + "_")[:-1]
    return {
        name.removeprefix(stem): i
        for i, name in enumerate(map(normalize_name, names))
        if name.startswith(stem)
    }


def choose_columns(
    used_suffixes: dict[str, int], suffixes: Sequence[str], *, has_acceptance: bool = False
) -> OutputColumns:
    """Only a complete earlier output is replaced. Its acceptance column always is, or it would be stale."""
    for tag in generate_tags():
        tagged = [suffix + tag for suffix in suffixes]
        indices = [used_suffixes[suffix] for suffix in tagged if suffix in used_suffixes]
        accepted_index = used_suffixes.get(accepted_suffix := ACCEPTED_SUFFIX + tag)
        if len(indices) not in (0, len(tagged)):
            continue
        if (
            indices and accepted_index is not None and accepted_index > indices[0]
        ):  # else it is the user's own
            return OutputColumns(tagged, indices, accepted_suffix, accepted_index)
        if accepted_index is None or not has_acceptance:
            break
    return OutputColumns(tagged, indices, accepted_suffix if has_acceptance else None)


def generate_tags() -> Iterator[str]:
    return (f"_{number}" if number > 1 else "" for number in count(1))


def _find_lone_acceptance(source: FileSource) -> PreviousOutputColumns:
    """What remains of an output whose other columns were deleted."""
    indices = {normalize_name(name): index for index, name in enumerate(source.column_names)}
    return {
        index: OutputColumn(target_name, indices[target_name], ACCEPTED_SUFFIX)
        for name, index in indices.items()
        if name.endswith(ACCEPTED_SUFFIX)
        and (target_name := name.removesuffix(ACCEPTED_SUFFIX)) in indices
        and is_acceptance_column(source.read_column(index))
    }


def _find_by_content(source: FileSource, scheme: IdScheme | None) -> PreviousOutputColumns:
    """The last columns are an output if, where the scores are empty, the one before them repeats a label."""
    column_count = len(source.column_names)
    accepted_suffixes = [ACCEPTED_SUFFIX] * is_acceptance_column(source.read_column(column_count - 1))
    if (column_count := column_count - len(accepted_suffixes)) < 3:
        return {}
    has_no_score = [not cell for cell in source.read_column(column_count - 1)]
    if all(has_no_score) or not any(has_no_score):
        return {}
    for suffixes in (CLASS_SUFFIXES, NUMBER_SUFFIXES):
        if (first_index := column_count - len(suffixes)) < 1:
            break
        scores = source.read_column(first_index + 1)
        if [not cell for cell in scores] != has_no_score or not all(map(_SCORE.fullmatch, scores)):
            break
        predictions = source.read_column(first_index)
        if any(score and not prediction for score, prediction in zip(scores, predictions, strict=True)):
            continue
        copies = [cell if is_copy else "" for cell, is_copy in zip(predictions, has_no_score, strict=True)]
        if target := _find_copied_target(source, copies, first_index, scheme):
            return {
                first_index + i: OutputColumn(*target, suffix)
                for i, suffix in enumerate([*suffixes, *accepted_suffixes])
            }
    return {}


def _find_copied_target(
    source: FileSource, copies: Sequence[str], first_index: int, scheme: IdScheme | None
) -> tuple[str, int | None] | None:
    """The name and the index of the column before `first_index` whose labels `copies` repeats."""
    names = source.column_names
    if scheme and any(copies):  # the labels may all be annotations
        index = names.index(scheme.target_name) if scheme.target_name in names else None
        if first_index >= scheme.column_count + (index is not None):
            return normalize_name(scheme.target_name), index
    for index in reversed(range(first_index if first_index > 1 else 0)):
        labels = source.read_column(index)
        is_unlabeled = [is_missing_value(normalize_text(label)) or label == "-1" for label in labels]
        # Not all need repeat: labels may have been corrected or added since.
        # A row with nothing to read has no prediction, and a corrected one has no label.
        repeats = [
            label == copy
            for label, copy in zip(labels, copies, strict=True)
            if copy and not is_missing_value(normalize_text(label))
        ]
        if sum(repeats) > 0.8 * len(repeats) and any(is_unlabeled):
            return names[index], index
    return None
