"""What `evaluate` returns."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

from torch import Tensor

LEVEL = 0.95


class Outcome(NamedTuple):
    """What an attack found at one radius. The fields are those of `Robustness`."""

    inputs: Tensor
    labels: Tensor
    examples: Tensor
    clean_predictions: Tensor
    predictions: Tensor
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Robustness:
    """The outcome at one radius. Its tensors have one entry for each row, in the order that the data gave.

    Attributes:
        norm: "linf" or "l2".
        inputs: the attacked tensor, or a tuple if there are several. `examples` has the same form.
        labels: the class of each row, or of each of its positions; -1 for one that does not count.
        examples: the worst input found for each row. One that was misclassified as it is stays as it is.
        clean_predictions, predictions: the model's class for `inputs` and for `examples`; -1 if it gave NaN.
        warnings: each reason to doubt the result more than usual.
    """

    eps: float
    norm: str
    inputs: Any
    labels: Tensor
    examples: Any
    clean_predictions: Tensor
    predictions: Tensor
    warnings: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        """How many rows count."""
        return int((self.labels >= 0).reshape(len(self.labels), -1).any(1).sum())

    @property
    def correct(self) -> Tensor:
        """Which rows the model gets right as they are."""
        return (self.clean_predictions == self.labels) & (self.labels >= 0)

    @property
    def robust(self) -> Tensor:
        """Which rows withstood every attack."""
        return (self.predictions == self.labels) & (self.labels >= 0)

    @property
    def clean_accuracy(self) -> float:
        return int(self.correct.sum()) / int((self.labels >= 0).sum())

    @property
    def robust_accuracy(self) -> float:
        """An upper bound for these rows: a stronger attack may break more of them."""
        return int(self.robust.sum()) / int((self.labels >= 0).sum())

    @property
    def clean_interval(self) -> tuple[float, float]:
        return wilson_interval(self.clean_accuracy, self.rows)

    @property
    def robust_interval(self) -> tuple[float, float]:
        """The 95% interval for other rows of the same kind. It does not allow for a stronger attack.

        The positions of one row are not independent, so its sample size is the number of rows.
        """
        return wilson_interval(self.robust_accuracy, self.rows)

    def __repr__(self) -> str:
        clean, robust = (
            "{:.1%} to {:.1%}".format(*ends) for ends in (self.clean_interval, self.robust_interval)
        )
        positions = f"{int((self.labels >= 0).sum()):,} positions of " if self.labels[0].numel() > 1 else ""
        return "\n".join(
            [
                f"Accuracy on {positions}{self.rows:,} rows, with {LEVEL:.0%} intervals",
                f"  clean: {self.clean_accuracy:.1%} ({clean})",
                f"  within {self.norm} {self.eps:g}: at most {self.robust_accuracy:.1%} ({robust})",
                *(f"  Warning: {warning}" for warning in self.warnings),
            ]
        )


def wilson_interval(fraction: float, count: int) -> tuple[float, float]:
    shrinkage = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / count
    center = (fraction + shrinkage / 2) / (1 + shrinkage)
    half = math.sqrt(shrinkage * fraction * (1 - fraction) + shrinkage**2 / 4) / (1 + shrinkage)
    return max(0.0, min(fraction, center - half)), min(1.0, max(fraction, center + half))
