"""`predict_file`: from a saved model and a file to a copy with predictions, a chunk of rows at a time."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from lisse.cells.dates import DateOrder
from lisse.cells.text import format_value, normalize_name
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.encoders.setting import list_encoder_names
from lisse.errors import InputError, format_list, format_option
from lisse.estimators.base import VATEstimator
from lisse.estimators.regressor import VATRegressor
from lisse.estimators.saved.files import load
from lisse.io.image_directory import ImageDirectory
from lisse.io.paths import check_output_paths
from lisse.io.registry import resolve_output_path
from lisse.io.table_file import RowChunk, TableFile
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.label_cells import CLASS_PARSER, CONFIDENCE_DECIMALS, clear_marker, count_decimals
from lisse.preprocessing.labels import TargetFormat
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.prediction_reader import (
    adapt_parsers,
    create_column_reader,
    generate_column_readers,
    match_columns,
)
from lisse.selection.annotations.paths import check_not_annotations
from lisse.workflow.edits.detection import Edits, find_edits
from lisse.workflow.edits.manifest import read_own_manifest
from lisse.workflow.options import FileOptions, PathLike, parse_encoder_setting, report_errors_for
from lisse.workflow.outputs import (
    PredictedRows,
    format_predictions,
    get_tag_format,
    plan_output,
    protect_output,
    write_predictions,
)
from lisse.workflow.previous_output import (
    ACCEPTED_SUFFIX,
    CLASS_SUFFIXES,
    NUMBER_SUFFIXES,
    choose_columns,
    find_suffixed_columns,
    is_acceptance_column,
)
from lisse.workflow.summarizing import list_unreadable
from lisse.workflow.summary import PredictSummary


def predict_file(
    model: PathLike | VATEstimator,
    path: PathLike,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    encoder: EncoderSetting = AUTO,
    sheet: str | None = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    decimal_mark: str | None = None,
    verbose: bool = False,
) -> PredictSummary:
    """Predict for the rows of a table or an image directory, and write a copy with the predictions.

    Args:
        model: the path of a saved model, or a fitted estimator.
        encoder: the model's encoder, if it has moved or must be downloaded.

    The other arguments are those of `label_file`.
    """
    path, model_paths = Path(path), [] if isinstance(model, VATEstimator) else [Path(model)]
    estimator = _prepare_estimator(model, parse_encoder_setting(encoder), verbose)
    target, file_names = _get_target_format(estimator), _get_file_names(estimator)
    with report_errors_for(path):
        output_path = resolve_output_path(path, None if output is None else Path(output))
    check_not_annotations([output_path])
    check_output_paths([output_path], [path, *model_paths])
    output_file = protect_output(output_path, overwrite=overwrite)
    suffixes = NUMBER_SUFFIXES if target.class_names is None else CLASS_SUFFIXES
    tags, counts = get_tag_format(estimator), Counter[str]()

    with report_errors_for(path):
        file, conventions = FileOptions(
            path, output_path, overwrite, sheet, encoding, date_order, decimal_mark
        ).open(
            set(map(normalize_name, file_names.values())),
            expects_header=target.positional_names is None,
            is_streamed=True,
        )
        names = _get_column_names(file, estimator, list(file_names.values()), target, suffixes)
        found = match_columns([*file_names.values(), target.name], names)
        if missing := [repr(name) for name in file_names.values() if name not in found]:
            cause = "the file has no header, so " if file.header is None else ""
            raise InputError(f"{cause}columns that the model needs are missing: {format_list(missing, 10)}")
        indices = {name: found[file_name] for name, file_name in file_names.items()}
        target_index = None if target.name in file_names.values() else found.get(target.name)
        columns = choose_columns(find_suffixed_columns(names, target.name), suffixes)
        edits = find_edits(file, target.name, target_index, columns, conventions, target.unlabeled_marker)
        planned = plan_output(file, target, target_index, columns, edits, overwrite=overwrite, tags=tags)
        labels = _LabelReader(file, target, target_index, edits, conventions)
        reader = estimator.create_reader(
            generate_column_readers(file, indices), conventions, file.base_directory
        )

        def generate_rows() -> Iterator[PredictedRows]:
            for chunk in file.read_chunks():
                predictions = estimator.predict_table(reader.read(create_column_reader(chunk, indices)))
                rows = format_predictions(predictions, target, tags, chunk.row_numbers, labels.read(chunk))
                counts.update(
                    rows=len(chunk.row_numbers),
                    labeled=int(rows.chunk.is_labeled.sum()),
                    predicted=int(rows.is_predicted.sum()),
                )
                yield rows
            if not counts:
                raise InputError("the file has a header but no rows")
            reader.check_kinds()

        write_predictions(file, planned, generate_rows(), output_file)
    return PredictSummary(
        input=str(path),
        output=str(output_path),
        target=target.name,
        task="regress" if target.class_names is None else "multilabel" if tags else "classify",
        rows=counts["rows"],
        labeled=counts["labeled"],
        predicted=counts["predicted"],
        unreadable=list_unreadable(reader.unreadable, file.base_directory),
        added_columns=planned.column_names,
        notes=file.notes + reader.notes + output_file.notes,
    )


class _LabelReader:
    """The labels that rows already have, which they keep."""

    def __init__(
        self, file: TableFile, target: TargetFormat, index: int | None, edits: Edits, conventions: Conventions
    ) -> None:
        self._file, self._target, self._index, self._edits = file, target, index, edits
        self._parser = target.parser
        if index is not None:
            chunks = generate_column_readers(file, {target.name: index})
            self._parser = adapt_parsers({target.name: target.parser}, chunks, conventions, {})[target.name]

    def read(self, chunk: RowChunk) -> Any:
        cells = [""] * len(chunk.row_numbers) if self._index is None else chunk.columns[self._index]
        cells = self._edits.merge_corrections(
            clear_marker(cells, self._target.unlabeled_marker), chunk.row_numbers
        )
        values, unparsable_indices = self._parser.parse(cells)
        for index in unparsable_indices:
            row = f"{self._file.row_noun} {chunk.row_numbers[index]}"
            if chunk.row_numbers[index] in self._edits.corrections:
                raise InputError(
                    f"the correction {cells[index][:40]!r} in {row} is not a number; correct it, or "
                    "move it to a column of your own"
                )
        if len(unparsable_indices):
            self._file.add_note(f"Rows whose {self._target.name!r} is not a number count as unlabeled.")
        return values


def _prepare_estimator(model: PathLike | VATEstimator, encoder: EncoderSetting, verbose: bool) -> Any:
    estimator = copy.copy(model) if isinstance(model, VATEstimator) else load(model)
    check_is_fitted(estimator)
    if not estimator.encoders_ and list_encoder_names(encoder):
        raise InputError(
            f"the model reads neither text nor images, so it takes no {format_option('encoder')}"
        )
    if estimator.encoders_ and encoder is None:
        raise InputError("the model was trained on text or images, so it cannot do without its encoder")
    return estimator.set_params(
        encoder=encoder if list_encoder_names(encoder) else estimator.encoder, verbose=verbose
    )


def _get_target_format(estimator: Any) -> TargetFormat:
    """The training file's, or a default for a model that was fitted in Python."""
    if isinstance(estimator.target_format_, TargetFormat):
        return estimator.target_format_
    if isinstance(estimator, VATRegressor):
        radius = min(estimator.interval_radius_, estimator.target_scale_.deviation)
        return TargetFormat("label", None, ColumnParser(ColumnKind.NUMBER), count_decimals(radius / 50))
    names = [format_value(name) for name in estimator.classes_.tolist()]
    return TargetFormat("label", names, CLASS_PARSER, CONFIDENCE_DECIMALS)


