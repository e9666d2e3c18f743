"""What a session shows at one moment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from lisse.cells.text import format_value
from lisse.preprocessing.task_choice import TaskName
from lisse.selection.annotations.merging import are_equal_labels
from lisse.workflow.session.evaluation import Evaluation, Suggestion
from lisse.workflow.session.label_format import LabelFormat
from lisse.workflow.session.row_queue import RowQueue
from lisse.workflow.session.snapshot import Cell
from lisse.workflow.summary import LabelSummary


class Job(StrEnum):
    RELOAD = auto()  # read the listed rows from the input
    DRAW = auto()  # list audit rows, which takes no fit, while the queries are late
    WRITE = auto()
    SELECT = auto()
    EVALUATE = auto()


class RowState(NamedTuple):
    key: str
    row_number: int
    is_audit: bool
    cells: list[Cell]
    label: str
    names: list[str]  # the class or the tags of `label`
    suggestion: Suggestion | None  # never for an audit row
    suggested_names: list[str]


class Suspect(NamedTuple):
    row_number: int
    given: str
    suggested: str
    row: RowState | None  # None if the label can only be corrected in the file that holds it


@dataclass(frozen=True, kw_only=True)
class SessionState:
    input_name: str
    annotations_name: str
    target_name: str
    row_noun: str
    task: TaskName
    is_task_fixed: bool
    name_counts: Mapping[str, int]
    rows: list[RowState]  # the next ones to ask
    is_exhausted: bool  # no further row will be listed
    row_count: int
    labeled_count: int
    labeled_audit_count: int
    skipped_count: int
    skipped_audit_count: int
    summary: LabelSummary | None  # of the latest fit; it may have fewer labels than there are now
    suspects: list[Suspect]
    output_summary: LabelSummary | None  # of the labeled file, once it is written
    active_jobs: frozenset[Job]
    errors: Mapping[Job, str]
    notes: list[str]


def describe_row(
    key: str, queue: RowQueue, label_format: LabelFormat, evaluation: Evaluation | None
) -> RowState:
    row, is_audit, label = queue.snapshot.rows[key], queue.is_audit(key), queue.get_label(key)
    # A person who sees a suggestion tends to agree with it, which would inflate the estimate.
    suggestion = evaluation.get_suggestion(row) if evaluation and not is_audit else None
    names = label_format.split_label(label)
    suggested_names = label_format.split_label(suggestion.label if suggestion else "")
    return RowState(key, row.row_number, is_audit, row.cells, label, names, suggestion, suggested_names)


def find_suspects(queue: RowQueue, label_format: LabelFormat, evaluation: Evaluation) -> Iterator[Suspect]:
    """Without audit rows: reviewing only those on which the model disagrees would inflate the estimate."""
    keys = {row.row_number: key for key, row in queue.snapshot.rows.items()}
    for entry in evaluation.summary.suspect_labels:
        given, suggested = format_value(entry["given"]), format_value(entry["suggested"])
        if entry["row"] in evaluation.audit_row_numbers:
            continue
        if (key := keys.get(entry["row"])) is None:
            yield Suspect(entry["row"], given, suggested, None)
        elif evaluation.has_row(queue.snapshot.rows[key]):
            row = describe_row(key, queue, label_format, evaluation)
            if row.label and are_equal_labels(row.label, given):  # otherwise it was corrected since the fit
                yield Suspect(entry["row"], given, suggested, row)
