"""A fit on the labels so far, for its estimate and its suggestions. Nothing is written."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lisse.arrays import Array
from lisse.cells.text import format_value
from lisse.preprocessing.class_names import NoTextError
from lisse.workflow.labeling import fit_and_predict
from lisse.workflow.options import parse_encoder_setting
from lisse.workflow.session.options import SessionOptions
from lisse.workflow.session.snapshot import ListedRow
from lisse.workflow.summarizing import summarize
from lisse.workflow.summary import LabelSummary


class Suggestion(NamedTuple):
    label: str
    scores: list[float]  # the confidence, or the bounds of a number's 90% interval


@dataclass(frozen=True)
class Evaluation:
    """Each array has an entry per row of the input, as it was at the fit."""

    summary: LabelSummary
    audit_row_numbers: frozenset[int]
    digests: Array
    values: Array
    scores: Array  # NaN where there is no prediction

    def get_suggestion(self, row: ListedRow) -> Suggestion | None:
        if not self.has_row(row) or np.isnan(scores := self.scores[row.row_index]).any():
            return None
        return Suggestion(format_value(self.values[row.row_index]), scores.tolist())

    def has_row(self, row: ListedRow) -> bool:
        """False if the input has changed, and the index of `row` was that of another."""
        return row.row_index < len(self.digests) and int(self.digests[row.row_index]) == row.digest


def evaluate_labels(options: SessionOptions, previous: Evaluation | None = None) -> Evaluation | None:
    """None if there are too few labels for a model."""
    with options.open_reader() as reader:
        assert reader.merged is not None
        if not reader.can_fit(reader.column):
            return None
        training = reader.read_training_file()
        try:
            model, rows = fit_and_predict(
                training,
                previous.summary.model if previous else None,
                encoder=parse_encoder_setting(options.encoder),
                random_state=options.seed,
                warm_start=True,
            )
        except NoTextError:  # no encoder reads the text
            return None
    return Evaluation(
        summarize(training, model, rows, options.output_path, options.seed),
        frozenset(training.row_numbers[reader.merged.audit.is_drawn].tolist()),
        reader.merged.identities.digests,
        rows.chunk.values,
        np.where(rows.is_predicted[:, None], rows.chunk.scores, np.nan),
    )
