"""A dry run of a loss, and what was measured on the way."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lisse.core.arguments import CallArguments
from lisse.core.base_loss import BaseLoss
from lisse.core.containers import iterate_tensors, map_tensors
from lisse.core.forward_runner import Model, find_root_module, list_modules
from lisse.core.grad_mode import enable_autograd
from lisse.core.heads import Head
from lisse.core.inputs import Inputs
from lisse.core.loss import AdversarialLoss
from lisse.core.random_state import RandomState
from lisse.core.weight_loss import WeightLoss
from lisse.core.weight_swap import is_fully_sharded

# The terms depend on the random start.
DRAW_COUNT = 3


class DryRun:
    """Runs `loss_fn` on one batch. It raises what the call would raise.

    Attributes:
        adversarial, random: the term after the search, and at a random perturbation.
    """

    def __init__(
        self, model: Model, inputs: Any, loss_fn: BaseLoss, target: Any, mask: Any, weight: Any
    ) -> None:
        if isinstance(model, nn.Module):
            model = find_root_module(model) or model  # so that one process can check without the others
        if isinstance(inputs, Tensor) and not inputs.numel():
            raise ValueError("The batch is empty. Pass one that holds some rows.")
        self._model, self._mask, self.target, self.weight = model, mask, target, weight
        with enable_autograd(), _isolate_draws(model) as self._seed_draw:
            self._inputs = map_tensors(_detach_data, inputs)
            self._measure(_copy_loss(loss_fn))

    def _measure(self, loss: Any) -> None:
        self.adversarial, self.random = self._average(loss), self._average(loss.random_baseline)

    def _average(self, compute_term: Callable[..., Tensor]) -> float:
        total = 0.0
        for draw in range(DRAW_COUNT):
            self._seed_draw(draw)
            term = compute_term(self._model, self._inputs, self.target, mask=self._mask, weight=self.weight)
            total += float(term.detach().mean())
        return total / DRAW_COUNT


class SiteDryRun(DryRun):
    """The dry run of a loss that has a site.

    Attributes:
        clean: the term at r = 0.
        constraints, perturbations: for each perturbed tensor, its constraint set and its r.
        output: what the loss reads of the model's clean output, with its graph.
        head_outputs: each head with its tensor. There are none for a criterion or the model's own loss.
    """

    def _measure(self, loss: AdversarialLoss) -> None:
        super()._measure(loss)
        assert loss.record is not None
        self.loss, self.diagnostics = loss, loss.record.read()
        unperturbed = copy.copy(loss)
        unperturbed.eps = 0.0
        self.clean = self._average(unperturbed.random_baseline)
        arguments = CallArguments(
            self._model,
            Inputs(self._inputs),
            self.target,
            None,
            self._mask,
            self.weight,
            needs_labels=loss.needs_labels,
            is_training=True,
        )
        evaluation = loss.create_evaluation(arguments)
        self.output = evaluation.run_clean_pass(attached=True)
        self.perturbations = list(iterate_tensors(evaluation.compute_perturbation()))
        self.constraints = evaluation.perturbations.constraints
        self.is_input = bool(evaluation.runner.site.input_keys)
        self.head_outputs: list[tuple[Head, Tensor]] = []
        if loss.criterion is None and not (loss.needs_labels and self.target is None):
            pairs = evaluation.objective.pair_with_comparisons(self.output)
            self.head_outputs = [(comparison.head, output) for comparison, output in pairs]


def create_inner_loss(loss: WeightLoss) -> AdversarialLoss | None:
    """Return a copy of `loss.inner` that has the settings which it takes from `loss`."""
    if loss.inner is None:
        return None
    inner, settings = copy.copy(loss.inner), loss.get_inner_settings()
    inner.head, inner.criterion, inner.reduction = settings.head, settings.criterion, settings.reduction
    return inner


def _detach_data(tensor: Tensor) -> Tensor:
    """An input that merely requires a gradient would pass for a trainable weight."""
    is_data = tensor.is_leaf and tensor.requires_grad and not isinstance(tensor, nn.Parameter)
    return tensor.detach() if is_data else tensor


def _copy_loss(loss_fn: BaseLoss) -> BaseLoss:
    """Return a copy that changes no statistics, generator, diagnostics or automatic radius."""
    loss = copy.copy(loss_fn)
    loss.update_stats, loss.generator, loss.training = False, None, False
    if isinstance(loss, WeightLoss) and loss.inner is not None:
        loss.inner = _copy_loss(loss.inner)  # type: ignore[assignment]
    return loss


@contextmanager
def _isolate_draws(model: Model) -> Iterator[Callable[[int], None]]:
    """Yields a function that sets the random state for one draw, so that its terms share a dropout mask."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    devices = {torch.device("cuda", index) for index in gpus}
    modules = list_modules(model)
    devices |= {weight.device for module in modules for weight in module.parameters(recurse=False)}
    state = RandomState(devices)

    def seed_draw(draw: int) -> None:
        state.restore()
        for device in {torch.device("cpu"), *devices}:
            torch.rand(draw + 1, device=device)

    try:
        with state:
            yield seed_draw
    finally:
        # FSDP keeps gathered weights in place of the shards until a backward, and none will come.
        for module in filter(is_fully_sharded, modules):
            module.reshard()  # type: ignore[operator]
