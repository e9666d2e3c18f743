"""Objectives: the quantity that a search raises and that training lowers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lisse.core.comparison import Comparison, Reduction, compute_token_weight, reduce_losses
from lisse.core.containers import iterate_tensors, map_tensors
from lisse.core.cotangents import Cotangent
from lisse.core.heads import IGNORED_TARGET, OutputGradient
from lisse.core.shapes import align_leading, detach

Criterion = Callable[[Any, Any], Tensor]


class Objective(ABC):
    """A function of the perturbed output, as `ObjectiveBuilder.read` returns it."""

    @abstractmethod
    def compute_term(self, output: Any, reduction: Reduction) -> Tensor: ...

    @abstractmethod
    def compute_cotangents(self, output: Any, reduction: Reduction) -> list[Cotangent]:
        """Return the term's gradient for tensors in the graph of `output`, up to one positive factor."""


class HeadObjective(Objective):
    """An objective on one tensor, with the analytic gradient of its head."""

    comparison: Comparison


class LabelLoss(HeadObjective):
    """The head's negative log-likelihood of `target`."""

    def __init__(
        self, output: Tensor, target: Any, comparison: Comparison, *, is_head_inferred: bool
    ) -> None:
        self.comparison = comparison
        target = torch.as_tensor(target, device=output.device).detach()
        if is_head_inferred and target.is_floating_point():
            raise ValueError(
                "A floating-point target is ambiguous. Pass target.long() for class indices, "
                "head=lisse.Categorical() for class probabilities, head=lisse.Bernoulli() for several "
                "labels per row, or head=lisse.Gaussian() for regression."
            )
        self._labels, valid = comparison.head.labels(target, output.detach())
        # Only on the CPU can it be seen without waiting that no position is ignored.
        if valid is not None and not (valid.is_cpu and valid.all()):
            comparison.weight = valid.to(output) if comparison.weight is None else valid * comparison.weight

    def compute_term(self, output: Tensor, reduction: Reduction) -> Tensor:
        head = self.comparison.head
        return self.comparison.reduce(head.label_loss(head.scores(output), self._labels), reduction)

    def compute_cotangents(self, output: Tensor, reduction: Reduction) -> list[Cotangent]:
        head = self.comparison.head
        gradient = head.compute_label_gradient((scores := head.scores(output)).detach(), self._labels)
        return [Cotangent(scores, gradient, self.comparison.weight)]


class Divergence(HeadObjective):
    """KL(clean ‖ perturbed), plus the reverse if `is_symmetric`."""

    def __init__(self, clean: Tensor, comparison: Comparison, *, is_symmetric: bool) -> None:
        self.comparison, self._is_symmetric = comparison, is_symmetric
        self._clean = comparison.head.get_raw_scores(clean)

    def compute_term(self, output: Tensor, reduction: Reduction) -> Tensor:
        head, scores = self.comparison.head, self._compute_scores(output)
        losses = head.divergence(scores, self._clean)
        if self._is_symmetric:
            losses = losses + head.divergence(self._clean, scores)
        return self.comparison.reduce(losses, reduction)

    def compute_cotangents(self, output: Tensor, reduction: Reduction) -> list[Cotangent]:
        head, scores = self.comparison.head, self._compute_scores(output)
        gradient = head.compute_divergence_gradient(scores.detach(), detach(self._clean), self._is_symmetric)
        return [Cotangent(scores, gradient, self.comparison.weight)]

    def _compute_scores(self, output: Tensor) -> Tensor:
        scores = self.comparison.head.get_raw_scores(output)
        if scores.shape != self._clean.shape:
            raise ValueError(
                f"clean has scores of shape {tuple(self._clean.shape)}, but these inputs give "
                f"{tuple(scores.shape)}. Pass the model's output for the same inputs, or leave clean out."
            )
        return scores


