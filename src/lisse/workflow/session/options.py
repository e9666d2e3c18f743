"""The options of an annotation session, and the workflow calls that take them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lisse.cells.dates import DateOrder
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.io.paths import check_output_paths
from lisse.io.registry import resolve_output_path
from lisse.preprocessing.task_choice import TaskName
from lisse.selection.annotations.paths import check_not_annotations, resolve_annotations_path
from lisse.workflow.labeling import label_file
from lisse.workflow.options import ClassNames, FileOptions, parse_encoder_setting, report_errors_for
from lisse.workflow.selecting import select_file
from lisse.workflow.summary import LabelSummary, SelectSummary
from lisse.workflow.training_file import LabelOptions, TrainingReader, open_training_reader

_SHARED_NAMES = (
    *("path", "target", "task", "classes", "annotations", "group", "encoder", "text", "unlabeled"),
    *("sheet", "encoding", "date_order", "decimal_mark", "seed"),
)


@dataclass(frozen=True)
class SessionOptions:
    """The fields are arguments of `label_file`."""

    path: Path
    target: str | None = None
    output: Path | None = None
    overwrite: bool = False
    task: TaskName | None = None
    classes: ClassNames | None = None
    annotations: Path | None = None
    group: str | None = None
    encoder: EncoderSetting = AUTO
    text: Sequence[str] = ()
    unlabeled: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: str | None = None
    seed: int = 0

    @cached_property
    def annotations_path(self) -> Path:
        with report_errors_for(self.path):
            return resolve_annotations_path(self.path, self.annotations)

    @cached_property
    def output_path(self) -> Path:
        with report_errors_for(self.path):
            return resolve_output_path(self.path, self.output)

    def check_paths(self) -> None:
        """Raise InputError before any row is labeled if a file cannot be written."""
        check_not_annotations([self.output_path], self.annotations_path)
        check_output_paths([self.annotations_path, self.output_path], [self.path])

    @contextmanager
    def open_reader(self) -> Iterator[TrainingReader]:
        encoder = parse_encoder_setting(self.encoder)
        options = LabelOptions.from_arguments(
            self.target,
            self.task,
            self.text,
            self.unlabeled,
            self.annotations,
            self.group,
            encoder,
            self.classes,
        )
        conventions = self.sheet, self.encoding, self.date_order, self.decimal_mark
        file_options = FileOptions(self.path, self.output_path, self.overwrite, *conventions)
        with (
            report_errors_for(self.path),
            open_training_reader(file_options, options, salt=self.seed) as reader,
        ):
            yield reader

    def select_rows(self, count: int, audit: int | None = None, *, verbose: bool = False) -> SelectSummary:
        shared = {name: getattr(self, name) for name in _SHARED_NAMES}
        return select_file(count=count, audit=audit, verbose=verbose, **shared)

    def write_output(self) -> LabelSummary:
        shared = {name: getattr(self, name) for name in _SHARED_NAMES}
        return label_file(output=self.output, overwrite=self.overwrite, **shared)
