"""The report's pictures, as SVG.

They hold none of the user's text: the page sets that, since a browser has fonts for every script.
"""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lisse.arrays import Array, Mask

if TYPE_CHECKING:
    from lisse.workflow.summary import CurvePoint

_CURVES_PER_ROW = 4
_LINE_COLOR, _GRID_COLOR, _OTHER_COLOR = "#1f5fa8", "#dde2e8", "#b0b0b0"


class MapPoints(NamedTuple):
    coordinates: Array  # (rows, 2)
    values: Array  # each row's class name or number: its label, or else its prediction
    is_labeled: Mask


def get_class_colors(count: int) -> list[str]:
    if count <= 20:
        paired = [to_hex(mpl.colormaps["tab20"](index)) for index in range(20)]
        return (paired[::2] + paired[1::2])[:count]
    return [to_hex(mpl.colormaps["turbo"](fraction)) for fraction in np.linspace(0, 1, count)]


def draw_accuracy_curve(curve: Sequence["CurvePoint"]) -> bytes | None:
    """Accuracy against the fraction accepted, with its interval as a band."""
    if len(curve) < 2:
        return None
    fractions = [point["fraction"] for point in curve]
    accuracies = [point["accuracy"] for point in curve]
    lows, highs = [accuracy["low"] for accuracy in accuracies], [accuracy["high"] for accuracy in accuracies]
    figure = Figure(figsize=(4.8, 3.1), layout="constrained")  # small, so that a phone shows legible text
    axes = figure.subplots()
    axes.fill_between(fractions, lows, highs, color=_LINE_COLOR, alpha=0.15, linewidth=0)
    values = [accuracy["value"] for accuracy in accuracies]
    axes.plot(fractions, values, color=_LINE_COLOR, marker="o", markersize=4, clip_on=False)
    # At least ten points of range, so that noise does not look like a trend.
    axes.set(xlim=(0, 1), ylim=(max(0, min(0.9, min(lows) - 0.02)), 1))
    axes.set(xlabel="Predictions accepted, most confident first", ylabel="Accuracy of those accepted")
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(color=_GRID_COLOR)
    axes.set_axisbelow(True)
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    return _as_svg(figure)


def draw_map(points: MapPoints, colors: Mapping[str, str]) -> bytes:
    """`colors` is by class name, and empty for numbers."""
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    if colors:
        point_colors = np.array([colors.get(name, _OTHER_COLOR) for name in points.values])
    else:
        scale = mpl.cm.ScalarMappable(Normalize(*np.percentile(points.values, [1, 99])), "viridis")
        figure.colorbar(scale, ax=axes, shrink=0.7, extend="both")
        point_colors = scale.to_rgba(points.values)
    (x, y), is_labeled = points.coordinates.T, points.is_labeled
    axes.scatter(x[~is_labeled], y[~is_labeled], c=point_colors[~is_labeled], s=9, alpha=0.55, linewidths=0)
    axes.scatter(
        x[is_labeled], y[is_labeled], c=point_colors[is_labeled], s=36, edgecolors="black", linewidths=0.8
    )
    return _as_svg(figure)


def draw_curves(history: Mapping[str, Sequence[float]]) -> bytes | None:
    """One panel for each curve, against `history["step"]`."""
    curves = {name: values for name, values in history.items() if name != "step" and len(values)}
    if not curves:
        return None
    rows = -(-len(curves) // _CURVES_PER_ROW)
    figure = Figure(figsize=(8, 2.2 * rows), layout="constrained")
    for position, (name, values) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, min(len(curves), _CURVES_PER_ROW), position)
        axes.plot(history["step"], values, color=_LINE_COLOR)
        axes.set_title(name.replace("_", " "), fontsize=10, parse_math=False)
        axes.set_xlabel("step", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return _as_svg(figure)


def _as_svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "lisse"}):  # with no date either, the same run gives the same bytes
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
