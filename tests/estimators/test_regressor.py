import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import lisse
from lisse.errors import InputError


def fit_regressor(X, y):
    return lisse.VATRegressor(steps=60, random_state=0).fit(X, y)


@pytest.fixture(scope="module")
def friedman():
    X, truth = make_friedman1(1500, noise=1, random_state=0)
    y = np.where(np.arange(1500) < 150, truth, np.nan)
    return X, y, truth, fit_regressor(X, y)


def test_regressor_outperforms_a_forest_and_keeps_the_labels(friedman):
    X, y, truth, model = friedman
    forest = RandomForestRegressor(random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], truth[150:]) > forest.score(X[150:], truth[150:])
    np.testing.assert_array_equal(model.transduction_[:150], y[:150])
    np.testing.assert_allclose(model.transduction_[150:], model.predict(X[150:]))


def test_intervals_have_90_percent_coverage():
    covered = []
    for seed in range(4):  # coverage is marginal over the draws of the labels
        X, truth = make_friedman1(600, noise=1, random_state=seed)
        low, high = (
            fit_regressor(X, np.where(np.arange(600) < 150, truth, np.nan)).predict_interval(X[150:]).T
        )
        covered.append((low <= truth[150:]) & (truth[150:] <= high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.06)


def test_error_interval_contains_the_true_error(friedman):
    _, _, truth, model = friedman
    assert model.trust_.error.low < np.abs(model.transduction_ - truth)[150:].mean() < model.trust_.error.high


def test_minus_one_is_a_value_and_a_mistyped_label_is_reported():
    X = np.linspace(-1, 1, 100)[:, None]
    y = [None if i % 2 else float(x) for i, x in enumerate(X[:, 0])]
    y[70] *= 10
    model = fit_regressor(X, y)
    assert model.transduction_[0] == -1
    assert model.trust_.suspect_rows[0] == 70


def test_an_outlier_label_does_not_affect_other_rows():
    X = np.random.default_rng(0).uniform(size=(100, 2))
    truth = 50 + 10 * X[:, 0]
    y = np.where(np.arange(100) < 40, truth, np.nan)
    y[3] *= 100
    model = fit_regressor(X, y)
    np.testing.assert_allclose(model.transduction_[40:], truth[40:], atol=1)
    assert (model.transduction_[3], model.trust_.suspect_rows[0]) == (y[3], 3)
    assert model.trust_.suspect_suggestions[0] == pytest.approx(truth[3], abs=1)
    assert 3 not in model.trust_.label_next


def test_equal_values_are_predicted_as_they_are():
    np.testing.assert_array_equal(fit_regressor(np.eye(4), [7, 7, 7, None]).transduction_, 7)


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, None, None], "at least two"), (["a", "b", None], "VATClassifier"), ([1, 2, np.inf], "infinity")],
)
def test_bad_values_name_their_cause(y, message):
    with pytest.raises(InputError, match=message):
        fit_regressor(np.eye(3), y)


def test_labels_whose_squares_overflow_are_rejected():
    with pytest.raises(InputError, match=r"magnitude 3e\+300; the limit"):
        lisse.VATRegressor().fit(np.eye(4), [1e300, 2e300, 3e300, np.nan])
