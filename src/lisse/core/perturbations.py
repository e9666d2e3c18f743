"""The state of a search for each tensor at a site."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lisse.core.balls import make_ball
from lisse.core.constraints import ConstraintSet
from lisse.core.diagnostics import DeferredNorm
from lisse.core.forward_runner import ForwardRunner
from lisse.core.grad_mode import set_grad_mode
from lisse.core.injection import Shift, SiteTensor
from lisse.core.noise import Noise
from lisse.core.objective_builder import is_tensor_list
from lisse.core.searches import Search

if TYPE_CHECKING:
    from lisse.core.loss import AdversarialLoss


class Perturbations:
    """Its `shift_` methods are the shifts of a pass.

    A layer's output has no shape until the model runs, so a tensor is added when a pass first reaches it.

    Attributes:
        constraints: one set per tensor, in the order of a pass.
        deltas: the perturbations of the latest pass.
        zero_gradient_rows: for each tensor, the rows whose latest gradient was zero.
    """

    def __init__(
        self, loss: "AdversarialLoss", search: Search, runner: ForwardRunner, mask: Any, noise: Noise
    ) -> None:
        self._loss, self._search, self._runner, self._mask, self._noise = loss, search, runner, mask, noise
        self._is_auto = loss.has_auto_eps
        self._eps: Any = loss.auto_radius.compute_fraction(runner.devices) if self._is_auto else loss.eps
        self.constraints: list[ConstraintSet] = []
        self.deltas: list[Tensor] = []
        self.zero_gradient_rows: list[Tensor] = []
        self._states: list[Tensor] = []
        self._shapes: list[torch.Size] = []
        self._is_complete = False

    @property
    def row_count(self) -> int:
        first = self.constraints[0]
        return first.clean_input.shape[first.batch_dim]

    def register_tensor(self, tensor: SiteTensor) -> Tensor:
        self._get_constraints(tensor)
        return tensor.values

    def shift_by_zero(self, tensor: SiteTensor) -> Tensor:
        return self.register_tensor(tensor).clone()  # protects the caller's tensor from in-place operations

    def shift_to_probe(self, tensor: SiteTensor) -> Tensor:
        """Add the search's next probe, as a leaf to differentiate for."""
        constraints = self._get_constraints(tensor)
        probe = self._search.compute_probe(constraints, self._states[tensor.tensor_index])
        with set_grad_mode(True):  # the site may end a frozen part that the model runs under no_grad
            return self._add_delta(tensor, probe.detach().requires_grad_())

    def shift_to_result(self, tensor: SiteTensor) -> Tensor:
        constraints = self._get_constraints(tensor)
        return self._add_delta(tensor, self._search.result(constraints, self._states[tensor.tensor_index]))

    def freeze_latest_shift(self) -> Shift:
        """Return a shift that adds the perturbations of the latest pass, as constants."""
        return partial(self._shift_by, [delta.detach() for delta in self.deltas])

    def finish_pass(self) -> None:
        """Fix the number of tensors, after the first pass."""
        if not self._is_complete and is_tensor_list(self._mask) and len(self._mask) != len(self.constraints):
            raise ValueError(self._describe_mask_count())
        self._is_complete = True

    def update(self, gradients: Sequence[Tensor]) -> None:
        """Take one step of the search, given each tensor's gradient for its delta."""
        self.zero_gradient_rows = []
        for index, (constraints, gradient) in enumerate(zip(self.constraints, gradients, strict=True)):
            sanitized = constraints.sanitize_gradient(gradient)
            self.zero_gradient_rows.append(constraints.find_zero_gradient_rows(sanitized))
            self._states[index] = self._search.update(constraints, self._states[index], sanitized)

    def compute_results(self) -> list[Tensor]:
        """Return what the search's result adds to each tensor, in that tensor's shape, dtype and layout."""
        results = []
        for constraints, state, shape in zip(self.constraints, self._states, self._shapes, strict=True):
            offset = constraints.compute_offset(self._search.result(constraints, state))
            result = torch.empty_like(constraints.clean_input, dtype=constraints.dtype).copy_(offset)
            results.append(result if result.shape == shape else result[0])
        return results

    def defer_norms(self) -> list[DeferredNorm]:
        pairs = zip(self.constraints, self.deltas, strict=True)
        return [DeferredNorm(constraints.ball, constraints.axes, delta) for constraints, delta in pairs]

    def _shift_by(self, deltas: Sequence[Tensor], tensor: SiteTensor) -> Tensor:
        self._get_constraints(tensor)
        return self._add_delta(tensor, deltas[tensor.tensor_index])

    def _add_delta(self, tensor: SiteTensor, delta: Tensor) -> Tensor:
        index, values = tensor.tensor_index, tensor.values
        self.deltas[index] = delta
        offset = self.constraints[index].compute_offset(delta)
        shifted = values + (offset[0] if tensor.is_single_example else offset)
        return shifted if shifted.dtype == values.dtype else shifted.to(values.dtype)

    def _get_constraints(self, tensor: SiteTensor) -> ConstraintSet:
        index = tensor.tensor_index
        if index == len(self.constraints) and not self._is_complete:
            self._add_tensor(tensor)
        elif index >= len(self.constraints) or tensor.values.shape != self._shapes[index]:
            raise ValueError(
                "The site's calls differ in number or shape between two passes, as in an expert whose rows "
                "are chosen by a router. Choose a layer that runs alike for every input."
            )
        return self.constraints[index]

    def _add_tensor(self, tensor: SiteTensor) -> None:
        loss, values, mask = self._loss, tensor.values, self._mask
        if is_tensor_list(mask):
            if tensor.tensor_index >= len(mask):
                raise ValueError(self._describe_mask_count())
            mask = mask[tensor.tensor_index]
        if self._runner.site.modules:
            values = values.detach().clone()  # a later layer may overwrite a layer's output
        if tensor.is_single_example:
            values, mask = values[None], None if mask is None else torch.as_tensor(mask)[None]
        constraints = ConstraintSet(
            make_ball(loss.norm, loss.bounds),
            self._eps,
            values,
            batch_dim=0 if tensor.is_single_example else loss.at.batch_dim,
            mask=tensor.mask if mask is None else mask,
            noise=self._noise,
            relative=loss.relative,
            modules=self._runner.modules,
        )
        if self._is_auto:
            constraints.eps = constraints.eps * constraints.compute_spread()
        self.constraints.append(constraints)
        self._shapes.append(tensor.values.shape)
        self._states.append(self._search.start(constraints))
        self.deltas.append(self._states[-1])

    def _describe_mask_count(self) -> str:
        return (
            f"mask lists {len(self._mask)} masks, but the site has another number of tensors. Pass one "
            "mask for all of them, or a mask or None for each."
        )
