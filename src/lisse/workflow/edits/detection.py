"""What a person typed into the prediction columns of an earlier output, which a new run would replace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.digests import MISSING_DIGEST, Digests, combine_digests, digest_rows, digest_values
from lisse.cells.numbers import parse_quantities
from lisse.cells.text import normalize_category
from lisse.errors import InputError, format_rows
from lisse.io.table_file import TableFile
from lisse.preprocessing.conventions import AmbiguousColumnError, Conventions
from lisse.preprocessing.inference import infer_numbers
from lisse.preprocessing.label_cells import CLASS_PARSER, clear_marker
from lisse.preprocessing.parsers import ColumnParser, ParsedCells
from lisse.preprocessing.prediction_reader import adapt_parsers, generate_column_readers, match_columns
from lisse.workflow.edits.manifest import (
    ANNOTATION_DIGEST,
    CORRECTION_DIGEST,
    RowDigests,
    digest_acceptance,
    find_manifests,
)
from lisse.workflow.previous_output import ACCEPTANCE_VALUES, CLASS_SUFFIXES, OutputColumns

#: The fraction of rows whose scores must equal a manifest's. Another run on the same rows stays below it.
MIN_AGREEMENT = 0.9
#: If most numbers changed, and more than this many, a tool has rounded them.
MAX_BULK_CORRECTIONS = 20
#: A confidence of 1, which adds nothing to the correction beside it.
_CERTAIN_DIGEST = digest_rows([np.ones(1)])[0]


class EditConflictError(InputError):
    """An edit can be neither used nor carried over."""


@dataclass(frozen=True)
class Edits:
    corrections: dict[int, str] = field(default_factory=dict)  # the typed prediction, by row number
    unverified_count: int = 0  # predictions that may or may not be corrections
    new_label_count: int = 0  # labels typed into the target column

    def merge_corrections(self, labels: Sequence[str], row_numbers: Sequence[int]) -> Sequence[str]:
        if not self.corrections:
            return labels
        return [self.corrections.get(row, label) for row, label in zip(row_numbers, labels, strict=True)]


class _Rows(NamedTuple):
    row_numbers: Array
    labels: Digests
    predictions: Digests
    scores: Digests
    has_scores: Mask
    has_missing_marker: Mask  # the prediction is text such as `?`, which cannot be a label
    acceptance: Array  # 1, 0, or NaN for an empty cell


class _Comparison(NamedTuple):
    """For each row, how it differs from the manifest."""

    is_verified: Mask  # the manifest describes this row
    is_unchanged: Mask  # it has the prediction that was written
    is_same_record: Mask  # and also the same scores
    has_edited_scores: Mask
    was_corrected: Mask  # the written prediction was itself a correction
    was_annotated: Mask  # or a label from the annotations file


def find_edits(
    file: TableFile,
    target_name: str,
    target_index: int | None,
    columns: OutputColumns,
    conventions: Conventions,
    unlabeled_marker: str = "",
    *,
    has_annotations: bool = False,
) -> Edits:
    """Unless the caller `has_annotations`, the labels that were copied from them count as corrections."""
    indices = columns.replaced_indices
    if not indices or not (chunks := list(_read_rows(file, target_index, columns, unlabeled_marker))):
        return Edits()
    rows = _Rows(*map(np.concatenate, zip(*chunks, strict=True)))
    is_labeled = rows.labels != MISSING_DIGEST
    is_at_risk = (rows.predictions != MISSING_DIGEST) & (rows.predictions != rows.labels)
    features, written, is_acceptance_written = _match_manifest(file, target_name, rows, conventions)
    found = _compare(rows, features, written, score_count=len(indices) - 1)
    is_changed = is_at_risk & found.is_verified & ~found.is_unchanged

    names = [repr(file.column_names[index]) for index in indices]
    if (conflicts := is_changed & is_labeled).any():
        raise EditConflictError(
            f"{names[0]} was corrected in "
            f"{format_rows(file.row_noun, rows.row_numbers[conflicts].tolist())}, but "
            f"{target_name!r} has another label there; type the right one into both columns"
        )
    is_certain = found.has_edited_scores & (rows.scores == _CERTAIN_DIGEST)
    was_label = found.was_corrected | (found.was_annotated & (not has_annotations))
    is_corrected = is_changed | (is_at_risk & was_label & ~is_labeled & (is_certain | ~rows.has_scores))
    edited_names = names[1:]
    conflicts = found.is_verified & found.has_edited_scores & ~is_labeled & ~(is_corrected & is_certain)
    if columns.accepted_index is not None and not conflicts.any():
        edited_names = [repr(file.column_names[columns.accepted_index])]
        is_typed = found.is_verified & ~np.isnan(rows.acceptance) & ~is_acceptance_written
        conflicts = is_typed & ~is_labeled & ~is_corrected
    if conflicts.any():
        listed = format_rows(file.row_noun, rows.row_numbers[conflicts].tolist())
        raise EditConflictError(
            f"{' or '.join(edited_names)} was edited in {listed}, "
            f"and would be replaced; to confirm a prediction, type it into the column {target_name!r}, "
            "or else empty the edited cells"
        )
    is_unverified = (is_at_risk & ~found.is_verified) | (rows.has_missing_marker & ~found.is_same_record)
    return Edits(
        _read_cells(file, indices[0], set(rows.row_numbers[is_corrected].tolist())),
        int(is_unverified.sum()),
        int((is_labeled & (rows.has_scores | (rows.predictions != rows.labels))).sum()),
    )


def _compare(rows: _Rows, features: Digests, written: RowDigests, score_count: int) -> _Comparison:
    is_labeled = rows.labels != MISSING_DIGEST
    # Scores tell apart rows that have the same features.
    keys, written_keys = combine_digests(features, rows.scores), combine_digests(*written[:2])
    has_same_scores = np.isin(keys, written_keys)
    records, written_records = (
        combine_digests(keys, rows.predictions),
        combine_digests(written_keys, written.predictions),
    )
    is_same_record, is_surplus_record = (
        np.isin(records, written_records),
        _is_surplus(records, written_records),
    )

    pairs = combine_digests(features, rows.predictions)
    written_pairs = combine_digests(written.features, written.predictions)
    empty_scores = digest_rows(np.full((score_count, 1), np.nan))
    is_unchanged = np.select(
        [has_same_scores & (rows.has_scores | is_labeled), is_labeled],
        [is_same_record, np.isin(pairs, written_pairs)],
        # The copy of a cleared label is unchanged, but not a correction that equals a duplicate row's label.
        np.isin(pairs, written_pairs[written.scores != empty_scores]) | (is_same_record & ~is_surplus_record),
    )

    # A row may be mistaken for another: its features were edited to equal that row's, or both have one key.
    is_vacated = _is_surplus(written_keys, keys)
    is_misidentified = rows.has_scores & np.where(
        _is_surplus(keys, written_keys),
        _is_row_in([rows.scores, rows.predictions], [column[is_vacated] for column in written[1:]]),
        is_same_record & is_surplus_record,
    )
    is_verified = np.isin(features, written.features) & ~is_misidentified
    if score_count == len(CLASS_SUFFIXES) - 1:
        # A class that several cells named and none names any more was renamed or merged, which labels no row.
        is_gone = ~np.isin(written.predictions, np.r_[rows.predictions, rows.labels, MISSING_DIGEST])
        if len(np.unique(written.predictions[is_gone])) < is_gone.sum():
            is_verified &= ~np.isin(keys, written_keys[is_gone])
    elif (is_verified & ~is_unchanged).sum() > max(MAX_BULK_CORRECTIONS, rows.has_scores.sum() / 2):
        is_verified &= is_unchanged
    was_corrected, was_annotated = (
        np.isin(pairs, written_pairs[written.scores == digest])
        for digest in (CORRECTION_DIGEST, ANNOTATION_DIGEST)
    )
    return _Comparison(
        is_verified,
        is_unchanged,
        is_same_record,
        rows.has_scores & ~has_same_scores,
        was_corrected,
        was_annotated,
    )


def _read_rows(
    file: TableFile, target_index: int | None, output_columns: OutputColumns, unlabeled_marker: str
) -> Iterator[_Rows]:
    indices, accepted_index = output_columns.replaced_indices, output_columns.accepted_index
    has_classes = len(indices) == len(CLASS_SUFFIXES)
    for row_numbers, columns in file.read_chunks():
        scores = []
        for index in [*indices[1:], *([] if accepted_index is None else [accepted_index])]:
            cells = columns[index]
            values, unparsable = (
                _parse_acceptance(cells) if index == accepted_index else _parse_numbers(file, cells)
            )
            if len(unparsable):
                raise EditConflictError(
                    f"{file.row_noun} {row_numbers[unparsable[0]]} has "
                    f"{columns[index][unparsable[0]][:40]!r} in "
                    f"{file.column_names[index]!r}, which would be replaced; move it to another column"
                )
            scores.append(values)
        acceptance = np.full(len(row_numbers), np.nan) if accepted_index is None else scores.pop()
        labels = (
            [""] * len(row_numbers)
            if target_index is None
            else clear_marker(columns[target_index], unlabeled_marker)
        )
        predictions = _digest_labels(file, columns[indices[0]], has_classes)
        yield _Rows(
            np.asarray(row_numbers, np.int64),
            _digest_labels(file, labels, has_classes),
            predictions,
            digest_rows(scores),
            ~np.isnan(scores).all(axis=0),
            (predictions == MISSING_DIGEST)
            & np.fromiter(map(bool, map(str.strip, columns[indices[0]])), np.bool_),
            acceptance,
        )


def _parse_acceptance(cells: Sequence[str]) -> ParsedCells:
    value_by_key = {**ACCEPTANCE_VALUES, "": np.nan}
    value_by_cell = {cell: value_by_key.get(normalize_category(cell), np.inf) for cell in set(cells)}
    values = np.array([value_by_cell[cell] for cell in cells])
    return ParsedCells(values, np.flatnonzero(np.isinf(values)))


def _digest_labels(file: TableFile, cells: Sequence[str], has_classes: bool) -> Digests:
    values, unparsable = CLASS_PARSER.parse(cells) if has_classes else _parse_numbers(file, cells)
    digests = digest_values(values)
    digests[unparsable] = digest_values(np.array([cells[index] for index in unparsable], dtype=object))
    return digests


def _parse_numbers(file: TableFile, cells: Sequence[str]) -> ParsedCells:
    return infer_numbers(
        "", cells, parse_quantities(cells, file.decimal_mark or "."), file.decimal_mark
    ).parsed


def _match_manifest(
    file: TableFile, target_name: str, rows: _Rows, conventions: Conventions
) -> tuple[Digests, RowDigests, Mask]:
    """The digests of the file's features, the rows of the best manifest, and whose acceptance it records."""
    best_counts, no_rows = (0, 0, 0), np.zeros(len(rows.labels), bool)
    best = np.zeros(len(rows.labels), np.uint64), RowDigests(*np.zeros((3, 0), np.uint64)), no_rows
    features_by_parsers: dict[str, Digests | None] = {}
    for manifest in find_manifests(file.path, target_name):
        if (key := repr(manifest.parsers)) not in features_by_parsers:
            features_by_parsers[key] = _digest_features(file, manifest.parsers, conventions)
        if (features := features_by_parsers[key]) is None:
            continue
        written = manifest.read_rows()
        # An output with unbounded intervals has no scores, and its manifest says so.
        is_scored = rows.has_scores if rows.has_scores.any() else rows.labels == MISSING_DIGEST
        is_comparable = is_scored & np.isin(features, written.features)
        agreeing_count = int((is_comparable & _is_row_in([features, rows.scores], written[:2])).sum())
        same_count = int(_is_row_in([features, rows.scores, rows.predictions], written).sum())
        # Two runs with different minimum accuracies may differ in nothing else.
        is_written = np.isin(digest_acceptance(features, rows.acceptance == 1), manifest.read_acceptance())
        counts = agreeing_count, same_count, int((is_written & ~np.isnan(rows.acceptance)).sum())
        if agreeing_count >= max(1, MIN_AGREEMENT * is_comparable.sum()) and counts > best_counts:
            best_counts, best = counts, (features, written, is_written)
    return best


