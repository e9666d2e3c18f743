"""One call of `AWPLoss`: the search for r at w, the gradient for the weights, and the objective at w + v."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lisse.core.arguments import CallArguments
from lisse.core.balls import L2
from lisse.core.diagnostics import Record
from lisse.core.engine import Backward, LossEvaluation
from lisse.core.grad_mode import set_grad_mode
from lisse.core.graphs import NoGradientError, compute_vjp
from lisse.core.injection import Shift
from lisse.core.noise import Noise
from lisse.core.objectives import add_terms, compute_loss_scale
from lisse.core.searches import Power
from lisse.core.shapes import at_least_float32, divide, largest
from lisse.core.weight_swap import WeightSubstitute

if TYPE_CHECKING:
    from lisse.core.weight_loss import WeightLoss

NO_WEIGHT_GRADIENT = (
    "The objective depends on no trainable weight of two or more axes, so there is nothing to perturb. "
    "Unfreeze some weights, and pass a module or a function that calls its modules."
)


class WeightLossEvaluation:
    """The state of one call. All its passes go through one runner, so they share their dropout masks.

    Args:
        is_random: draw r and v at random, for the baseline.
    """

    def __init__(self, loss: "WeightLoss", arguments: CallArguments, *, is_random: bool) -> None:
        self._loss, self._arguments, self._is_random = loss, arguments, is_random
        self._inner: LossEvaluation | None = None
        if (inner := loss.inner) is None:
            self._runner = arguments.create_runner(None)
            if arguments.clean_forward is not None:
                with (
                    self._runner.isolate_pass(
                        update_stats=True, clean_forward=arguments.clean_forward
                    ) as run,
                    set_grad_mode(arguments.is_training),
                ):
                    run(arguments.inputs, None)
        else:
            search = Power(steps=0) if is_random else inner.search()
            self._inner = LossEvaluation(inner, search, loss.get_inner_settings(), arguments)
            self._runner = self._inner.runner
        self._runner.disable_compilation()  # compiled code would be specialized on the parameters
        self._shifts: list[Shift] = [] if self._inner is None else self._inner.find_shifts()
        self._weights: dict[int, Tensor] = {}

    def compute_perturbation(self) -> dict[str, Tensor]:
        offsets, modules = self._compute_offsets(), self._runner.modules
        names = {id(weight): name for name, weight in modules[0].named_parameters()} if modules else {}
        return {
            names.get(weight_id, str(index)): offset.to(self._weights[weight_id].dtype)
            for index, (weight_id, offset) in enumerate(offsets.items())
        }

    def compute_term(self) -> Tensor:
        return self._compute_perturbed_objective(self._arguments.is_training, is_final=True)

    def compute_baseline(self) -> Tensor:
        return self._compute_perturbed_objective(False, is_final=False)

    def accumulate(self, backward: Backward, alpha: float) -> Tensor:
        backward(objective := alpha * self.compute_term())
        return objective.detach()

    def _compute_perturbed_objective(self, has_gradient: bool, *, is_final: bool) -> Tensor:
        offsets = self._compute_offsets()
        with set_grad_mode(has_gradient):
            # The sum carries the gradient at w + v back to w.
            shifted = {
                weight_id: (weight + offsets.pop(weight_id)).to(weight.dtype)
                for weight_id, weight in self._weights.items()
            }
            return self._compute_objective(lambda weight: shifted.get(id(weight), weight), is_final=is_final)

    def _compute_offsets(self) -> dict[int, Tensor]:
        """Return v by the id of each weight."""
        leaves: dict[int, Tensor] = {}

        def get_leaf(weight: Tensor) -> Tensor:
            # Differentiating for an alias fires none of the weight's hooks.
            if id(weight) not in leaves:
                self._weights[id(weight)], leaves[id(weight)] = weight, weight.detach().requires_grad_()
            return leaves[id(weight)]

        objective = self._compute_objective(get_leaf, is_final=False).sum()
        if not leaves:
            raise NoGradientError(NO_WEIGHT_GRADIENT)
        if self._is_random:
            noise = Noise(self._loss.generator, needed=True, devices=self._runner.devices)
            gradients = [noise.draw(torch.randn, leaf.shape, leaf) for leaf in leaves.values()]
        else:
            scale, sources = compute_loss_scale(objective), list(leaves.values())
            try:
                gradients = compute_vjp([objective], [scale], sources, retain_graph=False)
            except NoGradientError:
                raise NoGradientError(NO_WEIGHT_GRADIENT) from None
        return {
            weight_id: _scale_gradient(gradient, leaf.detach(), self._loss.gamma)
            for (weight_id, leaf), gradient in zip(leaves.items(), gradients, strict=True)
        }

    def _compute_objective(self, substitute: WeightSubstitute, *, is_final: bool) -> Tensor:
        loss, arguments, inner = self._loss, self._arguments, self._inner
        # The clean pass comes last, so that it is the one that updates the running statistics.
        shifts: list[Shift | None] = [*self._shifts, None] if loss.has_label_term else [*self._shifts]
        outputs = []
        for index, shift in enumerate(shifts, 1):
            is_last = is_final and index == len(shifts)
            with self._runner.isolate_pass(
                is_last=is_last, update_stats=is_last and loss.update_stats, substitute=substitute
            ) as forward:
                outputs.append(forward(arguments.inputs, shift))
        terms: list[Tensor] = []
        clean: Any = None
        if loss.has_label_term:
            objective = arguments.create_objective(loss.get_objective_settings())
            terms.append(objective.compute_term(output := objective.read(clean := outputs.pop())))
            record = Record(terms[0], predictions=objective.create_predictions(output) if is_final else None)
        if inner is not None:
            objective = arguments.create_objective(loss.get_inner_settings())
            objective.set_clean(None if clean is None else objective.read(clean))
            outputs = [objective.read(output) for output in outputs]
            term = torch.stack([objective.compute_term(output) for output in outputs]).mean(0)
            terms.append(loss.inner_weight * term)
            if is_final:
                record = inner.finish(objective, term, outputs[-1])
        total = add_terms(terms)
        if is_final:
            loss.record = record._replace(term=total.detach().clone())
        return total


def _scale_gradient(gradient: Tensor, weight: Tensor, gamma: float) -> Tensor:
    """Return gamma · ‖weight‖ · gradient / ‖gradient‖, without the entries of `gradient` that overflowed."""
    gradient = at_least_float32(gradient.to_dense()).nan_to_num(0.0, 0.0, 0.0)
    axes = range(gradient.ndim)
    gradient = divide(gradient, largest(gradient.abs(), axes))  # so that its squares stay in range
    return L2().compute_ascent_direction(gradient, axes).mul_(gamma * at_least_float32(weight).norm())
