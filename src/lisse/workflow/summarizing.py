"""The summary of a labeling run, from its file, its model and its predictions."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lisse.arrays import Array
from lisse.cells.numbers import parse_quantities
from lisse.cells.text import format_value, normalize_class
from lisse.errors import format_option
from lisse.io.paths import get_relative_path
from lisse.preprocessing.class_names import NAMES_MEMBER
from lisse.preprocessing.dropped import DropReason
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.labels import ClassLabels
from lisse.preprocessing.parsers import ColumnKind
from lisse.report.findings import format_audit_command
from lisse.validation.estimates import Estimate
from lisse.validation.evidence import EstimateIssue, EstimateMethod
from lisse.validation.saturation import Saturation
from lisse.validation.trust import ClassTrust, PriorSource, Trust
from lisse.workflow.outputs import PredictedRows
from lisse.workflow.summary import ClassSummary, Interval, LabelSummary, UnreadableImage
from lisse.workflow.training_file import TrainingFile

_MAX_EXCERPT_LENGTH = 160
_SUGGESTED_AUDIT_COUNT = 50
_UNBOUNDED_NOTE = "The predictions have no intervals, as these labels say nothing about their errors."


def summarize(
    training: TrainingFile, model: Any, rows: PredictedRows, output_path: Path, seed: int
) -> LabelSummary:
    trust, table, chunk, labels = model.trust_, rows.predictions.table, rows.chunk, training.labels.labels
    score_names = ["confidence"] if isinstance(labels, ClassLabels) else ["low", "high"]

    def describe_row(index: int) -> Any:
        return {"row": int(training.row_numbers[index])} | _get_excerpts(
            table, index, training.file.base_directory
        )

    def describe_prediction(index: int) -> Any:
        scores = chunk.scores[index].tolist() if np.isfinite(chunk.scores[index]).all() else [None, None]
        return {"predicted": chunk.values.item(index)} | dict(zip(score_names, scores, strict=True))

    by_task: dict[str, Any]
    if isinstance(labels, ClassLabels):
        name_by_class = dict(zip(labels.classes.tolist(), training.target.class_names or (), strict=True))
        suggestions = [name_by_class.get(label, label) for label in trust.suspect_suggestions.tolist()]
        given = chunk.values[trust.suspect_rows].tolist()
        names, predicted_count = list(name_by_class.values()), int(rows.is_predicted.sum())
        by_task = _summarize_accuracy(trust, names, predicted_count) | {
            "mean_confidence": _round(chunk.scores[rows.is_predicted].mean())
            if rows.is_predicted.any()
            else None,
            "classes": _summarize_classes(labels, names, rows, trust),
        }
    else:
        suggestions = trust.suspect_suggestions.round(training.target.decimals).tolist()
        given = labels[trust.suspect_rows].tolist()
        by_task = {
            "estimated_error": _to_interval(trust.error),
            "baseline_error": _round(trust.baseline_error),
            "supervised_error": _round(trust.supervised_error),
        }
    return LabelSummary(
        input=str(training.file.path),
        output=str(output_path),
        target=training.target.name,
        task=training.task.name,
        task_reason=training.task.reason,
        is_task_overridable=training.task.is_overridable,
        seed=seed,
        rows=table.row_count,
        labeled=int(chunk.is_labeled.sum()),
        predicted=int(rows.is_predicted.sum()),
        **by_task,
        verdict=trust.verdict,
        estimate_method=trust.estimate_method and trust.estimate_method.value,
        estimate_note=trust.estimate_issue and f"{trust.estimate_issue} {_get_remedy(trust.estimate_issue)}",
        assumption=_get_assumption(trust),
        estimate_labels=trust.estimate_label_count,
        skipped_audit_rows=trust.skipped_audit_count,
        label_groups=trust.group_count,
        group_column=next((name for name, d in table.dropped.items() if d.reason == DropReason.GROUP), None),
        novel_rows=training.row_numbers[trust.novel_rows].tolist(),
        gain=_to_interval(trust.gain),
        unlabeled_helped=trust.unlabeled_helped,
        blend={name: round(weight, 4) for name, weight in trust.weights.items()},
        row_means=training.file.row_noun,
        label_next=[describe_row(index) | describe_prediction(index) for index in trust.label_next],
        suspect_labels=[
            describe_row(index) | {"given": label, "suggested": suggestion}
            for index, label, suggestion in zip(trust.suspect_rows, given, suggestions, strict=True)
        ],
        added_columns=training.output.column_names,
        features=list(table.columns),
        left_out={name: str(dropped) for name, dropped in table.dropped.items()},
        encoders={name: column.encoder.name for name, column in table.columns.items() if column.encoder},
        unreadable=list_unreadable(table.unreadable, training.file.base_directory),
        notes=training.notes
        + _describe_class_names(labels, trust)
        + [_UNBOUNDED_NOTE] * bool(np.isinf(chunk.scores).any()),
        model=model,
    )


def list_unreadable(unreadable: Mapping[str, str], base_directory: Path) -> list[UnreadableImage]:
    return [
        {"file": _format_path(Path(path), base_directory), "reason": reason}
        for path, reason in unreadable.items()
    ]


def summarize_saturation(result: ClassTrust | Saturation) -> dict[str, Any]:
    return {"prediction_change": _round(result.prediction_change), "labels_saturated": result.is_saturated}


def _describe_class_names(labels: ClassLabels | Array, trust: Trust) -> list[str]:
    if not (isinstance(labels, ClassLabels) and labels.uses_names):
        return []
    if weight := trust.weights.get(NAMES_MEMBER):
        return [f"The class names have a weight of {weight:.0%} in the predictions."]
    return ["The class names are not used, as they do not help to predict these labels."]


def _get_assumption(trust: Trust) -> str | None:
    if trust.estimate_method != EstimateMethod.CROSS_VALIDATION:
        return (
            trust.estimate_method and "The estimate assumes only that the audit rows are labeled correctly."
        )
    is_reweighted = isinstance(trust, ClassTrust) and trust.prior_source != PriorSource.LABELED
    population = "their classes" if is_reweighted else "the rest"
    return f"The estimate assumes that the labeled rows are representative of {population}."


def _get_remedy(issue: EstimateIssue) -> str:
    if issue == EstimateIssue.INCOMPLETE_AUDIT:
        return "Label them in the annotations file."
    other = f"; or state the proportions with {format_option('class_prior')}"
    other *= issue == EstimateIssue.CLASS_SHIFT
    return f"For an estimate, label random rows: {format_audit_command(_SUGGESTED_AUDIT_COUNT)}{other}."


def _summarize_accuracy(trust: ClassTrust, names: list[str], predicted_count: int) -> dict[str, Any]:
    value, low, high = (predicted_count * (1 - rate) for rate in trust.accuracy)
    acceptance = trust.acceptance
    return {
        "estimated_accuracy": _to_interval(trust.accuracy),
        "majority_accuracy": _round(trust.majority_accuracy),
        "estimated_wrong_rows": None
        if np.isnan(value)
        else {"value": round(value), "low": math.floor(high), "high": math.ceil(low)},
        "supervised_accuracy": _round(trust.supervised_accuracy),
        "confusions": [
            {
                "actual": names[c.actual],
                "predicted": names[c.predicted],
                "count": c.label_count,
                "fraction": _round(c.fraction),
            }
            for c in trust.confusions
        ],
        "accuracy_curve": [
            {
                "fraction": p.fraction,
                "min_confidence": _round(p.min_confidence),
                "accuracy": _to_interval(p.accuracy),
            }
            for p in trust.accuracy_curve
        ],
        "acceptance": acceptance
        and {
            "min_accuracy": acceptance.min_accuracy,
            "accepted": acceptance.count,
            "min_confidence": _round(acceptance.min_confidence),
            "audit_rows": acceptance.audit_count,
            "more_audit_rows": acceptance.more_audit_count,
        },
        "class_prior": trust.prior_source.value,
        **summarize_saturation(trust),
    }


def _summarize_classes(
    labels: ClassLabels, names: list[str], rows: PredictedRows, trust: ClassTrust
) -> list[ClassSummary]:
    """In natural order."""
    recall, precision = (
        np.c_[rates, intervals]
        for rates, intervals in (
            (trust.recall, trust.recall_intervals),
            (trust.precision, trust.precision_intervals),
        )
    )
    labeled_counts, predicted_counts = (
        values.sum(0) if labels.tag_style else np.bincount(values[:, 0], minlength=len(names))
        for values in (labels.y[labels.is_labeled], rows.predictions.values[rows.is_predicted])
    )
    keys = [normalize_class(format_value(name)) for name in names]
    return [
        {
            "name": names[i],
            "labeled": int(labeled_counts[i]),
            "predicted": int(predicted_counts[i]),
            "recall": _round(recall[i, 0]),
            "recall_interval": _to_interval(Estimate(*recall[i])),
            "precision": _round(precision[i, 0]),
            "precision_interval": _to_interval(Estimate(*precision[i])),
        }
        for i in np.lexsort((np.array(keys), parse_quantities(keys).values))
    ]


def _get_excerpts(table: FeatureTable, index: int, base_directory: Path) -> dict[str, str]:
    """The start of a row's text and the path of its image, by which the user recognizes it."""
    texts, paths = (
        [
            c.values[index]
            for c in table.columns.values()
            if c.parser.kind == kind and c.values[index] is not None
        ]
        for kind in (ColumnKind.TEXT, ColumnKind.IMAGE)
    )
    excerpts = {"image": _format_path(paths[0], base_directory)} if paths else {}
    if text := " | ".join(texts):
        excerpts["text"] = text[:_MAX_EXCERPT_LENGTH] + "…" * (len(text) > _MAX_EXCERPT_LENGTH)
    return excerpts


def _format_path(path: Path, base_directory: Path) -> str:
    return get_relative_path(path, base_directory).as_posix().encode(errors="replace").decode()


def _to_interval(estimate: Estimate) -> Interval | None:
    value, low, high = map(_round, estimate)
    return (
        None if value is None or low is None or high is None else {"value": value, "low": low, "high": high}
    )


def _round(value: float) -> float | None:
    """JSON has no NaN."""
    return float(f"{value:.4g}") if np.isfinite(value) else None