def _get_file_names(estimator: VATEstimator) -> dict[str, str]:
    """For each column that the model reads, its name in a file."""
    parsers = estimator.model_.preprocessor.parsers
    if estimator.has_column_names_:
        return {name: name for name in parsers}
    if estimator.n_features_in_ == 1 and estimator.encoders_:  # fitted on a plain list
        return {
            name: "text" if parser.kind == ColumnKind.TEXT else "path" for name, parser in parsers.items()
        }
    raise InputError("the model has no column names to match; fit it on a data frame with named columns")


def _get_column_names(
    file: TableFile,
    estimator: VATEstimator,
    feature_names: list[str],
    target: TargetFormat,
    suffixes: Sequence[str],
) -> Sequence[str]:
    """The file's own, unless its columns are matched by position."""
    if isinstance(file, ImageDirectory):
        if [parser.kind for parser in estimator.model_.preprocessor.parsers.values()] != [ColumnKind.IMAGE]:
            listed = format_list([repr(name) for name in feature_names], 10)
            raise InputError(
                f"this is a directory of images, but the model needs a table with the columns {listed}"
            )
        file.keep_classes(target.class_names or ())
        return [*feature_names, target.name]
    if target.positional_names is None:
        return file.column_names
    all_names = list(target.positional_names)
    layouts = [[name for name in all_names if name != target.name], all_names]
    if read_own_manifest(file.path):  # it is an earlier output
        added_names = [target.name + suffix for suffix in suffixes]
        if is_acceptance_column([cell for chunk in file.read_chunks() for cell in set(chunk.columns[-1])]):
            added_names.append(target.name + ACCEPTED_SUFFIX)
        layouts[1:1] = [all_names + added_names, layouts[0] + added_names]
    for names in layouts:
        if len(names) == file.column_count:
            return names
    raise InputError(
        f"the model was trained without a header, so it needs the same {len(all_names)} columns in the "
        f"same order, with or without the labels; this file has {file.column_count}"
    )
