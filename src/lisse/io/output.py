"""The cells that an output adds to a file. They are decided here; a format only serializes them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lisse.arrays import Array, Mask

_CHUNK_SIZE = 10_000


class Copy(NamedTuple):
    """The input's cell in this column of the same row, with its own type and spelling."""

    column_index: int


class ExactNumber(float):
    """A given label, which is not rounded as a prediction is."""


#: Empty, a Boolean, a number, a class name or a copy.
type AddedCell = bool | float | str | Copy | None


class PredictionChunk(NamedTuple):
    """For consecutive rows of the table."""

    row_numbers: Array
    is_labeled: Mask  # such a row keeps its label, and gets no scores
    values: Array  # numbers, or class names as objects
    #: One column of confidences, or two of interval bounds. NaN for a row with no prediction.
    scores: Array
    is_accepted: Mask | None = None


@dataclass(frozen=True)
class Output:
    target_name: str
    target_index: int | None  # None if the file has no label column
    suffixes: Sequence[str]  # of the prediction column, the score columns and any acceptance column
    class_names: Sequence[str] | None  # None for numbers; sets of tags are not all listed
    decimals: int  # of the numbers that are written
    replaced_indices: Sequence[int] = ()  # the columns in which an earlier run wrote the first `suffixes`
    chunks: Iterable[PredictionChunk] = ()  # can be iterated once
    #: For a class name, a row whose label has that spelling. A prediction is a copy of that cell.
    example_row_numbers: Mapping[str, int] = field(default_factory=dict)
    #: The rows whose label is a correction in the first replaced column.
    corrected_row_numbers: Collection[int] = ()
    #: If set, the first replaced column is also copied to a new last column with this suffix.
    backup_suffix: str | None = None
    unbounded_cell: str | None = None  # for each end of an unbounded interval
    #: The rows whose label is not in the file. It is the row's value in `chunks`.
    annotated_row_numbers: Collection[int] = ()

    @property
    def score_count(self) -> int:
        return 2 if self.class_names is None else 1

    @property
    def has_acceptance_column(self) -> bool:
        """It is empty in a chunk with no `is_accepted`."""
        return len(self.suffixes) > 1 + self.score_count

    @property
    def column_names(self) -> list[str]:
        return [self.target_name + suffix for suffix in self.suffixes]

    @property
    def all_suffixes(self) -> list[str]:
        """One for each cell of a row from `generate_rows`."""
        return [*self.suffixes, *filter(None, [self.backup_suffix])]

    def get_column_indices(self, first_free_index: int) -> list[int]:
        """The column of each cell of a row from `generate_rows`."""
        new_count = len(self.all_suffixes) - len(self.replaced_indices)
        return [*self.replaced_indices, *range(first_free_index, first_free_index + new_count)]

    def get_label_index(self, row_number: int) -> int:
        """The column that holds the label of a labeled row."""
        if self.target_index is None or row_number in self.corrected_row_numbers:
            return self.replaced_indices[0]
        return self.target_index

    def format_scalar(self, cell: bool | float) -> str:
        if isinstance(cell, bool):
            return str(cell).lower()
        if isinstance(cell, ExactNumber):
            return np.format_float_positional(cell, trim="-")
        return format(cell, f"z.{self.decimals}f")

    def generate_rows(self) -> Iterator[tuple[int, list[AddedCell]]]:
        """The number and the added cells of every row of the table, in order."""
        empty_scores: list[AddedCell] = [None] * self.score_count
        backup = [Copy(self.replaced_indices[0])] if self.backup_suffix else []
        acceptance_count = int(self.has_acceptance_column)
        for chunk in self.chunks:
            is_blank = np.isnan(chunk.scores[:, 0])
            acceptance = np.full((len(is_blank), acceptance_count), None)
            if chunk.is_accepted is not None:
                acceptance[~chunk.is_labeled] = (chunk.is_accepted & ~is_blank)[~chunk.is_labeled, None]
            arrays = (chunk.row_numbers, chunk.is_labeled, chunk.values, chunk.scores, is_blank, acceptance)
            for start in range(0, len(chunk.row_numbers), _CHUNK_SIZE):
                rows = zip(*(array[start : start + _CHUNK_SIZE].tolist() for array in arrays), strict=True)
                for row_number, is_labeled, value, scores, has_no_prediction, accepted in rows:
                    if is_labeled:
                        value, scores = self._get_label_cell(row_number, value), empty_scores
                    elif has_no_prediction:
                        value, scores = None, empty_scores
                    elif scores[-1] == math.inf:
                        scores = [self.unbounded_cell] * self.score_count
                    yield row_number, [value, *scores, *accepted, *backup]

    def _get_label_cell(self, row_number: int, value: float | str) -> AddedCell:
        if row_number not in self.annotated_row_numbers:
            return Copy(self.get_label_index(row_number))
        return value if isinstance(value, str) else ExactNumber(value)
