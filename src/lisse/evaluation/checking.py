"""`check`: try a loss on one batch, and list what is wrong."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from lisse.core.base_loss import BaseLoss
from lisse.core.containers import iterate_tensors
from lisse.core.forward_runner import Model
from lisse.core.inputs import Inputs
from lisse.core.weight_loss import WeightLoss
from lisse.evaluation.check_rules import Problem, find_problems
from lisse.evaluation.dry_run import DryRun, SiteDryRun, create_inner_loss


class Findings(list[Problem]):
    """The problems found, so empty if all is well.

    Attributes:
        adversarial: the term after the search, or None if the call failed.
        random: the term at a random perturbation of the same length.
    """

    adversarial: float | None = None
    random: float | None = None

    def __repr__(self) -> str:
        lines = [f"{problem.kind}: {problem.cause}\n  Fix: {problem.fix}" for problem in self]
        lines = lines or ["No problems found."]
        if self.adversarial is not None:
            lines.append(f"Adversarial loss {self.adversarial:.4g}, against {self.random:.4g} at random.")
        return "\n".join(lines)


def check(
    model: Model,
    inputs: Any,
    loss_fn: BaseLoss,
    target: Any = None,
    *,
    mask: Any = None,
    weight: Any = None,
) -> Findings:
    """Try `loss_fn(model, inputs, target)` and list each problem with its fix.

    The model, its `.grad` and the random state stay as they were. Give it a usual batch, in the mode and
    under the autocast that you train with.

    >>> import torch, lisse
    >>> _ = torch.manual_seed(0)
    >>> model, x = torch.nn.Linear(4, 3), torch.randn(32, 4)
    >>> assert not check(model, x, lisse.VATLoss(eps=0.5))
    >>> with_softmax = torch.nn.Sequential(model, torch.nn.Softmax(1))
    >>> check(with_softmax, x, lisse.VATLoss(eps=0.5))  # doctest: +ELLIPSIS
    probabilities: The model returns probabilities, which the loss reads as logits.
      Fix: Remove the last softmax or sigmoid.
    Adversarial loss ..., against ... at random.
    """
    if not isinstance(loss_fn, BaseLoss):
        raise TypeError(
            f"loss_fn must be a loss, such as lisse.VATLoss(eps=1.0), not a {type(loss_fn).__name__}. "
            "The order is check(model, inputs, loss_fn, target)."
        )
    findings = Findings()
    try:
        findings.extend(_find_nonfinite_inputs(Inputs(inputs)))
        if isinstance(loss_fn, WeightLoss):
            runs = [DryRun(model, inputs, loss_fn, target, mask, weight)]
            if (inner := create_inner_loss(loss_fn)) is not None:
                runs.append(SiteDryRun(model, inputs, inner, target, mask, weight))
        else:
            runs = [SiteDryRun(model, inputs, loss_fn, target, mask, weight)]
    except Exception as error:  # the model may raise anything
        findings.append(_describe_error(error))
        return findings
    if not findings or all(map(_is_finite, runs)):  # any NaN was in an input where the model expects it
        findings[:] = find_problems(runs[0]) or [
            problem for run in runs[1:] for problem in find_problems(run)
        ]
    findings.adversarial, findings.random = runs[0].adversarial, runs[0].random
    return findings


def _is_finite(run: DryRun) -> bool:
    if not isinstance(run, SiteDryRun):
        return math.isfinite(run.adversarial)
    tensors = [*(constraints.clean_input for constraints in run.constraints), *iterate_tensors(run.output)]
    return not any(map(_count_nonfinite, tensors))


def _count_nonfinite(tensor: Tensor) -> int:
    values = tensor if tensor.layout == torch.strided else tensor.detach().to_sparse_coo().coalesce().values()
    return int((~values.isfinite()).sum())


def _find_nonfinite_inputs(inputs: Inputs) -> list[Problem]:
    return [
        Problem(
            "nonfinite_inputs",
            f"Input {key!r} holds {count} NaN or infinite values.",
            "Fill them in or drop their rows: one is enough to make every weight NaN.",
        )
        for key, value in inputs.values.items()
        if not str(key).endswith("mask") and (count := sum(map(_count_nonfinite, iterate_tensors(value))))
    ]


def _describe_error(error: Exception) -> Problem:
    # lisse's own errors give the cause in their first sentence, and the remedy after it.
    cause, *remedy = re.split(r"(?<=\.) (?=[A-Z])", str(error), maxsplit=1)
    if isinstance(error, ValueError | TypeError) and remedy:
        return Problem("error", cause, remedy[0])
    fix = "Make sure that the model runs on these inputs; calling the loss yourself shows the traceback."
    return Problem("error", f"{type(error).__name__}: {error}", fix)
