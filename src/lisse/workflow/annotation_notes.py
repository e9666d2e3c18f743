"""What a summary says about the annotations file and the state of its audit."""

from collections.abc import Sequence

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.text import normalize_class, normalize_name
from lisse.errors import SELECT_COMMAND, format_option, format_rows
from lisse.selection.annotations.file import FIXED_COLUMNS, AnnotationsFile
from lisse.selection.annotations.matching import MatchedAnnotations
from lisse.selection.annotations.merging import MergedLabels
from lisse.workflow.target_column import Target


def describe_annotations(matched: MatchedAnnotations, merged: MergedLabels) -> list[str]:
    name, audit = matched.file.path.name, merged.audit
    notes = [f"Read {_count(merged.is_annotated, 'label')} from {name}."] * bool(merged.is_annotated.any())
    notes += _describe_skipped_rows(matched, merged)
    if audit.is_owed.any():
        notes.append(
            f"The audit lacks {_count(audit.is_owed, 'row')}, as rows were added to the table or deleted "
            f"from {name}. Each counts as wrong in the estimate until {SELECT_COMMAND} lists it and you "
            "label it."
        )
    if audit.is_pending.any():
        notes.append(f"{name} has {_count(audit.is_pending, 'more audit row')} to label, for the estimate.")
    return notes


def describe_draw(
    matched: MatchedAnnotations, merged: MergedLabels, audit_indices: Array, missing_query_count: int
) -> list[str]:
    """`merged` is from before the rows at `audit_indices` were drawn."""
    notes, is_new = _describe_skipped_rows(matched, merged), np.zeros_like(merged.is_queried)
    is_new[audit_indices] = True
    if (is_promoted := is_new & merged.is_queried).any():
        notes.append(f"The draw reached {_count(is_promoted, 'unlabeled query row')}, now marked 'audit'.")
    if (is_repaid := is_new & merged.audit.is_owed).any():
        notes.append(
            f"The audit lacked {_count(is_repaid, 'row')} of this draw, as rows were added to the table or "
            f"deleted from {matched.file.path.name}."
        )
    if (is_owed := ~is_new & merged.audit.is_owed).any():
        notes.append(
            f"The audit still lacks {_count(is_owed, 'row')}; each counts as wrong in the estimate. "
            f"{format_option('audit', int(is_owed.sum()))} lists them."
        )
    if missing_query_count:
        notes.append(f"Too few distinct rows are left, so there are {missing_query_count:,} fewer queries.")
    return notes


def _describe_skipped_rows(matched: MatchedAnnotations, merged: MergedLabels) -> list[str]:
    is_skipped = merged.audit.is_skipped
    if not (line_numbers := [m.annotation.line_number for m in matched.matches if is_skipped[m.row_index]]):
        return []
    return [
        f"{matched.file.path.name} has {_count(is_skipped, 'skipped audit row')} "
        f"({format_rows('line', line_numbers)}). Each counts as wrong in the estimate until you label it."
    ]


def describe_other_target(annotations: AnnotationsFile, names: Sequence[str], target: Target) -> str | None:
    """None if `annotations` may hold labels for `target`. `names` are the table's columns."""
    key = normalize_name(target.name)
    # A column that was no feature at the draw is the recorded target, renamed or added since.
    is_new_column = target.column_index is not None and not any(
        normalize_class(name) in set(annotations.column_keys) - set(FIXED_COLUMNS)
        for name in (target.name, f"{target.name}_2")
    )
    for recorded in (scheme.target_name for scheme in annotations.schemes):
        if normalize_name(recorded) != key and (
            not is_new_column or normalize_name(recorded) in map(normalize_name, names)
        ):
            return f"{annotations.path} holds labels for {recorded!r}, not for {target.name!r}"
    return None


def _count(mask: Mask, noun: str) -> str:
    count = int(mask.sum())
    return f"{count:,} {noun}{'s' * (count != 1)}"
