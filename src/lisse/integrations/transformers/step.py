"""The gradient for one step of the optimizer, accumulated batch by batch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lisse.core.containers import get_entries
from lisse.core.heads import Gaussian, Head
from lisse.core.loss import AdversarialLoss
from lisse.core.outputs import read_output
from lisse.core.random_state import RandomState
from lisse.core.weight_loss import WeightLoss
from lisse.integrations.transformers.adapters import ModelFunction, override_attributes
from lisse.integrations.transformers.lookup import shared_lookup
from lisse.integrations.transformers.settings import get_input_loss
from lisse.integrations.transformers.subclasses import has_fused_loss, separate_columns
from lisse.integrations.transformers.task import Batch, Task
from lisse.integrations.transformers.trainer_loss import TrainerLoss, sum_counts

if TYPE_CHECKING:
    from lisse.integrations.transformers.trainer import AdversarialTrainer

#: Selects the Trainer's loss among a pass's outputs. Under a criterion, only the key of a head matters.
SUMMED_LOSS = Gaussian(key="summed_loss")


class Losses(NamedTuple):
    """One batch's part of the step's means. `clean` is None where the method makes no clean pass."""

    objective: Tensor
    term: Tensor
    clean: Tensor | None


class Step:
    """Weights each batch by its fraction of the step's rows or tokens.

    Args:
        model: the model as the Trainer wrapped it.
        labeled: all of this process's labeled batches in the step, and `unlabeled` the others.
        num_items_in_batch: the stock Trainer's count.
        diagnose: fill `diagnostics` from the first batch.
    """

    def __init__(
        self,
        trainer: "AdversarialTrainer",
        model: nn.Module,
        task: Task,
        labeled: Sequence[Batch],
        unlabeled: Sequence[Batch],
        *,
        num_items_in_batch: Any,
        diagnose: bool,
    ) -> None:
        self._trainer, self._model, self._task, self._diagnose = trainer, model, task, diagnose
        self._unwrapped = model.module if isinstance(model, DistributedDataParallel) else model
        self._loss, self._weight = trainer.adversarial, trainer.adversarial_weight
        self._input_loss = get_input_loss(self._loss)
        self._trainer_loss = TrainerLoss(trainer, task, labeled, num_items_in_batch)
        if self._input_loss is not None and not self._input_loss.needs_labels:
            if self._input_loss is self._loss:
                task.check_runs_without_labels()
            counts = [task.count_outputs(batch) for batch in (*labeled, *unlabeled)]
            self._output_count = sum_counts(trainer, counts)
        args = trainer.args
        self._generator = torch.Generator(args.device).manual_seed(
            hash((args.seed, trainer.state.global_step, args.process_index))
        )
        self._is_first_batch = True
        self.diagnostics: dict[str, float] = {}

    def train_on(self, batch: Batch, *, labeled: bool = True) -> Losses:
        """Add this batch's part of the gradient to `.grad`."""
        self._trainer_loss.records_metrics = True
        is_first_batch, self._is_first_batch = self._is_first_batch, False
        with ExitStack() as settings:
            if (loss := self._input_loss) is not None:
                # eps="auto" adapts in training mode. Once a step, on unlabeled rows if there are any.
                settings.enter_context(override_attributes(loss, training=loss.training and is_first_batch))
                site, generator = self._task.site(loss.at), loss.generator or self._generator
                settings.enter_context(override_attributes(loss, at=site, generator=generator))
                settings.enter_context(separate_columns(self._trainer))
            if loss is None or loss.needs_labels:
                return self._train_with_labels(batch)
            head = loss.head or self._task.head()
            settings.enter_context(override_attributes(loss, head=head))
            if isinstance(self._loss, WeightLoss):
                return self._train_weights_with_divergence(self._loss, head, batch)
            return self._train_with_divergence(batch, labeled)

    def defer_gradient_sync(self) -> AbstractContextManager[Any]:
        """Skip DDP's all-reduce. FSDP2 reduces at each backward, or it would hold unsharded gradients."""
        accelerator = self._trainer.accelerator
        return nullcontext() if accelerator.is_fsdp2 else accelerator.no_sync(self._model)

    def _train_with_labels(self, batch: Batch) -> Losses:
        """The term is the Trainer's own loss under the perturbation, so it is right for any task."""
        labels, trainer_loss = self._task.labels(batch), self._trainer_loss

        def compute_summed_loss(model: nn.Module, **inputs: Any) -> Tensor:
            return self._undo_mean(trainer_loss.compute_loss(model, inputs | labels))

        with ExitStack() as settings:
            for loss in filter(None, (self._loss, self._input_loss)):
                settings.enter_context(override_attributes(loss, head=None))
            return self._accumulate(compute_summed_loss, batch, self._task.features(batch))

    def _train_weights_with_divergence(self, loss: WeightLoss, head: Any, batch: Batch) -> Losses:
        """Each pass returns the Trainer's loss for the label term, and the logits for that of `inner`."""
        labels = self._task.labels(batch)

        def compute_outputs(model: nn.Module, **inputs: Any) -> dict[Any, Any]:
            mean, predictions = self._trainer_loss.compute_with_predictions(model, inputs | labels)
            has_key = not isinstance(head, Head) or head.key is not None
            entries = get_entries(predictions) if has_key else {"logits": read_output(predictions, None)}
            return {**entries, SUMMED_LOSS.key: self._undo_mean(mean)}

        inner_weight = loss.inner_weight * float(self._compute_output_fraction(batch))
        with override_attributes(loss, head=SUMMED_LOSS, inner_weight=inner_weight):
            return self._accumulate(compute_outputs, batch, self._get_divergence_inputs(batch))

    def _accumulate(self, function: Callable[..., Any], batch: Batch, inputs: Batch) -> Losses:
        """Backpropagate a loss with labels. `function` returns the sum of the Trainer's loss."""
        loss, weight, label_count = self._loss, self._weight, self._trainer_loss.label_count
        starts_clean = isinstance(loss, AdversarialLoss) and loss.shares_backward and not loss.averages_path
        clean_weight = 1 - weight if loss.is_whole_objective else 1.0
        parts: list[Tensor] = []

        def backward(part: Tensor) -> None:
            self._trainer.accelerator.backward(part if starts_clean and not parts else part * weight)
            parts.append(part.detach())

        clean = self._train_clean(batch, clean_weight) if clean_weight and not starts_clean else None
        with override_attributes(loss, criterion=lambda total, count: total[0] / count):
            baseline = self._compute_baseline(function, inputs, target=label_count)
            loss.accumulate(ModelFunction(self._model, function), inputs, label_count, backward=backward)
        if starts_clean:
            clean = parts.pop(0)
        term = torch.stack(parts).sum()
        self._record_diagnostics(term, baseline)
        return Losses(weight * term + (0 if clean is None else clean_weight * clean), term, clean)

    def _train_with_divergence(self, batch: Batch, labeled: bool) -> Losses:
        """The term compares predictions, and the Trainer's own pass supplies the clean ones."""
        trainer, task = self._trainer, self._task
        labels, weight = task.labels(batch), task.decoder_weight(batch)
        inputs = self._get_divergence_inputs(batch)
        clean = torch.zeros((), device=trainer.args.device)

        def predict(model: nn.Module, **inputs: Any) -> Any:
            needs_target = task.is_seq2seq and "decoder_input_ids" not in inputs
            return task.predictions(model(**inputs, **(labels if needs_target else {})), inputs)

        def run_clean_pass(model: nn.Module, **inputs: Any) -> Any:
            nonlocal clean
            clean, predictions = self._trainer_loss.compute_with_predictions(model, inputs | labels)
            return predictions

        shares_clean_pass = labeled and not has_fused_loss(trainer)
        if labeled and not shares_clean_pass:
            clean = self._train_clean(batch, 1.0)
        baseline = self._compute_baseline(predict, inputs, weight=weight)
        with (
            trainer.compute_loss_context_manager(),
            shared_lookup(task.word_table(), inputs.get("input_ids")),
        ):
            mean = self._loss(
                ModelFunction(self._model, predict),
                inputs,
                clean=ModelFunction(self._unwrapped, run_clean_pass) if shares_clean_pass else None,
                weight=weight,
            )
        self._record_diagnostics(mean, baseline)
        term = mean * self._compute_output_fraction(batch)
        objective = clean + self._weight * term
        trainer.accelerator.backward(objective)
        return Losses(objective.detach(), term.detach(), clean.detach())

    def _train_clean(self, batch: Batch, weight: float) -> Tensor:
        """Backpropagate `weight` times the clean loss in a pass of its own, and return that loss."""
        with self.defer_gradient_sync():
            clean = self._trainer_loss.compute_loss(self._model, batch)
            self._trainer.accelerator.backward(clean * weight)
        return clean.detach()

    def _undo_mean(self, loss: Tensor) -> Tensor:
        # The search differentiates this sum, as a mean's gradient may underflow in float16.
        return (loss * self._trainer_loss.label_count).reshape(1)

    def _compute_output_fraction(self, batch: Batch) -> Tensor:
        return self._task.count_outputs(batch) / self._output_count

    def _get_divergence_inputs(self, batch: Batch) -> Batch:
        """Return the features with `labels`, from which the loss derives a decoder's inputs."""
        return self._task.features(batch) | ({"labels": batch["labels"]} if "labels" in batch else {})

    def _compute_baseline(
        self, function: Callable[..., Any], inputs: Batch, **arguments: Any
    ) -> Tensor | None:
        """Return the term at a random perturbation, under the next dropout masks, without side effects."""
        if not self._diagnose or self.diagnostics:
            return None
        generator = torch.Generator().manual_seed(self._trainer.state.global_step)
        with RandomState([self._trainer.args.device]), ExitStack() as settings:
            settings.enter_context(override_attributes(self._trainer_loss, records_metrics=False))
            for loss in filter(None, (self._loss, self._input_loss)):
                settings.enter_context(override_attributes(loss, generator=generator))
            return self._loss.random_baseline(ModelFunction(self._unwrapped, function), inputs, **arguments)

    def _record_diagnostics(self, term: Tensor, baseline: Tensor | None) -> None:
        if baseline is None or (diagnostics := self._loss.diagnostics) is None:
            return
        figures = asdict(diagnostics) | {
            "loss": None,
            "length": None if self._input_loss is None else diagnostics.length,
            "over_random": term.detach() / baseline if baseline else None,
        }
        self.diagnostics = {name: float(value) for name, value in figures.items() if value is not None}
