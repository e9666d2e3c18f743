"""A file and its annotations as features and labels, ready for an estimator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.text import normalize_class, normalize_name
from lisse.encoders.selection import EncoderSetting
from lisse.errors import SELECT_COMMAND, InputError, format_option, format_rows
from lisse.io.image_directory import PATH_COLUMN, ImageDirectory
from lisse.io.output import Output
from lisse.io.table_file import TableFile
from lisse.preprocessing.class_names import NoTextError, parse_class_names
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.feature_table import FeatureTable, infer_table
from lisse.preprocessing.label_cells import (
    CLASS_PARSER,
    FileLabels,
    LabelColumn,
    check_no_comments,
    clear_marker,
    infer_unlabeled_marker,
    read_classes,
    read_named_classes,
    read_numbers,
    read_tags,
)
from lisse.preprocessing.labels import TargetFormat
from lisse.preprocessing.parsers import ColumnKind
from lisse.preprocessing.sources import FileSource, spool_file
from lisse.preprocessing.task_choice import TaskChoice, TaskName, choose_task
from lisse.selection.annotations.file import AnnotationsFile
from lisse.selection.annotations.identities import name_content_columns
from lisse.selection.annotations.matching import MatchedAnnotations, match_annotations
from lisse.selection.annotations.merging import MergedLabels, merge_labels
from lisse.selection.annotations.paths import resolve_annotations_path
from lisse.workflow.annotation_notes import describe_annotations, describe_other_target
from lisse.workflow.edits.detection import find_edits
from lisse.workflow.options import ClassNames, FileOptions, PathLike
from lisse.workflow.outputs import get_tag_format, plan_output
from lisse.workflow.previous_output import (
    CLASS_SUFFIXES,
    NUMBER_SUFFIXES,
    choose_columns,
    find_previous_output,
    find_suffixed_columns,
)
from lisse.workflow.target_column import LABEL_NAMES, NO_LABELS_HINT, choose_target, find_column


@dataclass(frozen=True)
class LabelOptions:
    target: str | None = None
    task: TaskName | None = None
    text_columns: Sequence[str] = ()
    unlabeled_marker: str | None = None
    annotations: Path | None = None  # by default beside the file, if there are any
    group: str | None = None
    class_names: Sequence[str] = ()
    has_acceptance: bool = False  # the output gets a column for it

    @classmethod
    def from_arguments(
        cls,
        target: str | int | None,
        task: TaskName | None,
        text: str | Sequence[str],
        unlabeled: str | int | None,
        annotations: PathLike | None,
        group: str | int | None,
        encoder: EncoderSetting,
        classes: ClassNames | None,
    ) -> Self:
        """The arguments are those of `label_file`. Raises InputError for an invalid one."""
        text_columns = [text] if isinstance(text, str) else list(text)
        if task not in (None, *get_args(TaskName)):
            raise InputError(f"task must be one of {get_args(TaskName)} or None, got {task!r}.")
        if encoder is None and text_columns:
            raise InputError(f"{format_option('text')} needs an encoder, but encoding is turned off")
        target, unlabeled, group = (
            None if value is None else str(value) for value in (target, unlabeled, group)
        )
        annotations_path = None if annotations is None else Path(annotations)
        return cls(target, task, text_columns, unlabeled, annotations_path, group, parse_class_names(classes))


@dataclass(frozen=True)
class TrainingFile:
    file: TableFile
    row_numbers: Array
    table: FeatureTable
    labels: FileLabels
    label_values: Any  # the parsed label column
    task: TaskChoice
    target: TargetFormat
    output: Output  # with no rows yet
    notes: list[str]
    audit: Mask | None = None  # the audit sample, with its unlabeled rows; None until one has a label
    queried: Mask | None = None  # corrected predictions, and the other rows of the annotations file
    groups: Array | None = None  # an integer code per row


def read_training_file(file_options: FileOptions, options: LabelOptions) -> TrainingFile:
    """Raises InputError if the file cannot be learned from."""
    with open_training_reader(file_options, options) as reader:
        return reader.read_training_file()


@contextmanager
def open_training_reader(
    file_options: FileOptions, options: LabelOptions, *, salt: int | None = None
) -> Iterator["TrainingReader"]:
    """With a `salt`, rows are about to be drawn, so the file needs neither labels nor annotations."""
    annotations_path = resolve_annotations_path(file_options.path, options.annotations)
    if options.annotations and salt is None and not annotations_path.exists():
        raise InputError(
            f"the annotations file {annotations_path} does not exist; {SELECT_COMMAND} writes it"
        )
    annotations = AnnotationsFile(annotations_path, file_options.encoding)
    uses_annotations = salt is not None or bool(annotations.annotations)
    names = [options.target or "", *(scheme.target_name for scheme in annotations.schemes)]
    names = [name for name in names if name.strip() and not name.strip().isdecimal()]
    file, conventions = file_options.open(LABEL_NAMES | set(map(normalize_name, names)))
    if isinstance(file, ImageDirectory):
        file.check_classes(has_other_labels=uses_annotations)
        if uses_annotations and names:
            file.header = [PATH_COLUMN, names[0]]
    if file.column_count < 2 and not (uses_annotations or options.class_names):
        raise InputError(
            "found a single column, but labels and features are needed; split columns by commas, "
            f"semicolons, tabs or bars. {NO_LABELS_HINT}"
        )
    with spool_file(file) as source:
        yield TrainingReader(
            source, conventions, file_options, options, annotations if uses_annotations else None, salt
        )


class TrainingReader:
    """Finds the target and the task, and gathers the labels from the file, its edits and its annotations."""

    def __init__(
        self,
        source: FileSource,
        conventions: Conventions,
        file_options: FileOptions,
        options: LabelOptions,
        annotations: AnnotationsFile | None,
        salt: int | None,
    ) -> None:
        self.source, self._file, self._conventions = source, source.file, conventions
        self._file_options, self._options = file_options, options
        self.notes: list[str] = []
        annotations = self._find_target(annotations, is_selecting=salt is not None)
        self._group_index = self._find_group_column()
        self.matched = self._match_annotations(annotations, salt or 0) if annotations else None

        index, marker = self._target_index, options.unlabeled_marker
        cells = [""] * source.row_count if index is None else source.read_column(index)
        if marker is None and (marker := infer_unlabeled_marker(self._to_column(cells))):
            self.notes.append(
                f"Read {marker} as unlabeled, as {self.target_name!r} has no empty cell; "
                f"{format_option('unlabeled', '')} makes it a label."
            )
        self._marker = marker or ""
        self._read_label_column(self._to_column(clear_marker(cells, self._marker)))
        if options.class_names and self.task.name == "regress":
            raise InputError(
                f"{format_option('classes')} names classes, but {self.target_name!r} is read as numbers; "
                f"{format_option('task', 'classify')} overrides that"
            )

    def read_training_file(self) -> TrainingFile:
        source, file, name, merged = self.source, self._file, self.target_name, self.merged
        self._check_class_names()
        if self.matched and not (self.column.counts or self._uses_class_names):
            raise InputError(
                f"there are no labels yet; fill in the column 'label' of {self.matched.file.path}"
            )
        labels = self.read_labels(self.column)
        table = self.table if self._uses_class_names else self.read_features(labels.is_labeled)

        positional_names = (
            source.column_names[: file.column_count - len(self._previous)] if file.header is None else None
        )
        target = TargetFormat(
            name, labels.class_names, labels.parser, labels.decimals, positional_names, self._marker
        )
        output = plan_output(
            file,
            target,
            self._target_index,
            self._output_columns,
            self._edits,
            overwrite=self._file_options.overwrite,
            tags=get_tag_format(labels.labels),
            example_row_numbers=self._find_examples(labels),
            annotated_row_numbers=source.row_numbers[merged.is_annotated].tolist() if merged else (),
        )
        if self.matched and merged:
            self.notes += describe_annotations(self.matched, merged)
        # A person corrects only wrong predictions, so those labels are no random sample either.
        is_queried = np.isin(source.row_numbers, list(self._edits.corrections))
        is_queried |= (merged.is_queried | merged.audit.is_pending) if merged else False
        return TrainingFile(
            file,
            source.row_numbers,
            table,
            labels,
            labels.parser.parse(self.column.cells).values,
            self.task,
            target,
            output,
            [*self.notes, *file.notes, *labels.notes, *table.notes],
            audit=merged.audit.is_sampled if merged and merged.audit.is_sampled.any() else None,
            queried=is_queried if is_queried.any() else None,
            groups=self.read_groups(),
        )

    @cached_property
    def table(self) -> FeatureTable:
        return self.read_features(self.column.is_labeled)

    def can_fit(self, column: LabelColumn) -> bool:
        """Whether the labels in `column` and the class names give two different targets."""
        names = self._options.class_names if self._uses_class_names else ()
        return len(set(map(normalize_class, [*column.counts, *names]))) > 1

    def read_labels(self, column: LabelColumn) -> FileLabels:
        if self.task.name == "regress":
            return read_numbers(column, self._conventions)
        if not (self._options.task or self._has_class_directories):
            check_no_comments(column, has_tags=self.task.name == "multilabel")
        if self._uses_class_names:
            return read_named_classes(column, self._options.class_names)
        return read_tags(column) if self.task.name == "multilabel" else read_classes(column)

    def read_features(self, is_labeled: Mask) -> FeatureTable:
        source, file = self.source, self._file
        kinds = {find_column(source, name): ColumnKind.TEXT for name in self._options.text_columns}
        if self._target_index in kinds:
            raise InputError(f"{format_option('text')} names {self.target_name!r}, which holds the labels")
        if isinstance(file, ImageDirectory):
            kinds = {0: ColumnKind.IMAGE}
        reasons = dict.fromkeys(file.index_columns, DropReason.ROW_ID)
        reasons |= dict.fromkeys(self._previous, DropReason.PREVIOUS_OUTPUT)
        if self._group_index is not None:
            reasons[self._group_index] = DropReason.GROUP
        indices = [index for index in range(file.column_count) if index != self._target_index]
        return infer_table(
            source,
            [index for index in indices if index not in reasons],
            is_labeled,
            self._conventions,
            kinds=kinds,
            dropped={source.column_names[i]: DroppedColumn(reasons[i]) for i in indices if i in reasons},
            base_directory=file.base_directory,
        )

    def read_groups(self) -> Array | None:
        """A row with an empty cell is a group of its own."""
        if self._group_index is None:
            return None
        values = CLASS_PARSER.parse(self.source.read_column(self._group_index)).values
        codes: Array = values.codes.astype(np.intp)
        is_missing = codes < 0
        codes[is_missing] = len(values.categories) + np.arange(is_missing.sum())
        return codes

    def _check_class_names(self) -> None:
        """For names that the model does not use: an error if it has nothing else, and otherwise a note."""
        if not self._options.class_names or self._uses_class_names:
            return
        has_tags = self.task.name == "multilabel"
        if not (self.column.counts or has_tags):
            raise NoTextError
        cause = "the labels are tags" if has_tags else "no column is free text"
        self.notes.append(f"The model does not learn from {format_option('classes')}, as {cause}.")

    @property
    def _uses_class_names(self) -> bool:
        return (
            bool(self._options.class_names)
            and self.task.name == "classify"
            and any(column.parser.kind == ColumnKind.TEXT for column in self.table.columns.values())
        )

    @property
    def _has_class_directories(self) -> bool:
        return isinstance(self._file, ImageDirectory) and any(self._file.labels)

    def _find_target(
        self, annotations: AnnotationsFile | None, *, is_selecting: bool
    ) -> AnnotationsFile | None:
        """Returns `annotations`, unless they label another target."""
        scheme = next(iter(annotations.schemes), None) if annotations else None
        previous = find_previous_output(self.source, scheme)
        default = self.source.column_names[-1] if isinstance(self._file, ImageDirectory) else None
        requested = self._options.target or default
        may_be_absent = bool(annotations or self._options.class_names)
        target = choose_target(
            self.source,
            previous,
            requested,
            scheme and scheme.target_name,
            may_be_absent=may_be_absent,
            class_names=self._options.class_names,
        )
        self.target_name, self._target_index = target.name, target.column_index
        self.notes += filter(None, [target.note])
        key = normalize_name(target.name)
        self._previous = {
            i: c for i, c in previous.items() if c.target_index is not None or c.target_name == key
        }
        if annotations and (cause := describe_other_target(annotations, self.source.column_names, target)):
            if is_selecting or self._options.annotations or target.column_index is None:
                raise InputError(f"{cause}; give {format_option('annotations')} another file for this target")
            self.notes.append(f"{cause}, so it is not used.")
            return None
        return annotations

    def _find_group_column(self) -> int | None:
        if self._options.group is None:
            return None
        if (index := find_column(self.source, self._options.group)) == self._target_index:
            raise InputError(f"{format_option('group')} names {self.target_name!r}, which holds the labels")
        return index

    def _match_annotations(self, annotations: AnnotationsFile, salt: int) -> MatchedAnnotations:
        columns = name_content_columns(self.source.column_names, {self._target_index, *self._previous})
        if not columns:
            raise InputError(
                f"the file has no column to learn from besides the labels in {self.target_name!r}"
            )
        matched = match_annotations(
            annotations, self.source, columns, self._conventions, target_name=self.target_name, salt=salt
        )
        self.notes += matched.notes
        return matched

    def _read_label_column(self, own_column: LabelColumn) -> None:
        """The task decides which columns are an earlier output, whose corrections are further labels."""
        name, index, options = self.target_name, self._target_index, self._options
        used_suffixes = find_suffixed_columns(self.source.column_names, name)
        used_suffixes |= {c.suffix: i for i, c in self._previous.items() if c.target_index == index}
        column, _ = self._merge_annotations(own_column, has_numbers=None)
        self.task = self._choose_task(column)
        if not (column.counts or options.task) and used_suffixes.keys() >= set(NUMBER_SUFFIXES):
            self.task = TaskChoice("regress", "the earlier predictions are numbers")
        has_numbers = self.task.name == "regress"
        self._output_columns = choose_columns(
            used_suffixes,
            NUMBER_SUFFIXES if has_numbers else CLASS_SUFFIXES,
            has_acceptance=options.has_acceptance,
        )
        self._edits = find_edits(
            self._file,
            name,
            index,
            self._output_columns,
            self._conventions,
            self._marker,
            has_annotations=bool(self.matched and self.matched.matches),
        )
        if self._edits.corrections:
            cells = self._edits.merge_corrections(own_column.cells, self.source.row_numbers.tolist())
            own_column = self._to_column(cells)
        self.column, self.merged = self._merge_annotations(own_column, has_numbers=has_numbers)
        if not (column.counts or has_numbers) and (task := self._choose_task(self.column)).name != "regress":
            self.task = task  # all labels are corrections, and only they show whether they are tags

    def _merge_annotations(
        self, column: LabelColumn, *, has_numbers: bool | None
    ) -> tuple[LabelColumn, MergedLabels | None]:
        if self.matched is None:
            return column, None
        merged = merge_labels(
            column,
            self.matched,
            self._marker,
            has_numbers=has_numbers,
            stated_mark=self._file_options.decimal_mark,
        )
        return merged.column, merged

    def _find_examples(self, labels: FileLabels) -> dict[str, int]:
        """For each class that the file itself spells, the number of a row that does."""
        cells, indices = self.column.cells, labels.example_indices
        if self.merged and indices:
            own_indices = np.flatnonzero(labels.is_labeled & ~self.merged.is_annotated)[::-1].tolist()
            first_indices = {cells[index]: index for index in own_indices}
            indices = {
                name: first_indices[cells[i]] for name, i in indices.items() if cells[i] in first_indices
            }
        return {name: int(self.source.row_numbers[index]) for name, index in indices.items()}

    def _to_column(self, cells: Sequence[str]) -> LabelColumn:
        row_noun, row_numbers = self._file.row_noun, self.source.row_numbers
        return LabelColumn(
            self.target_name, cells, lambda rows: format_rows(row_noun, row_numbers[rows].tolist())
        )

    def _choose_task(self, column: LabelColumn) -> TaskChoice:
        if self._options.task:
            return TaskChoice(
                self._options.task, f"of {format_option('task', self._options.task)}", is_overridable=False
            )
        if self._has_class_directories:
            return TaskChoice("classify", "the subdirectories name the classes", is_overridable=False)
        if self._options.class_names and not column.counts:
            return TaskChoice("classify", f"of {format_option('classes')}", is_overridable=False)
        return choose_task(
            column, lambda: self.read_features(column.is_labeled), self._conventions.decimal_mark
        )
