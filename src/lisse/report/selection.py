"""The summary of a selection, in words."""

from typing import TYPE_CHECKING

from lisse.report.findings import format_saturation

if TYPE_CHECKING:
    from lisse.workflow.summary import SelectSummary


def format_select_summary(summary: "SelectSummary") -> list[str]:
    lines = [
        f"{summary.rows:,} rows: {summary.labeled:,} labeled for {summary.target!r}.",
        *summary.notes,
        *filter(None, [format_saturation(summary)]),
        "",
    ]
    if summary.audit_rows or summary.query_rows:
        lines.append(f"Added to {summary.annotations}:")
    for rows, purpose, description in (
        (
            summary.audit_rows,
            "audit",
            "drawn at random, to measure the model; label them in order, and skip none",
        ),
        (summary.query_rows, "query", "chosen to teach the model"),
    ):
        if rows:
            lines.append(f"  {len(rows):,} {purpose} row{'s' * (len(rows) > 1)}, {description}")
    if not summary.to_label:
        return [*lines, "No row was selected."]
    rows_to_label = f"{summary.to_label:,} row{'s' * (summary.to_label > 1)}"
    return [*lines, f"Fill in the column 'label' of {summary.annotations} in {rows_to_label}."]
