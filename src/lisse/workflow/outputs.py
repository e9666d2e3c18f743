"""The output file of either call: which columns it gets, and how predictions are written to it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lisse.arrays import Array, Mask
from lisse.errors import InputError, format_option, format_rows
from lisse.estimators.base import RowPredictions, VATEstimator
from lisse.estimators.classifier import VATClassifier
from lisse.io.output import Output, PredictionChunk
from lisse.io.registry import write_output
from lisse.io.table_file import TableFile
from lisse.preprocessing.labels import ClassLabels, TargetFormat
from lisse.preprocessing.tags import TagStyle
from lisse.workflow.edits.detection import Edits
from lisse.workflow.edits.manifest import ManifestBuilder
from lisse.workflow.edits.replacement import Replacement, is_untouched_output
from lisse.workflow.previous_output import (
    BACKUP_SUFFIX,
    CLASS_SUFFIXES,
    OutputColumns,
    find_suffixed_columns,
    generate_tags,
)


class PredictedRows(NamedTuple):
    """Consecutive rows of the input."""

    predictions: RowPredictions
    chunk: PredictionChunk
    label_values: Any  # the parsed label column

    @property
    def is_predicted(self) -> Array:
        return np.asarray(~self.chunk.is_labeled & ~np.isnan(self.chunk.scores[:, 0]))


class TagFormat(NamedTuple):
    style: TagStyle
    values: Array  # strings or numbers; a list in brackets quotes only the strings

    def format_examples(self) -> list[str]:
        """Each tag alone and all together: a file format infers the column's type from these cells."""
        count = len(self.values)
        return list(self.style.to_texts(np.r_[np.eye(count), np.ones((1, count))], self.values))


def get_tag_format(source: ClassLabels | Array | VATEstimator) -> TagFormat | None:
    """None unless the labels or the fitted estimator hold tags."""
    if isinstance(source, ClassLabels) and source.tag_style:
        return TagFormat(source.tag_style, source.classes)
    if isinstance(source, VATClassifier) and source.tag_style_:
        return TagFormat(source.tag_style_, source.classes_)
    return None


def protect_output(path: Path, *, overwrite: bool) -> Replacement:
    return Replacement(path, lambda path: overwrite or is_untouched_output(path))


def plan_output(
    file: TableFile,
    target: TargetFormat,
    target_index: int | None,
    columns: OutputColumns,
    edits: Edits,
    *,
    overwrite: bool,
    tags: TagFormat | None,
    example_row_numbers: Mapping[str, int] | None = None,
    annotated_row_numbers: Iterable[int] = (),
) -> Output:
    """An output with no rows yet, which keeps whatever may have been typed into the replaced columns."""
    suffixes = [*columns.suffixes, *filter(None, [columns.accepted_suffix])]
    replaced_indices = [i for i in (*columns.replaced_indices, columns.accepted_index) if i is not None]
    output = Output(
        target.name,
        target_index,
        suffixes,
        tags.format_examples() if tags else target.class_names,
        target.decimals,
        replaced_indices,
        example_row_numbers=example_row_numbers or {},
        corrected_row_numbers=edits.corrections.keys(),
        annotated_row_numbers=frozenset(annotated_row_numbers),
        # Without a header, empty columns could not be recognized as an output's.
        unbounded_cell="?" if file.header is None else None,
    )
    if suffixes[0] != CLASS_SUFFIXES[0]:
        file.add_note(
            f"The usual names are taken, so the new columns are {', '.join(output.column_names)}. "
            "The existing columns are kept, and corrections in them are not used as labels."
        )
    name = file.column_names[replaced_indices[0]] if replaced_indices else ""
    if edits.corrections:
        file.add_note(
            f"Corrections in {name!r} count as labels: {format_rows(file.row_noun, list(edits.corrections))}."
        )
    if edits.unverified_count and not overwrite:
        cause = (
            f"cannot tell predictions from corrections in {edits.unverified_count:,} of the cells in {name!r}"
        )
        if file.header is None:  # a further column could not be recognized, and would become a feature
            raise InputError(
                f"{cause}; copy any corrections to {target.name!r}, then add "
                f"{format_option('overwrite', True)}"
            )
        used_suffixes = find_suffixed_columns(file.column_names, target.name)
        suffix = next(
            BACKUP_SUFFIX + tag for tag in generate_tags() if BACKUP_SUFFIX + tag not in used_suffixes
        )
        file.add_note(
            f"lisse {cause}, so they are kept in {target.name + suffix!r}; "
            f"type corrections into {target.name!r} to make them labels."
        )
        output = replace(output, backup_suffix=suffix)
    file.check_output(output)
    return output


def format_predictions(
    predictions: RowPredictions,
    target: TargetFormat,
    tags: TagFormat | None,
    row_numbers: Sequence[int] | Array,
    label_values: Any,
    is_accepted: Mask | None = None,
) -> PredictedRows:
    """Numbers are rounded here, so that every file format and the manifest get the same ones."""
    is_labeled = np.asarray(pd.notna(label_values))
    if target.class_names is None:
        values = np.where(is_labeled, label_values, predictions.values.round(target.decimals))
    elif tags:
        values = tags.style.to_texts(predictions.values, tags.values)
    else:
        values = np.array(target.class_names, object)[predictions.values[:, 0]]
    scores = predictions.scores.astype(np.float64).round(target.decimals)
    scores[predictions.table.find_blank_rows()] = np.nan
    chunk = PredictionChunk(np.asarray(row_numbers, np.int64), is_labeled, values, scores, is_accepted)
    return PredictedRows(predictions, chunk, label_values)


def write_predictions(
    file: TableFile, output: Output, rows: Iterable[PredictedRows], replacement: Replacement
) -> None:
    manifest = ManifestBuilder(output)

    def generate_chunks() -> Iterator[PredictionChunk]:
        for predictions, chunk, label_values in rows:
            manifest.add_rows(predictions.table, chunk, label_values)
            yield chunk

    write_output(file, replace(output, chunks=generate_chunks()), replacement.path, replacement.back_up)
    manifest.save(replacement.path)
