"""The base of a loss that perturbs the weights."""

from dataclasses import dataclass

import torch

from lisse.core.arguments import CallArguments
from lisse.core.base_loss import BaseLoss, check_nonnegative
from lisse.core.comparison import Reduction
from lisse.core.loss import AdversarialLoss
from lisse.core.objective_builder import Heads, ObjectiveSettings
from lisse.core.objectives import Criterion
from lisse.core.weight_perturbation import WeightLossEvaluation


@dataclass(kw_only=True, eq=False)
class WeightLoss(BaseLoss):
    """A whole objective at perturbed weights. `AWPLoss` documents the settings."""

    gamma: float
    inner: AdversarialLoss | None = None
    inner_weight: float = 1.0
    head: Heads = None
    criterion: Criterion | None = None
    reduction: Reduction = "mean"
    generator: torch.Generator | None = None
    update_stats: bool = True

    needs_labels = True
    is_whole_objective = True

    @property
    def has_label_term(self) -> bool:
        """Whether the objective includes the label's loss on the clean inputs."""
        return self.inner is None or not self.inner.is_whole_objective

    @property
    def batch_dim(self) -> int:
        return 0 if self.inner is None else self.inner.batch_dim

    def get_objective_settings(self) -> ObjectiveSettings:
        """Return the settings of the label's loss. Those that are not set come from `inner`."""
        settings, inner = super().get_objective_settings(), self.inner
        if inner is None:
            return settings
        inner_criterion = inner.criterion if inner.needs_labels else None
        return settings._replace(
            head=inner.head if self.head is None else self.head,
            criterion=inner_criterion if self.criterion is None else self.criterion,
            reduction=inner.reduction if self.reduction == "mean" else self.reduction,
        )

    def get_inner_settings(self) -> ObjectiveSettings:
        """Return the settings of the term of `inner`. Those that it does not set come from this loss."""
        assert self.inner is not None
        outer, inner = self.get_objective_settings(), self.inner.get_objective_settings()
        return inner._replace(
            head=outer.head if inner.head is None else inner.head,
            criterion=outer.criterion if inner.criterion is None and inner.needs_labels else inner.criterion,
            reduction=outer.reduction,
        )

    def create_evaluation(self, arguments: CallArguments, *, is_random: bool = False) -> WeightLossEvaluation:
        return WeightLossEvaluation(self, arguments, is_random=is_random)

    def check_settings(self) -> None:
        super().check_settings()
        check_nonnegative("gamma", self.gamma)
        check_nonnegative("inner_weight", self.inner_weight)
        if self.inner is None:
            return
        if not isinstance(self.inner, AdversarialLoss):
            raise ValueError(
                f"inner must be None or a loss that perturbs the inputs, such as lisse.PGDLoss(eps=0.03), "
                f"not {self.inner!r}."
            )
        self.inner.check_settings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inner is not None:
            self.add_module("inner_module", self.inner)  # so that .to(), .eval() and state_dict reach it
