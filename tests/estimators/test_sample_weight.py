import numpy as np
import pytest

import lisse
from lisse.errors import InputError

pytestmark = pytest.mark.usefixtures("small_forest")

X = np.random.default_rng(0).normal(size=(150, 2))
IS_LABELED = np.arange(150) < 60
# Labeled and unlabeled rows have the same maximum, so that normalization rounds them alike.
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, size=150).clip(max=2.5)
TARGETS = {"classes": 1.0 * (X[:, 0] > 0), "tags": 1.0 * (X > 0), "values": 3 * X[:, 0] + X[:, 1]}


@pytest.fixture(params=TARGETS)
def task(request):
    return request.param


def mask_labels(task, is_labeled=IS_LABELED):
    return np.where(is_labeled, TARGETS[task].T, np.nan).T


def fit_estimator(task, y, sample_weight, features=X, steps=5):
    estimator_type = lisse.VATRegressor if task == "values" else lisse.VATClassifier
    return estimator_type(steps=steps, random_state=0).fit(features, y, sample_weight=sample_weight)


def compute_results(task, y, sample_weight):
    """The scores of all rows, followed by the estimate and its interval."""
    model = fit_estimator(task, y, sample_weight)
    if task == "values":
        return np.r_[model.intervals_.ravel(), model.trust_.error]
    return np.r_[model.label_distributions_.ravel(), model.trust_.accuracy]


@pytest.mark.parametrize(
    "weights",
    [np.ones(150), [0.3] * 150, 7, np.where(IS_LABELED, 2, np.nan), np.where(IS_LABELED, 0.1, 3 + WEIGHTS)],
    ids=["ones", "list", "scalar", "NaN if unlabeled", "varying if unlabeled"],
)
def test_uniform_weights_equal_no_weights(task, weights):
    y = mask_labels(task)
    np.testing.assert_array_equal(compute_results(task, y, weights), compute_results(task, y, None))


@pytest.mark.parametrize("scale", [1e-200, 3, 1e200])
def test_weights_are_scale_invariant(task, scale):
    y = mask_labels(task)
    actual, expected = (compute_results(task, y, weights) for weights in (scale * WEIGHTS, WEIGHTS))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_zero_weight_equals_no_label(task):
    actual = compute_results(task, TARGETS[task], WEIGHTS * IS_LABELED)
    np.testing.assert_array_equal(actual, compute_results(task, mask_labels(task), WEIGHTS))


@pytest.mark.parametrize("is_inverted", [False, True])
def test_heavy_labels_outweigh_contradicting_ones(task, is_inverted):
    """Each labeled row occurs twice, with opposite labels."""
    truth = TARGETS[task]
    opposite = -truth if task == "values" else 1 - truth
    features, y = np.r_[X[:60], X], np.r_[opposite[:60], mask_labels(task)]
    weights = np.where((np.arange(210) < 60) == is_inverted, 100, 1)
    model = fit_estimator(task, y, weights, features, steps=30)
    assert model.score(X[60:], (opposite if is_inverted else truth)[60:]) > 0.85


def test_score_uses_the_weights_of_the_labeled_rows(task):
    model = fit_estimator(task, mask_labels(task), None)
    y = mask_labels(task)[::-1]  # mostly wrong, so that the weights matter
    is_scored = np.arange(150) >= 120
    assert model.score(X, y, sample_weight=is_scored) == pytest.approx(model.score(X[120:], y[120:]))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(149), "shape"),
        (np.ones((150, 1)), "shape"),
        (-WEIGHTS, "not negative"),
        (WEIGHTS * np.inf, "finite"),
        (np.zeros(150), "zero"),
        (np.full(150, np.nan), "zero"),
        (["heavy"] * 150, "sample_weight must hold numbers"),
        (~IS_LABELED, "weight"),
    ],
)
def test_invalid_weights_are_rejected(task, weights, message):
    with pytest.raises(InputError, match=message):
        fit_estimator(task, mask_labels(task), weights)
