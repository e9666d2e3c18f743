"""A summary as lines for a terminal: about one screen, with the verdict first."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from lisse.errors import format_list, format_option
from lisse.report import details
from lisse.report.findings import (
    Finding,
    describe_estimate,
    format_saturation,
    format_verdict,
    list_caveats,
    list_findings,
)
from lisse.report.number_formats import format_bounds, format_percent, format_rate

if TYPE_CHECKING:
    from lisse.workflow.summary import LabelSummary, PredictSummary

_MAX_CLASSES, _MAX_EXAMPLES, _MAX_ITEMS, _MAX_UNREADABLE = 10, 3, 5, 10
_MAX_NAME_WIDTH = 28


def escape_unprintable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_predict_summary(summary: "PredictSummary") -> list[str]:
    counts = f"{summary.rows:,} rows: {summary.predicted:,} predicted"
    if summary.labeled:
        counts += f"; {summary.labeled:,} keep the label that they have in {summary.target!r}"
    return [counts + ".", *summary.notes, *filter(None, _format_unreadable(summary))]


def format_label_summary(summary: "LabelSummary") -> list[str]:
    # The warnings about the file come last, where a short terminal still shows them.
    sections = _format_result, _format_classes, _format_next_steps, _format_reading
    lines: list[str] = []
    for format_section in sections:
        if section := [line for line in format_section(summary) if line]:
            lines += ["", *section]
    return lines[1:]


def _format_result(summary: "LabelSummary") -> Iterator[str]:
    yield format_verdict(summary)
    if estimate := describe_estimate(summary):
        yield from _format_finding(estimate)
    yield from (f"  {caveat}" for caveat in list_caveats(summary))
    for finding in list_findings(summary):
        yield from _format_finding(finding)


def _format_finding(finding: Finding) -> Iterator[str]:
    yield f"{finding.title}: {finding.figure} ({finding.qualifier})."
    if finding.explanation:
        yield f"  {finding.explanation}"


def _format_classes(summary: "LabelSummary") -> Iterator[str | None]:
    yield from _format_class_table(summary)
    yield details.format_rate_legend(summary)
    yield details.format_class_prior(summary)
    if pairs := [
        f"{entry['actual']!r} predicted as {entry['predicted']!r} "
        f"({format_percent(entry['fraction'])} of rows)"
        for entry in details.get_confusions(summary)[:_MAX_EXAMPLES]
    ]:
        yield f"Most confused labels: {', '.join(pairs)}."
    for point in details.select_curve_points(summary, (0.5,)):
        if point["fraction"] < 1:
            yield (
                f"Estimated accuracy of the most confident {format_percent(point['fraction'])}: "
                f"{format_percent(point['accuracy']['value'])} ({format_bounds(point['accuracy'])})."
            )


def _format_class_table(summary: "LabelSummary") -> Iterator[str]:
    if not (classes := summary.classes):
        return
    shown = classes
    if len(classes) > _MAX_CLASSES:
        shown = sorted(classes, key=lambda entry: (entry["recall"] is None, entry["recall"]))[:_MAX_ITEMS]
    rate_names = details.list_rate_names(summary)
    rows = [[details.get_class_noun(summary), "labeled", "predicted", *rate_names]]
    for entry in shown:
        rates = ["{:>4} {}".format(*format_rate(*details.get_rate(entry, name))) for name in rate_names]
        rows.append([escape_unprintable(entry["name"]), f"{entry['labeled']:,}", f"{entry['predicted']:,}"])
        rows[-1] += rates
    widths = [min(_MAX_NAME_WIDTH, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.rjust(width) if index in (1, 2) else set_cell_size(cell, width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield f"  {'   '.join(cells)}".rstrip()
    if omitted_count := len(classes) - len(shown):
        ranking = " with no lower recall" * ("recall" in rate_names)
        yield f"  and {omitted_count:,} more{ranking}; {format_option('report')} lists them all"


def _format_next_steps(summary: "LabelSummary") -> Iterator[str | None]:
    yield format_saturation(summary)
    noun = summary.row_means
    if images := [entry["image"] for entry in summary.label_next if "image" in entry]:
        yield f"Most worth labeling next: {', '.join(images[:_MAX_ITEMS])}."
    elif rows := [str(entry["row"]) for entry in summary.label_next[: 2 * _MAX_ITEMS]]:
        yield f"Most worth labeling next: {noun}{'s' * (len(rows) > 1)} {', '.join(rows)}."
    if suspects := [
        f"{entry.get('image') or f'{noun} {entry["row"]}'} ({entry['given']!r}, perhaps "
        f"{entry['suggested']!r})"
        for entry in summary.suspect_labels
    ]:
        yield f"Labels that look wrong: {format_list(suspects, _MAX_EXAMPLES)}."


def _format_reading(summary: "LabelSummary") -> Iterator[str | None]:
    yield details.format_row_counts(summary)
    yield details.format_task(summary)
    yield from summary.notes
    yield from (f"Read {name!r} with the encoder {encoder}." for name, encoder in summary.encoders.items())
    yield from _format_unreadable(summary)
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in summary.left_out.items():
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        yield f"Left out ({reason}): {format_list(names, _MAX_ITEMS)}."
    yield details.format_groups(summary)
    yield details.format_unlabeled_effect(summary)


def _format_unreadable(summary: "PredictSummary") -> Iterator[str | None]:
    for entry in summary.unreadable[:_MAX_UNREADABLE]:
        yield f"Cannot be read: {entry['file']} ({entry['reason']})."
    if omitted_count := len(summary.unreadable[_MAX_UNREADABLE:]):
        yield f"Nor can {omitted_count:,} more images; the key 'unreadable' lists them all."
    yield details.format_blank_rows(summary)
