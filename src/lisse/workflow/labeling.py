"""`label_file`: from a file with a few labels to a copy with all rows labeled."""

__lazy_modules__ = ["lisse.encoders.image_files", "lisse.report.page", "lisse.report.pictures"]

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lisse.cells.dates import DateOrder
from lisse.encoders.image_files import UnreadableError, make_thumbnail
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.errors import InputError, format_option
from lisse.estimators.base import Sampling, VATEstimator
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.regressor import VATRegressor
from lisse.estimators.saved.files import is_saved_model, save_estimator
from lisse.io.atomic import open_atomically
from lisse.io.image_directory import ImageDirectory
from lisse.io.paths import check_output_paths
from lisse.io.registry import resolve_output_path
from lisse.preprocessing.task_choice import TaskName
from lisse.report.checksum import append_checksum, is_untouched_page
from lisse.report.page import render_page
from lisse.report.pictures import MapPoints
from lisse.selection.annotations.paths import check_not_annotations, resolve_annotations_path
from lisse.validation.acceptance import check_min_accuracy
from lisse.workflow.class_settings import ClassPrior, create_class_settings, parse_class_prior
from lisse.workflow.edits.replacement import Replacement
from lisse.workflow.options import ClassNames, FileOptions, PathLike, parse_encoder_setting, report_errors_for
from lisse.workflow.outputs import (
    PredictedRows,
    format_predictions,
    get_tag_format,
    protect_output,
    write_predictions,
)
from lisse.workflow.summarizing import summarize
from lisse.workflow.summary import LabelSummary
from lisse.workflow.training_file import LabelOptions, TrainingFile, read_training_file