def _digest_features(
    file: TableFile, parsers: Mapping[str, ColumnParser], conventions: Conventions
) -> Digests | None:
    """None if `file` lacks one of the columns, or one is ambiguous."""
    indices = match_columns(list(parsers), file.column_names)
    if len(indices) < len(parsers):
        return None
    try:
        parsers = adapt_parsers(parsers, generate_column_readers(file, indices), conventions, {})
    except AmbiguousColumnError:
        return None
    return np.concatenate(
        [
            digest_rows(
                parser.parse(read_column(name), file.base_directory).values
                for name, parser in parsers.items()
            )
            for read_column in generate_column_readers(file, indices)
        ]
    )


def _is_row_in(columns: Sequence[Digests], other_columns: Sequence[Digests]) -> Mask:
    return np.isin(combine_digests(*columns), combine_digests(*other_columns))


def _is_surplus(digests: Digests, other_digests: Digests) -> Mask:
    """Whether each of `digests` occurs more often there than in `other_digests`."""
    _, codes = np.unique(np.r_[digests, other_digests], return_inverse=True)
    excess_counts = np.bincount(codes, np.repeat([1, -1], [len(digests), len(other_digests)]))
    return np.asarray(excess_counts[codes[: len(digests)]] > 0)


def _read_cells(file: TableFile, index: int, row_numbers: set[int]) -> dict[int, str]:
    return {
        row_number: cell
        for chunk in (file.read_chunks() if row_numbers else ())
        for row_number, cell in zip(chunk.row_numbers, chunk.columns[index], strict=True)
        if row_number in row_numbers
    }
