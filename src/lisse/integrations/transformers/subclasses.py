"""What the trainers of TRL and sentence-transformers do differently. Both libraries are optional."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from typing import TYPE_CHECKING

from torch import nn
from transformers import Trainer

from lisse.core.loss import AdversarialLoss

if TYPE_CHECKING:
    from lisse.integrations.transformers.trainer import AdversarialTrainer

#: The attributes in which each call of their `compute_loss` accumulates metrics for the log.
METRIC_ATTRIBUTES = ("_metrics", "_total_train_tokens", "accum_loss_components")


@contextmanager
def discard_metrics(trainer: Trainer) -> Iterator[None]:
    """Let `compute_loss` write to copies of the metrics, so that an extra pass is not counted."""
    originals = {name: vars(trainer)[name] for name in METRIC_ATTRIBUTES if name in vars(trainer)}
    vars(trainer).update(deepcopy(originals))
    try:
        yield
    finally:
        vars(trainer).update(originals)


def has_fused_loss(trainer: Trainer) -> bool:
    """Whether `compute_loss` builds no logits. TRL's returns those of a second pass, without a graph."""
    return _inherits_from(trainer, "trl")


def separate_columns(trainer: Trainer) -> AbstractContextManager[None]:
    """Keep sentence-transformers from concatenating text columns, which hides their attention masks."""
    if not _inherits_from(trainer, "sentence_transformers"):
        return nullcontext()
    from sentence_transformers.base.losses import column_merging_disabled

    context: AbstractContextManager[None] = column_merging_disabled()
    return context


def check_subclass(trainer: "AdversarialTrainer", input_loss: AdversarialLoss | None) -> None:
    if getattr(trainer.args, "activation_offloading", False):
        raise ValueError(
            "activation_offloading expects one backward pass per batch, and a step here has several. "
            "Use activation checkpointing instead."
        )
    needs_logits = input_loss is not None and not input_loss.needs_labels
    if needs_logits and input_loss is not trainer.adversarial and has_fused_loss(trainer):
        raise ValueError(
            f"AWPLoss with inner={type(input_loss).__name__} needs the loss and the logits of one pass, but "
            "TRL's loss builds no logits. Use inner=None, lisse.FGMLoss, lisse.FreeLBLoss or lisse.PGDLoss."
        )
    if not _inherits_from(trainer, "sentence_transformers"):
        return
    if needs_logits:
        raise ValueError(
            f"{type(input_loss).__name__} compares logits, but the losses of sentence-transformers "
            "return none. Use lisse.FGMLoss, lisse.FreeLBLoss or lisse.PGDLoss, which attack the loss itself."
        )
    losses = vars(trainer)["loss"]
    for loss in nn.ModuleList(losses.values() if isinstance(losses, dict) else [losses]).modules():
        if getattr(loss, "uses_gradient_cache", False):
            raise ValueError(
                f"{type(loss).__name__} uses a gradient cache: its backward pass reruns the model without "
                "the perturbation. Use the uncached loss, with activation checkpointing to save memory."
            )


def _inherits_from(trainer: Trainer, package: str) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in type(trainer).__mro__)
