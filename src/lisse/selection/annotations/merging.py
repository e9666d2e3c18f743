"""One label column from a table's own labels and those of its annotations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lisse.arrays import Mask
from lisse.cells.numbers import is_ambiguous_number, is_number, parse_quantities
from lisse.cells.text import format_value, is_missing_value, normalize_class, normalize_text
from lisse.errors import InputError, format_option
from lisse.preprocessing.label_cells import LabelColumn, clear_marker
from lisse.preprocessing.tags import find_separator, split_tags
from lisse.selection.annotations.identities import RowIdentities
from lisse.selection.annotations.matching import Match, MatchedAnnotations
from lisse.selection.annotations.row_ids import Purpose
from lisse.selection.audit import Audit, compute_priorities


@dataclass(frozen=True)
class MergedLabels:
    column: LabelColumn
    is_annotated: Mask  # only the annotations file has the row's label
    is_queried: Mask
    audit: Audit
    identities: RowIdentities


def merge_labels(
    column: LabelColumn,
    matched: MatchedAnnotations,
    unlabeled_marker: str,
    *,
    has_numbers: bool | None,
    stated_mark: str | None = None,
) -> MergedLabels:
    """Raises InputError if a row has two different labels.

    Args:
        has_numbers: whether the labels are quantities. None while that is undecided: the first of two
            different labels then wins.
        stated_mark: their decimal mark, if the annotations file does not show it.
    """
    texts = clear_marker([match.annotation.label for match in matched.matches], unlabeled_marker)
    if has_numbers:
        texts, column = _clear_missing(texts), replace(column, cells=_clear_missing(column.cells))
    respell = _create_number_speller(matched, stated_mark) if has_numbers else _create_class_speller(column)
    labels = [text and respell(text) for text in texts]
    matches, identities = _reorder_equal_rows(column, matched, labels)

    cells, line_numbers = list(column.cells), {}
    is_annotated, is_queried, is_drawn = np.zeros((3, len(cells)), bool)
    for (annotation, index, purpose, _), label in zip(matches, labels, strict=True):
        (is_drawn if purpose == Purpose.AUDIT else is_queried)[index] = True
        if not label:
            continue
        if not (is_annotated[index] or cells[index] in column.counts):
            cells[index], is_annotated[index], line_numbers[index] = label, True, annotation.line_number
        elif has_numbers is not None and not are_equal_labels(cells[index], label):
            other = (
                f"its line {line_numbers[index]}" if is_annotated[index] else f"the column {column.name!r}"
            )
            raise InputError(
                f"{column.format_rows([index])} has the label {annotation.label[:40]!r} in line "
                f"{annotation.line_number} of {matched.file.path}, but {cells[index][:40]!r} in {other}; "
                "correct or delete one of them"
            )

    def format_rows(indices: Sequence[int]) -> str:
        name, rows = matched.file.path.name, column.format_rows(indices)
        lines = [line_numbers[index] for index in indices if index in line_numbers]
        return f"{rows} (see line {lines[0]} of {name})" if lines else rows

    merged = LabelColumn(column.name, cells, format_rows)
    priorities = compute_priorities(identities.digests, identities.occurrences, identities.scheme.salt)
    audit = Audit(priorities, is_drawn, merged.is_labeled)
    return MergedLabels(merged, is_annotated, is_queried & ~is_drawn, audit, identities)


def _clear_missing(cells: Sequence[str]) -> list[str]:
    """Among numbers, a word such as `unknown` is no label."""
    missing = {cell for cell in set(cells) if is_missing_value(normalize_text(cell))}
    return ["" if cell in missing else cell for cell in cells]


def _reorder_equal_rows(
    column: LabelColumn, matched: MatchedAnnotations, labels: Sequence[str]
) -> tuple[list[Match], RowIdentities]:
    """Sorting a table permutes its equal rows. An annotation must not land on one with another label."""
    matches, digests = list(matched.matches), matched.identities.digests
    if all(match.has_same_number for match in matches):
        return matches, matched.identities
    occurrences, used_indices = matched.identities.occurrences.copy(), {m.row_index for m in matches}

    def has_conflict(index: int, label: str) -> bool:
        return column.cells[index] in column.counts and not are_equal_labels(column.cells[index], label)

    for position, (match, label) in enumerate(zip(matched.matches, labels, strict=True)):
        index = match.row_index
        if not label or not has_conflict(index, label):
            continue
        equal_indices = np.flatnonzero(digests == digests[index]).tolist()
        other = next((i for i in equal_indices if i not in used_indices and not has_conflict(i, label)), None)
        if other is None:
            break  # the caller reports the conflict
        occurrences[[index, other]] = occurrences[[other, index]]
        used_indices ^= {index, other}
        matches[position] = match._replace(row_index=other)
    return matches, replace(matched.identities, occurrences=occurrences)


def _create_class_speller(column: LabelColumn) -> Callable[[str], str]:
    """A function that spells a label as the table does."""
    spellings = {normalize_class(cell): cell for cell in reversed(column.counts)}
    has_lists = bool(spellings) and find_separator(column.counts) is None
    has_integers = has_lists and not any('"' in cell or "'" in cell for cell in column.counts)

    def respell(label: str) -> str:
        if has_lists and normalize_class(label) not in spellings:
            tags = split_tags([label])[label]
            return format_value([int(tag) if has_integers and tag.isdecimal() else tag for tag in tags])
        return spellings.get(normalize_class(label), label)

    return respell


def _create_number_speller(matched: MatchedAnnotations, stated_mark: str | None) -> Callable[[str], str]:
    """A function that rewrites a number such as 1,234 so that it reads alike with either decimal mark."""
    is_ambiguous = {
        m.annotation.label: is_ambiguous_number(normalize_text(m.annotation.label)) for m in matched.matches
    }
    mark = (matched.file.infer_decimal_mark() or stated_mark) if any(is_ambiguous.values()) else None

    def respell(label: str) -> str:
        if not is_ambiguous[label]:
            return label
        if mark is None:
            raise InputError(
                f"{matched.file.path} has the label {label!r}, and no cell there shows the decimal mark; "
                f"give {format_option('decimal_mark', '.')} or {format_option('decimal_mark', ',')}"
            )
        head, found, tail = label.partition(mark)
        return f"{head}{mark}{tail[:3]}0{tail[3:]}" if found else label.replace(".", "").replace(",", "")

    return respell


def are_equal_labels(label: str, other: str) -> bool:
    if normalize_class(label) == normalize_class(other):
        return True
    if all(is_number(normalize_text(text)) for text in (label, other)):
        quantities = parse_quantities([label, other])
        return len(quantities.indices_by_unit) == 1 and math.isclose(*quantities.values, rel_tol=1e-8)
    tags = split_tags([label, other])
    return set(map(normalize_class, tags[label])) == set(map(normalize_class, tags[other]))
