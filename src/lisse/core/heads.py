"""Heads: what a model's output means, and how to compare two of them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from lisse.core.noise import Noise
from lisse.core.precision import MIN_SINGLE_SCALE, compute_exact_norm, is_known_within
from lisse.core.shapes import align_leading, divide

IGNORED_TARGET = -100
# Stands in for a logit of -inf, so that differences of logits stay finite.
LOWEST_LOGIT = -1e30
MAX_UNCLAMPED_KL = 1e15
NO_REDUCTION = 0  # of torch.kl_div


class OutputGradient(NamedTuple):
    """A gradient for the scores, as `direction * exp(log_size)`, so that saturation cannot zero it."""

    direction: Tensor
    log_size: Tensor | None = None
    min_size: float = 0.0  # if not 0, no position of `direction` is smaller, and none needs scaling down


@dataclass(frozen=True, kw_only=True)
class Head(ABC):
    """Reads a model's output as a distribution at each position.

    Its methods take scores, as `scores` returns them: one vector per position, along the last axis.
    Losses come back unreduced, one per position.

    Args:
        key: the entry to read from a dict or tuple. By default, `logits` or the only floating-point tensor.
    """

    key: str | int | None = None

    def scores(self, output: Tensor) -> Tensor:
        return self._clamp(self.get_raw_scores(output))

    @abstractmethod
    def get_raw_scores(self, output: Tensor) -> Tensor:
        """As `scores`, but they may hold -inf. The methods on divergences and target classes accept them."""

    def _clamp(self, scores: Tensor) -> Tensor:
        return scores

    @abstractmethod
    def labels(self, target: Tensor, output: Tensor) -> tuple[Tensor, Tensor | None]:
        """The target laid out like the scores, and which of its positions count."""

    @abstractmethod
    def label_loss(self, scores: Tensor, labels: Tensor) -> Tensor: ...

    @abstractmethod
    def compute_label_gradient(self, scores: Tensor, labels: Tensor) -> OutputGradient: ...

    @abstractmethod
    def divergence(self, scores: Tensor, clean: Tensor) -> Tensor:
        """KL(clean ‖ scores)."""

    @abstractmethod
    def compute_divergence_gradient(
        self, scores: Tensor, clean: Tensor, symmetric: bool
    ) -> OutputGradient: ...

    @abstractmethod
    def draw_target_class_gradient(self, scores: Tensor, noise: Noise) -> OutputGradient:
        """A change of the scores that leads away from the prediction."""

    def positions(self, output: Tensor) -> Tensor:
        """A view of `output` with the shape of its losses."""
        return output

    def weights(self, weight: Tensor, output: Tensor) -> Tensor:
        """The caller's `weight`, ready to broadcast against the losses."""
        return align_leading(weight, self.positions(output), "weight")

    def get_sample_axes(self, scores: Tensor) -> list[int]:
        """Return the axes along which `scores` are predictions of the same quantity."""
        return [0]

    @abstractmethod
    def compute_mean_scores(self, scores: Tensor, weight: Tensor | None, axes: list[int]) -> Tensor:
        """Return the scores of the mean prediction over `axes`, which are kept."""

    def pool(self, losses: Tensor) -> Tensor:
        """Add up the losses that belong to one position."""
        return losses


