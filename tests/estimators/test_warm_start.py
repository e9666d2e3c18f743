import numpy as np
import pytest
from sklearn.datasets import make_blobs

import lisse
from lisse.ensemble.members import network

X, TRUTH = make_blobs(600, 6, centers=3, cluster_std=3, random_state=0)
ROWS, STEPS = np.arange(600), 40


@pytest.fixture
def step_counts(monkeypatch, small_forest):
    """Of each training so far."""
    counts, train = [], network.train
    monkeypatch.setattr(network, "train", lambda *a, **k: counts.append(k["steps"]) or train(*a, **k))
    return counts


def keep_labels(count, y=TRUTH):
    return np.where(count > ROWS, y, np.nan)


def get_folds(model):
    split = model._previous_fit.split
    return dict(zip(split.rows.tolist(), split.folds.tolist(), strict=False))


@pytest.mark.parametrize(
    ("kind", "y"), [(lisse.VATClassifier, TRUTH), (lisse.VATRegressor, X @ np.arange(6))]
)
def test_a_refit_trains_briefly_keeps_the_folds_and_is_as_accurate(kind, y, step_counts):
    model = kind(steps=STEPS, random_state=0, warm_start=True).fit(X, keep_labels(40, y))
    folds = get_folds(model)
    step_counts.clear()
    model.set_params(random_state=1).fit(X, keep_labels(60, y))
    assert max(step_counts) < STEPS / 2
    assert folds.items() < get_folds(model).items()
    fresh = kind(steps=STEPS, random_state=0).fit(X, keep_labels(60, y))
    assert model.score(X, y) > fresh.score(X, y) - 0.02


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": X[::-1]},
        {"X": X[:, :5]},
        {"X": X[:500], "y": keep_labels(60)[:500]},
        {"y": keep_labels(30)},
        {"y": keep_labels(60, np.where(ROWS == 3, (TRUTH + 1) % 3, TRUTH))},
        {"y": keep_labels(60, np.where(ROWS > 50, 3, TRUTH))},
        {"groups": ROWS // 4},
    ],
    ids=[
        "other rows",
        "other columns",
        "fewer rows",
        "fewer labels",
        "a correction",
        "a new class",
        "groups",
    ],
)
def test_any_other_change_gives_a_fresh_fit(arguments, step_counts):
    model = lisse.VATClassifier(steps=STEPS, random_state=0, warm_start=True).fit(X, keep_labels(40))
    step_counts.clear()
    model.fit(**{"X": X, "y": keep_labels(60)} | arguments)
    assert set(step_counts) == {STEPS}


def test_a_label_that_every_fold_trained_on_is_not_validated_by_them(step_counts):
    y = np.where(np.isin(ROWS, [0, 50]), 3, TRUTH)
    model = lisse.VATClassifier(steps=STEPS, random_state=0, warm_start=True).fit(X, keep_labels(40, y))
    assert get_folds(model)[0] == -1
    step_counts.clear()
    model.fit(X, keep_labels(60, y))
    assert set(step_counts) == {STEPS}


def test_the_estimate_of_random_labels_stays_at_chance(small_forest):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 30)), rng.integers(2, size=600)
    model = lisse.VATClassifier(steps=100, warm_start=True)
    for count in (100, 120, 140):
        model.set_params(random_state=count).fit(x, keep_labels(count, y))
    assert model.trust_.accuracy.low < 0.5


def test_without_warm_start_a_refit_is_fresh_and_a_saved_model_has_no_state(step_counts, tmp_path):
    model = lisse.VATClassifier(steps=STEPS, random_state=0, warm_start=True).fit(X, keep_labels(40))
    model.save(tmp_path / "model")
    for other in lisse.load(tmp_path / "model"), model.set_params(warm_start=False):
        step_counts.clear()
        other.fit(X, keep_labels(60))
        assert set(step_counts) == {STEPS}
