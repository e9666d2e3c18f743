"""The attack on a classifier of rows: which searches run, in what order, and on which rows."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from lisse.core.noise import Noise
from lisse.evaluation.robustness.ascent import run_ascent, step_toward_each_class
from lisse.evaluation.robustness.attack_state import AttackState
from lisse.evaluation.robustness.blocks import run_block_search
from lisse.evaluation.robustness.classifier import Classifier, predict_classes
from lisse.evaluation.robustness.gradient_masking import (
    list_model_warnings,
    list_nan_warnings,
    list_search_warnings,
)
from lisse.evaluation.robustness.result import Outcome
from lisse.evaluation.robustness.row_model import RowModel
from lisse.evaluation.robustness.threat import Threat

GRADIENT, GRADIENT_FREE = "gradient", "gradient-free"
#: How many wrong classes get one exact step, a short ascent, and long ascents.
MAX_STEP_TARGETS, MAX_SHORT_TARGETS, MAX_LONG_TARGETS = 999, 9, 3
SHORT_STEPS, LONG_STEPS, QUERY_COUNT = 15, 50, 400
#: The length of each round, as a multiple of the first.
ROUND_LENGTHS = (1, 1, 2, 2, 3, 3)
#: A search continues on the rows that this many times its large gains of the last two rounds would break.
GAIN_FACTOR = 2
#: For the progress bar: the targeted searches take about half the time, as later rounds have few rows.
TARGETED_FRACTION = 0.5


class RowAttack:
    """Attacks each row by itself. Call `run` with growing radii."""

    def __init__(self, model: RowModel, threat: Threat, noise: Noise, effort: float) -> None:
        self._model, self._classifier, self._effort = model, Classifier(model), effort
        self._state = AttackState(self._classifier, threat, noise)
        self._model_warnings = list(list_model_warnings(self._state))
        self._broken_counts: Counter[str] = Counter()
        self._gains: dict[str, list[float]] = {}

    def run(self, eps: float) -> Outcome:
        state, classifier, labels = self._state, self._classifier, self._classifier.labels
        state.eps = eps
        if eps:
            self._search()
        examples = state.threat.create_examples(
            state.deltas, eps, self._model.split_indices(), self._model.device
        )
        clean_predictions = predict_classes(classifier.clean)
        predictions = classifier.predict(examples) if eps else clean_predictions
        missed_count = self._broken_counts[GRADIENT_FREE] if classifier.has_gradient else 0
        warnings = (
            *self._model_warnings,
            *list_search_warnings(missed_count, labels),
            *list_nan_warnings(labels, predictions),
        )
        return Outcome(state.threat.x, labels, examples, clean_predictions, predictions, warnings)

    def _search(self) -> None:
        state, progress = self._state, self._model.progress
        targets = self._select_target_classes() if self._classifier.has_gradient else None
        # Every row gets one round of each kind, and two of the first kind.
        self._gains = {GRADIENT: [math.inf], GRADIENT_FREE: [math.inf] if targets is None else []}
        # Noise would hide a gradient-free search's small gains, and no row is ever done.
        is_noisy = self._classifier.is_random and targets is not None
        lengths = ROUND_LENGTHS[:1] if is_noisy else ROUND_LENGTHS
        for index, length in enumerate(lengths):
            steps, query_count = (
                self._scale_by_effort(length * count) for count in (LONG_STEPS, QUERY_COUNT)
            )
            if targets is not None:
                with self._measure_gain(GRADIENT) as indices:
                    run_ascent(state, indices, targets[:, index % targets.shape[1]], steps, resume=False)
            if not is_noisy:
                with self._measure_gain(GRADIENT_FREE) as indices:
                    run_block_search(state, indices, query_count, resume=index % 2 == 0)
            if targets is not None:
                run_ascent(state, self._find_reachable(GRADIENT), None, math.ceil(steps / 2), resume=True)
            progress.set_fraction(TARGETED_FRACTION + (1 - TARGETED_FRACTION) * (index + 1) / len(lengths))

    def _select_target_classes(self) -> Tensor:
        """Attack briefly toward each wrong class. Returns those of the highest margin: (rows, any)."""
        state, steps = self._state, self._scale_by_effort(SHORT_STEPS)
        clean, labels = self._classifier.clean, self._classifier.labels.clamp_min(0)
        wrong = clean.scatter(1, labels[:, None], -math.inf)
        targets = wrong.topk(min(MAX_STEP_TARGETS, clean.shape[1] - 1)).indices
        run_ascent(state, state.get_pending_indices(), None, steps, resume=True)
        targets = _select_highest(targets, step_toward_each_class(state, targets), MAX_SHORT_TARGETS)
        margins = []
        for index, column in enumerate(targets.T, 1):
            self._model.progress.set_fraction(TARGETED_FRACTION * index / (targets.shape[1] + 1))
            margins.append(run_ascent(state, state.get_pending_indices(), column, steps, resume=False))
        return _select_highest(targets, torch.stack(margins, 1), MAX_LONG_TARGETS)

    @contextmanager
    def _measure_gain(self, kind: str) -> Iterator[Tensor]:
        """Yield the rows that are worth a search of this kind, and record what it gains and breaks."""
        indices, state = self._find_reachable(kind), self._state
        before = state.margins[indices]
        yield indices
        self._broken_counts[kind] += int(state.is_done[indices].sum())
        if len(indices):
            gains = (state.margins[indices].clamp_max(0) - before).nan_to_num(0)
            self._gains[kind].append(float(gains.kthvalue(math.ceil(0.99 * len(gains))).values))

    def _find_reachable(self, kind: str) -> Tensor:
        indices = self._state.get_pending_indices()
        max_gain = GAIN_FACTOR * max(self._gains[kind][-2:], default=math.inf)
        return indices[-self._state.margins[indices] <= max_gain]

    def _scale_by_effort(self, count: int) -> int:
        return max(2, round(count * self._effort))


def _select_highest(classes: Tensor, margins: Tensor, count: int) -> Tensor:
    return classes.gather(1, margins.argsort(dim=1, descending=True, stable=True)[:, :count])
