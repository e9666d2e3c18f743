"""`select_file`: choose the rows of a file to label, and list them in its annotations file."""

__lazy_modules__ = ["lisse.estimators.selecting", "lisse.workflow.summarizing"]

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from lisse.arrays import NO_INDICES, Array, Mask
from lisse.cells.dates import DateOrder
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.errors import InputError, format_option
from lisse.estimators.selecting import select_table_rows
from lisse.io.image_directory import ImageDirectory
from lisse.io.paths import check_output_paths
from lisse.preprocessing.label_cells import FileLabels
from lisse.preprocessing.task_choice import TaskName
from lisse.selection.annotations.file import RequestedRow, request_rows
from lisse.selection.annotations.matching import MatchedAnnotations
from lisse.selection.annotations.merging import MergedLabels
from lisse.selection.annotations.paths import resolve_annotations_path
from lisse.selection.annotations.row_ids import Purpose
from lisse.validation.saturation import Saturation, assess_sketch_saturation
from lisse.workflow.annotation_notes import describe_draw
from lisse.workflow.options import ClassNames, FileOptions, PathLike, parse_encoder_setting, report_errors_for
from lisse.workflow.summarizing import summarize_saturation
from lisse.workflow.summary import SelectSummary
from lisse.workflow.training_file import LabelOptions, TrainingReader, open_training_reader

_MAX_SEED = 2**32 - 1


def select_file(
    path: PathLike,
    target: str | int | None = None,
    *,
    count: int = 20,
    audit: int | None = None,
    classes: ClassNames | None = None,
    annotations: PathLike | None = None,
    group: str | int | None = None,
    task: TaskName | None = None,
    encoder: EncoderSetting = AUTO,
    text: str | Sequence[str] = (),
    unlabeled: str | int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    decimal_mark: str | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> SelectSummary:
    """Choose rows of a table or an image directory to label, and append them to its annotations file.

    The file needs no label and no label column. docs/annotations.md has the details.

    Args:
        count: how many query rows to choose, whose labels teach the model most. With 0, no model is fitted.
        audit: how many audit rows to draw at random, whose labels measure the model. By default, enough to
            keep an estimate valid.
        annotations: by default data.csv gives data.annotations.csv.

    The other arguments are those of `label_file`.
    """
    for name, value in {"count": count, "audit": 0 if audit is None else audit, "seed": seed}.items():
        if not (isinstance(value, Integral) and 0 <= int(value) <= _MAX_SEED):
            raise InputError(f"{name} must be a whole number from 0 to {_MAX_SEED:,}, got {value!r}.")
    path, encoder = Path(path), parse_encoder_setting(encoder)
    options = LabelOptions.from_arguments(target, task, text, unlabeled, annotations, group, encoder, classes)
    with report_errors_for(path):
        annotations_path = resolve_annotations_path(path, options.annotations)
    check_output_paths([annotations_path], [path])

    file_options = FileOptions(path, annotations_path, False, sheet, encoding, date_order, decimal_mark)
    with report_errors_for(path), open_training_reader(file_options, options, salt=int(seed)) as reader:
        source, matched, merged = reader.source, reader.matched, reader.merged
        assert matched is not None and merged is not None
        is_labeled = merged.audit.is_labeled
        if is_labeled.all():
            remedy = f"{format_option('target')} names another target"
            if isinstance(source.file, ImageDirectory):
                remedy = "each subdirectory is a class, unless it is inside one named 'unlabeled'"
            raise InputError(
                f"every row has a label for {reader.target_name!r}, so there is nothing to select; {remedy}"
            )
        # Also without queries, so that nobody labels a file that cannot be learned from.
        table = reader.table
        # Audit rows come first: they must be a sample of all rows, not of those that the queries leave.
        audit_indices = merged.audit.draw_rows(merged.audit.choose_count(count) if audit is None else audit)
        is_listed = merged.audit.is_drawn | merged.is_queried
        is_listed[audit_indices] = True
        is_excluded = is_listed | is_labeled | merged.audit.is_owed
        query_indices, saturations, label_notes = NO_INDICES, [Saturation()], list[str]()
        if query_count := min(count, int((~is_excluded).sum())):
            labels = _read_labels_without(reader, merged.audit.is_drawn)
            label_notes += labels.notes if labels else []
            query_indices = select_table_rows(
                table,
                labels.labels if labels else None,
                count=query_count,
                is_excluded=is_excluded,
                # A query that awaits its label needs no similar one.
                is_labeled=(is_labeled | merged.is_queried) & ~merged.audit.is_drawn,
                groups=reader.read_groups(),
                on_sketch=lambda data, outputs: saturations.append(
                    assess_sketch_saturation(data, outputs, merged.is_queried)
                ),
                encoder=encoder,
                random_state=seed,
                verbose=verbose,
            )
        is_listed[query_indices] = True
        indices_by_purpose = {Purpose.AUDIT: audit_indices, Purpose.QUERY: query_indices}
        if rows := _read_requested_rows(reader, matched, merged, indices_by_purpose):
            request_rows(annotations_path, rows, permissions_from=path, encoding=encoding)
    draw_notes = describe_draw(matched, merged, audit_indices, count - len(query_indices))
    return SelectSummary(
        input=str(path),
        annotations=str(annotations_path),
        target=reader.target_name,
        seed=int(seed),
        rows=source.row_count,
        labeled=int(is_labeled.sum()),
        row_means=source.file.row_noun,
        audit_rows=source.row_numbers[audit_indices].tolist(),
        query_rows=source.row_numbers[query_indices].tolist(),
        to_label=int((is_listed & ~is_labeled).sum()),
        **summarize_saturation(saturations[-1]),
        notes=[*reader.notes, *source.file.notes, *label_notes, *table.notes, *draw_notes],
    )


def _read_labels_without(reader: TrainingReader, is_hidden: Mask) -> FileLabels | None:
    """None if too few remain to fit a model. Hidden audit labels cannot shape it through the queries."""
    cells = [
        "" if hides else cell for cell, hides in zip(reader.column.cells, is_hidden.tolist(), strict=True)
    ]
    column = replace(reader.column, cells=cells)
    return reader.read_labels(column) if reader.can_fit(column) else None


def _read_requested_rows(
    reader: TrainingReader,
    matched: MatchedAnnotations,
    merged: MergedLabels,
    indices_by_purpose: Mapping[Purpose, Array],
) -> list[RequestedRow]:
    rows = [(index, purpose) for purpose, indices in indices_by_purpose.items() for index in indices.tolist()]
    cells: list[dict[str, str]] = [{} for _ in rows]
    for name, column_index in matched.columns.items():
        column = reader.source.read_column(column_index)
        for row_cells, (index, _) in zip(cells, rows, strict=True):
            row_cells[name] = column[index]
    return [
        RequestedRow(
            int(reader.source.row_numbers[index]), merged.identities.get_row_id(index, purpose), row_cells
        )
        for row_cells, (index, purpose) in zip(cells, rows, strict=True)
    ]
