"""`AnnotationSession`: answers are saved at once, while other threads list rows and refit the model."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import get_args

from lisse.encoders.image_files import make_thumbnail
from lisse.errors import InputError, format_option
from lisse.preprocessing.class_names import parse_class_names
from lisse.preprocessing.task_choice import TaskName
from lisse.selection.annotations.file import set_label
from lisse.selection.audit import compute_audit_size
from lisse.workflow.session.evaluation import Evaluation, evaluate_labels
from lisse.workflow.session.label_format import LabelFormat, is_quantity
from lisse.workflow.session.options import SessionOptions
from lisse.workflow.session.row_queue import RowQueue
from lisse.workflow.session.snapshot import ListedRow, get_file_state, read_snapshot
from lisse.workflow.session.state import Job, SessionState, describe_row, find_suspects
from lisse.workflow.summary import LabelSummary

#: Fits share torch's random state, so they take turns. The other jobs must not wait for them.
MODEL_JOBS, ROW_JOBS = (Job.WRITE, Job.SELECT, Job.EVALUATE), (Job.RELOAD, Job.DRAW)
_QUERY_COUNT, _MAX_QUERY_COUNT, _RESERVE_COUNT, _MIN_PENDING_COUNT = 20, 500, 10, 5
_PREFETCH_COUNT, _IMAGE_SIZE = 12, 768
_POLL_INTERVAL_SECONDS = 1  # for changes by other processes

_logger = logging.getLogger(__name__)


class AnnotationSession:
    """Any thread may call any method. Rows are named by the `key` that `get_state` gives them.

    The constructor lists the first rows, and raises InputError if the input cannot be labeled.

    Args:
        verbose: show the progress of the first selection on standard error.
    """

    def __init__(self, options: SessionOptions, *, verbose: bool = False) -> None:
        options.check_paths()
        snapshot = read_snapshot(options)
        self._options, self._is_task_fixed = options, options.task is not None
        self._classes = parse_class_names(options.classes)
        self._queue = RowQueue(options, snapshot)
        self._format = self._create_format(snapshot.task)
        self._changed = threading.Condition()  # also the lock of all attributes
        self._active_jobs: set[Job] = set()
        self._failures: dict[Job, tuple[object, str]] = {}  # the value of `_get_file_states`, and the message
        self._evaluation: Evaluation | None = None
        self._evaluated_revision: object = None
        self._query_count, self._has_queries = _QUERY_COUNT, True
        self._is_write_requested = self._is_stopped = False
        self.output_summary: LabelSummary | None = None
        if self._is_due(Job.SELECT) or not snapshot.rows:
            self._select_queries(verbose=verbose)
            self._reload_rows()
        # Inferred from the first few labels, the task could change with each one.
        self._options = replace(options, task=snapshot.task)
        if self._classes and not self._queue.count_labels():
            self.run_due_jobs([Job.EVALUATE])  # it trains no network, and gives the first row its suggestion

    def get_state(self) -> SessionState:
        with self._changed:
            errors = {job: message for job, (_, message) in self._failures.items()}
            try:
                self._queue.read_annotations()
            except (InputError, OSError) as error:
                errors[Job.RELOAD] = str(error)
            queue, snapshot, evaluation = self._queue, self._queue.snapshot, self._evaluation
            self._format.set_labels(label_counts := queue.count_labels())
            pending_keys, skipped_keys = queue.list_pending_keys(), queue.list_skipped_keys()
            return SessionState(
                input_name=self._options.path.absolute().name,
                annotations_name=self._options.annotations_path.name,
                target_name=snapshot.target_name,
                row_noun=snapshot.row_noun,
                task=self._format.task,
                is_task_fixed=self._is_task_fixed,
                name_counts=self._format.name_counts,
                rows=[
                    describe_row(k, queue, self._format, evaluation) for k in pending_keys[:_PREFETCH_COUNT]
                ],
                is_exhausted=not snapshot.unlisted_count,
                row_count=snapshot.row_count,
                labeled_count=label_counts.total(),
                labeled_audit_count=sum(map(queue.is_audit, filter(queue.get_label, snapshot.rows))),
                skipped_count=len(skipped_keys),
                skipped_audit_count=sum(map(queue.is_audit, skipped_keys)),
                summary=evaluation.summary if evaluation else None,
                suspects=list(find_suspects(queue, self._format, evaluation)) if evaluation else [],
                output_summary=self.output_summary,
                active_jobs=frozenset(
                    self._active_jobs | ({Job.WRITE} if self._is_write_requested else set())
                ),
                errors=errors,
                notes=snapshot.notes,
            )

    def save_label(self, key: str, values: Sequence[str], expected: str = "") -> str:
        """Returns the label, which is on disk by then.

        Args:
            values: a class, a number, or any number of tags.
            expected: the label that the person saw. Raises LabelConflictError if the row has another.
        """
        with self._changed:
            self._format.set_labels(self._queue.count_labels())
            label = self._format.format_label(values)
        self.replace_label(key, label, expected)
        return label

    def replace_label(self, key: str, label: str, expected: str) -> None:
        """Write `label` as it is, to undo `save_label`. An empty one puts the row back into the queue."""
        path, row_id = self._options.annotations_path, self._get_row(key).row_id
        # Not under the lock, as another process may make this wait.
        set_label(path, row_id, label, expected=expected, encoding=self._options.encoding)
        with self._changed:
            self._queue.read_annotations(force=True)
            self._format.set_labels(self._queue.count_labels())
            self._changed.notify_all()

    def set_skipped(self, key: str, is_skipped: bool) -> None:
        """A skipped row keeps its empty label, so the next session asks it again."""
        with self._changed:
            self._get_row(key)
            self._queue.set_skipped(key, is_skipped)
            self._changed.notify_all()

    def clear_skipped(self) -> None:
        with self._changed:
            self._queue.clear_skipped()

    def set_task(self, task: TaskName) -> None:
        with self._changed:
            if task not in get_args(TaskName):
                raise InputError(f"task must be one of {get_args(TaskName)}, got {task!r}")
            if self._is_task_fixed:
                raise InputError(f"{format_option('task', self._options.task)} has fixed the task")
            for label in self._queue.count_labels() if task == "regress" else ():
                if not is_quantity(label):
                    raise InputError(f"the label {label[:40]!r} is not a number")
            self._format, self._evaluation = self._create_format(task), None
            classes = None if task == "regress" else self._classes
            self._options, self._evaluated_revision = replace(self._options, task=task, classes=classes), None
            self._changed.notify_all()

    def read_image(self, key: str, cell_index: int) -> bytes:
        """A JPEG. A file's own bytes are never returned, so a cell cannot disclose one that is no image."""
        cells = self._get_row(key).cells
        path = cells[cell_index].image_path if 0 <= cell_index < len(cells) else None
        if path is None:
            raise InputError(f"cell {cell_index} of this row holds no image")
        return make_thumbnail(str(path), _IMAGE_SIZE)

    def request_output(self) -> None:
        """The labeled file is written as `Job.WRITE`, which sets `output_summary` or an error."""
        with self._changed:
            self._is_write_requested = True
            self._failures.pop(Job.WRITE, None)
            self._changed.notify_all()

    def run(self) -> None:
        """Run jobs until `stop`. Fits use the calling thread, so in the main one Ctrl+C interrupts them."""
        thread = threading.Thread(target=copy_context().run, args=(self._loop, ROW_JOBS), daemon=True)
        thread.start()
        try:
            self._loop(MODEL_JOBS)
        finally:
            self.stop()
            thread.join()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def run_due_jobs(self, jobs: Sequence[Job]) -> None:
        """Each at most once, so that none starves another. A failure is kept for `get_state`."""
        for job in jobs:
            with self._changed:
                if not self._can_start(job):
                    continue
                file_states = self._get_file_states()
                self._active_jobs.add(job)
            message = _capture_failure(self._get_action(job))
            with self._changed:
                self._active_jobs.discard(job)
                self._failures.pop(job, None)
                if message is not None:
                    self._failures[job] = file_states, message
                self._changed.notify_all()

    def _loop(self, jobs: Sequence[Job]) -> None:
        while not self._is_stopped:
            self.run_due_jobs(jobs)
            with self._changed:
                if not (self._is_stopped or any(map(self._can_start, jobs))):
                    self._changed.wait(_POLL_INTERVAL_SECONDS)

    def _can_start(self, job: Job) -> bool:
        """A job that failed is tried again once a file has changed."""
        if self._is_stopped:
            return False
        try:
            self._queue.read_annotations()
            if self._is_due(job):
                return job not in self._failures or self._failures[job][0] != self._get_file_states()
        except (InputError, OSError):  # `get_state` reports it
            return job == Job.WRITE and self._is_write_requested
        if job != Job.WRITE:
            self._failures.pop(job, None)
        return False

    def _is_due(self, job: Job) -> bool:
        queue = self._queue
        match job:
            case Job.RELOAD:
                return queue.is_stale
            case Job.WRITE:
                return self._is_write_requested
            case Job.EVALUATE:
                return self._get_revision() != self._evaluated_revision
        if queue.is_stale or not queue.snapshot.unlisted_count:
            return False
        pending_count = len(queue.list_pending_keys())
        if job == Job.SELECT:
            return self._has_queries and pending_count < self._query_count - _MIN_PENDING_COUNT
        return pending_count < _MIN_PENDING_COUNT

    def _get_action(self, job: Job) -> Callable[[], None]:
        return {
            Job.RELOAD: self._reload_rows,
            Job.DRAW: self._draw_audit_rows,
            Job.WRITE: self._write_output,
            Job.SELECT: self._select_queries,
            Job.EVALUATE: self._evaluate,
        }[job]

    def _reload_rows(self) -> None:
        snapshot = read_snapshot(self._options)
        with self._changed:
            self._has_queries |= snapshot.input_state != self._queue.snapshot.input_state
            self._queue.read_annotations()
            self._queue.set_snapshot(snapshot)

    def _draw_audit_rows(self) -> None:
        with self._changed:
            # The person outpaces the fits, so later selections start earlier and list more rows.
            if not self._active_jobs.isdisjoint(MODEL_JOBS):
                self._query_count = min(self._query_count + _RESERVE_COUNT, _MAX_QUERY_COUNT)
        self._options.select_rows(0, _RESERVE_COUNT)

    def _select_queries(self, *, verbose: bool = False) -> None:
        with self._changed:
            count, snapshot = self._query_count, self._queue.snapshot
            audit_count = sum(map(self._queue.is_audit, snapshot.rows))
        # The rows that filled the queue during slow fits count toward the audit's fraction.
        has_surplus = audit_count >= compute_audit_size(len(snapshot.rows) - audit_count + count)
        summary = self._options.select_rows(
            count, snapshot.owed_count if has_surplus else None, verbose=verbose
        )
        self._has_queries = bool(summary.query_rows)

    def _evaluate(self) -> None:
        with self._changed:
            options, revision = self._options, self._get_revision()
        evaluation = evaluate_labels(options, self._evaluation)
        with self._changed:
            if options is self._options:  # otherwise the task has changed
                self._evaluation, self._evaluated_revision = evaluation, revision

    def _write_output(self) -> None:
        with self._changed:
            self._is_write_requested = False
        self.output_summary = self._options.write_output()

    def _get_revision(self) -> object:
        """It changes with everything that a fit depends on."""
        return self._queue.label_revision, get_file_state(self._options.path), self._options.task

    def _get_file_states(self) -> object:
        return self._get_revision(), self._queue.annotations_state

    def _get_row(self, key: str) -> ListedRow:
        if (row := self._queue.snapshot.rows.get(key)) is None:
            raise InputError(f"{self._options.annotations_path} does not list this row any more")
        return row

    def _create_format(self, task: TaskName) -> LabelFormat:
        marker, decimal_mark = self._options.unlabeled or "", self._queue.snapshot.decimal_mark
        label_format = LabelFormat(task, self._classes, marker, decimal_mark)
        label_format.set_labels(self._queue.count_labels())
        return label_format


def _capture_failure(action: Callable[[], None]) -> str | None:
    """The message if `action` fails. Labeling goes on, as it needs no model."""
    try:
        action()
    except (InputError, OSError) as error:
        return str(error)
    except Exception as error:
        _logger.exception("A background job failed.")
        return f"internal error: {type(error).__name__}: {error}"
    return None
