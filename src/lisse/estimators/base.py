"""What the classifier and the regressor share: settings, the path from X to a feature table, and saving."""

# Prediction needs no torch.
__lazy_modules__ = [
    "lisse.ensemble.fitting",
    "lisse.ensemble.named_fitting",
    "lisse.ensemble.training_data",
    "lisse.ensemble.warm_start",
]

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from lisse.arrays import Array, Mask
from lisse.cells.content import are_image_paths, are_urls_or_paths
from lisse.cells.dates import DateOrder
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.ensemble.fitting import FitResult, fit_model
from lisse.ensemble.model import Model
from lisse.ensemble.named_fitting import fit_named_model
from lisse.ensemble.split import Targets
from lisse.ensemble.tasks import Task
from lisse.ensemble.training_data import TrainingSettings
from lisse.ensemble.warm_start import WarmStart
from lisse.errors import InputError
from lisse.estimators.row_map import RowMap
from lisse.estimators.targets import read_audit, read_groups, read_weights, to_label_array
from lisse.limits import MAX_COLUMNS
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.embedding import Embedder, describe_unreadable
from lisse.preprocessing.feature_table import FeatureTable, infer_table
from lisse.preprocessing.inference import sample_distinct
from lisse.preprocessing.labels import TargetFormat
from lisse.preprocessing.parsers import ColumnKind
from lisse.preprocessing.prediction_reader import ColumnReader, PredictionReader, match_columns
from lisse.preprocessing.sources import FrameSource, format_cells
from lisse.selection.queries import RowKernel, select_query_rows
from lisse.validation.evidence import EstimateIssue, Evidence
from lisse.validation.novelty import NOVELTY_THRESHOLD, NoveltyDetector


class RowPredictions(NamedTuple):
    """What an output file shows of each row of an embedded table."""

    table: FeatureTable
    values: Array  # numbers, (rows, 1) class indices or (rows, tags) indicators
    scores: Array  # (rows, 1) confidences or (rows, 2) interval bounds


class Sampling(NamedTuple):
    """What is known of how the rows were collected and labeled. Each array has an entry per row."""

    groups: Array | None = None  # integer codes
    audit: Mask | None = None  # drawn uniformly at random; such a row with no label was skipped
    queried: Mask | None = None  # selected to teach the model, or still waiting in a list to be labeled


UNKNOWN_SAMPLING = Sampling()