@dataclass(frozen=True)
class Categorical(Head):
    """Logits of a softmax over axis `dim`. Targets are class indices or class probabilities."""

    dim: int = -1

    def _check_axis(self, output: Tensor) -> None:
        if not -output.ndim <= self.dim < output.ndim or output.shape[self.dim] < 2:
            raise ValueError(
                f"An output of shape {tuple(output.shape)} has no classes on axis {self.dim}. Pass "
                "head=lisse.Bernoulli() for one logit, or head=lisse.Gaussian() for regression."
            )

    def get_raw_scores(self, output: Tensor) -> Tensor:
        self._check_axis(output)
        return output if self.dim == -1 else output.movedim(self.dim, -1)

    def _clamp(self, scores: Tensor) -> Tensor:
        return torch.threshold(scores, LOWEST_LOGIT, LOWEST_LOGIT)  # as clamp_min, with a cheaper backward

    def labels(self, target: Tensor, output: Tensor) -> tuple[Tensor, Tensor | None]:
        self._check_axis(output)
        if target.is_floating_point() and target.shape == output.shape:
            probabilities = target.movedim(self.dim, -1).to(output.dtype)
            valid = (probabilities != IGNORED_TARGET).all(-1)
            probabilities = probabilities * valid.unsqueeze(-1)
            return _within(probabilities, math.inf, "Class probabilities must not be negative"), valid
        if target.is_floating_point():
            raise ValueError("Class indices must be integers. Pass target.long().")
        indices = _shaped(target, self.positions(output).shape).long()
        valid = indices != IGNORED_TARGET
        last = output.shape[self.dim] - 1
        return _within(indices * valid, last, f"Class indices must lie in [0, {last}]").unsqueeze(-1), valid

    def label_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        # The attached maximum gives the top logit its gradient even where its probability rounds to 1.
        log_q = (scores - scores.max(-1, keepdim=True).values).log_softmax(-1)
        return -(labels * log_q).sum(-1) if labels.is_floating_point() else -log_q.gather(-1, labels)[..., 0]

    def compute_label_gradient(self, scores: Tensor, labels: Tensor) -> OutputGradient:
        if labels.is_floating_point():
            return _compute_softmax_gradient(
                scores.log_softmax(-1), labels.log(), labels.sum(-1, keepdim=True)
            )
        # q − onehot is 1 − q[label] times: the softmax of the other classes, and −1 at the label.
        others = scores.log_softmax(-1).scatter_(-1, labels, -math.inf)
        return OutputGradient(others.softmax(-1).scatter_(-1, labels, -1), others.logsumexp(-1, keepdim=True))

    def divergence(self, scores: Tensor, clean: Tensor) -> Tensor:
        if scores.is_cpu and is_known_within(losses := _compute_kl(scores, clean), -1, MAX_UNCLAMPED_KL):
            return losses.relu()
        return _compute_kl(self._clamp(scores), self._clamp(clean)).relu()

    def compute_divergence_gradient(self, scores: Tensor, clean: Tensor, symmetric: bool) -> OutputGradient:
        if scores.is_cpu and not symmetric:  # log space is needed only if a position underflows
            difference = scores.softmax(-1).sub_(p := clean.softmax(-1))
            # The sum is the rounding error, which belongs to the most probable classes.
            difference.addcmul_(p, difference.sum(-1, True), value=-1)
            if compute_exact_norm(difference, (-1,)) is not None:
                return OutputGradient(difference, min_size=MIN_SINGLE_SCALE)
        log_q, log_p = self._clamp(scores).log_softmax(-1), self._clamp(clean).log_softmax(-1)
        gain = 1 + log_q - log_p - self.divergence(clean, scores).unsqueeze(-1) if symmetric else None
        return _compute_softmax_gradient(log_q, log_p, gain)

    def draw_target_class_gradient(self, scores: Tensor, noise: Noise) -> OutputGradient:
        top = scores.argmax(-1, keepdim=True)
        draw = noise.draw(torch.rand, scores.shape, scores)
        # The sum moves a class at LOWEST_LOGIT or lower below 0, and leaves the others as they are.
        target = draw.add_(scores, alpha=-2 / LOWEST_LOGIT).scatter_(-1, top, -math.inf).argmax(-1, True)
        return OutputGradient(draw.zero_().scatter_(-1, target, 1).scatter_(-1, top, -1), min_size=1)

    def positions(self, output: Tensor) -> Tensor:
        self._check_axis(output)
        return output.select(self.dim, 0)

    def weights(self, weight: Tensor, output: Tensor) -> Tensor:
        has_class_axis = weight.ndim == output.ndim > self.positions(output).ndim
        return super().weights(weight.mean(self.dim) if has_class_axis else weight, output)

    def get_sample_axes(self, scores: Tensor) -> list[int]:
        return list(range(scores.ndim - 1))

    def compute_mean_scores(self, scores: Tensor, weight: Tensor | None, axes: list[int]) -> Tensor:
        return _compute_mean(scores.softmax(-1), weight, axes).log().clamp_min(LOWEST_LOGIT)

    def predictions(self, output: Tensor) -> Tensor:
        return output.argmax(self.dim)

    def sample(self, output: Tensor, rows: int) -> Tensor:
        """A copy of the outputs at a few positions, one per row."""
        output = torch.atleast_2d(output.movedim(self.dim, -1))
        return output[(slice(rows),) + (slice(1),) * (output.ndim - 2)].flatten(0, -2).clone()


@dataclass(frozen=True)
class Bernoulli(Categorical):
    """Each output is the logit of its own yes-or-no label. Targets lie in [0, 1]."""

    dim: int = field(default=-1, init=False, repr=False)

    def get_raw_scores(self, output: Tensor) -> Tensor:
        # A sigmoid of z is a softmax of (0, z).
        return torch.stack([torch.zeros_like(output), output.clamp(LOWEST_LOGIT, -LOWEST_LOGIT)], -1)

    def _clamp(self, scores: Tensor) -> Tensor:
        return scores

    def labels(self, target: Tensor, output: Tensor) -> tuple[Tensor, Tensor | None]:
        yes = _shaped(target, output.shape).to(output.dtype)
        valid = yes != IGNORED_TARGET
        yes = _within(yes * valid, 1, "Yes-or-no targets must lie in [0, 1]")
        return torch.stack([1 - yes, yes], -1), valid

    def draw_target_class_gradient(self, scores: Tensor, noise: Noise) -> OutputGradient:
        toward_zero = torch.where(scores[..., 1] > 0, -1, 1).to(scores.dtype)
        return OutputGradient(torch.stack([-toward_zero, toward_zero], -1), min_size=1)

    def positions(self, output: Tensor) -> Tensor:
        return output

    def get_sample_axes(self, scores: Tensor) -> list[int]:
        return [0]

    def predictions(self, output: Tensor) -> Tensor:
        return (output > 0).long()

    def sample(self, output: Tensor, rows: int) -> Tensor:
        return super().sample(output.unsqueeze(-1), rows)


