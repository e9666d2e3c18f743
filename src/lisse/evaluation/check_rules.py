"""The problems that a dry run can show. Each rule stays silent where the batch cannot tell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from lisse.core.constraints import ConstraintSet
from lisse.core.containers import iterate_tensors
from lisse.core.diagnostics import are_probabilities
from lisse.core.heads import IGNORED_TARGET, Bernoulli, Categorical
from lisse.core.objective_builder import is_tensor_list
from lisse.core.precision import get_autocast_dtype
from lisse.core.torch_internals import is_sigmoid_output
from lisse.evaluation.bounds import is_outside_bounds
from lisse.evaluation.dry_run import DryRun, SiteDryRun
from lisse.evaluation.radius import compute_spread, suggest_eps

MIN_ROWS = 8
MIN_ROWS_FOR_COLLAPSE = 32
# Float32 rounds the difference of two losses by about this much.
LOSS_RESOLUTION = 1e-6
WEAK_SEARCH_CAUSES = {
    "eps_too_small",
    "eps_too_large",
    "rounding",
    "nothing_moves",
    "nothing_counts",
    "zero_directions",
}


class Problem(NamedTuple):
    """One finding: a `kind` to test for, what was seen, and what to do about it."""

    kind: str
    cause: str
    fix: str


def find_problems(run: DryRun) -> list[Problem]:
    """Return the first problem of each kind."""
    if not math.isfinite(run.adversarial):
        fix = "Look for NaN in the weights and the target, and for a log or a root of something negative."
        return [Problem("nonfinite_loss", f"The term is {run.adversarial}.", fix)]
    if not isinstance(run, SiteDryRun):
        return []
    problems = [*_check_weight_gradient(run), *_check_probabilities(run), *_check_collapse(run)]
    for constraints, perturbation in zip(run.constraints, run.perturbations, strict=True):
        problems += [*_check_radius(run, constraints), *_check_bounds(constraints)]
        problems += _check_rounding(constraints, perturbation, is_input=run.is_input)
    problems += _check_zero_gradients(run)
    if not any(problem.kind in WEAK_SEARCH_CAUSES for problem in problems):
        problems += _check_search_gain(run)
    first_by_kind: dict[str, Problem] = {}
    for problem in problems:
        first_by_kind.setdefault(problem.kind, problem)
    return list(first_by_kind.values())


def _check_weight_gradient(run: SiteDryRun) -> Iterator[Problem]:
    if not any(output.requires_grad for output in iterate_tensors(run.output)):
        yield Problem(
            "no_weight_gradient",
            "No gradient of the term reaches a trainable weight.",
            "Unfreeze some parameters, and remove any detach() or no_grad() around the model's output.",
        )


def _check_probabilities(run: SiteDryRun) -> Iterator[Problem]:
    for head, output in run.head_outputs:
        if not isinstance(head, Categorical):
            continue
        # A new model's single logit often lies in [0, 1] too, so for that the graph has to tell.
        is_bernoulli = isinstance(head, Bernoulli)
        if is_sigmoid_output(output) if is_bernoulli else are_probabilities(output.movedim(head.dim, -1)):
            yield Problem(
                "probabilities",
                "The model returns probabilities, which the loss reads as logits.",
                "Remove the last softmax or sigmoid.",
            )


def _check_collapse(run: SiteDryRun) -> Iterator[Problem]:
    if run.diagnostics.top_class_share != 1 or len(run.head_outputs) != 1:
        return
    ((head, output),) = run.head_outputs
    if isinstance(head, Bernoulli) and output.numel() > len(output):
        return  # among many labels, "no" is nearly always right
    if isinstance(target := run.target, Tensor) and len(target[target != IGNORED_TARGET].unique()) == 1:
        return
    # A new model may favor one class everywhere too, but with a low confidence.
    confidence = head.scores(output.detach()).softmax(-1).amax(-1)
    if len(output) >= MIN_ROWS_FOR_COLLAPSE and confidence.median() > 0.9:
        yield Problem(
            "collapse",
            "The model gives every row the same class, and is sure of it.",
            "If the batch does hold several classes, lower eps or the term's weight, or add "
            "lisse.class_balance. For a new model, scale its inputs down.",
        )


def _check_radius(run: SiteDryRun, constraints: ConstraintSet) -> Iterator[Problem]:
    eps = run.loss.eps
    if eps == "auto":
        return
    if eps == 0:
        yield Problem("eps_too_small", "eps is 0.", "Start from lisse.suggest_eps(x).")
        return
    rows = torch.where(_expand_mask(constraints), constraints.clean_input, 0).movedim(
        constraints.batch_dim, 0
    )
    unit = 1.0
    if (units := constraints.relative_unit) is not None and (units > 0).any():
        unit = float(units[units > 0].median())
    try:
        suggested = suggest_eps(rows, norm=constraints.ball) / unit
    except ValueError:  # one row, or all alike: there is no scale to compare with
        return
    fix = f"Start from eps={suggested:.2g}, which lisse.suggest_eps proposes for this batch."
    if eps < suggested / 200:
        yield Problem("eps_too_small", f"eps={eps:.2g} is tiny beside the distances between rows.", fix)
    elif len(rows) >= MIN_ROWS and eps > 3 * compute_spread(rows, constraints.ball) / unit:
        yield Problem("eps_too_large", f"eps={eps:.2g} reaches far past the other rows.", fix)


def _check_bounds(constraints: ConstraintSet) -> Iterator[Problem]:
    if constraints.ball.bounds is None:
        return
    values = constraints.clean_input.to(constraints.dtype)
    is_outside = is_outside_bounds(values, *constraints.limits) & _expand_mask(constraints)
    if is_outside.any():
        yield Problem(
            "outside_bounds",
            f"{int(is_outside.sum())} of {is_outside.numel()} entries lie outside the bounds: the data runs "
            f"from {values.min():.3g} to {values.max():.3g}.",
            "Give the bounds in the units that the model sees, after any normalisation.",
        )


def _check_rounding(constraints: ConstraintSet, perturbation: Tensor, *, is_input: bool) -> Iterator[Problem]:
    values, r = constraints.clean_input.cpu().double(), perturbation.cpu().double()  # MPS has no float64
    dtype = constraints.dtype
    if is_input and dtype == torch.float32:
        dtype = get_autocast_dtype(perturbation.device) or dtype
    rounded = (values + r).to(dtype).double() - values.to(dtype).double()
    if (rounded - r).norm() > 0.7 * r.norm():
        yield Problem(
            "rounding",
            f"Most of the perturbation is lost when it is added to the data in {dtype}.",
            "Raise eps, centre the data on 0, or use a wider dtype.",
        )


def _check_zero_gradients(run: SiteDryRun) -> Iterator[Problem]:
    if not any(_expand_mask(constraints).any() for constraints in run.constraints):
        yield Problem("nothing_moves", "The mask hides every entry.", "Set it to 1 where the input may move.")
    if (counted := _compute_counted_fraction(run)) == 0:
        yield Problem(
            "nothing_counts",
            f"Every row has a weight of 0 or a target of {IGNORED_TARGET}.",
            "Check a batch in which some rows count.",
        )
    elif (fraction := ((run.diagnostics.zero_directions or 0) - (1 - counted)) / counted) > 0.5:
        yield Problem(
            "zero_directions",
            f"The gradient is zero for {fraction:.0%} of the rows, so their perturbation is arbitrary.",
            "Look for rounding, dead units or saturation after the site, or perturb a later layer with "
            "at=lisse.Layer(name). If you set xi, leave it out.",
        )


def _compute_counted_fraction(run: SiteDryRun) -> float:
    """Return the fraction of rows with an output that counts. The others rightly have no gradient."""
    has_one_weight = run.weight is not None and not is_tensor_list(run.weight)
    masks: list[Tensor] = [torch.as_tensor(run.weight) != 0] if has_one_weight else []
    if run.loss.needs_labels and isinstance(target := run.target, Tensor):
        masks.append((target != IGNORED_TARGET) & ~target.isnan())
    is_counted = torch.ones(1, dtype=torch.bool, device="cpu")
    for mask in map(torch.atleast_1d, masks):
        is_counted = is_counted & mask.reshape(len(mask), -1).any(1).cpu()
    return int(is_counted.sum()) / len(is_counted)


def _check_search_gain(run: SiteDryRun) -> Iterator[Problem]:
    first = run.constraints[0]
    row_count = first.clean_input.shape[first.batch_dim]
    # With one entry to move, a random direction is as good as any.
    if not run.loss.search().steps or row_count < MIN_ROWS or _expand_mask(first).sum() <= row_count:
        return
    gain, random_gain = run.adversarial - run.clean, run.random - run.clean
    if gain < 1.1 * random_gain - LOSS_RESOLUTION * max(1, run.clean):
        yield Problem(
            "no_better_than_random",
            f"The search reaches a loss of {run.adversarial:.4g}; a random r gives {run.random:.4g}.",
            "Lower eps or take more steps. If that does not help, the model's gradient misleads: look for "
            "noise of its own or a custom backward after the site.",
        )


def _expand_mask(constraints: ConstraintSet) -> Tensor:
    mask, values = constraints.perturbable_mask, constraints.clean_input
    return (values.new_ones((), dtype=torch.bool) if mask is None else mask).expand_as(values)
