import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import lisse


def make_ratings(seed):
    """Ratings from 1 to 5, of which the first 60 are labeled."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 6))
    truth = np.round(3 + X[:, :4].sum(1) / 1.8 + rng.normal(0, 0.4, 400)).clip(1, 5)
    return X, np.where(np.arange(400) < 60, truth, np.nan), truth


def test_ratings_are_as_accurate_as_rounded_regression():
    differences = []
    for seed in range(3):
        X, y, truth = make_ratings(seed)
        model = lisse.VATClassifier(steps=40, random_state=0).fit(X, y)
        assert "ordinal" in model.trust_.weights
        rounded = lisse.VATRegressor(steps=40, random_state=0).fit(X, y).transduction_.round().clip(1, 5)
        differences.append((np.abs(model.transduction_ - truth) - np.abs(rounded - truth))[60:])
    assert np.mean(differences) < 2 * np.std(differences) / np.sqrt(np.size(differences))


@pytest.mark.usefixtures("small_forest")
@pytest.mark.parametrize(
    ("names", "is_categorical"),
    [
        (["terrible", "poor", "fair", "good", "excellent"], False),
        (["tin", "iron", "zinc", "gold", "opal"], True),
    ],
)
def test_ordered_names_get_the_ordinal_member_which_is_saved(names, is_categorical, tmp_path):
    X, y, truth = make_ratings(0)
    y = pd.Series(pd.Categorical.from_codes(np.nan_to_num(y).astype(int) - 1, names, ordered=True))
    model = lisse.VATClassifier(steps=10, random_state=0).fit(X, y if is_categorical else y.tolist())
    assert "ordinal" in model.trust_.weights
    actual = np.array([names.index(name) + 1 for name in model.predict(X)])
    assert np.abs(actual - truth).mean() < 0.5
    model.save(tmp_path / "model")
    np.testing.assert_allclose(lisse.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.usefixtures("small_forest")
@pytest.mark.parametrize("seed", range(3))
def test_arbitrary_class_codes_do_not_get_the_ordinal_member(seed):
    X, truth = make_blobs(300, n_features=3, centers=6, cluster_std=2, random_state=seed)
    model = lisse.VATClassifier(steps=3, random_state=0).fit(X, np.where(np.arange(300) < 60, truth, -1))
    assert list(model.trust_.weights) == ["linear", "forest", "network"]
