"""The estimate, end to end, in each way of labeling."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import make_blobs
from sklearn.model_selection import GroupKFold, cross_val_score

import lisse
from lisse.ensemble import fitting
from lisse.errors import InputError
from lisse.validation.evidence import EstimateIssue

pytestmark = pytest.mark.usefixtures("small_forest")

ROWS = np.arange(1200)
X, TRUTH = make_blobs(1200, n_features=6, centers=4.5 * np.eye(6)[:5], random_state=0)
VALUES = X[:, 0] ** 2 + X[:, 1]
TAGS = np.c_[TRUTH % 2, TRUTH > 2].astype(float)
IS_TOP = np.isin(ROWS, np.argsort(X[:, 0])[:80])
IS_AUDIT = (ROWS % 20 == 7) & ~IS_TOP


def fit(X, truth, is_labeled, settings=None, **arguments):
    estimator_type = lisse.VATRegressor if truth is VALUES else lisse.VATClassifier
    y = np.where(is_labeled.reshape(-1, *[1] * (truth.ndim - 1)), truth, np.nan)
    return estimator_type(steps=40, random_state=0, **(settings or {})).fit(X, y, **arguments)


def assert_interval_holds(model, truth, is_labeled):
    actual, expected = model.transduction_[~is_labeled], truth[~is_labeled]
    if truth is VALUES:
        assert model.trust_.error.low <= np.abs(actual - expected).mean() <= model.trust_.error.high
    else:
        accuracy = (actual == expected).reshape(len(actual), -1).all(1).mean()
        assert model.trust_.accuracy.low <= accuracy <= model.trust_.accuracy.high


@pytest.mark.parametrize("truth", [TRUTH, VALUES, TAGS], ids=["classes", "values", "tags"])
class TestEachTask:
    def test_random_labels_are_cross_validated(self, truth):
        model = fit(X, truth, ROWS < 80)
        assert (model.trust_.estimate_method, model.trust_.verdict) == ("cross_validation", "better")
        assert model.trust_.estimate_note is None
        assert_interval_holds(model, truth, ROWS < 80)

    def test_the_top_of_a_sorted_table_gives_no_figure(self, truth):
        model = fit(X, truth, IS_TOP)
        trust = model.trust_
        assert (trust.estimate_method, trust.verdict, trust.unlabeled_helped) == (None, "unknown", None)
        assert np.isnan([*(trust.error if truth is VALUES else trust.accuracy), *trust.gain]).all()
        assert "audit=" in trust.estimate_note
        if truth is VALUES:
            assert np.isinf(model.intervals_[~IS_TOP, 1]).all()

    def test_audit_rows_give_a_figure_whatever_the_other_labels(self, truth):
        model = fit(X, truth, IS_TOP | IS_AUDIT, audit=IS_AUDIT)
        assert (model.trust_.estimate_method, model.trust_.estimate_label_count) == ("audit", IS_AUDIT.sum())
        assert_interval_holds(model, truth, IS_TOP | IS_AUDIT)


@pytest.mark.parametrize("how", ["stated", "column", "unstated"])
def test_groups_cannot_vouch_for_each_other(how):
    rng, groups = np.random.default_rng(0), ROWS // 6
    frame = pd.DataFrame(rng.normal(size=(200, 5))[groups] + rng.normal(0, 0.05, (1200, 5))).add_prefix("x")
    truth, is_labeled = rng.integers(2, size=200)[groups], groups < 31
    frame = frame.assign(patient_id=groups) if how == "column" else frame
    model = fit(frame, truth, is_labeled, groups=groups if how == "stated" else None)
    assert model.trust_.group_count == model.trust_.estimate_label_count == 31
    assert model.trust_.verdict != "better"
    assert_interval_holds(model, truth, is_labeled)
    assert list(model.dropped_columns_) == ["patient_id"] * (how == "column")


def test_a_few_groups_give_no_figure():
    assert fit(X, TRUTH, ROWS < 80, groups=ROWS // 20).trust_.estimate_issue == EstimateIssue.TOO_FEW_GROUPS


def test_a_class_with_no_label_is_novel_also_for_a_saved_model(tmp_path):
    model = fit(X, TRUTH, (ROWS < 100) & (TRUTH > 0))
    assert model.trust_.estimate_issue == EstimateIssue.NOVEL_ROWS
    is_novel = np.isin(ROWS, model.trust_.novel_rows)
    assert is_novel[TRUTH == 0].mean() > 0.9
    assert is_novel[TRUTH > 0].mean() < 0.02
    model.save(tmp_path / "model")
    confidences = lisse.load(tmp_path / "model").predict_proba(X[100:]).max(1)
    np.testing.assert_allclose(confidences, model.label_distributions_[100:].max(1), atol=1e-5)
    assert confidences[is_novel[100:]].mean() < 0.4


def test_junk_gets_a_low_confidence_or_a_wide_interval():
    junk = np.array([[40.0] * 6, [-9, 9, -9, 9, -9, 9]])
    assert fit(X, TRUTH, ROWS < 80).predict_proba(junk).max() < 0.3
    model = fit(X, VALUES, ROWS < 80)
    assert np.diff(model.predict_interval(junk)).min() > 3 * model.interval_radius_


def test_queried_labels_give_no_figure():
    is_labeled = ROWS < 30
    for _ in range(3):
        is_labeled = is_labeled | np.isin(ROWS, fit(X, TRUTH, is_labeled).trust_.label_next)
    assert fit(X, TRUTH, is_labeled).trust_.estimate_method is None


def test_skipped_audit_rows_count_against_the_bound():
    is_labeled = (ROWS < 50) | IS_AUDIT
    is_skipped = ROWS % 100 == 98
    complete, partial = (fit(X, TRUTH, is_labeled, audit=IS_AUDIT | s).trust_ for s in (False, is_skipped))
    assert partial.skipped_audit_count == 12
    assert partial.accuracy.low < complete.accuracy.low - 0.12
    trust = fit(X, TRUTH, is_labeled, audit=IS_AUDIT | (ROWS > 1000)).trust_
    assert trust.estimate_issue == EstimateIssue.INCOMPLETE_AUDIT


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize("min_accuracy", [None, 0.8])
def test_labels_copied_from_audit_rows_do_not_vouch_for_them(is_stated, min_accuracy):
    rng, groups = np.random.default_rng(0), ROWS // 4
    x, truth = (
        rng.normal(size=(300, 5))[groups] + rng.normal(0, 0.01, (1200, 5)),
        rng.integers(2, size=300)[groups],
    )
    is_labeled, is_audit = groups < 81, (groups < 60) & (ROWS % 4 == 0)
    settings, arguments = {"min_accuracy": min_accuracy}, {"groups": groups if is_stated else None}
    model = fit(x, truth, is_labeled, settings, audit=is_audit, **arguments)
    assert not model.accepted_.any()
    assert model.trust_.accuracy.low < 0.5  # the labels are noise


def test_weights_do_not_change_what_random_labels_estimate():
    truth = 1 * (X[:, 5] + np.random.default_rng(0).normal(size=1200) > 0.6)
    for model in (
        fit(X, truth, ROWS < 150, {"class_prior": [0.05, 0.95]}),
        fit(X, truth, ROWS < 150, sample_weight=1 + 20 * truth),
    ):
        assert_interval_holds(model, truth, ROWS < 150)


def test_a_few_unlabeled_rows_are_tested_too():
    is_labeled = TRUTH > 0
    rows = np.r_[np.flatnonzero(is_labeled)[:300], np.flatnonzero(~is_labeled)[:12]]
    assert fit(X[rows], TRUTH[rows], is_labeled[rows]).trust_.estimate_method is None


def test_a_regression_allows_for_what_it_cannot_bound():
    is_labeled = (ROWS < 40) | IS_AUDIT
    trust = fit(X, VALUES, is_labeled, audit=IS_AUDIT | (ROWS > 1190)).trust_
    assert trust.estimate_issue == EstimateIssue.INCOMPLETE_AUDIT
    assert fit(X, VALUES, ROWS < 2).trust_.estimate_issue is not None
    values = np.where(ROWS % 50 == 47, 3000, VALUES)
    is_labeled = (ROWS < 40) | (ROWS > 1149)
    model = lisse.VATRegressor(steps=5, random_state=0).fit(
        X, np.where(is_labeled, values, np.nan), audit=ROWS > 1149
    )
    assert model.trust_.error.high > np.abs(model.transduction_ - values)[~is_labeled].mean() > 50


def test_audit_rows_are_not_suggested():
    assert (fit(X, TRUTH, ROWS < 50, audit=ROWS >= 100).trust_.label_next < 100).all()


def test_groups_of_a_splitter_are_not_routed_to_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        estimator, parameters = lisse.VATClassifier(steps=1), {"groups": ROWS[:100] % 4}
        assert len(cross_val_score(estimator, X[:100], TRUTH[:100], cv=GroupKFold(2), params=parameters)) == 2


def test_equal_labels_per_class_do_not_inflate_a_rare_class():
    x, truth = make_blobs([1940, 60], n_features=2, centers=[[0, 0], [1.4, 1.4]], random_state=0)
    is_labeled = pd.Series(truth).groupby(truth).cumcount().to_numpy() < 10
    default, labeled, balanced = (
        fit(x, truth, is_labeled, {"class_prior": p}) for p in (None, "labeled", "balanced")
    )
    assert labeled.transduction_.sum() > 250
    np.testing.assert_array_equal(balanced.transduction_, labeled.transduction_)
    assert 30 <= default.transduction_.sum() <= 150
    assert default.trust_.prior_source == "estimated"
    assert default.trust_.majority_accuracy > 0.9


class TestAcceptance:
    is_audit = ROWS >= 1050
    is_labeled = is_audit | (ROWS < 50)

    @pytest.fixture
    def trained_counts(self, monkeypatch):
        counts = []

        def fit_model(table, task, targets, *arguments, **keywords):
            counts.append(int(targets.is_labeled.sum()))
            return fitting.fit_model(table, task, targets, *arguments, **keywords)

        monkeypatch.setattr("lisse.estimators.base.fit_model", fit_model)
        return counts

    @pytest.mark.parametrize("truth", [TRUTH, TAGS], ids=["classes", "tags"])
    def test_accepted_rows_rest_on_held_out_audit_rows(self, trained_counts, truth):
        model = fit(X, truth, self.is_labeled, {"min_accuracy": 0.95}, audit=self.is_audit)
        assert trained_counts == [50]
        assert model.trust_.acceptance.count == model.accepted_.sum() > 700
        assert not model.accepted_[self.is_labeled].any()
        assert (model.transduction_ == truth).reshape(1200, -1).all(1)[model.accepted_].mean() >= 0.95
        np.testing.assert_array_equal(model.transduction_[self.is_labeled], truth[self.is_labeled])
        assert_interval_holds(model, truth, self.is_labeled)

    def test_too_few_audit_rows_accept_nothing_and_train_the_model(self, trained_counts):
        model = fit(X, TRUTH, ROWS < 80, {"min_accuracy": 0.95}, audit=(ROWS >= 50) & (ROWS < 80))
        assert (trained_counts, model.accepted_.sum()) == ([80], 0)
        assert 15 <= model.trust_.acceptance.more_audit_count <= 100

    def test_a_failed_audit_trains_the_model(self, trained_counts):
        is_labeled = self.is_audit | ((ROWS < 120) & (TRUTH < 2))
        model = fit(
            X, np.where(ROWS % 3, TRUTH, 4 - TRUTH), is_labeled, {"min_accuracy": 0.95}, audit=self.is_audit
        )
        assert (trained_counts, model.accepted_.sum()) == ([is_labeled.sum() - 150, is_labeled.sum()], 0)
        assert model.trust_.acceptance.audit_count == 150

    def test_skipped_audit_rows_count_as_errors(self):
        is_labeled = self.is_labeled & (ROWS < 1180)
        assert not fit(X, TRUTH, is_labeled, {"min_accuracy": 0.95}, audit=self.is_audit).accepted_.any()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"audit": [3, 4]}, "audit must be a boolean mask"),
        ({}, {"groups": [1, 2]}, "groups must have one value per row"),
        ({"min_accuracy": 95}, {}, "min_accuracy= must be above 0 and below 1, got 95"),
        ({"class_prior": "uniform"}, {}, "or be 'balanced' or 'labeled'"),
    ],
)
def test_invalid_arguments_are_named(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(X, TRUTH, ROWS < 80, settings, **arguments)


@pytest.mark.parametrize(("p_value", "expected"), [(0.001, "estimated"), (0.01, "labeled")])
def test_the_majority_is_reversed_only_on_strong_evidence(p_value, expected, monkeypatch):
    monkeypatch.setattr("lisse.validation.survey.LabelSurvey.p_value", p_value)
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(60) % 4 == 0, rng.random(940) < 0.8].astype(int)
    model = fit(rng.normal(1.5 * y[:, None], size=(1000, 2)), y, np.arange(1000) < 60)
    assert model.trust_.prior_source.value == expected
