"""The worst perturbation found so far for each row, and the batches in which searches try to improve it."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from lisse.core.grad_mode import set_grad_mode
from lisse.core.graphs import compute_vjp
from lisse.core.noise import Noise
from lisse.core.shapes import at_least_float32
from lisse.evaluation.robustness.classifier import Classifier, predict_classes
from lisse.evaluation.robustness.threat import Neighborhood, Threat


class AttackState:
    """It lasts over growing radii, as what lies in one ball lies in the next.

    Attributes:
        margins: the best wrong class's score minus the label's, at each row's worst perturbation.
        deltas: those perturbations.
        is_done: the rows that need no more work: they are misclassified there, or have no label.
    """

    eps = 0.0

    def __init__(self, classifier: Classifier, threat: Threat, noise: Noise) -> None:
        self.classifier, self.threat, self.noise = classifier, threat, noise
        self.deltas = at_least_float32(torch.zeros_like(threat.x))
        self.margins, self.is_done = self.compute_margins(classifier.clean, classifier.labels.clamp_min(0))
        if classifier.is_random:
            self.margins.fill_(-math.inf)  # one draw says little
        self.is_done |= classifier.labels < 0

    def compute_margins(self, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's margin, and whether that is too large for rounding in another batch to undo."""
        label_scores = scores.gather(1, labels[:, None])[:, 0]
        margins = scores.scatter(1, labels[:, None], -math.inf).amax(1) - label_scores
        if self.classifier.is_random:  # a wider margin makes an error likelier, so no row is ever done
            return margins.nan_to_num(math.inf), torch.zeros_like(labels, dtype=torch.bool)
        is_wrong = predict_classes(scores) != labels
        tiny, tolerance = torch.finfo(margins.dtype).tiny, max(1e-5, torch.finfo(self.threat.x.dtype).eps)
        margins = torch.where(is_wrong, margins.nan_to_num(math.inf).clamp_min(tiny), margins.nan_to_num(0))
        return margins, margins > tolerance * label_scores.abs().nan_to_num(0)

    def get_pending_indices(self) -> Tensor:
        return (~self.is_done).nonzero()[:, 0]

    def iterate_batches(self, indices: Tensor) -> Iterator["Batch"]:
        """Yield the rows at `indices` that are not done."""
        indices = indices[~self.is_done[indices]]
        batch_count = math.ceil(len(indices) / self.classifier.model.batch_size)
        for part in indices.tensor_split(batch_count) if batch_count else ():
            yield Batch(self, part)


class Batch:
    """Some pending rows on the model's device. Every perturbation that is tried here updates the state."""

    indices: Tensor
    neighborhood: Neighborhood

    def __init__(self, state: AttackState, indices: Tensor) -> None:
        self._state, self._device = state, state.classifier.model.device
        self._set_indices(indices)

    def select(self, values: Tensor) -> Tensor:
        """Return this batch's part of a tensor over all the rows."""
        return values[self.indices].to(self._device)

    def create_start(self, *, resume: bool) -> Tensor:
        """Return the worst perturbation so far if `resume`, else a random one at the ball's edge."""
        return self.select(self._state.deltas) if resume else self.neighborhood.draw_start()

    def compute_margin(self, delta: Tensor, target_classes: Tensor | None = None) -> Tensor:
        """Return the margin over the label of each row's target class, or else of its best wrong class."""
        with set_grad_mode(False):
            scores = self._state.classifier.compute_scores(
                self.indices, self.neighborhood.create_example(delta)
            )
        margins = self._update_state(delta, scores)
        if target_classes is None:
            return margins
        return (scores * self._create_cotangent(scores, target_classes)).sum(1)

    def compute_margin_gradient(self, delta: Tensor, target_classes: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return that margin, and its gradient."""
        x = self.neighborhood.create_example(delta).requires_grad_()
        scores = self._state.classifier.compute_scores(self.indices, x)
        self._update_state(delta, values := scores.detach())
        if target_classes is None:
            target_classes = values.scatter(1, self.labels[:, None], -math.inf).argmax(1)
        cotangent = self._create_cotangent(values, target_classes)
        gradient = at_least_float32(compute_vjp([scores], [cotangent], [x], retain_graph=False)[0])
        # The chain rule, through the scale.
        return (values * cotangent).sum(1), self.constraints.compute_offset(gradient)

    def drop_done_rows(self, *tensors: Tensor) -> list[Tensor]:
        """Leave out the rows that are done, here and in each of a search's `tensors`."""
        is_pending = ~self._state.is_done[self.indices]
        if is_pending.all():
            return list(tensors)
        if is_pending.any():
            self._set_indices(self.indices[is_pending])
        else:
            self.indices = self.indices[:0]
        return [values[is_pending.to(values.device)] for values in tensors]

    def _set_indices(self, indices: Tensor) -> None:
        state, self.indices = self._state, indices
        self.neighborhood = state.threat.create_neighborhood(indices, state.eps, state.noise, self._device)
        self.constraints = self.neighborhood.constraints
        self.labels = self.select(state.classifier.labels)

    def _create_cotangent(self, scores: Tensor, target_classes: Tensor) -> Tensor:
        cotangent = torch.zeros_like(scores).scatter_(1, target_classes[:, None], 1)
        return cotangent.scatter_(1, self.labels[:, None], -1)

    def _update_state(self, delta: Tensor, scores: Tensor) -> Tensor:
        state, data_device = self._state, self.indices.device
        margins, is_done = state.compute_margins(scores, self.labels)
        improved = (margins > self.select(state.margins)).nonzero()[:, 0]
        if len(improved):
            indices = self.indices[improved.to(data_device)]
            state.margins[indices] = margins[improved].to(data_device)
            state.deltas.index_copy_(0, indices, delta.index_select(0, improved).to(data_device))
            state.is_done[indices] = is_done[improved].to(data_device)
        return margins
