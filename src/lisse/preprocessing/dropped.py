"""Why a column is not a feature."""

from dataclasses import dataclass
from enum import StrEnum


class DropReason(StrEnum):
    """Each value is the description that a summary shows."""

    EMPTY = "empty"
    CONSTANT = "constant"
    ROW_ID = "row number or ID"
    GROUP = "identifies groups of rows"
    HIGH_CARDINALITY = "names or IDs that seldom repeat"
    EMAIL_ADDRESS = "e-mail addresses"
    MISSINGNESS_LEAK = "filled in labeled rows, but hardly any others"
    DERIVED_FROM_LABEL = "varies only in labeled rows, like a formula over the label"
    DISJOINT_CATEGORIES = "other categories in labeled rows than in the rest"
    FORMULA_OVER_LABEL = "changes where the label is filled in, like a formula over it"
    NOT_ENCODED = "text or images that no encoder read"
    PREVIOUS_OUTPUT = "earlier output"
    UNRECORDED = "not used; the saved model does not say why"


@dataclass(frozen=True)
class DroppedColumn:
    reason: DropReason
    detail: str = ""  # replaces the reason's description. It may quote a cell, so it is not saved.

    def __str__(self) -> str:
        return self.detail or self.reason.value
