"""A session's state as the JSON that the page shows, in the words of the summary."""

import math
from typing import Any

from lisse.limits import MIN_AUDIT_COUNT
from lisse.report.findings import (
    describe_estimate,
    format_saturation,
    format_verdict,
    list_caveats,
    list_findings,
)
from lisse.report.number_formats import format_percent
from lisse.workflow.session.state import RowState, SessionState
from lisse.workflow.summary import LabelSummary


def format_state(state: SessionState) -> dict[str, Any]:
    return {
        "inputName": state.input_name,
        "annotationsName": state.annotations_name,
        "targetName": state.target_name,
        "rowNoun": state.row_noun,
        "task": state.task,
        "isTaskFixed": state.is_task_fixed,
        "classes": [{"name": name, "count": count} for name, count in state.name_counts.items()],
        "rows": list(map(_format_row, state.rows)),
        "isExhausted": state.is_exhausted,
        "rowCount": state.row_count,
        "labeledCount": state.labeled_count,
        "labeledAuditCount": state.labeled_audit_count,
        "minAuditCount": MIN_AUDIT_COUNT,
        "skippedCount": state.skipped_count,
        "skippedAuditCount": state.skipped_audit_count,
        "summary": _format_summary(state.summary),
        "suspects": [
            {"number": s.row_number, "given": s.given, "suggested": s.suggested}
            | {"row": s.row and _format_row(s.row)}
            for s in state.suspects
        ],
        "outputSummary": _format_summary(state.output_summary),
        "activeJobs": sorted(state.active_jobs),
        "errors": dict(state.errors),
        "notes": state.notes,
    }


def _format_row(row: RowState) -> dict[str, Any]:
    formatted = {
        "key": row.key,
        "number": row.row_number,
        "isAudit": row.is_audit,
        "cells": [{"name": cell.column_name, "kind": cell.kind, "text": cell.text} for cell in row.cells],
        "label": row.label,
        "names": row.names,
    }
    if row.suggestion is None:
        return formatted
    label, scores = row.suggestion
    if len(scores) == 1:
        detail = f"{format_percent(scores[0])} confidence"
    elif all(map(math.isfinite, scores)):
        detail = f"90% interval {scores[0]:.10g} to {scores[1]:.10g}"
    else:
        detail = "no interval yet"
    return formatted | {"suggestion": {"label": label, "names": row.suggested_names, "detail": detail}}


def _format_summary(summary: LabelSummary | None) -> dict[str, Any] | None:
    if summary is None:
        return None
    estimate = describe_estimate(summary)
    return {
        "output": summary.output,
        "labeledCount": summary.labeled,
        "predictedCount": summary.predicted,
        "verdict": summary.verdict,
        "headline": format_verdict(summary),
        "estimate": estimate and estimate._asdict(),
        "saturation": format_saturation(summary),
        "caveats": list_caveats(summary),
        "findings": [finding._asdict() for finding in list_findings(summary)],
    }
