"""Pictures of what `evaluate` found. Each is a Matplotlib figure, to show or to `savefig`."""

from collections.abc import Mapping, Sequence

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from lisse.evaluation.robustness.result import LEVEL, Robustness

Curve = Robustness | Sequence[Robustness]
NORMS = {"linf": "L∞", "l2": "L2"}
_GREY_OR_COLOUR = (1, 3)


def draw_robustness(results: Curve | Mapping[str, Curve]) -> Figure:
    """Accuracy against the radius, with its interval, from the clean accuracy at 0.

    Args:
        results: what `evaluate` returned, or a mapping from the names of models to that.
    """
    named = results if isinstance(results, Mapping) else {"": results}
    curves = {name: [curve] if isinstance(curve, Robustness) else curve for name, curve in named.items()}
    norms = {result.norm for curve in curves.values() for result in curve}
    if len(norms) != 1 or not all(curves.values()):
        raise ValueError("A picture needs results for each of its curves, all in the same norm.")
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        points = {0.0: (curve[0].clean_accuracy, *curve[0].clean_interval)}
        points |= {result.eps: (result.robust_accuracy, *result.robust_interval) for result in curve}
        radii = sorted(points)
        accuracy, low, high = zip(*(points[radius] for radius in radii), strict=True)
        (line,) = axes.plot(radii, accuracy, marker="o", markersize=4, label=name, clip_on=False)
        axes.fill_between(radii, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel=f"eps ({NORMS[norms.pop()]})", ylim=(0, 1))
    axes.set_ylabel(f"Accuracy under attack, with {LEVEL:.0%} interval")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    if isinstance(results, Mapping):
        legend = figure.legend(axes.lines, list(map(str, curves)), loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def draw_examples(result: Robustness, count: int = 8, classes: Sequence[str] | None = None) -> Figure:
    """The first `count` rows that the attack broke: each input, its change, and the example.

    Images may have their channels first or last. Any other row is drawn as its values in order.

    Args:
        classes: a name for each class.
    """
    if not isinstance(result, Robustness):
        raise TypeError("draw_examples takes the result for one radius. From a list, pick one: results[-1].")
    if not isinstance(result.inputs, Tensor) or result.labels.ndim > 1:
        raise ValueError(
            "draw_examples needs one attacked input and one label per row. Plot result.examples."
        )
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count!r}.")
    rows = (result.correct & ~result.robust).nonzero()[:count, 0].tolist()
    is_image = _as_image(result.inputs[0]) is not None
    figure = Figure(figsize=(max(4, (1.4 if is_image else 2.4) * len(rows)), 4.8), layout="constrained")
    ball = f"{NORMS[result.norm]} {result.eps:g}"
    if not rows:
        figure.text(0.5, 0.5, f"No row was broken within {ball}.", ha="center")
        return figure
    grid = figure.subplots(3, len(rows), squeeze=False)
    for (top, middle, bottom), row in zip(grid.T, rows, strict=True):
        clean, example = (values[row].cpu().double() for values in (result.inputs, result.examples))
        (_draw_images if is_image else _draw_values)([top, middle, bottom], clean, example)
        for axes, predictions in (top, result.clean_predictions), (bottom, result.predictions):
            index = int(predictions[row])
            name = "NaN" if index < 0 else index if classes is None else classes[index]
            axes.set_title(f"row {row}: {name}" if axes is top else str(name), fontsize=9, parse_math=False)
    for axes, label in zip(grid[:, 0], ["Input", f"Change, {ball}", "Example"], strict=True):
        axes.set_ylabel(label, fontsize=9)
    return figure


def _as_image(values: Tensor) -> Tensor | None:
    """As (height, width, channels), or None if it is no image."""
    if values.ndim == 2:
        return values[..., None] if min(values.shape) > max(_GREY_OR_COLOUR) else None
    if values.ndim == 3 and values.shape[0] in _GREY_OR_COLOUR:
        return values.movedim(0, -1)
    return values if values.ndim == 3 and values.shape[-1] in _GREY_OR_COLOUR else None


def _draw_images(column: Sequence[Axes], clean: Tensor, example: Tensor) -> None:
    # One scale serves both images, so that they differ on the page as they do in the data.
    low, high = torch.stack([clean, example]).nan_to_num().aminmax()
    change = (example - clean).nan_to_num()
    shown = (
        (clean - low) / (high - low),
        (change / change.abs().max() + 1) / 2,
        (example - low) / (high - low),
    )
    for axes, values, colours in zip(column, shown, ["gray", "coolwarm", "gray"], strict=True):
        image = _as_image(values)
        assert image is not None
        axes.imshow(image.squeeze(-1).numpy(), cmap=colours, vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[])


def _draw_values(column: Sequence[Axes], clean: Tensor, example: Tensor) -> None:
    column[2].sharey(column[0])
    for axes, values in zip(column, [clean, example - clean, example], strict=True):
        axes.stairs(values.flatten().nan_to_num(), torch.arange(values.numel() + 1) - 0.5, fill=True)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.tick_params(labelsize=7)
