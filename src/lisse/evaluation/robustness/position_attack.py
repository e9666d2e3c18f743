"""The attack where one perturbation faces many predictions: an image's pixels, or a graph's nodes.

It minimizes the number of correct positions. The ascent alternates between two surrogates of that count:
a hinge, which pulls at every correct position, and a kernel around a margin of 0, which narrows until it
weights only the positions that a small step can change.
"""

import math

import torch
from torch import Tensor

from lisse.core.diagnostics import are_probabilities
from lisse.core.grad_mode import set_grad_mode
from lisse.core.graphs import NoGradientError, compute_vjp
from lisse.core.heads import Bernoulli, Categorical, Head
from lisse.core.noise import Noise
from lisse.core.shapes import at_least_float32
from lisse.evaluation.robustness.ascent import take_pgd_step
from lisse.evaluation.robustness.classifier import (
    NO_CLASS,
    check_no_nan,
    check_single_logit,
    convert_to_scores,
    predict_classes,
    read_labels,
)
from lisse.evaluation.robustness.gradient_masking import ZERO_GRADIENT, list_nan_warnings
from lisse.evaluation.robustness.result import Outcome
from lisse.evaluation.robustness.row_model import RowModel
from lisse.evaluation.robustness.threat import Neighborhood, Threat

STEPS = 60
#: For each ascent: whether it starts from the worst perturbation so far, uses the hinge, and its step factor.
ASCENTS = (
    (True, True, 1.0),
    (True, False, 1.0),
    (False, True, 1.0),
    (False, False, 1.0),
    (True, False, 0.25),
)
#: The kernel's first and last width, as fractions of the median absolute margin on the clean input.
FIRST_WIDTH, LAST_WIDTH = 0.5, 0.05
RANDOM_MODEL = (
    "The model is random even in eval mode, which weakens the search. Both accuracies come from one fresh "
    "pass. Evaluate it without its noise too."
)


class PositionAttack:
    """Attacks each image by itself, and a graph as a whole. Call `run` with growing radii."""

    def __init__(self, model: RowModel, threat: Threat, noise: Noise, effort: float) -> None:
        self._model, self._threat, self._noise = model, threat, noise
        self._steps = max(2, round(STEPS * effort))
        target, output = model.rows.labels, model.compute_clean_output(model.get_probe_indices())
        check_no_nan(output)
        self._head = head = _choose_head(output, target, model.head)
        self._gives_probabilities = type(head) is Categorical and are_probabilities(
            output.movedim(head.dim, -1)
        )
        labels = read_labels(target, output[:1].expand(len(target), *output.shape[1:]), head)
        self._labels = labels.squeeze(tuple(range(1, labels.ndim))).to(threat.x.device)
        if not model.has_gradient():
            raise NoGradientError(
                "The model gives no gradient for its input, which evaluate needs for a graph or for a label "
                "at each position. Remove any detach() or no_grad()."
            )
        self._warnings = [RANDOM_MODEL] if model.is_random() else []
        self._deltas = at_least_float32(torch.zeros_like(threat.x))
        self._clean_predictions = self._predict(threat.x)

    def run(self, eps: float) -> Outcome:
        model, batches = self._model, self._model.split_indices()
        has_nonzero_gradient = False
        for batch_index, indices in enumerate(batches if eps else ()):
            neighborhood = self._threat.create_neighborhood(indices, eps, self._noise, model.device)
            batch = _PositionBatch(self, indices, neighborhood, self._deltas[indices].to(model.device))
            for ascent_index, (resume, uses_hinge, factor) in enumerate(ASCENTS, 1):
                batch.run_ascent(self._steps, resume=resume, uses_hinge=uses_hinge, factor=factor)
                model.progress.set_fraction((batch_index + ascent_index / len(ASCENTS)) / len(batches))
            self._deltas[indices] = batch.best_delta.to(self._deltas.device)
            has_nonzero_gradient |= batch.has_nonzero_gradient
        examples = self._threat.create_examples(self._deltas, eps, batches, model.device)
        predictions = self._predict(examples) if eps else self._clean_predictions
        warnings = [*self._warnings, *list_nan_warnings(self._labels, predictions)]
        if not has_nonzero_gradient:
            warnings.append(ZERO_GRADIENT)
        return Outcome(
            self._threat.x, self._labels, examples, self._clean_predictions, predictions, tuple(warnings)
        )

    def compute_scores(self, indices: Tensor, x: Tensor) -> Tensor:
        """Return (groups, positions, classes) scores. A group shares one perturbation."""
        scores = self._compute_position_scores(indices, x)
        return scores.reshape(1 if self._model.rows.is_graph else len(scores), -1, scores.shape[-1])

    def get_labels(self, indices: Tensor) -> Tensor:
        return self._labels[indices].to(self._model.device)

    def _compute_position_scores(self, indices: Tensor, x: Tensor) -> Tensor:
        return convert_to_scores(
            self._model.compute_output(indices, x), self._head, self._gives_probabilities
        )

    def _predict(self, x: Tensor) -> Tensor:
        with set_grad_mode(False):
            parts = [
                predict_classes(self._compute_position_scores(indices, x[indices].to(self._model.device)))
                for indices in self._model.split_indices()
            ]
        return torch.cat(parts).view_as(self._labels).to(x.device)


