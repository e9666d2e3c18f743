"""What follows the findings, in the words that the terminal and the page share."""

from typing import TYPE_CHECKING, Literal

from lisse.errors import format_option
from lisse.report.findings import get_metric
from lisse.report.number_formats import format_quantity

if TYPE_CHECKING:
    from lisse.workflow.summary import (
        ClassSummary,
        Confusion,
        CurvePoint,
        Interval,
        LabelSummary,
        PredictSummary,
    )

type RateName = Literal["precision", "recall"]

#: What each task predicts, and the likeliest alternative.
_TASKS = {
    "classify": ("classes", "regress"),
    "multilabel": ("tags", "classify"),
    "regress": ("numbers", "classify"),
}
_RATE_DEFINITIONS: dict[RateName, str] = {
    "precision": "Precision: how often a predicted {noun} is right.",
    "recall": "Recall: how often a true {noun} is found.",
}
_UNLABELED_EFFECTS = {
    True: "The unlabeled rows helped",
    False: "The unlabeled rows did not help",
    None: "Whether the unlabeled rows helped is too close to tell",
}


def get_class_noun(summary: "LabelSummary") -> str:
    return "tag" if summary.task == "multilabel" else "class"


def list_rate_names(summary: "LabelSummary") -> list[RateName]:
    """The rates that some class has. Precision is a kind of accuracy, so it needs an estimate."""
    names: list[RateName] = ["precision", "recall"] if summary.estimated_accuracy else ["recall"]
    return [name for name in names if any(entry[name] is not None for entry in summary.classes or ())]


def get_rate(entry: "ClassSummary", name: RateName) -> tuple[float | None, "Interval | None"]:
    return entry[name], entry["precision_interval" if name == "precision" else "recall_interval"]


def format_rate_legend(summary: "LabelSummary") -> str:
    names = list_rate_names(summary)
    return " ".join(_RATE_DEFINITIONS[name].format(noun=get_class_noun(summary)) for name in names)


def get_confusions(summary: "LabelSummary") -> list["Confusion"]:
    """Empty if there is no estimate."""
    return (summary.estimated_accuracy and summary.confusions) or []


def get_curve(summary: "LabelSummary") -> list["CurvePoint"]:
    """By increasing fraction. Empty if there is no estimate."""
    points = (summary.estimated_accuracy and summary.accuracy_curve) or []
    return sorted(points, key=lambda point: point["fraction"])


def select_curve_points(summary: "LabelSummary", fractions: tuple[float, ...]) -> list["CurvePoint"]:
    """The points nearest to `fractions`, each once."""
    curve = get_curve(summary)
    nearest = [min(curve, key=lambda point: abs(point["fraction"] - f)) for f in fractions if curve]
    return [point for point in curve if point in nearest]


def format_guarantee_hint(summary: "LabelSummary") -> str:
    if summary.acceptance:
        return "Only the accepted rows above have a guarantee."
    return f"For a guarantee, give {format_option('min_accuracy')}."


def format_class_prior(summary: "LabelSummary") -> str | None:
    if summary.class_prior != "estimated":
        return None
    return (
        "The labels' class proportions differ from the file's. Predictions follow those estimated for the "
        f"file; {format_option('class_prior', 'labeled')} turns that off."
    )


def format_row_counts(summary: "LabelSummary") -> str:
    return (
        f"{format_quantity(summary.rows, 'row')}: {summary.labeled:,} labeled in {summary.target!r}, "
        f"{summary.predicted:,} predicted from {format_quantity(len(summary.features), 'column')}."
    )


def format_task(summary: "LabelSummary") -> str:
    predicted_kind, other_task = _TASKS[summary.task]
    override = f"; {format_option('task', other_task)} overrides that" * summary.is_task_overridable
    return f"Task: {summary.task} (predict {predicted_kind}), because {summary.task_reason}{override}."


def format_blank_rows(summary: "PredictSummary") -> str | None:
    if not (blank_count := summary.rows - summary.labeled - summary.predicted):
        return None
    return f"No prediction for {format_quantity(blank_count, 'row')} with no text or image to read."


def format_groups(summary: "LabelSummary") -> str | None:
    if summary.label_groups is None:
        return None
    rule = (
        "are copies or near copies"
        if summary.group_column is None
        else f"share a value of {summary.group_column!r}"
    )
    return (
        f"Labeled rows that {rule} count once: "
        f"{summary.labeled:,} labels form {format_quantity(summary.label_groups, 'group')}."
    )


def format_unlabeled_effect(summary: "LabelSummary") -> str | None:
    metric = get_metric(summary)
    if metric.estimate is None or metric.supervised is None or not summary.predicted:
        return None
    effect = _UNLABELED_EFFECTS[summary.unlabeled_helped]
    if "names" in summary.blend:
        effect = effect.replace("rows", "rows and the class names")
    return f"{effect}: without them the estimate is {metric.format_value(metric.supervised)}."