def label_file(
    path: PathLike,
    target: str | int | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    task: TaskName | None = None,
    classes: ClassNames | None = None,
    annotations: PathLike | None = None,
    group: str | int | None = None,
    min_accuracy: float | None = None,
    class_prior: ClassPrior | None = None,
    report: PathLike | None = None,
    save_model: PathLike | None = None,
    encoder: EncoderSetting = AUTO,
    text: str | Sequence[str] = (),
    unlabeled: str | int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    decimal_mark: str | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> LabelSummary:
    """Predict the missing labels of a table or an image directory, and write a copy with the predictions.

    Invalid input raises `ValueError` before anything is written. docs/labeling.md has the details.

    Args:
        target: the label column, by name or by number from 1, if it is not evident.
        output: by default data.csv gives data.labeled.csv.
        overwrite: replace existing outputs with no backup, even if they were edited.
        task: "classify", "multilabel" or "regress". By default the labels decide.
        classes: the names of the classes. Free text is then classified from their meaning too, so the file
            needs no label.
        annotations: the file of further labels that `select_file` writes. By default data.csv has
            data.annotations.csv, if that exists.
        group: the column that tells which rows belong together, such as a patient's ID. It is not a feature.
        min_accuracy: adds a column that marks the predictions that can be accepted unchecked: with 90%
            probability, at least this fraction of them is right. It needs audit rows from `select_file`.
        class_prior: the class proportions among the rows to predict, by class name; or "balanced", or
            "labeled" for those of the labels. By default they are estimated.
        report: where to write a report, as one HTML page.
        save_model: where to save the model, for `predict_file` and `load`.
        encoder: the pretrained model that reads text or images. None drops such columns.
        text: columns to read as free text, besides those that evidently are.
        unlabeled: a value that marks unlabeled rows, such as -1. "" means that only empty cells do.
        sheet: of a workbook, if it is not evident.
        encoding: of a text file, if it is not detected.
        date_order: "dmy", "mdy" or "ymd", for dates that do not show their order.
        decimal_mark: "." or ",", for numbers such as 1,234 in a file that does not show it.
        verbose: show progress on standard error.
    """
    path, encoder = Path(path), parse_encoder_setting(encoder)
    options = LabelOptions.from_arguments(target, task, text, unlabeled, annotations, group, encoder, classes)
    check_min_accuracy(min_accuracy)
    options, prior = replace(options, has_acceptance=min_accuracy is not None), parse_class_prior(class_prior)
    model_path, report_path = (None if other is None else Path(other) for other in (save_model, report))
    with report_errors_for(path):
        output_path = resolve_output_path(path, None if output is None else Path(output))
        annotations_path = resolve_annotations_path(path, options.annotations)
    output_paths = [other for other in (output_path, model_path, report_path) if other]
    check_not_annotations(output_paths, annotations_path)
    check_output_paths(output_paths, [path, annotations_path])
    output_file = protect_output(output_path, overwrite=overwrite)
    model_file = model_path and Replacement(model_path, lambda old: overwrite or is_saved_model(old))
    report_file = report_path and Replacement(report_path, lambda old: overwrite or is_untouched_page(old))

    with report_errors_for(path):
        training = read_training_file(
            FileOptions(path, output_path, overwrite, sheet, encoding, date_order, decimal_mark),
            options,
        )
        if not (model_file or report_file):
            _check_has_unlabeled_rows(training)
        settings = create_class_settings(training, min_accuracy, prior)
        model, rows = fit_and_predict(
            training, encoder=encoder, random_state=seed, verbose=verbose, **settings
        )
        if model_file:  # first, so that the training is not lost if the input has changed meanwhile
            save_estimator(model, model_file.path, permissions_from=path, before_replace=model_file.back_up)
        write_predictions(training.file, training.output, [rows], output_file)
    summary = summarize(training, model, rows, output_path, seed)
    if report_file:
        page = _render_report(summary, rows, training.file.base_directory)
        with open_atomically(
            report_file.path, permissions_from=path, before_replace=report_file.back_up
        ) as file:
            file.write(append_checksum(page.encode()))
    summary.notes.extend(
        note for file in (output_file, model_file, report_file) if file for note in file.notes
    )
    return summary


def fit_and_predict(
    training: TrainingFile, previous_model: VATEstimator | None = None, **settings: Any
) -> tuple[VATEstimator, PredictedRows]:
    """`settings` are the estimator's. A warm start continues from `previous_model`. Nothing is written."""
    model = create_estimator(training.task.name, **settings)
    if type(previous_model) is type(model):
        model = copy.copy(previous_model).set_params(**model.get_params())
    sampling = Sampling(training.groups, training.audit, training.queried)
    predictions = model.fit_table(training.table, training.labels.labels, sampling)
    model.target_format_ = training.target
    return model, format_predictions(
        predictions,
        training.target,
        get_tag_format(model),
        training.row_numbers,
        training.label_values,
        model.accepted_ if settings.get("min_accuracy") else None,
    )


def create_estimator(task: TaskName, **settings: Any) -> VATEstimator:
    return VATRegressor(**settings) if task == "regress" else VATClassifier(**settings)


def _check_has_unlabeled_rows(training: TrainingFile) -> None:
    # With nothing to predict, an output still joins the annotations to the table.
    if not training.labels.is_labeled.all() or training.output.annotated_row_numbers:
        return
    other_uses = f"or give {format_option('save_model')} or {format_option('report')}"
    if isinstance(training.file, ImageDirectory):
        raise InputError(
            "every image is in a class's subdirectory, so there is nothing to predict; put those to label "
            f"beside the subdirectories or in one named 'unlabeled', {other_uses}"
        )
    hint = ""
    if training.task.name == "classify":
        hint = f" ({training.label_values.value_counts().idxmax()!r} counts as a class)"
    raise InputError(
        f"every row of column {training.target.name!r} has a label, so there is nothing to predict; "
        f"leave it empty in the rows to label{hint}, {other_uses}"
    )


def _render_report(summary: LabelSummary, rows: PredictedRows, base_directory: Path) -> str:
    thumbnails = {}
    for entry in (*summary.label_next, *summary.suspect_labels):
        with suppress(UnreadableError):
            if "image" in entry:
                thumbnails[entry["image"]] = make_thumbnail(str(base_directory / entry["image"]))
    row_map = summary.model.map_
    points = MapPoints(row_map.points, rows.chunk.values[row_map.rows], rows.chunk.is_labeled[row_map.rows])
    return render_page(summary, points, summary.model.history_, thumbnails)