class _PositionBatch:
    """Some rows on the model's device, with the delta that left each group fewest correct positions."""

    def __init__(
        self, attack: PositionAttack, indices: Tensor, neighborhood: Neighborhood, delta: Tensor
    ) -> None:
        self._attack, self._indices, self._neighborhood = attack, indices, neighborhood
        with set_grad_mode(False):
            scores = attack.compute_scores(indices, neighborhood.create_example(torch.zeros_like(delta)))
        labels = attack.get_labels(indices).reshape(scores.shape[:-1])
        self._is_counted, self._labels = labels != NO_CLASS, labels.clamp_min(0).unsqueeze(-1)
        margins = self._compute_margins(scores).abs().where(self._is_counted, math.nan)
        self._margin_scale = margins.nanmedian(1, keepdim=True).values.nan_to_num(1.0).clamp_min(1e-12)
        self.best_delta, self.has_nonzero_gradient = delta, False
        self._best_count = torch.full((len(scores),), math.inf, device=delta.device)

    def run_ascent(self, steps: int, *, resume: bool, uses_hinge: bool, factor: float) -> None:
        neighborhood = self._neighborhood
        delta = previous = self.best_delta if resume else neighborhood.draw_start()
        for step in range(steps + 1):
            x = neighborhood.create_example(delta).requires_grad_()
            scores = self._attack.compute_scores(self._indices, x)
            self._keep_best(delta, scores.detach())
            if step == steps:
                return
            width = self._margin_scale * (FIRST_WIDTH * (LAST_WIDTH / FIRST_WIDTH) ** (step / steps))
            cotangent = self._compute_cotangent(scores.detach(), width, uses_hinge)
            gradient = at_least_float32(compute_vjp([scores], [cotangent], [x], retain_graph=False)[0])
            self.has_nonzero_gradient = self.has_nonzero_gradient or bool(gradient.any())
            gradient = neighborhood.constraints.compute_offset(gradient)  # the chain rule, through the scale
            delta, previous = (
                take_pgd_step(neighborhood, delta, previous, gradient, step / steps, factor),
                delta,
            )

    def _compute_margins(self, scores: Tensor) -> Tensor:
        return scores.scatter(-1, self._labels, -math.inf).amax(-1) - scores.gather(-1, self._labels)[..., 0]

    def _compute_cotangent(self, scores: Tensor, width: Tensor, uses_hinge: bool) -> Tensor:
        margins = self._compute_margins(scores) / width
        # Past a margin of 0 the hinge fades out, so that a misclassified position is not let go at once.
        log_weight = -(margins.clamp_min(0) if uses_hinge else margins.abs())
        log_weight = log_weight.masked_fill(~self._is_counted | margins.isnan(), -math.inf)
        weight = (log_weight - log_weight.amax(1, keepdim=True)).exp()
        wrong_classes = (scores / width.unsqueeze(-1)).scatter(-1, self._labels, -math.inf).softmax(-1)
        return (wrong_classes.scatter_(-1, self._labels, -1) * weight.unsqueeze(-1)).nan_to_num_(0.0)

    def _keep_best(self, delta: Tensor, scores: Tensor) -> None:
        count = ((predict_classes(scores) == self._labels[..., 0]) & self._is_counted).sum(1)
        is_better = self._neighborhood.align_rows(count < self._best_count)
        self.best_delta = torch.where(is_better, delta, self.best_delta)
        self._best_count = self._best_count.minimum(count)


def has_label_per_position(model: RowModel) -> bool:
    """Whether the labels are maps or sequences, as opposed to indices or one-hot rows."""
    if model.rows.labels[0].numel() == 1:
        return False
    return isinstance(model.head, Bernoulli) or model.compute_clean_output(model.get_probe_indices()).ndim > 2


def _choose_head(output: Tensor, target: Tensor, requested: Head | None) -> Categorical:
    if requested is not None:
        if not isinstance(requested, Categorical):
            raise ValueError(
                f"head={requested!r} gives no classes. Use lisse.Categorical or lisse.Bernoulli."
            )
        return requested
    if output.ndim == 2 and output.shape[1] > 1:
        return Categorical()
    if output[0].numel() == target[0].numel():
        check_single_logit(output)
        return Bernoulli()
    sizes = [size for size in target.shape[1:] if size != 1]
    axes = [
        axis
        for axis in (1, output.ndim - 1)
        if [size for size in output.select(axis, 0).shape[1:] if size != 1] == sizes
    ]
    if len(axes) != 1:
        raise ValueError(
            f"An output of shape {tuple(output.shape[1:])} per row and labels of shape "
            f"{tuple(target.shape[1:])} do not show the class axis. Give them the same positions, and pass "
            "head=lisse.Categorical(dim=1) for pixels or head=lisse.Categorical(dim=-1) for tokens."
        )
    return Categorical(axes[0])
