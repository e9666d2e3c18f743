"""The Trainer's own loss, weighted so that a step does not depend on how its rows are split."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lisse.integrations.transformers.subclasses import discard_metrics
from lisse.integrations.transformers.task import Batch, Task

if TYPE_CHECKING:
    from lisse.integrations.transformers.trainer import AdversarialTrainer


class TrainerLoss:
    """Calls `compute_loss` during one step of the optimizer.

    Args:
        batches: all of this process's labeled batches in the step.
        num_items_in_batch: the stock Trainer's count, for a subclass that scales its loss itself.

    Attributes:
        label_count: the step's number of labels, per process.
        records_metrics: the next call may update the metrics that a subclass logs. That call resets it.
    """

    def __init__(
        self, trainer: "AdversarialTrainer", task: Task, batches: Sequence[Batch], num_items_in_batch: Any
    ) -> None:
        self._trainer, self._task, self._num_items_in_batch = trainer, task, num_items_in_batch
        self.label_count = sum_counts(trainer, [task.count_labels(batch) for batch in batches])
        self.records_metrics = False

    def compute_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """Return this batch's part of the mean over the step's labels."""
        return self._compute(model, batch, return_outputs=False)[0]

    def compute_with_predictions(self, model: nn.Module, batch: Batch) -> tuple[Tensor, Any]:
        """Return that loss, and the outputs of the same pass in a form that a head reads."""
        loss, outputs = self._compute(model, batch, return_outputs=True)
        if outputs is None:
            raise ValueError(
                f"{type(self._trainer.adversarial).__name__} needs the model's outputs. Have your "
                "compute_loss return (loss, outputs) when return_outputs is true."
            )
        return loss, self._task.predictions(outputs, batch)

    def _compute(self, model: nn.Module, batch: Batch, *, return_outputs: bool) -> tuple[Tensor, Any]:
        trainer = self._trainer
        metrics = nullcontext() if self.records_metrics else discard_metrics(trainer)
        self.records_metrics = False

        def call_trainer(count: Any) -> Any:
            with trainer.compute_loss_context_manager(), metrics:
                result = trainer.compute_loss(
                    model, dict(batch), return_outputs=return_outputs, num_items_in_batch=count
                )
            return (result, None) if isinstance(result, Tensor) else result

        if getattr(trainer, "loss_is_scaled_for_ga", None):
            loss, outputs = call_trainer(self._num_items_in_batch)
            return loss, outputs
        # Many heads ignore num_items_in_batch. So request the batch's own mean, and weight that here.
        count = self._task.count_labels(batch).to(self.label_count)
        if trainer.compute_loss_func is None:
            mean, outputs = call_trainer(None)
        else:
            mean, outputs = call_trainer(count.clamp_min(1))
            if trainer.args.average_tokens_across_devices:  # compute_loss took the count for all processes'
                mean = mean / trainer.args.world_size
        return torch.where(count > 0, mean, 0) * (count / self.label_count), outputs


def sum_counts(trainer: "AdversarialTrainer", counts: Sequence[Tensor]) -> Tensor:
    """Return the step's count per process, as the processes' gradients are averaged."""
    args = trainer.args
    total = torch.stack([count.to(args.device) for count in counts]).sum().float()
    if args.world_size > 1 and args.average_tokens_across_devices:
        total = trainer.accelerator.reduce(total, "mean")
    return torch.where(total > 0, total, 1)
