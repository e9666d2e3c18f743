"""The base of the losses that perturb an input or a layer's output."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, cast

import torch

from lisse.core.arguments import CallArguments
from lisse.core.auto_radius import AutoRadius
from lisse.core.balls import Ball, Bounds, check_ball, make_ball
from lisse.core.base_loss import BaseLoss, check_nonnegative
from lisse.core.comparison import Reduction
from lisse.core.engine import LossEvaluation
from lisse.core.objective_builder import Heads
from lisse.core.objectives import Criterion
from lisse.core.searches import Power, Search
from lisse.core.sites import Input, Site

DEFAULT_SITE = Input()


@dataclass(kw_only=True, eq=False)
class AdversarialLoss(BaseLoss):
    """A loss at the worst perturbation that a search finds. A subclass supplies the search.

    Settings are plain attributes, read at each call, so `loss_fn.eps = ...` is all that a schedule needs.

    Args:
        eps: the radius, in the units of the perturbed tensor. `lisse.suggest_eps` proposes one.
            `VATLoss` and `FastVATLoss` also take `"auto"`: the radius then follows the data and the
            training, and the loss has a `state_dict` to save with the model's.
        relative: measure eps, and every other length, as a fraction of each perturbed vector's own size: its
            L2 norm, or for L∞ the root mean square of its entries.
        norm: `"l2"`, `"linf"`, or a ball with options, such as `L2(per_token=True)`.
        bounds: `(low, high)` that the perturbed tensor stays within. Nothing is clamped by default.
        at: where r is added: `Input()`, `Layer(name)` or `Embeddings()`.
        head: what the output means. A (rows, classes) output needs none. A list gives one head for each of
            several outputs, and their terms are added.
        criterion: your own `criterion(perturbed output, target or clean output)`, in place of the head's.
            It gets the logits, a tuple for a list of heads, or the whole output if that is ambiguous.
        reduction: `"mean"` over the positions that count, `"sum"`, or `"none"` for one loss per position.
        generator: the source of random starts. By default they follow `torch.manual_seed`.
        update_stats: let the final pass update running statistics.
    """

    eps: float | Literal["auto"]
    relative: bool = False
    norm: str | Ball = "l2"
    bounds: Bounds | None = None
    at: Site = DEFAULT_SITE
    head: Heads = None
    criterion: Criterion | None = None
    reduction: Reduction = "mean"
    generator: torch.Generator | None = None
    update_stats: bool = False

    #: Return the mean over all the points that the search visits.
    averages_path: ClassVar[bool] = False
    #: In `accumulate`, the search's passes train the weights too.
    shares_backward: ClassVar[bool] = False
    #: Accept `eps="auto"`.
    allows_auto_eps: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ball(make_ball(self.norm, self.bounds))
        self.search()

    @abstractmethod
    def search(self) -> Search:
        """How r is found."""

    @property
    def batch_dim(self) -> int:
        return self.at.batch_dim

    @property
    def has_auto_eps(self) -> bool:
        return isinstance(self.eps, str) and self.eps == "auto"

    @property
    def auto_radius(self) -> AutoRadius:
        return cast(AutoRadius, self.radius_state)

    def create_evaluation(self, arguments: CallArguments, *, is_random: bool = False) -> LossEvaluation:
        search = Power(steps=0) if is_random else self.search()
        return LossEvaluation(self, search, self.get_objective_settings(), arguments)

    def check_settings(self) -> None:
        super().check_settings()
        if not isinstance(self.at, Site):
            raise ValueError(f"at must be a site, such as lisse.Layer(name), not {self.at!r}.")
        if not self.has_auto_eps:
            check_nonnegative("eps", self.eps)
        elif not self.allows_auto_eps:
            raise ValueError(
                f'eps="auto" is for VATLoss and FastVATLoss. Give {type(self).__name__} a number, such as '
                "lisse.suggest_eps(x)."
            )
        elif not hasattr(self, "radius_state"):  # a loss with a fixed eps adds nothing to a state_dict
            self.add_module("radius_state", AutoRadius())
