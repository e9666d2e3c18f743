"""Signs that a model hides its weak points from the attacks, so that it seems more robust than it is."""

from collections.abc import Iterator

from torch import Tensor

from lisse.evaluation.robustness.attack_state import AttackState
from lisse.evaluation.robustness.classifier import NO_CLASS
from lisse.evaluation.robustness.row_model import DRAW_COUNT

#: The gradient-free attack breaks some rows of any model, since it comes later and runs longer.
MAX_MISSED_FRACTION, MAX_MISSED_ROWS = 0.05, 2
LOOSE_BOUND = "The true robust accuracy may be far lower."
ZERO_GRADIENT = (
    f"The gradient is zero for most rows, as after rounding or a saturated softmax. {LOOSE_BOUND} Return "
    "logits, and let gradients through a step f with x + (f(x) - x).detach()."
)


def list_model_warnings(state: AttackState) -> Iterator[str]:
    if state.classifier.is_random:
        yield (
            f"The model is random even in eval mode. The search used the mean of {DRAW_COUNT} passes, and "
            "both accuracies come from one fresh pass. Evaluate it without its noise too."
        )
    if not state.classifier.has_gradient:
        yield (
            f"The model gives no gradient for its input, so only the gradient-free attack ran. {LOOSE_BOUND} "
            "If it has a detach() or no_grad(), remove that."
        )
    elif _is_gradient_mostly_zero(state):
        yield ZERO_GRADIENT


def list_search_warnings(missed_count: int, labels: Tensor) -> Iterator[str]:
    """`missed_count` rows withstood the gradient attacks and fell to the gradient-free one."""
    if missed_count > max(MAX_MISSED_ROWS, MAX_MISSED_FRACTION * int((labels != NO_CLASS).sum())):
        yield (
            f"The gradient-free attack broke {missed_count} rows that gradients had not, so the model's "
            "gradients mislead. Raise effort until the result stops falling."
        )


def list_nan_warnings(labels: Tensor, predictions: Tensor) -> Iterator[str]:
    if count := int(((labels != NO_CLASS) & (predictions == NO_CLASS)).sum()):
        yield (
            f"The model returns NaN for {count} of the examples, which count as misclassified. If it is "
            "not meant for such inputs, pass bounds."
        )


def _is_gradient_mostly_zero(state: AttackState) -> bool:
    for batch in state.iterate_batches(state.get_pending_indices()[: state.classifier.model.batch_size]):
        gradient = batch.compute_margin_gradient(batch.constraints.create_zeros(), None)[1].nan_to_num(
            0, 0, 0
        )
        mask = batch.neighborhood.perturbable_mask.expand_as(gradient).reshape(len(gradient), -1)
        return 2 * int((gradient.reshape_as(mask) * mask).any(1).sum()) < int(mask.any(1).sum())
    return False