@dataclass(frozen=True)
class Gaussian(Head):
    """Means with unit variance, for regression: the loss is ½‖Δ‖², with the norm over axis `dim`.

    A 1-D output holds one mean per row. Targets of NaN are ignored; −100 is a value like any other.
    """

    dim: int = -1

    def get_raw_scores(self, output: Tensor) -> Tensor:
        if output.ndim > 1 and not -output.ndim <= self.dim < output.ndim:
            raise ValueError(f"An output of shape {tuple(output.shape)} has no axis {self.dim}.")
        return output.unsqueeze(-1)

    def labels(self, target: Tensor, output: Tensor) -> tuple[Tensor, Tensor | None]:
        means = _shaped(target, output.shape).to(output.dtype)
        valid = ~means.isnan()
        return torch.where(valid, means, 0).unsqueeze(-1), valid

    def label_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return self.divergence(scores, labels)

    def compute_label_gradient(self, scores: Tensor, labels: Tensor) -> OutputGradient:
        return OutputGradient(scores - labels)

    def divergence(self, scores: Tensor, clean: Tensor) -> Tensor:
        return (scores - clean).square()[..., 0] / 2

    def compute_divergence_gradient(self, scores: Tensor, clean: Tensor, symmetric: bool) -> OutputGradient:
        return OutputGradient(2 * (scores - clean) if symmetric else scores - clean)

    def draw_target_class_gradient(self, scores: Tensor, noise: Noise) -> OutputGradient:
        return OutputGradient(noise.draw(torch.randn, scores.shape, scores))

    def compute_mean_scores(self, scores: Tensor, weight: Tensor | None, axes: list[int]) -> Tensor:
        return _compute_mean(scores, weight, axes)

    def pool(self, losses: Tensor) -> Tensor:
        return losses.sum(self.dim) if losses.ndim > 1 else losses


CLASSES = Categorical()


def infer_head(output: Tensor) -> Head:
    """The head for a (rows, classes) output. No other shape says what it means."""
    shape = tuple(output.shape)
    if output.ndim > 2:
        raise ValueError(
            f"An output of shape {shape} is ambiguous. Pass head=lisse.Categorical(dim=-1) for tokens, "
            "head=lisse.Categorical(dim=1) for pixels, head=lisse.Bernoulli() or head=lisse.Gaussian()."
        )
    if output.ndim == 1 or shape[1] == 1:
        raise ValueError(
            f"An output of shape {shape} has one number per row. Pass head=lisse.Bernoulli() if it is a "
            "logit, or head=lisse.Gaussian() for regression. A single example needs a batch axis."
        )
    return CLASSES


def _compute_kl(scores: Tensor, clean: Tensor) -> Tensor:
    return torch.kl_div(scores.log_softmax(-1), clean.log_softmax(-1), NO_REDUCTION, log_target=True).sum(-1)


def _compute_mean(values: Tensor, weight: Tensor | None, axes: list[int]) -> Tensor:
    if weight is None:
        return values.mean(axes, keepdim=True)
    weight = weight.unsqueeze(-1).expand_as(values)
    total = torch.where(weight != 0, values * weight, 0).sum(axes, keepdim=True)
    return divide(total, weight.sum(axes, keepdim=True))


def _shaped(target: Tensor, shape: torch.Size) -> Tensor:
    """Axes of size 1 may differ. Nothing is broadcast, as (n,) against (n, 1) would silently be."""
    if [size for size in target.shape if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(f"target has shape {tuple(target.shape)}, but the output calls for {tuple(shape)}.")
    return target.reshape(shape)


def _within(labels: Tensor, highest: float, rule: str) -> Tensor:
    # Only labels on the CPU can be read without waiting for the device.
    if labels.is_cpu and not torch.equal(labels, labels.clamp(0, highest)):
        raise ValueError(
            f"{rule}, but target runs from {labels.min():g} to {labels.max():g}. "
            f"Mark those to be ignored with {IGNORED_TARGET}."
        )
    return labels


def _compute_softmax_gradient(log_q: Tensor, log_p: Tensor, gain: Tensor | None = None) -> OutputGradient:
    """q · gain − p. The entries sum to 0, so the one that would cancel is taken from the others."""
    top = log_p.argmax(-1, keepdim=True)
    log_q, log_p = log_q.scatter(-1, top, -math.inf), log_p.scatter(-1, top, -math.inf)
    log_size = torch.maximum(log_q, log_p).amax(-1, keepdim=True)
    q, p = log_q.sub_(log_size).exp_(), log_p.sub_(log_size).exp_()
    direction = (q if gain is None else q * gain).sub_(p)
    return OutputGradient(direction.scatter_(-1, top, direction.sum(-1, keepdim=True).neg_()), log_size)
