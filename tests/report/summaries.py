"""Summaries with fixed values, built without a model."""

from lisse.workflow.summary import LabelSummary


def make_interval(value, low, high):
    return {"value": value, "low": low, "high": high}


def make_class(name, labeled=30, predicted=570, precision=(0.9, 0.78, 0.96), recall=(0.85, 0.71, 0.93)):
    return {
        "name": name,
        "labeled": labeled,
        "predicted": predicted,
        "precision": precision and precision[0],
        "precision_interval": precision and make_interval(*precision),
        "recall": recall and recall[0],
        "recall_interval": recall and make_interval(*recall),
    }


def make_acceptance(**changes):
    acceptance = {"min_accuracy": 0.95, "accepted": 0, "min_confidence": None, "audit_rows": 150}
    return acceptance | {"more_audit_rows": None} | changes


_CLASSIFICATION = {
    "estimated_accuracy": make_interval(0.8, 0.7, 0.9),
    "majority_accuracy": 0.55,
    "estimated_wrong_rows": make_interval(228.0, 114.0, 342.0),
    "supervised_accuracy": 0.75,
    "mean_confidence": 0.82,
    "classes": [make_class("cat", 58, 1133), make_class("dog", 2, 7, None, (0.5, 0.12, 0.88))],
    "confusions": [{"actual": "dog", "predicted": "cat", "count": 9, "fraction": 0.15}],
    "accuracy_curve": [
        {"fraction": 0.25, "min_confidence": 0.98, "accuracy": make_interval(0.996, 0.91, 1)},
        {"fraction": 0.5, "min_confidence": 0.9, "accuracy": make_interval(0.97, 0.86, 0.99)},
        {"fraction": 1.0, "min_confidence": 0.5, "accuracy": make_interval(0.8, 0.7, 0.9)},
    ],
    "class_prior": "labeled",
    "label_next": [{"row": 1042, "predicted": "cat", "confidence": 0.51}],
    "suspect_labels": [{"row": 17, "given": "dog", "suggested": "cat"}],
}
_REGRESSION = {
    "estimated_error": make_interval(12.5, 10.0, 16.0),
    "baseline_error": 1250.4,
    "supervised_error": 14.0,
    "label_next": [{"row": 1042, "predicted": 100.0, "low": 95.0, "high": 105.5}],
    "suspect_labels": [{"row": 17, "given": 7.0, "suggested": 77.0}],
}
#: Removes the estimate alone, so that a test can check that the figures derived from it are not printed.
NO_ESTIMATE = {
    "estimated_accuracy": None,
    "estimated_error": None,
    "verdict": "unknown",
    "estimate_method": None,
    "estimate_note": "The labeled rows differ from the rest. Label audit rows.",
    "assumption": None,
}


def make_summary(task="classify", **changes):
    fields = {
        "input": "/home/someone/data.csv",
        "output": "/home/someone/data.labeled.csv",
        "target": "kind",
        "task": task,
        "task_reason": "of the labels",
        "is_task_overridable": False,
        "rows": 1200,
        "labeled": 60,
        "predicted": 1140,
        "unreadable": [],
        "added_columns": ["kind_predicted", "kind_confidence"],
        "notes": [],
        "seed": 0,
        "verdict": "better",
        "estimate_method": "cross_validation",
        "estimate_note": None,
        "assumption": "This assumes that the labeled rows are representative.",
        "estimate_labels": 60,
        "skipped_audit_rows": 0,
        "label_groups": None,
        "group_column": None,
        "novel_rows": [],
        "gain": make_interval(0.05, 0.01, 0.09),
        "unlabeled_helped": True,
        "blend": {"network": 0.75, "forest": 0.25},
        "row_means": "line",
        "features": ["length", "weight"],
        "left_out": {"id": "row number or ID"},
        "encoders": {},
        "model": None,
    }
    return LabelSummary(**fields | (_REGRESSION if task == "regress" else _CLASSIFICATION) | changes)