class HeadSum(Objective):
    """The sum of one objective per entry of a tuple of outputs."""

    def __init__(self, objectives: Sequence[HeadObjective]) -> None:
        self._objectives = objectives

    def compute_term(self, output: Sequence[Tensor], reduction: Reduction) -> Tensor:
        pairs = zip(self._objectives, output, strict=True)
        return add_terms([objective.compute_term(entry, reduction) for objective, entry in pairs])

    def compute_cotangents(self, output: Sequence[Tensor], reduction: Reduction) -> list[Cotangent]:
        cotangents = []
        for objective, entry in zip(self._objectives, output, strict=True):
            (cotangent,) = objective.compute_cotangents(entry, reduction)
            if reduction == "mean":  # each head has its own divisor
                cotangent = cotangent._replace(weight=objective.comparison.compute_mean_weight(entry))
            cotangents.append(cotangent)
        return cotangents


class OwnLoss(Objective):
    """The scalar loss that the model computed."""

    def compute_term(self, output: Tensor, reduction: Reduction) -> Tensor:
        return output

    def compute_cotangents(self, output: Tensor, reduction: Reduction) -> list[Cotangent]:
        return [Cotangent(output, OutputGradient(compute_loss_scale(output), min_size=1))]


class CriterionLoss(Objective):
    """The caller's `criterion(perturbed output, reference)`, where that is the target or the clean output."""

    def __init__(
        self, criterion: Criterion, reference: Any, *, weight: Tensor | None, attention_mask: Tensor | None
    ) -> None:
        self._criterion, self._reference = criterion, reference
        self._weight, self._attention_mask = weight, attention_mask

    def compute_term(self, output: Any, reduction: Reduction) -> Tensor:
        reference, weight = self._reference, self._weight
        losses = self._criterion(output, reference)
        if losses.ndim == 0 and (weight is not None or reduction != "mean"):
            raise ValueError(
                "criterion returned one number, so weight and reduction cannot apply. Have it return one "
                "loss per row or position, as with reduction='none'."
            )
        if weight is not None:
            weight = align_leading(weight, losses, "weight").detach().to(losses)
        elif self._attention_mask is not None and any(entry.ndim > 2 for entry in iterate_tensors(output)):
            weight = compute_token_weight(self._attention_mask, losses)
        if (
            isinstance(reference, Tensor)
            and not reference.is_floating_point()
            and reference.shape == losses.shape
        ):
            valid = (reference != IGNORED_TARGET).to(losses)
            weight = valid if weight is None else valid * weight
        return reduce_losses(losses, weight, reduction, head=None)

    def compute_cotangents(self, output: Any, reduction: Reduction) -> list[Cotangent]:
        pairs = []

        def create_leaf(scores: Tensor) -> Tensor:
            if not scores.requires_grad:
                return scores
            pairs.append((scores, scores.detach().requires_grad_()))
            return pairs[-1][1]

        term = self.compute_term(map_tensors(create_leaf, output), "mean")
        if not pairs or not term.requires_grad:
            return []
        gradients = torch.autograd.grad(term, [leaf for _, leaf in pairs], allow_unused=True)
        return [
            Cotangent(scores, OutputGradient(gradient))
            for (scores, _), gradient in zip(pairs, gradients, strict=True)
            if gradient is not None
        ]


def add_terms(terms: Sequence[Tensor]) -> Tensor:
    if len(shapes := {tuple(term.shape) for term in terms}) > 1:
        raise ValueError(
            f"With reduction='none' the losses to be added have the shapes {sorted(shapes)}. Use "
            "reduction='mean' or 'sum'."
        )
    return sum(terms[1:], terms[0])


def compute_loss_scale(loss: Tensor) -> Tensor:
    """Return a factor that keeps the gradient of a scalar `loss` within the range of float16.

    A cross-entropy's gradient for the logits sums to at most twice the loss, at any batch size.
    """
    return 256 / loss.detach().abs().clamp_min(2**-8)
