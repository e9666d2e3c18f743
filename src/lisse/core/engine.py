"""One call of a loss: the clean pass, the search and the final pass."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lisse.core.arguments import CallArguments
from lisse.core.containers import iterate_tensors
from lisse.core.cotangents import scale_cotangents
from lisse.core.diagnostics import Record
from lisse.core.forward_runner import Forward, Model
from lisse.core.grad_mode import set_grad_mode
from lisse.core.graphs import (
    NoGradientError,
    UpstreamGradients,
    allows_extra_backward,
    compute_vjp,
    has_gradient_path,
)
from lisse.core.injection import Shift, shift_inputs
from lisse.core.inputs import Inputs
from lisse.core.noise import Noise
from lisse.core.objective_builder import ObjectiveBuilder, ObjectiveSettings
from lisse.core.perturbations import Perturbations
from lisse.core.precision import get_min_gradient_scale
from lisse.core.searches import Search

if TYPE_CHECKING:
    from lisse.core.loss import AdversarialLoss

Backward = Callable[[Tensor], object]


class LossEvaluation:
    """The state of one call. It runs with gradients enabled, whatever the caller's mode."""

    def __init__(
        self, loss: "AdversarialLoss", search: Search, settings: ObjectiveSettings, arguments: CallArguments
    ) -> None:
        self._loss, self._search = loss, search
        self._inputs, self._is_training = arguments.inputs, arguments.is_training
        self.runner = arguments.create_runner(loss.at)
        self.objective = objective = arguments.create_objective(settings)
        self._noise = Noise(loss.generator, needed=search.is_random, devices=self.runner.devices)
        self.perturbations = Perturbations(loss, search, self.runner, arguments.mask, self._noise)
        self._attaches_clean = settings.attaches_clean and self._is_training
        self._clean_leaves: list[Tensor] = []
        self._path: list[Shift] = []
        shift_inputs(self.runner.site, self._inputs, self.perturbations.register_tensor)
        if arguments.clean is not None:
            objective.set_clean(objective.read(arguments.clean))
        if arguments.clean_forward is not None:
            self._run_clean_forward(arguments.clean_forward)

    def compute_perturbation(self) -> Any:
        self._run_search(attach_clean=False)
        if not self.perturbations.constraints:
            self.run_clean_pass(attached=False)
        results = self.perturbations.compute_results()
        has_list = any(
            not isinstance(self._inputs.values[key], Tensor) for key in self.runner.site.input_keys
        )
        return tuple(results) if len(results) > 1 or has_list else results[0]

    def compute_term(self) -> Tensor:
        path_terms = self._run_search(self._attaches_clean, keep_terms=self._loss.averages_path)
        with self.runner.isolate_pass(is_last=True, update_stats=self._loss.update_stats) as forward:
            term, output = self._compute_final_term(forward, self._inputs)
        mean = _average_path(path_terms, term)
        self.finish(self.objective, mean, output)
        return mean

    def compute_baseline(self) -> Tensor:
        """Return the term at the search's result, with nothing recorded and no statistics updated."""
        self._run_search(attach_clean=False)
        with self.runner.isolate_pass() as forward, set_grad_mode(False):
            output = self._read_pass(forward, self._inputs, self.perturbations.shift_to_result)
            return self.objective.compute_term(output)

    def accumulate(self, backward: Backward, alpha: float) -> Tensor:
        """Backpropagate the loss at each point of the search, and take the next step from that gradient."""
        loss, perturbations = self._loss, self.perturbations
        steps = self._search.steps if loss.shares_backward else 0
        term_weight = alpha / (steps + 1) if loss.averages_path else alpha
        if not steps:
            self._run_search(self._attaches_clean)
        upstream, path_terms, total = UpstreamGradients(), [], torch.zeros(())
        for step in range(steps):
            # Without a path, this is the clean training pass, which updates statistics like any other.
            with self.runner.isolate_pass(update_stats=not loss.averages_path, writes_grad=True) as forward:
                output = self._read_pass(
                    forward, self._inputs.map(upstream.detach), perturbations.shift_to_probe
                )
                term = self.objective.compute_term(output)
                if step == 0 and not has_gradient_path([term], perturbations.deltas):
                    raise NoGradientError  # before any .grad is written
                if loss.averages_path:
                    path_terms.append(term.detach())
                    term = term * term_weight
                backward(term)
            if all(delta.grad is None for delta in perturbations.deltas):
                raise ValueError(
                    "backward did not backpropagate. It must call .backward() on what it is given."
                )
            perturbations.update(
                [
                    torch.zeros_like(delta) if delta.grad is None else delta.grad
                    for delta in perturbations.deltas
                ]
            )
            total = total + term.detach()
        with self.runner.isolate_pass(is_last=True, update_stats=loss.update_stats) as forward:
            term, output = self._compute_final_term(forward, self._inputs.map(upstream.reattach))
            backward(weighted_term := term * term_weight)
        self.finish(self.objective, _average_path(path_terms, term.detach()), output)
        return total + weighted_term.detach()

    def find_shifts(self) -> list[Shift]:
        """Run the search, and return a constant shift for each point that the loss's term averages over."""
        if self._search.steps:
            self._run_search(attach_clean=False)
        return [*self._path, self.perturbations.shift_to_result]

    def run_clean_pass(self, attached: bool) -> Any:
        with self.runner.isolate_pass() as forward, set_grad_mode(attached):
            return self._read_pass(forward, self._inputs, self.perturbations.shift_by_zero)

    def finish(self, objective: ObjectiveBuilder, term: Tensor, output: Any) -> Record:
        """Record the final pass, which gave `output`, and adapt the radius.

        Call it outside any pass, since the loss may be a submodule of the model, whose buffers are guarded.
        """
        if self._loss.has_auto_eps and self._loss.training and self._is_training:
            pairs = (objective.pair_with_comparisons(each) for each in (objective.clean, output))
            outputs = [
                (comparison, clean, shifted) for (comparison, clean), (_, shifted) in zip(*pairs, strict=True)
            ]
            self._loss.auto_radius.update(outputs, self.runner.find_process_group())
        perturbations, predictions = self.perturbations, objective.create_predictions(output)
        # A copy, as the caller may scale the term in place.
        self._loss.record = Record(
            term.detach().clone(),
            perturbations.defer_norms(),
            perturbations.zero_gradient_rows,
            predictions,
        )
        return self._loss.record

    def _run_search(self, attach_clean: bool, keep_terms: bool = False) -> list[Tensor]:
        """Run the search. Returns the terms along its path if `keep_terms`."""
        objective, perturbations = self.objective, self.perturbations
        if self._search.uses_target_class:
            if self._step_on_clean_graph():
                return []
            objective.set_clean(None)  # the search's own pass, at r = 0, replaces it
        elif objective.clean is None and not self._loss.needs_labels:
            objective.set_clean(self.run_clean_pass(attach_clean))
        retain_graph = keep_terms and self._is_training
        if retain_graph:
            self.runner.disable_compilation()  # a compiled graph allows one backward only
        terms = []
        for _ in range(self._search.steps):
            with self.runner.isolate_pass() as forward:
                output = self._read_pass(forward, self._inputs, perturbations.shift_to_probe)
                if keep_terms:
                    with torch.set_grad_enabled(self._is_training):
                        terms.append(objective.compute_term(output))
                gradients = self._compute_gradients(output, perturbations.deltas, retain_graph)
            if self._loss.averages_path:
                self._path.append(perturbations.freeze_latest_shift())
            perturbations.update(gradients)
        return terms

    def _read_pass(self, forward: Forward, inputs: Inputs, shift: Shift) -> Any:
        output = forward(inputs, shift)
        self.perturbations.finish_pass()
        return self.objective.read(output)

    def _run_clean_forward(self, clean_forward: Model) -> None:
        """Run the caller's own pass as the clean one, ready for a target-class step on its graph."""
        perturbations = self.perturbations
        takes_step = self._search.uses_target_class and self._is_training
        shift = perturbations.shift_to_probe if takes_step else perturbations.shift_by_zero
        with (
            self.runner.isolate_pass(update_stats=True, clean_forward=clean_forward) as forward,
            set_grad_mode(self._is_training),
        ):
            self.objective.set_clean(self._read_pass(forward, self._inputs, shift))
        self._clean_leaves = list(perturbations.deltas) if takes_step else []

    def _step_on_clean_graph(self) -> bool:
        """Take the target-class step on the graph of the caller's own pass, if that can be done."""
        clean, site, perturbations = self.objective.clean, self.runner.site, self.perturbations
        if clean is None:
            return False
        inputs = [self._inputs.values[key] for key in site.input_keys]
        sources = self._clean_leaves or list(iterate_tensors(inputs))
        if not sources or not allows_extra_backward(iterate_tensors(clean), sources):
            return False
        with self.runner.isolate_pass(), suppress(RuntimeError):  # raised if a backward freed the graph
            gradients = self._compute_gradients(clean, sources, retain_graph=True)
            if not self._clean_leaves:  # an input's own gradient needs the chain rule, through the scale
                gradients = [
                    constraints.compute_offset(gradient.to(like := constraints.clean_input).view_as(like))
                    for constraints, gradient in zip(perturbations.constraints, gradients, strict=True)
                ]
            perturbations.update(gradients)
            return True
        return False

    def _compute_gradients(self, output: Any, sources: list[Tensor], retain_graph: bool) -> list[Tensor]:
        if self._search.uses_target_class:
            cotangents = self.objective.draw_target_class_cotangents(output, self._noise)
        else:
            cotangents = self.objective.compute_cotangents(output)
        if not cotangents:
            raise NoGradientError
        first = self.perturbations.constraints[0]
        min_row_scale = get_min_gradient_scale(
            {first.dtype, *self.runner.weight_dtypes}, first.clean_input.device
        )
        scaled = scale_cotangents(cotangents, first.batch_dim, self.perturbations.row_count, min_row_scale)
        scores = [cotangent.scores for cotangent in cotangents]
        return compute_vjp(scores, scaled, sources, retain_graph=retain_graph)

    def _compute_final_term(self, forward: Forward, inputs: Inputs) -> tuple[Tensor, Any]:
        """Return the term at the search's result, and the output there."""
        with set_grad_mode(self._is_training):
            output = self._read_pass(forward, inputs, self.perturbations.shift_to_result)
            return self.objective.compute_term(output), output


def _average_path(path_terms: list[Tensor], final_term: Tensor) -> Tensor:
    return torch.stack([*path_terms, final_term]).mean(0) if path_terms else final_term
