"""The verdict and the figures behind it, in the words that the terminal and the page share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from lisse.errors import SELECT_COMMAND, format_option, format_rows
from lisse.limits import SATURATION_LABEL_COUNT
from lisse.report.number_formats import (
    format_accuracy,
    format_bounds,
    format_count,
    format_error,
    format_quantity,
)

if TYPE_CHECKING:
    from lisse.workflow.summary import Interval, LabelSummary, SelectSummary

_BASELINES = {
    "classify": "always answering the most frequent class",
    "multilabel": "always answering the most frequent set of tags",
    "regress": "always answering the median",
}
_VERDICTS = {
    "better": "The predictions are better than {baseline}.",
    "inconclusive": "It is not certain that the predictions are better than {baseline}.",
    "no_better": "The predictions are no better than {baseline}.",
    "unknown": "It is unknown whether the predictions are better than {baseline}.",
}


class Finding(NamedTuple):
    """The terminal prints "title: figure (qualifier). explanation"."""

    title: str
    figure: str
    qualifier: str
    explanation: str = ""


class Metric(NamedTuple):
    """The accuracy or, for numbers, the error."""

    name: str
    estimate: "Interval | None"
    baseline: float | None
    supervised: float | None
    format_value: Callable[[float], str]


def get_metric(summary: "LabelSummary") -> Metric:
    if summary.task == "regress":
        errors = summary.estimated_error, summary.baseline_error, summary.supervised_error
        return Metric("mean absolute error", *errors, format_error)
    name = "accuracy (all of a row's tags right)" if summary.task == "multilabel" else "accuracy"
    accuracies = summary.estimated_accuracy, summary.majority_accuracy, summary.supervised_accuracy
    return Metric(name, *accuracies, format_accuracy)


def format_verdict(summary: "LabelSummary") -> str:
    if get_metric(summary).estimate is None:
        return "It is unknown how good the predictions are. These labels support no estimate."
    return _VERDICTS[summary.verdict].format(baseline=_BASELINES[summary.task])


def describe_estimate(summary: "LabelSummary") -> Finding | None:
    metric = get_metric(summary)
    if metric.estimate is None:
        return None
    if summary.estimate_method == "audit":
        source = f"Measured on {format_quantity(summary.estimate_labels, 'audit row')}, drawn at random."
    else:
        labels = format_quantity(
            summary.estimate_labels, "independent label" if summary.label_groups else "label"
        )
        source = f"Measured on {labels}, each hidden from the model in turn (cross-validation)."
    return Finding(
        f"Estimated {metric.name}",
        metric.format_value(metric.estimate["value"]),
        f"90% interval {format_bounds(metric.estimate, metric.format_value)}",
        source,
    )


def list_caveats(summary: "LabelSummary") -> list[str]:
    """Why there is no estimate, or what it assumes."""
    caveats = [summary.estimate_note, summary.assumption]
    if summary.skipped_audit_rows:
        caveats.append(f"Skipped audit rows, which count against the result: {summary.skipped_audit_rows:,}.")
    return [caveat for caveat in caveats if caveat]


def list_findings(summary: "LabelSummary") -> list[Finding]:
    describers = _describe_baseline, _describe_wrong_rows, _describe_acceptance, _describe_novel_rows
    return [finding for describe in describers if (finding := describe(summary))]


def format_saturation(summary: "LabelSummary | SelectSummary") -> str | None:
    if not summary.labels_saturated:
        return None
    return (
        f"More labels have stopped paying: a fifth of them changes {summary.prediction_change:.1%} of the "
        f"predictions, so {SATURATION_LABEL_COUNT} more would probably gain less than a point of accuracy."
    )


def format_audit_command(row_count: int) -> str:
    return f"run {SELECT_COMMAND} with {format_option('count', 0)} {format_option('audit', row_count)}"


def _describe_baseline(summary: "LabelSummary") -> Finding | None:
    metric = get_metric(summary)
    if metric.baseline is None:
        return None
    noun = "error" if summary.task == "regress" else "accuracy"
    return Finding(
        "Baseline", metric.format_value(metric.baseline), f"estimated {noun} of {_BASELINES[summary.task]}"
    )


def _describe_wrong_rows(summary: "LabelSummary") -> Finding | None:
    wrong_rows = summary.estimated_wrong_rows
    if not (wrong_rows and summary.estimated_accuracy and summary.predicted):
        return None
    return Finding(
        "Expected wrong rows",
        f"{format_count(wrong_rows['value'])} of {summary.predicted:,}",
        f"90% interval {format_bounds(wrong_rows, format_count)}",
    )


def _describe_acceptance(summary: "LabelSummary") -> Finding | None:
    if not (acceptance := summary.acceptance):
        return None
    requirement = f"at least {100 * acceptance['min_accuracy']:g}% right"
    if accepted_count := acceptance["accepted"]:
        # The target's own name may contain the suffix.
        column = next(
            (name for name in summary.added_columns if "_accepted" in name.removeprefix(summary.target)),
            f"{summary.target}_accepted",
        )
        qualifier = f"with 90% probability, they are {requirement}"
        explanation = (
            f"Column {column!r} marks them. "
            f"The guarantee rests on {format_quantity(acceptance['audit_rows'], 'audit row')}."
        )
    else:
        qualifier = f"none can be guaranteed to be {requirement}"
        if (missing_count := acceptance["more_audit_rows"]) is None:
            explanation = "More audit rows would not change that: the model needs more training labels."
        else:
            noun = "more audit row" if acceptance["audit_rows"] else "audit row"
            explanation = (
                f"Label about {format_quantity(missing_count, noun)}: {format_audit_command(missing_count)}."
            )
    return Finding("Accepted rows", f"{accepted_count:,} of {summary.predicted:,}", qualifier, explanation)


def _describe_novel_rows(summary: "LabelSummary") -> Finding | None:
    if not summary.novel_rows:
        return None
    effect = "a wider interval" if summary.task == "regress" else "a low confidence"
    return Finding(
        "Novel rows",
        f"{len(summary.novel_rows):,} of {summary.predicted:,}",
        f"unlike every labeled row, so given {effect}",
        f"Check {format_rows(summary.row_means, summary.novel_rows)}.",
    )
