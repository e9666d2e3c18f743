"""Refuse the settings under which the Trainer would silently train something else."""

import math
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING

from transformers import Seq2SeqTrainer

from lisse.core.loss import AdversarialLoss
from lisse.core.searches import is_number
from lisse.core.weight_loss import WeightLoss
from lisse.integrations.transformers.subclasses import check_subclass

if TYPE_CHECKING:
    from lisse.integrations.transformers.trainer import AdversarialTrainer


def get_input_loss(loss: AdversarialLoss | WeightLoss) -> AdversarialLoss | None:
    """Return the loss that perturbs the inputs: `loss` itself, or the `inner` of an `AWPLoss`."""
    return loss.inner if isinstance(loss, WeightLoss) else loss


def check_objective(loss: AdversarialLoss | WeightLoss, weight: float, unlabeled_dataset: object) -> None:
    if not isinstance(loss, AdversarialLoss | WeightLoss):
        raise TypeError(
            f"adversarial must be one of lisse's losses, such as lisse.FGMLoss(eps=0.03, relative=True), "
            f"not {loss!r}."
        )
    name = type(loss).__name__
    if not is_number(weight) or not 0 <= weight < math.inf:
        raise ValueError(f"adversarial_weight must be finite and not negative, not {weight!r}.")
    if loss.is_whole_objective and weight > 1:
        raise ValueError(
            f"{name} takes the clean loss's place, and adversarial_weight is the share that it takes. "
            f"It must be at most 1, not {weight!r}."
        )
    objective = loss.get_objective_settings()
    if objective.reduction != "mean":
        raise ValueError(f"The Trainer averages over each step itself. Leave out {name}'s reduction.")
    if loss.needs_labels and objective.criterion is not None:
        raise ValueError(
            f"In the Trainer, {name} attacks the Trainer's own loss. Leave out its criterion, and pass "
            "compute_loss_func to the Trainer."
        )
    if unlabeled_dataset is None:
        return
    if loss.needs_labels:
        raise ValueError(
            f"{name} needs labels, so it cannot learn from unlabeled_dataset. Use lisse.VATLoss, "
            "lisse.FastVATLoss or lisse.SMARTLoss, or leave the data set out."
        )
    if isinstance(unlabeled_dataset, Mapping | str):
        raise TypeError(
            f"unlabeled_dataset is a {type(unlabeled_dataset).__name__}, but must hold rows, like "
            "train_dataset. Pass one split, or a list with a dict for each row."
        )
    if isinstance(unlabeled_dataset, Sized) and not len(unlabeled_dataset):
        raise ValueError("unlabeled_dataset has no rows. Leave it out to train on the labeled rows alone.")


def check_setup(trainer: "AdversarialTrainer") -> None:
    args = trainer.args
    if getattr(args, "predict_with_generate", False) and not isinstance(trainer, Seq2SeqTrainer):
        raise ValueError("predict_with_generate needs Seq2SeqAdversarialTrainer, from the same module.")
    if args.n_gpu > 1:
        raise ValueError(
            f"One process sees {args.n_gpu} GPUs, and DataParallel cannot share a perturbation among them. "
            "Start the script with torchrun, or choose one GPU with CUDA_VISIBLE_DEVICES."
        )
    _check_parallelism(trainer)
    check_subclass(trainer, get_input_loss(trainer.adversarial))
    if getattr(args, "ddp_static_graph", None):
        raise ValueError("A search's extra passes do not fit a static graph. Leave out ddp_static_graph.")
    if str(optimizer := getattr(args.optim, "value", args.optim)).endswith(("lomo", "layerwise")):
        raise ValueError(
            f"optim={optimizer!r} changes the weights in every backward pass, and a step here has several. "
            "Choose an optimizer that steps once, such as the default."
        )


def _check_parallelism(trainer: "AdversarialTrainer") -> None:
    """Each process must hold its own whole rows, as it does under DDP and FSDP2."""
    if trainer.is_deepspeed_enabled:
        raise ValueError("AdversarialTrainer does not support DeepSpeed. Shard with FSDP2: fsdp=True.")
    is_fsdp1 = trainer.is_fsdp_enabled and not trainer.accelerator.is_fsdp2
    if is_fsdp1 or trainer.is_fsdp_xla_enabled:
        raise ValueError(
            "AdversarialTrainer supports neither FSDP1 nor XLA's FSDP. Shard with FSDP2: fsdp=True, and "
            "leave 'version' and 'xla' out of fsdp_config."
        )
    model_config = getattr(trainer.model, "config", None)
    for config in (trainer.accelerator.parallelism_config, getattr(model_config, "distributed_config", None)):
        for name in ("tp_size", "cp_size", "sp_size", "ep_size", "pp_size"):
            if (size := getattr(config, name, None) or 1) > 1:
                raise ValueError(
                    f"AdversarialTrainer supports data parallelism only (DDP and FSDP2), got {name}={size}. "
                    f"Set {name}=1."
                )
