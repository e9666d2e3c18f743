"""Copies of a model's weights that the loop maintains: a moving average, and the best-scoring weights."""

from torch import nn

from lisse.core.module_state import copy_state_dict
from lisse.core.torch_internals import lerp_in_place

#: A score is an accuracy, and catastrophic overfitting drops it from its best to nearly 0.
MAX_SCORE_DROP = 0.2
#: On a hard task the best score is itself near 0.2, so a relative drop counts too. A best score below the
#: minimum may be that of a constant prediction, which a model loses as it starts to learn.
MAX_RELATIVE_DROP, MIN_SCORE_FOR_RELATIVE_DROP = 0.75, 0.15


class ExponentialMovingAverage:
    """An exponential moving average of the weights and running statistics."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        if not 0 < decay < 1:
            raise ValueError(f"average is the decay per step, between 0 and 1, such as 0.999, not {decay!r}.")
        self._model, self._decay = model, decay
        self.state = {
            name: value for name, value in copy_state_dict(model).items() if value.is_floating_point()
        }

    def update(self, step_count: int) -> None:
        # An arithmetic mean at first, so that the initial weights do not bias the average.
        fraction = max(1 - self._decay, 1 / step_count)
        current = self._model.state_dict()  # not cached: a module may replace a buffer
        lerp_in_place(list(self.state.values()), [current[name] for name in self.state], fraction)


class EarlyStopping:
    """Detects catastrophic overfitting, and holds the best-scoring weights in `state`."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self.state = model, copy_state_dict(model)

    def has_collapsed(self, scores: list[float]) -> bool:
        """`scores[-1]` must be the score of the current weights."""
        best, max_drop = max(scores), MAX_SCORE_DROP
        if scores[-1] >= best:
            self.state.update(copy_state_dict(self._model))
        if best > MIN_SCORE_FOR_RELATIVE_DROP:
            max_drop = min(max_drop, MAX_RELATIVE_DROP * best)
        return not scores[-1] >= best - max_drop
