"""Which predictions can be accepted unchecked, with a finite-sample guarantee from audit rows.

Thresholds of confidence are tested in a fixed sequence until one fails (Learn then Test, Angelopoulos et al.,
2021). Neither the model nor the sequence may depend on the audit labels.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from scipy import stats

from lisse.arrays import Array, Mask
from lisse.errors import InputError, format_option
from lisse.validation.estimates import LEVEL

_MAX_THRESHOLD_COUNT = 40
_COUNT_MARGIN = 1.0  # standard deviations by which a threshold is expected to admit enough audit rows
_SIMULATION_COUNT = 200
_SURPLUS_P_VALUE = 0.02
_MIN_TRAINING_FRACTION = 0.25  # labels to train on, per audit row
_MAX_AUDIT_COUNT, _MIN_MORE_COUNT = 20_000, 20


@dataclass(frozen=True)
class Acceptance:
    """With 90% probability, at least `min_accuracy` of the accepted predictions are right."""

    min_accuracy: float
    count: int  #: of the accepted predictions
    min_confidence: float  #: of those; NaN if there are none
    audit_count: int  #: the labeled audit rows that were tested
    more_audit_count: int | None  #: if none is accepted, about how many more to label; None if none would do

    @classmethod
    def summarize(
        cls, min_accuracy: float, confidences: Array, is_accepted: Mask, audit_count: int, accuracy: float
    ) -> Self:
        """The arrays are of the predictions, and `accuracy` is their estimate or NaN."""
        if is_accepted.any():
            return cls(
                min_accuracy, int(is_accepted.sum()), float(confidences[is_accepted].min()), audit_count, None
            )
        return cls(
            min_accuracy,
            0,
            np.nan,
            audit_count,
            _estimate_more_audit_rows(confidences, accuracy, audit_count, min_accuracy),
        )


def check_min_accuracy(min_accuracy: object) -> None:
    if min_accuracy is not None and not (isinstance(min_accuracy, Real) and 0 < float(min_accuracy) < 1):
        raise InputError(
            f"{format_option('min_accuracy')} must be above 0 and below 1, got {min_accuracy!r}."
        )


def hold_out_audit_rows(is_audit: Mask, is_labeled: Mask, min_accuracy: float) -> Mask:
    """The audit rows that a guarantee can rest on, if the model does not train on them. None if too few.

    Where there are hardly any other labels, a random part is left to train on, whatever its labels are.
    """
    is_held_out, rows = is_audit.copy(), np.random.default_rng(0).permutation(np.flatnonzero(is_audit))
    shortage = int(_MIN_TRAINING_FRACTION * len(rows)) - np.count_nonzero(is_labeled & ~is_audit)
    is_held_out[rows[: max(0, shortage)]] = False
    is_enough = np.count_nonzero(is_held_out & is_labeled) >= compute_min_audit_count(min_accuracy)
    return is_held_out & (is_enough and np.count_nonzero(is_labeled & ~is_held_out) >= 2)


def compute_min_audit_count(min_accuracy: float) -> int:
    """The fewest audit rows that can show `min_accuracy`, if all are right.

    >>> compute_min_audit_count(0.95)
    45
    """
    return int(np.ceil(np.log(1 - LEVEL) / np.log(min_accuracy)))


def find_surplus_audit_rows(confidences: Array, is_audit: Mask) -> Mask:
    """The most confident audit rows, if audit rows are clearly more confident than the others.

    The easy rows that they stood for were labeled or deleted after the draw, so they must not be tested.
    """
    audit_rows, others = np.flatnonzero(is_audit), np.sort(confidences[~is_audit])
    audit_rows = audit_rows[np.argsort(confidences[audit_rows], kind="stable")]
    is_surplus, audit = np.zeros(len(confidences), bool), confidences[audit_rows]
    if len(others) and stats.mannwhitneyu(audit, others, alternative="greater").pvalue < _SURPLUS_P_VALUE:
        ranks = (others.searchsorted(audit) + others.searchsorted(audit, "right")) / (2 * len(others))
        is_surplus[audit_rows] = np.cumsum(ranks - 0.5) > 0
    return is_surplus


def accept_predictions(confidences: Array, is_audit: Mask, is_wrong: Mask, min_accuracy: float) -> Mask:
    """Each array has an entry for every row that the model saw no label of. No audit row is accepted.

    Args:
        is_wrong: for audit rows, whether the prediction is wrong or the row was skipped.
    """
    row_count, audit_count = len(confidences), int(is_audit.sum())
    # Equal confidences are ordered at random, so that a threshold may fall between them.
    order = np.lexsort((np.random.default_rng(0).random(row_count), -confidences))
    sizes = _plan_thresholds(confidences[order], audit_count, min_accuracy)
    tested_counts, error_counts = (
        np.cumsum(mask[order])[sizes - 1] for mask in (is_audit, is_audit & is_wrong)
    )
    passed_count = int(np.cumprod(_is_certified(sizes, tested_counts, error_counts, min_accuracy)).sum())
    is_accepted = np.zeros(row_count, bool)
    is_accepted[order[: sizes[passed_count - 1] if passed_count else 0]] = True
    return is_accepted & ~is_audit


def _estimate_more_audit_rows(
    confidences: Array, accuracy: float, audit_count: int, min_accuracy: float
) -> int | None:
    """How many further audit rows would probably certify some predictions. `accuracy` may be NaN."""
    min_count = compute_min_audit_count(min_accuracy)
    if not len(confidences) or min_count > _MAX_AUDIT_COUNT:
        return None
    error_rates = 1 - np.sort(confidences)[::-1].astype(np.float64)
    if np.isfinite(accuracy):  # the confidences may be too high
        error_rates *= max(1, (1 - accuracy) / max(error_rates.mean(), 1e-9))
    sizes = np.ceil(np.linspace(0.05, 1, 20) * len(confidences)).astype(int)
    rates = np.cumsum(error_rates)[sizes - 1] / sizes
    totals = np.unique(np.geomspace(min_count, _MAX_AUDIT_COUNT, 120).astype(int))
    counts = totals[:, None] * sizes // len(confidences)
    # Enough for a pass in two runs of three.
    error_counts = stats.binom.ppf(2 / 3, counts, rates.clip(1e-9, 1))
    is_enough = (stats.binom.cdf(error_counts, counts, 1 - min_accuracy) <= 1 - LEVEL).any(1)
    count = max(int(totals[is_enough.argmax()]) - audit_count, _MIN_MORE_COUNT, audit_count // 2)
    return count if is_enough.any() and count < len(confidences) else None


def _is_certified(sizes: Array, tested_counts: Array, error_counts: Array, min_accuracy: float) -> Mask:
    """An exact test that the untested ones among the `sizes` most confident rows are accurate enough."""
    untested_counts = sizes - tested_counts
    violating_counts = np.minimum(np.floor((1 - min_accuracy) * untested_counts + 1e-9) + 1, untested_counts)
    p_values = stats.hypergeom.cdf(error_counts, sizes, violating_counts + error_counts, tested_counts)
    return np.asarray(p_values <= 1 - LEVEL)


def _plan_thresholds(sorted_confidences: Array, audit_count: int, min_accuracy: float) -> Array:
    """Ascending numbers of rows: one for each number of errors that a test can forgive, and then all rows.

    A short first step fails on one unlucky error, and a long one on too many. So the sequence starts where it
    would accept most rows if the confidences were right.
    """
    row_count = len(sorted_confidences)
    error_counts = (
        np.unique(np.geomspace(1, audit_count * (1 - min_accuracy) + 2, _MAX_THRESHOLD_COUNT).astype(int)) - 1
    )
    needed = stats.nbinom.ppf(LEVEL, error_counts + 1, 1 - min_accuracy) + error_counts + 1
    needed = needed[needed < audit_count]
    fractions = (needed + _COUNT_MARGIN * np.sqrt(needed * (1 - needed / max(audit_count, 1)))) / max(
        audit_count, 1
    )
    sizes = np.unique(np.ceil(np.r_[fractions, 1].clip(max=1) * row_count).astype(int))

    rng, steps = np.random.default_rng(0), np.diff(sizes, prepend=0)
    error_rates = np.add.reduceat(1 - sorted_confidences.astype(np.float64), sizes - steps) / steps
    tested = rng.multinomial(audit_count, steps / row_count, _SIMULATION_COUNT)
    allowed = stats.binom.ppf(1 - LEVEL, tested.cumsum(1), 1 - min_accuracy) - 1
    is_passed = rng.binomial(tested, error_rates.clip(0, 1)).cumsum(1) <= allowed
    expected = [
        (np.cumprod(is_passed[:, start:], 1) * sizes[start:]).max(1).mean() for start in range(len(sizes))
    ]
    return sizes[int(np.argmax(expected)) :]
