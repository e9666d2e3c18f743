"""The audit sample, by bottom-k sampling.

Every row has a pseudo-random priority that depends on its content alone, and rows are drawn in ascending
priority. All rows up to any priority are therefore a uniform sample of the table as it is now, however it was
sorted, extended or shortened since the draw. No state is needed to tell which of them lack a label.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.digests import Digests, combine_digests
from lisse.limits import MIN_AUDIT_COUNT

_QUERIES_PER_AUDIT_ROW = 4


def compute_priorities(digests: Digests, occurrences: Array, salt: int) -> Digests:
    """Annotations files depend on these values, so they must never change."""
    salts, zeros = np.full(len(digests), salt, np.uint64), np.zeros(len(digests), np.uint64)
    # Each column is one round of mixing, and small integers need three to change every bit.
    return combine_digests(salts, zeros, digests, zeros, occurrences.astype(np.uint64), zeros, zeros)


def compute_audit_size(query_count: int) -> int:
    """The most audit rows that default draws list beside `query_count` queries."""
    return MIN_AUDIT_COUNT + query_count // _QUERIES_PER_AUDIT_ROW


@dataclass(frozen=True)
class Audit:
    priorities: Digests
    is_drawn: Mask  # listed as an audit row
    is_labeled: Mask  # in the table or in the annotations file

    @cached_property
    def is_sampled(self) -> Mask:
        """The sample, up to the last audit row with a label. Its unlabeled rows count against an estimate.

        A row that was labeled for another reason is in neither the sample nor the population to predict.
        """
        return self._find_rows_up_to(self.is_drawn & self.is_labeled) & (self.is_drawn | ~self.is_labeled)

    @cached_property
    def is_skipped(self) -> Mask:
        return self.is_sampled & self.is_drawn & ~self.is_labeled

    @cached_property
    def is_pending(self) -> Mask:
        return self.is_drawn & ~self.is_sampled

    @cached_property
    def is_owed(self) -> Mask:
        """The rows that the draw has passed, but that are not listed: they are new, or were deleted."""
        return self._find_rows_up_to(self.is_drawn) & ~self.is_drawn & ~self.is_labeled

    def choose_count(self, query_count: int) -> int:
        """How many rows to draw so that the sample is complete, large enough, and grows with the labels."""
        owed_count = int(self.is_owed.sum())
        missing_count = MIN_AUDIT_COUNT - int(self.is_drawn.sum()) - owed_count
        return owed_count + max(missing_count, query_count // _QUERIES_PER_AUDIT_ROW)

    def draw_rows(self, count: int) -> Array:
        """The indices of the next `count` rows, in ascending priority.

        A listed query row without a label can be among them. Passing it over would bias the sample toward
        the rows that the model finds easy.
        """
        candidates = np.flatnonzero(~self.is_drawn & ~self.is_labeled)
        if count < len(candidates):
            candidates = candidates[np.argpartition(self.priorities[candidates], count)[:count]]
        return candidates[np.argsort(self.priorities[candidates])]

    def _find_rows_up_to(self, mask: Mask) -> Mask:
        return self.priorities <= self.priorities[mask].max() if mask.any() else mask
