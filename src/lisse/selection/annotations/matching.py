"""Which row of a table each annotation belongs to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lisse.cells.digests import Digests
from lisse.cells.text import normalize_class
from lisse.errors import InputError, format_option, format_rows
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.sources import FileSource
from lisse.selection.annotations.file import ROW, Annotation, AnnotationsFile
from lisse.selection.annotations.identities import (
    RowIdentities,
    create_scheme,
    digest_columns,
    find_identifying_columns,
    identify_rows,
)
from lisse.selection.annotations.row_ids import Purpose


class Match(NamedTuple):
    annotation: Annotation
    row_index: int
    #: `AUDIT` only for a row that lisse drew as one, and whose priority is still that of the draw.
    purpose: Purpose
    has_same_number: bool  # the row is where it was when it was drawn


@dataclass(frozen=True)
class MatchedAnnotations:
    file: AnnotationsFile
    columns: Mapping[str, int]  # of the table, by their names in the annotations file
    identities: RowIdentities
    matches: Sequence[Match]
    notes: Sequence[str]


def match_annotations(
    file: AnnotationsFile,
    source: FileSource,
    columns: Mapping[str, int],
    conventions: Conventions,
    *,
    target_name: str,
    salt: int,
) -> MatchedAnnotations:
    """Match by `row_id`, or else by the cells that both files have.

    Args:
        columns: all but the labels and earlier outputs, from `name_content_columns`.
        target_name, salt: for new IDs, if the file has none that fit the table's columns.
    """
    keys = set(file.column_keys)
    shared = {name: index for name, index in columns.items() if normalize_class(name) in keys}
    for scheme in file.schemes:
        if names := find_identifying_columns(scheme, list({**shared, **columns})):
            break
    else:
        scheme, names = create_scheme(columns, target_name, salt), list(columns)
    identities = identify_rows(source, {name: columns[name] for name in names}, scheme, conventions)

    by_id = _match_by_id(file.annotations, identities)
    others = [a for a in file.annotations if a.line_number not in by_id]
    by_cells = _match_by_cells(others, source, shared, conventions, identities.digests, set(by_id.values()))
    matches = []
    for annotation in file.annotations:
        line_number, row_id = annotation.line_number, annotation.row_id
        if (index := by_id.get(line_number, by_cells.get(line_number))) is not None:
            purpose = row_id.purpose if row_id and line_number in by_id else Purpose.QUERY
            matches.append(Match(annotation, index, purpose, _has_row_number(annotation, source, index)))
    unmatched = [a for a in others if a.line_number not in by_cells]
    if not matches and any(a.label for a in unmatched):
        raise InputError(
            f"no line of {file.path} matches a row here. If the cells of a column have changed throughout, "
            f"delete that column in {file.path.name}; if it belongs to another table, move it or give "
            f"{format_option('annotations')}"
        )
    notes = [*file.notes, *_describe_mismatches(file, matches, unmatched, by_cells.keys())]
    return MatchedAnnotations(file, columns, identities, matches, notes)


def _match_by_id(annotations: Sequence[Annotation], identities: RowIdentities) -> dict[int, int]:
    """The row's index, by line number."""
    ids = {a.line_number: a.row_id for a in annotations if a.row_id and a.row_id.scheme == identities.scheme}
    groups = _group_rows(identities.digests, [row_id.digest for row_id in ids.values()])
    return {
        line_number: groups[row_id.digest][row_id.occurrence - 1]
        for line_number, row_id in ids.items()
        if 1 <= row_id.occurrence <= len(groups[row_id.digest])
    }


def _match_by_cells(
    annotations: Sequence[Annotation],
    source: FileSource,
    columns: Mapping[str, int],
    conventions: Conventions,
    row_digests: Digests,
    used_indices: set[int],
) -> dict[int, int]:
    """The row's index, by line number, where the cells leave no doubt."""
    if not (annotations and columns):
        return {}
    # In one column with the table's cells, ambiguous numbers and dates are read alike.
    joined_columns = (
        [*source.read_column(index), *(a.cells.get(key, "") for a in annotations)]
        for key, index in zip(map(normalize_class, columns), columns.values(), strict=True)
    )
    digests = digest_columns(joined_columns, source, conventions)
    line_digests = digests[source.row_count :].tolist()
    groups, indices = _group_rows(digests[: source.row_count], line_digests), {}
    is_uniform = {digest: len(set(row_digests[group].tolist())) == 1 for digest, group in groups.items()}
    for annotation, digest in zip(annotations, line_digests, strict=True):
        group = groups[digest]
        index = next((i for i in group if _has_row_number(annotation, source, i)), None)
        if (index is None or index in used_indices) and is_uniform.get(digest):
            index = next((i for i in group if i not in used_indices), group[0])
        if index is not None:
            indices[annotation.line_number] = index
            used_indices.add(index)
    return indices


def _group_rows(digests: Digests, requested: Sequence[int]) -> dict[int, list[int]]:
    """The ascending indices of the rows with each of the `requested` digests."""
    indices = np.flatnonzero(pd.Series(digests).isin(np.array(requested, np.uint64)))
    groups = defaultdict(list)
    for index, digest in zip(indices.tolist(), digests[indices].tolist(), strict=True):
        groups[digest].append(index)
    return groups


def _has_row_number(annotation: Annotation, source: FileSource, index: int) -> bool:
    return annotation.cells.get(ROW, "").strip() == str(source.row_numbers[index])


def _describe_mismatches(
    file: AnnotationsFile,
    matches: Sequence[Match],
    unmatched: Sequence[Annotation],
    lines_matched_by_cells: Collection[int],
) -> list[str]:
    changed = [m for m in matches if m.annotation.purpose not in (None, m.purpose)]
    annotations_by_note = {
        "no row has these cells, so they are not used; if a row was edited, copy its cells there": unmatched,
        "matched by their cells, as the row_id does not fit the table": [
            m.annotation for m in matches if m.annotation.line_number in lines_matched_by_cells
        ],
        "not part of lisse's random draw from this table, so they count as queries, not as audit rows": [
            m.annotation for m in changed if m.purpose == Purpose.QUERY
        ],
        "drawn at random, so they still count as audit rows": [
            m.annotation for m in changed if m.purpose == Purpose.AUDIT
        ],
    }
    return [
        f"{file.path.name}, {format_rows('line', [a.line_number for a in annotations])}: {note}."
        for note, annotations in annotations_by_note.items()
        if annotations
    ]
