import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.ensemble import RandomForestClassifier

import lisse
from lisse.errors import InputError


def fit_classifier(X, y, steps=40, **settings):
    return lisse.VATClassifier(steps=steps, random_state=0, **settings).fit(X, y)


def mask_labels(y, count_per_class):
    return np.where(pd.Series(y).groupby(y).cumcount() < count_per_class, y, -1)


@pytest.fixture(scope="module")
def blobs():
    return make_blobs(150, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, truth = X[order], truth[order]
    y = mask_labels(truth, 10)
    y[0] = (y[0] + 5) % 10  # one wrong label
    return X, y, truth, fit_classifier(X, y, steps=None)


def test_unlabeled_rows_halve_a_forests_error_on_digits(digits):
    X, y, truth, model = digits
    forest = RandomForestClassifier(random_state=0).fit(X[y >= 0], y[y >= 0])
    assert (model.transduction_ != truth)[y < 0].mean() < (forest.predict(X) != truth)[y < 0].mean() / 2
    assert model.trust_.unlabeled_helped


def test_estimate_and_confidence_match_the_true_accuracy(digits):
    _, y, truth, model = digits
    accuracy = (model.transduction_ == truth)[y < 0].mean()
    # The estimate is of the agreement with labels like the given ones, of which one is wrong.
    agreement = accuracy * (y == truth)[y >= 0].mean()
    assert model.trust_.accuracy.low < agreement < model.trust_.accuracy.high
    assert model.label_distributions_[y < 0].max(1).mean() == pytest.approx(accuracy, abs=0.06)


def test_a_wrong_label_is_kept_and_reported(digits):
    _, y, truth, model = digits
    assert model.transduction_[0] == y[0]
    assert dict(zip(model.trust_.suspect_rows, model.trust_.suspect_suggestions, strict=True))[0] == truth[0]


def test_rows_to_label_next_are_unlabeled_and_uncertain(digits):
    _, y, _, model = digits
    rows = model.trust_.label_next
    assert len(set(rows)) == 20
    assert (y[rows] == -1).all()
    assert model.label_distributions_[rows].max(1).mean() < model.label_distributions_[y < 0].max(1).mean()


def test_the_transduction_is_the_prediction(digits):
    X, y, _, model = digits
    np.testing.assert_allclose(model.label_distributions_[y < 0], model.predict_proba(X[y < 0]), atol=1e-6)


def test_two_moons_need_four_labels_each():
    X, truth = make_moons(600, noise=0.06, random_state=0)
    assert (fit_classifier(X, mask_labels(truth, 4), steps=150).transduction_ == truth).mean() > 0.98


@pytest.mark.parametrize(("scale", "shift"), [(1e-20, 0), (1e20, 0), ([1e-3, 1e4], [1e3, -5e7])])
def test_units_do_not_matter(blobs, scale, shift):
    X, truth = blobs
    expected = fit_classifier(X, mask_labels(truth, 4), steps=5).label_distributions_
    np.testing.assert_allclose(
        fit_classifier(X * scale + shift, mask_labels(truth, 4), steps=5).label_distributions_,
        expected,
        atol=0.02,
    )


def test_a_seed_fixes_the_result_and_preserves_the_global_random_state(blobs):
    X, truth = blobs
    before = torch.get_rng_state()
    first = fit_classifier(X, mask_labels(truth, 4), steps=5)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    with torch.inference_mode():
        second = fit_classifier(X, mask_labels(truth, 4), steps=5)
    np.testing.assert_array_equal(first.label_distributions_, second.label_distributions_)


@pytest.mark.parametrize(
    "convert_labels",
    [
        lambda y: [None if c < 0 else "abc"[c] for c in y],
        lambda y: [-1 if c < 0 else "abc"[c] for c in y],
        lambda y: np.array(["a", "b", "c", " "])[y],
        lambda y: pd.Series(pd.Categorical.from_codes(y, ["a", "b", "c"])),
        lambda y: np.where(y < 0, np.nan, y),
        lambda y: np.ma.masked_array(y.clip(0), y < 0),
        lambda y: pd.Series(y, dtype="Int64").mask(y < 0),
    ],
)
def test_each_way_to_mark_unlabeled_rows(blobs, convert_labels):
    X, truth = blobs
    y = convert_labels(mask_labels(truth, 4))
    model = fit_classifier(X, y, steps=10)
    assert model.classes_.tolist() in (["a", "b", "c"], [0, 1, 2])
    np.testing.assert_array_equal(model.transduction_, model.classes_[truth])
    assert model.score(X, y) == 1


def test_a_mixed_frame_is_matched_by_name(mixed_frame):
    frame, truth = mixed_frame
    model = fit_classifier(frame, mask_labels(truth, 5))
    np.testing.assert_array_equal(model.transduction_, truth)
    new = frame.iloc[:, ::-1].assign(site="unseen", extra=0)
    np.testing.assert_array_equal(model.predict(new), truth)
    with pytest.raises(InputError, match=r"lacks columns.*'size'"):
        model.predict(frame.drop(columns="size"))


@pytest.mark.parametrize("balanced", [True, False])
def test_a_rare_class_keeps_its_recall_and_its_size(balanced):
    X, truth = make_blobs([1900, 100], n_features=6, centers=[[0] * 6, [2] * 6], random_state=0)
    y = mask_labels(truth, 15) if balanced else np.where(np.arange(2000) < 100, truth, -1)
    predicted = fit_classifier(X, y, steps=150).transduction_
    assert predicted[truth == 1].mean() > 0.8
    assert predicted[truth == 0].mean() < 0.05


def test_columns_with_numbers_for_names_are_matched_by_name_too(blobs):
    frame = pd.DataFrame(blobs[0])
    model = fit_classifier(frame, mask_labels(blobs[1], 4), steps=5)
    np.testing.assert_allclose(model.predict_proba(frame[[1, 0]]), model.predict_proba(blobs[0]))


def test_a_missingness_leak_is_dropped(blobs):
    X, truth = blobs
    y = mask_labels(truth, 4)
    model = fit_classifier(np.c_[X, np.where(y < 0, np.nan, y)], y, steps=5)
    assert model.dropped_columns_[2].reason == lisse.DropReason.MISSINGNESS_LEAK
    np.testing.assert_allclose(model.label_distributions_, fit_classifier(X, y, steps=5).label_distributions_)


def test_a_class_far_out_in_a_tail_stays_distinct():
    X, truth = np.random.default_rng(0).integers(5, size=(6000, 2)), np.arange(6000) % 1500 == 0
    X[truth, 0] = [500, 600, 700, 900]
    y = np.where((np.arange(6000) < 60) | (np.arange(6000) == 1500), truth, -1)
    np.testing.assert_array_equal(fit_classifier(X, y).transduction_, truth)


def test_hundreds_of_categories_are_distinguished():
    shop = np.arange(1200) % 300
    frame, truth = pd.DataFrame({"shop": pd.Categorical(shop)}), shop % 2
    assert (
        fit_classifier(frame, np.where(frame.index < 900, truth, -1), steps=5).transduction_ == truth
    ).mean() > 0.98


def test_a_class_prior_applies_bayes_rule(blobs):
    X, truth = blobs
    expected = fit_classifier(X, mask_labels(truth, 4), steps=5).predict_proba(X) * [8, 1, 1]
    actual = fit_classifier(
        X, mask_labels(truth, 4), steps=5, class_prior={2: 0.1, 1: 0.1, 0: 0.8}
    ).predict_proba(X)
    np.testing.assert_allclose(actual, expected / expected.sum(1, keepdims=True))


def test_one_label_per_class_gives_labels_but_no_estimate(blobs):
    X, truth = blobs
    model = fit_classifier(X, mask_labels(truth, 1))
    assert (model.transduction_ == truth).mean() > 0.95
    assert np.isnan([*model.trust_.accuracy, *model.trust_.recall]).all()


def test_random_labels_give_an_estimate_at_chance_level():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(500) < 80, rng.integers(2, size=500), -1)
    model = fit_classifier(rng.normal(size=(500, 5)), y)
    assert model.trust_.accuracy.low < 0.5 < model.trust_.accuracy.high


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1, -1, -1, -1], "no labels"),
        ([None, np.nan, None, np.nan], "no labels"),
        ([-1, -1, None, np.nan], "only one class, -1"),
        ([1, -1, 1, -1], r"one class.*y\.astype\(str\)"),
        ([0.5, 1.5, -1, -1], "VATRegressor"),
        (["a", 2, None, None], "only text or only whole numbers"),
        (np.array(["cat", "dog", "-1", "-1"]), "If that means unlabeled"),
        (pd.Series(["cat", "dog", "-1", "-1"]), "If that means unlabeled"),
        (np.array([0, 1, -1, -1]).astype(np.uint8), "If that means unlabeled"),
        ([0, 1], "4 rows, but y has 2"),
    ],
)
def test_bad_labels_name_their_cause(y, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(np.eye(4), y)


def test_minus_one_stays_a_class_as_text():
    assert fit_classifier(np.eye(4), np.array([1, -1, 1, -1]).astype(str), steps=1).classes_.tolist() == [
        "-1",
        "1",
    ]


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.ones((4, 2)), {}, "no column is left to learn from.*constant"),
        (np.diag([1, 1, 1, np.inf]), {}, "infinity"),
        (np.ones((4, 10_001)), {}, "the limit is 10,000"),
        (np.eye(4), {"alpha": -1}, "alpha must"),
        (np.eye(4), {"steps": 0}, "steps must"),
        (np.eye(4), {"class_prior": [1, 0]}, "positive proportion"),
    ],
)
def test_bad_rows_and_settings_name_their_cause(X, settings, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(X, [0, 1, -1, -1], **settings)


@pytest.mark.parametrize("marker", [None, np.nan])
def test_minus_one_is_a_class_if_another_marker_occurs(blobs, marker):
    X, truth = blobs
    expected = truth - 1
    y = [label if index < 20 else marker for index, label in enumerate(expected.tolist())]
    model = fit_classifier(X, y, steps=10)
    assert model.classes_.tolist() == [-1, 0, 1]
    np.testing.assert_array_equal(model.transduction_, expected)
    assert model.score(X, y) == 1
    # No marker occurs here, but the rows of class -1 are still scored.
    assert model.score(X, np.full(len(X), -1)) == pytest.approx(1 / 3)
    assert model.score(X, np.where(truth == 1, -1, expected)) == pytest.approx(2 / 3)


def test_score_skips_minus_one_if_it_is_not_a_class(blobs):
    X, truth = blobs
    model = fit_classifier(X, mask_labels(truth, 4), steps=10)
    assert model.score(X, np.where(truth == 1, -1, 0)) == pytest.approx(1 / 2)
