"""The base of every loss: the settings of its objective, and its public methods."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import methodcaller
from typing import Any, ClassVar, Protocol, get_args

import torch
from torch import Tensor, nn

from lisse.core.arguments import CallArguments
from lisse.core.buffers import is_distributed
from lisse.core.comparison import Reduction
from lisse.core.diagnostics import Diagnostics, Record
from lisse.core.engine import Backward
from lisse.core.forward_runner import Model
from lisse.core.grad_mode import check_inference_tensors, enable_autograd
from lisse.core.heads import Head
from lisse.core.inputs import Inputs
from lisse.core.objective_builder import Heads, ObjectiveSettings
from lisse.core.objectives import Criterion
from lisse.core.searches import is_number

REDUCTIONS = get_args(Reduction)


class Evaluation(Protocol):
    """One call of a loss. Exactly one of the methods is called."""

    def compute_term(self) -> Tensor: ...
    def compute_perturbation(self) -> Any: ...
    def compute_baseline(self) -> Tensor: ...
    def accumulate(self, backward: Backward, alpha: float) -> Tensor: ...


class BaseLoss(nn.Module, ABC):
    """What `AdversarialLoss` shares with `AWPLoss`. Each is a dataclass that declares these settings."""

    head: Heads
    criterion: Criterion | None
    reduction: Reduction
    generator: torch.Generator | None
    update_stats: bool

    #: Compare with the target, not with the clean output.
    needs_labels: ClassVar[bool] = False
    #: The term replaces the clean loss.
    is_whole_objective: ClassVar[bool] = False
    #: Let the weights' gradient flow through the clean output too.
    attaches_clean: ClassVar[bool] = False
    #: Add the reverse KL divergence.
    is_symmetric: ClassVar[bool] = False

    def __setattr__(self, name: str, value: Any) -> None:
        # The fields are set before nn.Module is ready to sort attributes into its registries.
        object.__setattr__(self, name, value)

    def __post_init__(self) -> None:
        nn.Module.__init__(self)
        self.record: Record | None = None
        if isinstance(self.criterion, nn.Module):
            self.add_module("criterion_module", self.criterion)  # so that .to() reaches it
        self.check_settings()

    @property
    @abstractmethod
    def batch_dim(self) -> int:
        """The axis of the inputs that runs over examples."""

    @abstractmethod
    def create_evaluation(self, arguments: CallArguments, *, is_random: bool = False) -> Evaluation:
        """Start one call. With `is_random`, a random perturbation replaces the search."""

    def forward(
        self,
        model: Model,
        inputs: Any,
        target: Any = None,
        *,
        clean: Any = None,
        mask: Any = None,
        weight: Any = None,
    ) -> Tensor:
        """The adversarial term alone, to add to your own loss.

        Args:
            model: a module or any callable.
            inputs: a tensor, a tuple of positional arguments or a mapping of named ones. A `labels` key is
                passed on only for the model's own loss.
            target: the labels, for the losses that use them. Those of -100 are ignored. Several heads take
                one tensor each. A causal language model's are shifted if they equal `input_ids`. Without
                a target, those losses take the loss that the model itself returns.
            clean: the model's output for `inputs`, to save a pass. It is taken as given, with its own dropout
                mask, so the term then holds the noise between two masks and does not vanish with eps.
                Or a function to call in the model's place, once, as your own training pass: it shares the
                call's dropout masks, updates running statistics, keeps its graph, and returns that output.
            mask: the positions that may move, with the perturbed tensor's shape or its leading axes.
                A list gives one for each tensor at the site.
            weight: how much each output counts, with the output's shape or its leading axes. It is a constant
                for the gradient, and the mean divides by its sum. A list gives one for each head.
        """
        if (empty := self._compute_empty_term(inputs)) is not None:
            return empty
        return self._run(methodcaller("compute_term"), model, inputs, target, clean, mask, weight)

    def perturbation(
        self,
        model: Model,
        inputs: Any,
        target: Any = None,
        *,
        clean: Any = None,
        mask: Any = None,
        weight: Any = None,
    ) -> Any:
        """The r at which the call takes its loss, detached, with the perturbed tensor's shape and dtype.

        It is a tuple if the site has several tensors. `AWPLoss` returns a dict of v by parameter name.
        """
        return self._run(methodcaller("compute_perturbation"), model, inputs, target, clean, mask, weight)

    def random_baseline(
        self,
        model: Model,
        inputs: Any,
        target: Any = None,
        *,
        clean: Any = None,
        mask: Any = None,
        weight: Any = None,
    ) -> Tensor:
        """The term at a random r of length eps, detached. A search that works scores well above it."""
        with torch.no_grad():
            if (empty := self._compute_empty_term(inputs)) is not None:
                return empty
            action = methodcaller("compute_baseline")
            return self._run(action, model, inputs, target, clean, mask, weight, is_random=True)

    def accumulate(
        self,
        model: Model,
        inputs: Any,
        target: Any = None,
        *,
        clean: Any = None,
        mask: Any = None,
        weight: Any = None,
        alpha: float = 1.0,
        backward: Backward = Tensor.backward,
    ) -> Tensor:
        """Add the gradient of `alpha` × the term to `.grad`, and return what was backpropagated, detached.

        For FGSM and FGM that includes the clean loss, whose backward also gives the direction: two
        forward-backward pairs make the whole step. FreeLB takes `steps` pairs and holds one graph at a time.

        Args:
            backward: called on each part, such as `lambda loss: scaler.scale(loss).backward()`.
        """
        if self.get_objective_settings().reduction == "none":
            raise ValueError("accumulate needs one number to backpropagate. Use reduction='mean' or 'sum'.")
        if not torch.is_grad_enabled():
            raise ValueError(
                "accumulate trains the model, but gradients are off. To validate, call the loss."
            )
        check_nonnegative("alpha", alpha)
        if (empty := self._compute_empty_term(inputs)) is not None:
            return empty.detach()
        action = methodcaller("accumulate", backward, alpha)
        return self._run(action, model, inputs, target, clean, mask, weight)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """Figures about the last call, or None before the first. Reading them waits for the device."""
        return None if self.record is None else self.record.read()

    def get_objective_settings(self) -> ObjectiveSettings:
        return ObjectiveSettings(
            type(self).__name__,
            self.head,
            self.criterion,
            self.reduction,
            self.needs_labels,
            self.is_symmetric,
            self.attaches_clean,
        )

    def check_settings(self) -> None:
        heads = self.head if isinstance(self.head, (tuple, list)) and self.head else [self.head]
        if self.head is not None and not all(isinstance(head, Head) for head in heads):
            raise ValueError(
                f"head must be a head, such as lisse.Bernoulli(), or a list of heads, not {self.head!r}."
            )
        if self.reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {REDUCTIONS}, not {self.reduction!r}.")

    def _run(
        self,
        action: Callable[[Evaluation], Tensor],
        model: Model,
        inputs: Any,
        *rest: Any,
        is_random: bool = False,
    ) -> Tensor:
        if torch.compiler.is_compiling():  # a search cannot be traced; the model inside may still be compiled
            untraced: Callable[..., Tensor] = torch.compiler.disable(self._run)
            return untraced(action, model, inputs, *rest, is_random=is_random)
        self.check_settings()
        is_training, is_inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()

        def evaluate() -> Tensor:
            arguments = CallArguments(
                model, Inputs(inputs), *rest, needs_labels=self.needs_labels, is_training=is_training
            )
            return action(self.create_evaluation(arguments, is_random=is_random))

        with enable_autograd():
            try:
                return evaluate()
            except RuntimeError as error:
                if is_inference and not isinstance(error, torch.OutOfMemoryError):
                    check_inference_tensors(evaluate)
                raise

    def _compute_empty_term(self, inputs: Any) -> Tensor | None:
        """Return the term for a batch of no rows, on which many models fail. None for any other batch."""
        first = (
            inputs if isinstance(inputs, Tensor) else next(iter(Inputs(inputs).get_tensors().values()), None)
        )
        if first is None or first.numel() or is_distributed():  # all processes must make the same passes
            return None
        if 0 not in (first.shape[0], first.shape[min(self.batch_dim, first.ndim - 1)]):
            return None  # rows of no columns, beside other inputs
        losses = torch.zeros(0, device=first.device, requires_grad=torch.is_grad_enabled())
        self.record = Record(losses.detach())
        return losses if self.get_objective_settings().reduction == "none" else losses.sum()

    def __getstate__(self) -> dict[str, Any]:
        # A saved loss holds its settings, and nothing of the last batch.
        return {**super().__getstate__(), "record": None}


def check_nonnegative(name: str, value: Any) -> None:
    if not is_number(value) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be one number, finite and not negative, not {value!r}.")
