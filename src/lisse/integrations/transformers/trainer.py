"""Hugging Face's Trainer, with an adversarial term in its objective."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from accelerate.utils.memory import clear_device_cache
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import Seq2SeqTrainer, Trainer

from lisse.core.loss import AdversarialLoss
from lisse.core.weight_loss import WeightLoss
from lisse.integrations.transformers.settings import check_objective, check_setup
from lisse.integrations.transformers.step import Losses, Step
from lisse.integrations.transformers.task import Batch, Task
from lisse.integrations.transformers.unlabeled import UnlabeledBatches, with_own_translation

LOSS_STATE_NAME = "adversarial.safetensors"


class AdversarialTrainer(Trainer):
    """A `transformers.Trainer` that minimises its own loss plus `adversarial_weight` × an adversarial term.

    Evaluation, checkpoints and saved models are the plain Trainer's, and so are all other arguments.
    For another trainer, such as TRL's, inherit from this class first and from that one second.

    Args:
        adversarial: any of lisse's losses. Without `at=` it perturbs the word vectors, or else the pixels or
            samples, and without `head=` it follows the model's task.
        adversarial_weight: the term's factor. PGD, FreeLB and AWP are whole objectives, so for them the clean
            loss gets 1 − `adversarial_weight`.
        unlabeled_dataset: rows like those of `train_dataset`, for a loss that needs no labels. Each step
            takes a full batch of them. Any labels that they have are ignored.
    """

    _step: Step | None
    _waiting: deque[Batch]  # the step's labeled batches that are still to come
    _unlabeled: UnlabeledBatches | None
    _sums: dict[str, Any]  # the losses since the last line of the log
    _steps_summed: int

    def __init__(
        self,
        *args: Any,
        adversarial: AdversarialLoss | WeightLoss,
        adversarial_weight: float = 1.0,
        unlabeled_dataset: Any = None,
        **kwargs: Any,
    ) -> None:
        check_objective(adversarial, adversarial_weight, unlabeled_dataset)
        self.adversarial, self.adversarial_weight = adversarial, adversarial_weight
        self.unlabeled_dataset = unlabeled_dataset
        self._initial_loss_state = deepcopy(adversarial.state_dict())
        self._forget_progress()
        super().__init__(*args, **kwargs)
        check_setup(self)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if self.model_init is not None:  # each run has a new model, as in a hyperparameter search
            self.adversarial.load_state_dict(self._initial_loss_state, strict=False)
        try:
            return super().train(*args, **kwargs)
        finally:
            self._forget_progress()

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device) -> Any:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        self._waiting, self._step = deque(batches), None
        return batches, count

    def training_step(self, model: nn.Module, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        model.train()
        if callable(set_training := getattr(self.optimizer, "train", None)):
            set_training()  # a schedule-free optimizer keeps other weights for evaluation
        inputs = self._prepare_inputs(inputs)
        parts: list[Losses] = []
        if self._step is None or not self._waiting:
            self._waiting = self._waiting or deque([inputs])
            self._step, parts = self._begin_step(model, list(self._waiting), num_items_in_batch)
        self._waiting.popleft()
        parts.append(self._step.train_on(inputs))
        for part in parts:
            for name, value in (("clean_loss", part.clean), ("adversarial_loss", part.term)):
                if value is not None:
                    self._sums[name] = self._sums.get(name, 0) + value
        return torch.stack([part.objective for part in parts]).sum()

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        is_training_line = {"loss", "learning_rate"} <= logs.keys()  # which every process logs
        if is_training_line and self._step is not None and self._steps_summed:
            for name, total in self._sums.items():
                logs[name] = self.accelerator.reduce(total, "mean").item() / self._steps_summed
            logs |= {f"adversarial_{name}": value for name, value in self._step.diagnostics.items()}
            self._sums, self._steps_summed = {}, 0
        super().log(logs, *args, **kwargs)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save and (state := self.adversarial.state_dict()):  # that of eps="auto"
            save_file(state, Path(output_dir, LOSS_STATE_NAME))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is not None and (path := Path(checkpoint, LOSS_STATE_NAME)).exists():
            # Not strict, since a run may resume with a fixed eps.
            self.adversarial.load_state_dict(load_file(path), strict=False)

    def _begin_step(self, model: nn.Module, labeled: list[Batch], count: Any) -> tuple[Step, list[Losses]]:
        """Count the step's rows and train on the unlabeled ones, so that a labeled batch ends the step."""
        check_objective(self.adversarial, self.adversarial_weight, self.unlabeled_dataset)
        if (period := self.args.torch_empty_cache_steps) and self.state.global_step % period == 0:
            clear_device_cache()
        has_custom_loss = (
            self.compute_loss_func is not None or type(self).compute_loss is not Trainer.compute_loss
        )
        task = Task(self.model, self.label_names, labeled[0], has_custom_loss=has_custom_loss)
        unlabeled = [] if self.unlabeled_dataset is None else self._unlabeled_batches(task, labeled)
        step = Step(
            self, model, task, labeled, unlabeled, num_items_in_batch=count, diagnose=self._ends_in_log()
        )
        self._steps_summed += 1
        with step.defer_gradient_sync():
            return step, [step.train_on(batch, labeled=False) for batch in unlabeled]

    def _unlabeled_batches(self, task: Task, labeled: list[Batch]) -> list[Batch]:
        if self._unlabeled is None:
            collate = self._get_collator_with_removed_columns(self.data_collator, description="unlabeled")
            label_names = {"label", "label_ids", *task.label_names}
            self._unlabeled = UnlabeledBatches(self.unlabeled_dataset, collate, label_names, self.args)
        loaded = self._unlabeled.for_step(self.state.global_step, self._train_batch_size)
        batches: list[Batch] = [self._prepare_inputs(dict(batch)) for batch in loaded]
        if not task.is_seq2seq:
            return batches
        longest = torch.tensor([max(batch["labels"].shape[1] for batch in labeled)], device=self.args.device)
        length = int(self.accelerator.gather(longest).max())
        return [with_own_translation(self.model, batch, length) for batch in batches]

    def _ends_in_log(self) -> bool:
        """Diagnostics cost passes and wait for the device, so only a step that is logged makes them."""
        args, step = self.args, self.state.global_step + 1
        if step == 1 and args.logging_first_step:
            return True
        if args.logging_strategy == "epoch":
            return bool(self.accelerator.gradient_state.end_of_dataloader or step == self.state.max_steps)
        return args.logging_strategy == "steps" and step % self.state.logging_steps == 0

    def _forget_progress(self) -> None:
        self._step, self._waiting, self._unlabeled = None, deque(), None
        self._sums, self._steps_summed = {}, 0


class Seq2SeqAdversarialTrainer(AdversarialTrainer, Seq2SeqTrainer):
    """`AdversarialTrainer` with `Seq2SeqTrainer`'s evaluation, which can generate text."""
