"""Estimators with fixed predictions, so that a test can check where each value is written."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from lisse.estimators.base import RowPredictions
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.regressor import VATRegressor
from lisse.preprocessing.preprocessor import Preprocessor
from lisse.validation.estimates import Estimate
from lisse.validation.trust import ClassTrust, ValueTrust
from lisse.workflow import labeling

CREATE_ESTIMATOR = "lisse.workflow.labeling.create_estimator"
_ESTIMATE = Estimate(0.8125, 0.7, 0.9)
_create_real_estimator = labeling.create_estimator


class _Stub:
    """Records its inputs in `table`, `labels` and `predicted_tables`.

    If `is_alternating`, the prediction depends on the parity of the row's index.
    """

    is_alternating = False

    @property
    def model_(self):
        rows = np.arange(self.table.row_count)
        return SimpleNamespace(preprocessor=Preprocessor.fit(self.table, rows, linear_range=1))

    def _record_fit(self, table, labels, is_labeled):
        """Returns the fields of `trust_` that every task has."""
        self.table, self.labels, self.predicted_tables = table, labels, []
        self.has_column_names_ = True
        rows = np.arange(table.row_count)
        self.history_ = {"step": [0, 1], "loss": [1.0, 0.5]}
        self.map_ = SimpleNamespace(rows=rows, points=np.c_[rows % 2, rows])
        return {
            "gain": Estimate(0.06, 0.01, 0.11),
            "unlabeled_helped": True,
            "weights": {"network": 0.75, "forest": 0.25},
            "label_next": np.array([index for index in (70, 41) if index < table.row_count], int),
            "suspect_rows": rows[(rows == 2) & is_labeled],
        }

    def predict_table(self, table):
        self.predicted_tables.append(table)
        return RowPredictions(table, *self._predict_rows(table.row_count))


class StubClassifier(_Stub, VATClassifier):
    def fit_table(self, table, labels, sampling=None, weights=None):
        advice = self._record_fit(table, labels, labels.is_labeled)
        self.classes_, self.tag_style_ = labels.classes, None
        self.trust_ = ClassTrust(
            accuracy=_ESTIMATE,
            supervised_accuracy=0.75,
            majority_accuracy=0.5,
            recall=(rates := np.r_[np.nan, np.linspace(0.5, 1, len(labels.classes) - 1)]),
            recall_intervals=np.c_[rates - 0.2, rates],
            precision=rates - 0.1,
            precision_intervals=np.c_[rates - 0.3, rates],
            suspect_suggestions=labels.classes[: len(advice["suspect_rows"])],
            **advice,
        )
        values, scores = self._predict_rows(table.row_count)
        return RowPredictions(table, np.where(labels.is_labeled[:, None], labels.y, values), scores)

    def _predict_rows(self, row_count):
        if self.is_alternating:
            return np.arange(row_count)[:, None] % 2, np.full((row_count, 1), 0.6)
        return np.zeros((row_count, 1), int), np.full((row_count, 1), 0.75)


class StubRegressor(_Stub, VATRegressor):
    def fit_table(self, table, labels, sampling=None, weights=None):
        advice = self._record_fit(table, labels, ~np.isnan(labels))
        suggestions = np.full(len(advice["suspect_rows"]), 77.0)
        self.trust_ = ValueTrust(
            error=_ESTIMATE,
            supervised_error=0.875,
            baseline_error=2.0,
            suspect_suggestions=suggestions,
            **advice,
        )
        values, scores = self._predict_rows(table.row_count)
        return RowPredictions(table, np.where(np.isnan(labels), values, labels), scores)

    def _predict_rows(self, row_count):
        if self.is_alternating:
            values = 100.0 + np.arange(row_count) % 2
            return values, values[:, None] + [-5, 5]
        return np.full(row_count, 12.5), np.tile([10.0, 15.0], (row_count, 1))


def use_stub_estimator(monkeypatch, *, is_alternating):
    def create_estimator(task, **settings):
        estimator = (StubRegressor if task == "regress" else StubClassifier)(**settings)
        estimator.is_alternating = is_alternating
        return estimator

    monkeypatch.setattr(CREATE_ESTIMATOR, create_estimator)


def use_short_training(monkeypatch, steps=10):
    monkeypatch.setattr(CREATE_ESTIMATOR, partial(_create_real_estimator, steps=steps))
