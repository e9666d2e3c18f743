"""`evaluate`: a classifier's accuracy under the worst perturbations that can be found."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, overload

import torch
from torch import Tensor

from lisse.core.balls import L2, Ball, Bounds, check_ball, make_ball
from lisse.core.forward_runner import Model
from lisse.core.heads import Head
from lisse.core.noise import Noise
from lisse.core.searches import check_count, is_number
from lisse.core.sites import Input
from lisse.evaluation.robustness.isolation import get_first_weight, isolate_model
from lisse.evaluation.robustness.packing import pack_threat
from lisse.evaluation.robustness.position_attack import PositionAttack, has_label_per_position
from lisse.evaluation.robustness.progress import ProgressBar
from lisse.evaluation.robustness.result import Outcome, Robustness
from lisse.evaluation.robustness.row_attack import RowAttack
from lisse.evaluation.robustness.row_model import RowModel
from lisse.evaluation.robustness.rows import Rows, read_rows
from lisse.evaluation.robustness.threat import Threat

DEFAULT_INPUT = Input()
#: By default a batch holds this many input values, within these numbers of rows.
BATCH_VALUES, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 2**18, 8, 4096
CUDA_BATCH_VALUES = 2**21  # a smaller batch leaves a GPU waiting for kernel launches


@overload
def evaluate(model: Model, data: Any, *, eps: float, **settings: Any) -> Robustness: ...
@overload
def evaluate(model: Model, data: Any, *, eps: Sequence[float], **settings: Any) -> list[Robustness]: ...
def evaluate(  # type: ignore[misc]
    model: Model,
    data: Any,
    *,
    eps: float | Sequence[float],
    norm: str | Ball = "linf",
    bounds: Bounds | None = None,
    mask: Any = None,
    at: Input = DEFAULT_INPUT,
    head: Head | None = None,
    effort: float = 1.0,
    batch_size: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Robustness | list[Robustness]:
    """Attack a classifier, and return its clean and robust accuracy and the examples that were found.

    The robust accuracy is an upper bound: every example is checked, but a stronger attack may find more. For
    a linear model it is exact. The model runs in eval mode, and is left as it was.

    >>> x, y = torch.tensor([[0.9, 0.1], [0.4, 0.6]]), torch.tensor([0, 1])
    >>> evaluate(lambda x: 2 * x, (x, y), eps=0.2, effort=0.1)
    Accuracy on 2 rows, with 95% intervals
      clean: 100.0% (34.2% to 100.0%)
      within linf 0.2: at most 50.0% (9.5% to 90.5%)

    Args:
        model: a module or any callable that returns logits: (rows, classes), or one for two classes. With a
            label for each pixel or token it returns logits for each, and the accuracy is over those.
        data: `(inputs, labels)`, a data set, or a loader of such pairs or of mappings with a `labels` key.
            Inputs are a tensor, an array, a tuple or a mapping. Labels of -100 are ignored. A graph is
            `((features, edges), node_labels)`, and one perturbation of all its nodes is searched.
        eps: the radius. A list gives a list of results, in the same order.
        norm: `"linf"`, `"l2"`, or a ball with options, such as `Linf(scale=...)`.
        bounds: `(low, high)` that the inputs stay within: numbers, or one per channel or feature.
        mask: true where a value may move. It has the shape of one row, or of all or their leading axes.
            For several inputs, a list with one for each.
        at: which of several inputs is attacked, as `Input(key)`. `Input([key, ...])` attacks several, each
            within its own ball.
        head: needed only to pick an entry of the output, as with `Categorical(key=...)`.
        effort: a factor on the length of every search.
        batch_size: the rows per pass. By default it follows their size, not the loader's batches.
        seed: for the attacks' own random numbers.
        progress: show a progress bar on standard error. By default, only in a terminal or a notebook.
    """
    radii, ball = _parse_radii(eps), make_ball(norm, bounds)
    check_ball(ball)
    _check_settings(model, at, head, effort, batch_size)
    weight = get_first_weight(model)
    outcomes: dict[float, list[Outcome]] = {radius: [] for radius in sorted(radii)}
    with isolate_model(model) as isolated_model:
        parts = read_rows(data, at, torch.get_default_dtype() if weight is None else weight.dtype)
        device = (parts[0].x if weight is None else weight).device
        noise = Noise(torch.Generator(device).manual_seed(seed), needed=True)
        with ProgressBar(progress, len(parts) * len(outcomes)) as bar:
            for rows in parts:
                size = batch_size or _choose_batch_size(rows, device)
                attack = _create_attack(
                    RowModel(isolated_model, rows, head, device, size, bar), ball, mask, noise, effort
                )
                for radius, results in outcomes.items():
                    bar.start_task(f"eps {radius:g}")
                    results.append(attack.run(radius))
    by_radius = {radius: _create_result(radius, ball, parts[0], outcomes[radius]) for radius in outcomes}
    for message in by_radius[max(radii)].warnings:
        warnings.warn(message, stacklevel=2)
    return by_radius[radii[0]] if is_number(eps) else [by_radius[radius] for radius in radii]


def _choose_batch_size(rows: Rows, device: torch.device) -> int:
    value_count = CUDA_BATCH_VALUES if device.type == "cuda" else BATCH_VALUES
    return min(max(value_count // rows.x[0].numel(), MIN_BATCH_SIZE), MAX_BATCH_SIZE)


def _create_attack(
    model: RowModel, ball: Ball, mask: Any, noise: Noise, effort: float
) -> RowAttack | PositionAttack:
    rows = model.rows
    if len(rows.keys) > 1:
        ball, mask = pack_threat(rows.attacked_inputs, ball, mask)
    threat = Threat(rows.x, ball, mask)
    rows.is_graph = rows.is_graph or model.needs_all_rows()
    attack_type = PositionAttack if rows.is_graph or has_label_per_position(model) else RowAttack
    return attack_type(model, threat, noise, effort)


def _create_result(eps: float, ball: Ball, rows: Rows, outcomes: Sequence[Outcome]) -> Robustness:
    """Join the outcomes of several graphs, and unpack several inputs."""

    def join(name: str) -> Tensor:
        tensors = [getattr(outcome, name) for outcome in outcomes]
        return tensors[0] if len(tensors) == 1 else torch.cat(tensors)

    inputs, examples = (
        join(name) if len(rows.keys) == 1 else rows.unpack(join(name)) for name in ("inputs", "examples")
    )
    return Robustness(
        eps=eps,
        norm="l2" if isinstance(ball, L2) else "linf",
        inputs=inputs,
        labels=join("labels"),
        examples=examples,
        clean_predictions=join("clean_predictions"),
        predictions=join("predictions"),
        warnings=tuple(dict.fromkeys(message for outcome in outcomes for message in outcome.warnings if eps)),
    )


def _parse_radii(eps: Any) -> list[float]:
    radii = list(eps) if hasattr(eps, "__len__") and getattr(eps, "ndim", 1) > 0 else [eps]
    if not radii or not all(is_number(radius) and 0 <= radius < math.inf for radius in radii):
        raise ValueError(f"eps must be a number or a list of numbers, finite and not negative, not {eps!r}.")
    return [float(radius) for radius in radii]


def _check_settings(
    model: Model, at: Input, head: Head | None, effort: float, batch_size: int | None
) -> None:
    if not callable(model):
        raise TypeError(
            f"model must be a module or a function from a tensor to logits, not a {type(model).__name__}."
        )
    if not isinstance(at, Input):
        raise ValueError(f"evaluate attacks an input, so at must be lisse.Input(key), not {at!r}.")
    if head is not None and not isinstance(head, Head):
        raise ValueError(f"head must be one head, such as lisse.Categorical(key=0), not {head!r}.")
    if not is_number(effort) or not 0 < effort < math.inf:
        raise ValueError(f"effort must be positive and finite, not {effort!r}.")
    if batch_size is not None:
        check_count("batch_size", batch_size, minimum=1)
