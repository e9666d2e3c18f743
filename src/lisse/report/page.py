"""A summary as HTML: the report, which needs no other file, network or script, and a notebook's fragment."""

__lazy_modules__ = ["lisse.report.pictures"]

import base64
import html
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import jinja2

from lisse.report import details, findings
from lisse.report.number_formats import format_bounds, format_count, format_percent, format_rate
from lisse.report.pictures import MapPoints, draw_accuracy_curve, draw_curves, draw_map, get_class_colors

if TYPE_CHECKING:
    from lisse.workflow.summary import LabelSummary, PredictSummary

_MAX_LEGEND_ENTRIES, _MAX_TAG_SETS = 40, 20
_OPTION = re.compile(r"(?<= )--[a-z-]+")
_COMMAND = re.compile(r"`(lisse[ .]\w+)`")


def render_page(
    summary: "LabelSummary",
    points: MapPoints,
    history: Mapping[str, Sequence[float]],
    thumbnails: Mapping[str, bytes],
) -> str:
    """`thumbnails` are JPEGs of the images that the summary lists."""
    names = [entry["name"] for entry in summary.classes or ()]
    if summary.task == "multilabel":  # a color for each of the most frequent sets of tags
        names = [name for name, _ in Counter(points.values.tolist()).most_common(_MAX_TAG_SETS)]
    colors = dict(zip(names, get_class_colors(len(names)), strict=True))
    return _render(
        "page.html",
        summary,
        legend=colors if len(colors) <= _MAX_LEGEND_ENTRIES else {},
        thumbnails={name: _to_data_url(jpeg, "jpeg") for name, jpeg in thumbnails.items()},
        accuracy_chart=_to_data_url(draw_accuracy_curve(details.get_curve(summary))),
        map=_to_data_url(draw_map(points, colors)),
        mapped_count=len(points.is_labeled),
        curves=_to_data_url(draw_curves(history)),
    )


def render_fragment(summary: "LabelSummary | PredictSummary", lines: Sequence[str] = ()) -> str:
    """With `lines`, only those are shown."""
    return _render("fragment.html", summary, lines=lines, accuracy_chart=None, thumbnails={})


def _render(template: str, summary: Mapping[str, Any], **variables: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lisse.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "bounds": format_bounds,
        "count": format_count,
        "label": _format_label,
        "sentence_html": _format_sentence_html,
        "percent": format_percent,
    }
    environment.globals |= {"details": details, "findings": findings, "format_rate": format_rate}
    return environment.get_template(template).render(
        dict(summary),
        **variables,
        summary=summary,
        # Reports get passed around, and directories identify their owner.
        file_name=Path(summary["input"]).absolute().name.encode(errors="replace").decode(),
        encoders={column: PurePath(name).name for column, name in summary.get("encoders", {}).items()},
    )


def _format_label(value: str | float) -> str:
    if value == "":
        return "(no tags)"
    return value if isinstance(value, str) else f"{value:,}".removesuffix(".0")


def _format_sentence_html(sentence: str) -> str:
    """`sentence` as HTML, with commands as code and no line break at an option's hyphens."""
    text = _COMMAND.sub(r"<code>\1</code>", html.escape(sentence))
    return _OPTION.sub(r'<span class="option">\g<0></span>', text)


def _to_data_url(picture: bytes | None, subtype: str = "svg+xml") -> str | None:
    return f"data:image/{subtype};base64,{base64.b64encode(picture).decode()}" if picture else None
