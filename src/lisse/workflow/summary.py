"""What `select_file`, `label_file` and `predict_file` return, with the keys that the commands print."""

__lazy_modules__ = ["lisse.report.page", "lisse.report.text"]

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NotRequired, TypedDict

from lisse.preprocessing.task_choice import TaskName
from lisse.report.page import render_fragment
from lisse.report.selection import format_select_summary
from lisse.report.text import format_label_summary, format_predict_summary
from lisse.validation.trust import Verdict

_NOT_A_KEY = {"tasks": ()}
_FOR_CLASSES, _FOR_NUMBERS = {"tasks": ("classify", "multilabel")}, {"tasks": ("regress",)}


class Interval(TypedDict):
    """A value and its 90% interval."""

    value: float
    low: float
    high: float


class ClassSummary(TypedDict):
    name: str
    labeled: int
    predicted: int
    recall: float | None
    recall_interval: Interval | None
    precision: float | None
    precision_interval: Interval | None


class Confusion(TypedDict):
    actual: str
    predicted: str
    count: int  # among the labels that the estimate rests on
    fraction: float  # estimated, of all predictions


class CurvePoint(TypedDict):
    """The most confident `fraction` of the predictions."""

    fraction: float
    min_confidence: float
    accuracy: Interval


class AcceptanceSummary(TypedDict):
    min_accuracy: float
    accepted: int
    min_confidence: float | None  # of an accepted prediction
    audit_rows: int  # that the guarantee rests on
    #: If none is accepted, about how many more to label. None if the model is too inaccurate for any to do.
    more_audit_rows: int | None


class UnreadableImage(TypedDict):
    file: str
    reason: str


class RowReference(TypedDict):
    row: int
    text: NotRequired[str]
    image: NotRequired[str]


class QueryRow(RowReference):
    predicted: str | float
    confidence: NotRequired[float]
    low: NotRequired[float | None]
    high: NotRequired[float | None]


class SuspectLabel(RowReference):
    given: str | float
    suggested: str | float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Summary(Mapping[str, Any]):
    """Each key is also an attribute. `dict(summary)` is plain data."""

    def __iter__(self) -> Iterator[str]:
        task = getattr(self, "task", None)
        return (key.name for key in fields(self) if task in key.metadata.get("tasks", (task,)))

    def __getitem__(self, key: str) -> Any:
        if key not in list(iter(self)):
            raise KeyError(key)
        return getattr(self, key)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SelectSummary(Summary):
    """docs/annotations.md describes the keys."""

    input: str
    annotations: str
    target: str
    seed: int
    rows: int
    labeled: int
    row_means: str
    audit_rows: list[int]
    query_rows: list[int]
    to_label: int
    prediction_change: float | None
    labels_saturated: bool
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join(format_select_summary(self))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictSummary(Summary):
    """docs/labeling.md describes the keys."""

    input: str
    output: str
    target: str
    task: TaskName
    rows: int
    labeled: int
    predicted: int
    unreadable: list[UnreadableImage]
    added_columns: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join([*format_predict_summary(self), f"Wrote {self.output}"])

    def _repr_html_(self) -> str:
        return render_fragment(self, format_predict_summary(self))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LabelSummary(PredictSummary):
    """docs/labeling.md describes the keys. An attribute that does not apply to the task is None."""

    task_reason: str
    seed: int
    estimated_accuracy: Interval | None = field(default=None, metadata=_FOR_CLASSES)
    majority_accuracy: float | None = field(default=None, metadata=_FOR_CLASSES)
    estimated_wrong_rows: Interval | None = field(default=None, metadata=_FOR_CLASSES)
    supervised_accuracy: float | None = field(default=None, metadata=_FOR_CLASSES)
    mean_confidence: float | None = field(default=None, metadata=_FOR_CLASSES)
    classes: list[ClassSummary] | None = field(default=None, metadata=_FOR_CLASSES)
    confusions: list[Confusion] | None = field(default=None, metadata=_FOR_CLASSES)
    accuracy_curve: list[CurvePoint] | None = field(default=None, metadata=_FOR_CLASSES)
    acceptance: AcceptanceSummary | None = field(default=None, metadata=_FOR_CLASSES)
    #: Whose class proportions the predictions follow.
    class_prior: Literal["labeled", "estimated", "given"] | None = field(default=None, metadata=_FOR_CLASSES)
    prediction_change: float | None = field(default=None, metadata=_FOR_CLASSES)
    #: Whether more labels have stopped paying.
    labels_saturated: bool | None = field(default=None, metadata=_FOR_CLASSES)
    estimated_error: Interval | None = field(default=None, metadata=_FOR_NUMBERS)
    baseline_error: float | None = field(default=None, metadata=_FOR_NUMBERS)
    supervised_error: float | None = field(default=None, metadata=_FOR_NUMBERS)
    verdict: Verdict
    estimate_method: Literal["audit", "cross_validation"] | None
    estimate_note: str | None  # why there is no estimate, and the remedy
    assumption: str | None
    estimate_labels: int  # that the estimate rests on; duplicates and groups count once
    skipped_audit_rows: int
    label_groups: int | None  # if labeled rows form groups or are duplicates, the number of groups
    group_column: str | None
    novel_rows: list[int]
    gain: Interval | None
    unlabeled_helped: bool | None
    blend: dict[str, float]
    row_means: str
    label_next: list[QueryRow]
    suspect_labels: list[SuspectLabel]
    features: list[str]
    left_out: dict[str, str]
    encoders: dict[str, str]
    #: The fitted `VATClassifier` or `VATRegressor`.
    model: Any = field(metadata=_NOT_A_KEY)
    is_task_overridable: bool = field(metadata=_NOT_A_KEY)

    def __repr__(self) -> str:
        return "\n".join([*format_label_summary(self), "", f"Wrote {self.output}"])

    def _repr_html_(self) -> str:
        return render_fragment(self)
