import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import lisse
from lisse.errors import InputError

pytestmark = pytest.mark.usefixtures("small_forest")

ROW_COUNT, LABEL_COUNT = 160, 48
TAGS = ["bug", "docs", "ui"]
INDICATORS = np.arange(ROW_COUNT)[:, None] >> np.arange(3) & 1
X = 8 * INDICATORS + np.random.default_rng(0).normal(size=INDICATORS.shape)
IS_LABELED = np.arange(ROW_COUNT) < LABEL_COUNT
LISTS = [[tag for tag, is_set in zip(TAGS, row, strict=True) if is_set] for row in INDICATORS]
TEXTS = ["; ".join(tags) or "none" for tags in LISTS]


def fit_classifier(y, **settings):
    return lisse.VATClassifier(steps=20, random_state=0, **settings).fit(X, y)


def mask_rows(labels, marker=None):
    return [*labels[:LABEL_COUNT], *[marker] * (ROW_COUNT - LABEL_COUNT)]


def mask_indicators(marker, indicators=INDICATORS):
    return np.where(IS_LABELED[:, None], indicators, marker)


#: By name: y, the expected predictions and the expected `classes_`.
FORMATS = {
    "lists": (mask_rows(LISTS), LISTS, TAGS),
    "lists with -1": (mask_rows(LISTS, -1), LISTS, TAGS),
    "tuples": (mask_rows([*map(tuple, LISTS)], np.nan), LISTS, TAGS),
    "sets": (mask_rows([*map(set, LISTS)]), LISTS, TAGS),
    "pandas lists": (pd.Series(mask_rows(LISTS)), LISTS, TAGS),
    "polars lists": (pl.Series(mask_rows(LISTS), dtype=pl.List(pl.String)), LISTS, TAGS),
    "strings": (mask_rows(TEXTS), TEXTS, TAGS),
    "polars strings": (pl.Series(mask_rows(TEXTS, "")), TEXTS, TAGS),
    "array with NaN": (mask_indicators(np.nan), INDICATORS.tolist(), [0, 1, 2]),
    "array with -1": (mask_indicators(-1), INDICATORS.tolist(), [0, 1, 2]),
    "nested lists": (mask_indicators(-1).tolist(), INDICATORS.tolist(), [0, 1, 2]),
    "nested lists with None": (mask_rows(INDICATORS.tolist()), INDICATORS.tolist(), [0, 1, 2]),
    "polars indicator lists": (pl.Series(mask_rows(INDICATORS.tolist())), INDICATORS.tolist(), [0, 1, 2]),
    "pandas frame": (pd.DataFrame(mask_indicators(np.nan), columns=TAGS), INDICATORS.tolist(), TAGS),
    "nullable frame": (
        pd.DataFrame(mask_indicators(np.nan), columns=TAGS).astype("boolean"),
        INDICATORS.tolist(),
        TAGS,
    ),
    "polars frame": (pl.DataFrame(mask_indicators(-1), schema=TAGS), INDICATORS.tolist(), TAGS),
    "sparse with NaN": (sparse.csr_array(mask_indicators(np.nan)), INDICATORS.tolist(), [0, 1, 2]),
    "sparse with -1": (sparse.csr_matrix(mask_indicators(-1)), INDICATORS.tolist(), [0, 1, 2]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_predictions_have_the_format_of_the_labels(name, tmp_path):
    y, expected, expected_classes = FORMATS[name]
    model = fit_classifier(y)
    assert model.transduction_.tolist() == expected
    model.save(tmp_path / "model")
    for candidate in (model, lisse.load(tmp_path / "model")):
        assert candidate.classes_.tolist() == expected_classes
        assert candidate.predict(X).tolist() == expected
        assert candidate.score(X, y) == 1
        probabilities = candidate.predict_proba(X)
        np.testing.assert_array_equal(probabilities > 0.5, INDICATORS)
        np.testing.assert_allclose(
            probabilities[~IS_LABELED], model.label_distributions_[~IS_LABELED], atol=1e-6
        )


def test_score_is_subset_accuracy_in_any_tag_order():
    model = fit_classifier(mask_rows(TEXTS))
    assert model.score(X, [";".join(tags[::-1]) or "none" for tags in LISTS]) == 1
    y = [["bug", "docs", "ui"] if index < 8 else tags for index, tags in enumerate(LISTS)]
    assert model.score(X, mask_rows(y)) == pytest.approx(1 - 7 / LABEL_COUNT)
    assert model.score(X, y, sample_weight=np.arange(ROW_COUNT) < 8) == pytest.approx(1 / 8)


def test_score_of_indicators_is_subset_accuracy():
    y = mask_indicators(np.nan)
    model = fit_classifier(y)
    y[:12, 0] = 1 - y[:12, 0]
    assert model.score(X, y) == pytest.approx(1 - 12 / LABEL_COUNT)


def test_constant_and_rare_tags_do_not_affect_the_others():
    extra = np.c_[np.zeros(ROW_COUNT), np.ones(ROW_COUNT), np.arange(ROW_COUNT) == 3]
    expected = np.c_[INDICATORS, extra]
    model = fit_classifier(mask_indicators(np.nan, expected))
    np.testing.assert_array_equal(model.transduction_[:, :5], expected[:, :5])
    assert model.transduction_[3, 5] == 1
    assert model.transduction_[:, 5].mean() < 1 / 8  # row 3 is in one of 8 clusters
    assert np.isfinite(model.predict_proba(X)).all()
    np.testing.assert_array_equal(model.trust_.recall[3:], [np.nan, 1, np.nan])  # one label shows no recall


def test_every_prediction_has_a_tag_if_every_label_has_one():
    model = fit_classifier(mask_rows([tags or None for tags in LISTS]))
    assert all(model.predict(X))


def test_multilabel_setting_overrides_the_detection():
    assert len(fit_classifier(mask_rows(TEXTS), multilabel=False).classes_) == 8
    y = mask_rows([["red; small", "blue; large"][row[0]] for row in INDICATORS])
    assert fit_classifier(y).classes_.tolist() == ["blue; large", "red; small"]
    assert fit_classifier(y, multilabel=True).classes_.tolist() == ["blue", "large", "red", "small"]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (mask_indicators(2), "must hold 0 and 1"),
        (np.c_[mask_indicators(np.nan), np.ones(ROW_COUNT)], "Row 48 of y has only some"),
        (mask_indicators(-1, np.ones(3)), "two different rows"),
        (mask_rows([["a", "b"]] * ROW_COUNT), "same tags"),
        (mask_rows([["a", 2], ["a"]] * ROW_COUNT), "all text or all numbers"),
        (mask_rows([["a", None], ["a"]] * ROW_COUNT), "a tag must be"),
    ],
)
def test_invalid_tags_are_rejected(y, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(y)


def test_class_prior_is_rejected_with_tags():
    with pytest.raises(InputError, match="class_prior"):
        fit_classifier(mask_rows(LISTS), class_prior=[1, 1, 1])
