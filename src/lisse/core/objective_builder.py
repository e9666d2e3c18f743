"""Choose a call's objective from the loss's settings and from what the model returns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from lisse.core.comparison import Comparison, Reduction
from lisse.core.containers import map_tensors
from lisse.core.cotangents import Cotangent
from lisse.core.diagnostics import Predictions
from lisse.core.heads import Categorical, Head
from lisse.core.noise import Noise
from lisse.core.objectives import (
    Criterion,
    CriterionLoss,
    Divergence,
    HeadObjective,
    HeadSum,
    LabelLoss,
    Objective,
    OwnLoss,
)
from lisse.core.outputs import find_logits, read_output, read_own_loss
from lisse.core.shapes import detach

Heads = Head | list[Head] | tuple[Head, ...] | None


class ObjectiveSettings(NamedTuple):
    """The settings of a loss that define its objective. `loss_name` is for error messages."""

    loss_name: str
    head: Heads
    criterion: Criterion | None
    reduction: Reduction
    needs_labels: bool
    is_symmetric: bool = False
    attaches_clean: bool = False


class ObjectiveBuilder:
    """Evaluates one objective, which it creates on the first output, when the shapes are known.

    Apart from `read`, the methods take what `read` returns.

    Attributes:
        clean: the clean output. If it is None, a divergence takes the first output as the clean one.
    """

    def __init__(
        self, settings: ObjectiveSettings, target: Any, weight: Any, attention_mask: Tensor | None
    ) -> None:
        self.settings, self._target, self._weight = settings, target, weight
        # With labels, it is their -100 that marks the padding.
        self._attention_mask = None if settings.needs_labels else attention_mask
        self.has_several_heads = isinstance(settings.head, (tuple, list))
        self._heads = list(settings.head) if isinstance(settings.head, (tuple, list)) else [settings.head]
        self._uses_own_loss = settings.needs_labels and target is None
        self.clean: Any = None
        self._objective: Objective | None = None
        self._comparisons: list[Comparison] = []

    def read(self, output: Any) -> Any:
        """Return what the objective takes of the model's `output`: a tensor, one per head, or all of it."""
        head, has_criterion = self.settings.head, self.settings.criterion is not None
        if self._uses_own_loss:
            return output if has_criterion else self._read_own_loss(output)
        if isinstance(head, (tuple, list)):
            if isinstance(output, Tensor):
                raise ValueError(f"head lists {len(head)} heads, but the model returns one tensor.")
            keys = [index if each.key is None else each.key for index, each in enumerate(head)]
            return tuple(read_output(output, key) for key in keys)
        key = None if head is None else head.key
        if has_criterion and key is None and not isinstance(output, Tensor) and len(find_logits(output)) != 1:
            return output
        return read_output(output, key)

    def set_clean(self, clean: Any) -> None:
        self.clean, self._objective = clean, None

    def compute_term(self, output: Any) -> Tensor:
        return self._get_objective(output).compute_term(output, self.settings.reduction)

    def compute_cotangents(self, output: Any) -> list[Cotangent]:
        return self._get_objective(output).compute_cotangents(output, self.settings.reduction)

    def draw_target_class_cotangents(self, output: Any, noise: Noise) -> list[Cotangent]:
        """Return, for each head, the gradient of a random class's margin over the predicted class."""
        self._get_objective(output)
        cotangents = []
        for comparison, entry in self.pair_with_comparisons(output):
            scores = comparison.head.get_raw_scores(entry)
            gradient = comparison.head.draw_target_class_gradient(scores.detach(), noise)
            weight = comparison.compute_mean_weight(entry) if self.has_several_heads else comparison.weight
            cotangents.append(Cotangent(scores, gradient, weight))
        return cotangents

    def pair_with_comparisons(self, output: Any) -> list[tuple[Comparison, Tensor]]:
        """Return each head's comparison and tensor."""
        if self.has_several_heads:
            entries = output
        else:
            entries = [output if isinstance(output, Tensor) else read_output(output, None)]
        if not self._comparisons:
            weights = self._weight if is_tensor_list(self._weight) else [self._weight] * len(entries)
            self._comparisons = [
                Comparison(entry, head=head, weight=weight, attention_mask=self._attention_mask)
                for entry, head, weight in zip(
                    entries, self._heads, self._check_count("weight", weights), strict=True
                )
            ]
        return list(zip(self._comparisons, entries, strict=True))

    def create_predictions(self, output: Any) -> Predictions | None:
        """Return the predictions for the diagnostics, if there is one head and it has classes."""
        if len(self._comparisons) != 1 or not isinstance(output, Tensor) or not output.numel():
            return None
        head, weight = self._comparisons[0].head, self._comparisons[0].weight
        return Predictions(head, output, self.clean, weight) if isinstance(head, Categorical) else None

    def _get_objective(self, output: Any) -> Objective:
        if self._objective is None:
            self._objective = self._create_objective(output)
        return self._objective

    def _create_objective(self, output: Any) -> Objective:
        settings, reference = self.settings, self._target
        if not settings.needs_labels:
            self.clean = output if self.clean is None else self.clean
            reference = self.clean if settings.attaches_clean else map_tensors(detach, self.clean)
        if settings.criterion is not None:
            return CriterionLoss(
                settings.criterion, reference, weight=self._weight, attention_mask=self._attention_mask
            )
        if self._uses_own_loss:
            return OwnLoss()
        references = self._split_by_head(reference) if self.has_several_heads else [reference]
        objectives: list[HeadObjective] = [
            LabelLoss(entry, part, comparison, is_head_inferred=settings.head is None)
            if settings.needs_labels
            else Divergence(part, comparison, is_symmetric=settings.is_symmetric)
            for (comparison, entry), part in zip(self.pair_with_comparisons(output), references, strict=True)
        ]
        return HeadSum(objectives) if self.has_several_heads else objectives[0]

    def _split_by_head(self, target: Any) -> Sequence[Any]:
        if isinstance(target, Mapping):
            keys = [head.key for head in self._heads if head is not None]
            if not all(key in target for key in keys):
                raise ValueError(f"target has the keys {list(target)}, but the heads have {keys}.")
            return [target[key] for key in keys]
        return self._check_count("target", target if isinstance(target, (tuple, list)) else [target])

    def _check_count(self, name: str, entries: Sequence[Any]) -> Sequence[Any]:
        if len(entries) != len(self._heads):
            raise ValueError(
                f"{name} holds {len(entries)} tensors for {len(self._heads)} heads. Pass a tuple with one "
                "for each head."
            )
        return entries

    def _read_own_loss(self, output: Any) -> Tensor:
        if (loss := read_own_loss(output)) is None:
            raise ValueError(
                f"{self.settings.loss_name} needs a target, since the model returns no loss of its own. "
                "Pass the labels as the third argument. Without labels, use lisse.VATLoss."
            )
        if self._weight is not None or self.settings.reduction != "mean":
            raise ValueError(
                "The model's own loss is one number, so weight and reduction cannot apply. Leave them out, "
                "or pass a target."
            )
        return loss


def is_tensor_list(value: Any) -> bool:
    """Whether a `mask` or `weight` holds one tensor or None per tensor or head, and not numbers."""
    return isinstance(value, (tuple, list)) and all(
        entry is None or (isinstance(entry, Tensor) and entry.ndim > 0) for entry in value
    )