class VATEstimator(BaseEstimator):  # type: ignore[misc]
    """`fit` and `predict` turn X into a `FeatureTable`. Files enter at `fit_table` and `predict_table`."""

    # With metadata routing, a splitter's groups stay its own unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    model_: Model
    #: Whether the model was fitted on named columns, which are then matched by name.
    has_column_names_: bool
    #: None unless the model was fitted on a file.
    target_format_: TargetFormat | None
    #: None if there were too few rows, and in a model that was saved without one.
    novelty_detector_: NoveltyDetector | None = None
    _previous_fit: "WarmStart | None" = None

    def __init__(
        self,
        *,
        eps: float | None = None,
        alpha: float = 1.0,
        steps: int | None = None,
        encoder: EncoderSetting = AUTO,
        text_columns: Sequence[Any] | None = None,
        date_order: DateOrder | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
        warm_start: bool = False,
    ) -> None:
        self.eps = eps
        self.alpha = alpha
        self.steps = steps
        self.encoder = encoder
        self.text_columns = text_columns
        self.date_order = date_order
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.preprocessor.input_names)

    @property
    def encoders_(self) -> dict[str | int, str]:
        """For each column of texts or images, by name or else by index, the encoder that reads it."""
        return {self._get_key(c.name): c.encoder.name for c in self.model_.preprocessor.embedded_columns}

    @property
    def dropped_columns_(self) -> dict[str | int, DroppedColumn]:
        """For each column that is not a feature, by name or else by index, the reason."""
        return {self._get_key(name): reason for name, reason in self.model_.preprocessor.dropped.items()}

    def save(self, path: str | os.PathLike[str], metadata: dict[str, Any] | None = None) -> None:
        """Write one file, atomically, for `lisse.load`. `metadata` comes back as `metadata_`."""
        from lisse.estimators.saved.files import save_estimator

        check_is_fitted(self)
        save_estimator(self, Path(path), metadata)

    def fit_table(
        self,
        table: FeatureTable,
        labels: Any,
        sampling: Sampling = UNKNOWN_SAMPLING,
        weights: Array | None = None,
    ) -> RowPredictions:
        """Fit on parsed columns. The result holds the given label in each labeled row."""
        raise NotImplementedError

    def predict_table(self, table: FeatureTable) -> RowPredictions:
        """`table` comes from the reader of `create_reader`."""
        raise NotImplementedError

    def infer_table(self, source: FrameSource, is_labeled: Mask) -> FeatureTable:
        return infer_table(
            source,
            range(len(source.column_names)),
            is_labeled,
            self._frame_conventions,
            kinds=self._get_requested_kinds(source),
            dropped={},
            has_names=source.has_names,
        )

    def create_reader(
        self, chunks: Iterable[ColumnReader], conventions: Conventions, base_directory: Path = Path()
    ) -> PredictionReader:
        return PredictionReader(self.model_.preprocessor, self._embedder, chunks, conventions, base_directory)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _embedder(self) -> Embedder:
        return Embedder(self.encoder, self.device, self.verbose)

    @property
    def _frame_conventions(self) -> Conventions:
        return Conventions(self.date_order, default_decimal_mark=".")

    def _get_key(self, name: str) -> str | int:
        return name if self.has_column_names_ else int(name)

    def _read_arguments(self, X: Any, y: Any, sample_weight: Any) -> tuple[FrameSource, Array, Array | None]:
        self._check_settings()
        source = FrameSource(X)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if len(source.column_names) > MAX_COLUMNS:
            raise InputError(f"X has {len(source.column_names):,} columns; the limit is {MAX_COLUMNS:,}.")
        y = to_label_array(y)
        if len(y) != source.row_count:
            raise InputError(
                f"X has {source.row_count:,} rows, but y has {len(y):,}. Mark unlabeled rows with NaN."
            )
        weights = read_weights(sample_weight, len(y))
        if weights is not None and pd.isna(y[weights > 0]).all():
            raise InputError("No row of y has both a label and a positive sample_weight.")
        return source, y, weights

    def _fit_source(
        self,
        source: FrameSource,
        labels: Any,
        is_labeled: Mask,
        weights: Array | None,
        groups: Any,
        audit: Any,
    ) -> None:
        sampling = Sampling(read_groups(groups, source.row_count), read_audit(audit, source.row_count))
        table = self.fit_table(self.infer_table(source, is_labeled), labels, sampling, weights).table
        self.has_column_names_ = source.is_frame
        if not source.has_names:
            del self.feature_names_in_
        for name, dropped in table.dropped.items():
            if dropped.reason == DropReason.NOT_ENCODED and self.encoder is not None:
                warnings.warn(f"Column {name!r} is left out ({dropped}).", stacklevel=3)
        if table.unreadable:
            warnings.warn(describe_unreadable(table.unreadable), stacklevel=3)

    def _get_requested_kinds(self, source: FrameSource) -> dict[int, ColumnKind]:
        if self.text_columns is None and source.is_content_list:
            sample = sample_distinct(format_cells(cells := source.read_column(0)))
            if not isinstance(cells, list) or are_image_paths(sample):
                return {0: ColumnKind.IMAGE}
            if are_urls_or_paths(sample):
                raise InputError(
                    f"X holds URLs, or paths of files that are no images, such as {sample[0]!r}. "
                    "Neither is read."
                )
            return {0: ColumnKind.TEXT}
        requested = [self.text_columns] if isinstance(self.text_columns, str) else self.text_columns
        names = [] if requested is None else [str(name) for name in requested]
        if unknown := [name for name in names if name not in source.column_names]:
            raise InputError(f"text_columns names {unknown[0]!r}, which is no column of X.")
        return dict.fromkeys(map(source.column_names.index, names), ColumnKind.TEXT)

    def _prepare_table(
        self, table: FeatureTable, targets: Targets, sampling: Sampling
    ) -> tuple[FeatureTable, Targets]:
        """`table` with its embeddings, and `targets` with the groups and the audit rows."""
        table, groups = self._embedder.embed_for_training(table), sampling.groups
        if groups is None and (column := table.group_column):
            groups = None if column.is_function_of(targets.y, targets.is_labeled) else column.codes
        is_audit = np.zeros(table.row_count, bool) if sampling.audit is None else sampling.audit
        return table, replace(targets, groups=groups, is_audit=is_audit & ~table.find_blank_rows())

    def _run_fitting[Result](
        self, fit: Callable[..., Result], table: FeatureTable, task: Task, targets: Targets
    ) -> Result:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        settings = TrainingSettings(self.eps, self.alpha, self.steps, self.device, self.verbose)
        with warnings.catch_warnings():
            # Few labels per class are expected.
            warnings.filterwarnings("ignore", "The number of unique classes")
            return fit(table, task, targets, settings, seed)

    def _fit_model(
        self, table: FeatureTable, task: Task, targets: Targets, class_names: Sequence[str] = ()
    ) -> "FitResult":
        fit: Callable[..., FitResult] = fit_model
        if class_names:
            fit = partial(fit_named_model, name_embeddings=self._embedder.embed_names(table, class_names))
        warm_start = self._previous_fit if self.warm_start else None
        result = self._run_fitting(partial(fit, warm_start=warm_start), table, task, targets)
        self._previous_fit = result.warm_start if self.warm_start else None
        self.__dict__.pop("metadata_", None)
        self.feature_names_in_ = np.array(table.input_names, object)
        self.has_column_names_, self.target_format_ = True, None
        self.model_, self.eps_, self.history_ = result.model, result.eps, result.history
        self.map_ = RowMap.from_split(result.split, result.points)
        return result

    def _get_advice(
        self,
        result: "FitResult",
        targets: Targets,
        sampling: Sampling,
        evidence: Evidence,
        uncertainty: Array,
        novelty: Array,
    ) -> dict[str, Any]:
        """The fields of `trust_` that every task has. The arrays are by row, and 0 where there is a label."""
        split, labeled_indices = result.split, result.split.labeled_indices
        rows = split.rows[: split.teacher_row_count]
        for is_listed in (sampling.audit, sampling.queried):  # such a row already awaits its label
            uncertainty = uncertainty if is_listed is None else uncertainty * ~is_listed
        kernel = RowKernel(result.points[: len(rows)], result.graph.compute_diffusion_map())
        queries = select_query_rows(kernel, uncertainty[rows], targets.is_labeled[rows], candidate_count=800)
        group_count = len(np.unique(split.groups[labeled_indices]))
        # Rows at the top of a sorted file lie close together without being copies.
        has_groups = group_count < len(labeled_indices) and evidence.issue in (
            None,
            EstimateIssue.TOO_FEW_GROUPS,
        )
        return {
            "weights": dict(result.model.ensemble.calibration.weights),
            "label_next": rows[queries],
            "estimate_method": evidence.method,
            "estimate_issue": evidence.issue,
            "estimate_label_count": evidence.group_count,
            "skipped_audit_count": targets.skipped_count,
            "group_count": group_count if has_groups else None,
            "novel_rows": np.flatnonzero(novelty >= NOVELTY_THRESHOLD),
        }

    def _read_table(self, X: Any) -> FeatureTable:
        check_is_fitted(self)
        source = FrameSource(X)
        read_column = partial(_read_matched_column, source, self._match_columns(source))
        reader = self.create_reader([read_column], self._frame_conventions)
        table = reader.read(read_column)
        reader.check_kinds()
        for message in reader.misfit_notes + [describe_unreadable(table.unreadable)] * bool(table.unreadable):
            warnings.warn(message, stacklevel=3)
        return table

    def _match_columns(self, source: FrameSource) -> dict[str, int]:
        preprocessor, count = self.model_.preprocessor, len(source.column_names)
        used_names = list(preprocessor.parsers)
        if self.has_column_names_ and source.is_frame:
            indices = match_columns(used_names, source.column_names)
            if not (missing := [name for name in used_names if name not in indices]):
                return indices
            if source.has_names or not (self.target_format_ and self.target_format_.positional_names):
                raise InputError(f"X lacks columns that the model was fitted on: {missing[:10]}.")
        layouts = [preprocessor.input_names]
        if self.target_format_:  # the columns of the file, or only those that are read
            layouts += [self.target_format_.positional_names or (), used_names]
        for names in layouts:
            if len(names) == count:
                return {name: index for index, name in enumerate(names)}
        raise InputError(
            f"X has {count} features, but {type(self).__name__} is expecting {self.n_features_in_} "
            "features as input."
        )

    def _predict_chunks(self, table: FeatureTable, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Chunks of `rows`, each with its outputs and its novelty."""
        detector = self.novelty_detector_
        for chunk, x, outputs in self.model_.predict_chunks(table, rows):
            yield chunk, outputs, detector.score(x) if detector else np.zeros(len(x))

    def _predict_outputs(self, table: FeatureTable) -> tuple[Array, Array]:
        _, outputs, novelty = zip(*self._predict_chunks(table, np.arange(table.row_count)), strict=True)
        return np.concatenate(outputs), np.concatenate(novelty)

    def _check_settings(self) -> None:
        for name, value in {"eps": 0 if self.eps is None else self.eps, "alpha": self.alpha}.items():
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a finite number, not negative, but is {value!r}.")
        if self.steps is not None and not (isinstance(self.steps, Integral) and self.steps >= 1):
            raise InputError(f"steps must be a whole number, at least 1, or None, but is {self.steps!r}.")


def _read_matched_column(source: FrameSource, indices: dict[str, int], name: str) -> Any:
    return source.read_column(indices[name])
