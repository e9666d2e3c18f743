"""How the estimators read the columns of a data frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lisse
from lisse import DropReason
from lisse.errors import InputError
from lisse.preprocessing.conventions import AmbiguousColumnError

pytestmark = pytest.mark.usefixtures("small_forest")


def fit_classifier(X, y, **settings):
    return lisse.VATClassifier(steps=10, random_state=0, **settings).fit(X, y)


def get_drop_reasons(model):
    return {name: dropped.reason for name, dropped in model.dropped_columns_.items()}


def test_dropped_columns_have_reasons_and_do_not_affect_predictions(rng, tmp_path):
    truth = np.arange(200) % 2
    y = np.where(np.arange(200) < 30, np.array(["cat", "dog"])[truth], None)
    features = pd.DataFrame({"size": rng.normal(3 * truth)})
    frame = features.assign(
        id=np.arange(200),
        country="FR",
        contact=[f"agent{index % 7}@example.org" for index in range(200)],
        is_dog=y == "dog",
    )
    expected = {
        "id": DropReason.ROW_ID,
        "country": DropReason.CONSTANT,
        "contact": DropReason.EMAIL_ADDRESS,
        "is_dog": DropReason.DERIVED_FROM_LABEL,
    }
    model = fit_classifier(frame, y)
    model.save(tmp_path / "model")
    for candidate in (model, lisse.load(tmp_path / "model")):
        assert get_drop_reasons(candidate) == expected
        np.testing.assert_allclose(
            candidate.predict_proba(features), fit_classifier(features, y).predict_proba(features)
        )


def test_dropped_columns_of_an_array_are_keyed_by_index(rng):
    model = fit_classifier(np.c_[rng.normal(size=40), np.ones(40)], np.arange(40) % 2)
    assert get_drop_reasons(model) == {1: DropReason.CONSTANT}


@pytest.mark.parametrize("is_derived", [True, False])
def test_a_sum_with_the_label_is_dropped_only_if_it_is_derived(rng, is_derived):
    size, tax = rng.uniform(1, 9, size=200), rng.uniform(5, 50, size=200)
    price = 100 + 20 * size + rng.normal(0, 5, 200)
    y = np.where(np.arange(200) < 40, price, np.nan)
    total = (np.nan_to_num(y) if is_derived else price) + tax
    frame = pd.DataFrame({"size": size, "tax": tax, "total": total})
    model = lisse.VATRegressor(steps=20, random_state=0).fit(frame, y)
    assert get_drop_reasons(model) == ({"total": DropReason.FORMULA_OVER_LABEL} if is_derived else {})
    assert np.abs(model.transduction_ - price)[40:].mean() < 8


def test_the_marker_of_a_rare_class_is_kept(rng):
    truth = np.isin(np.arange(400), [0, 1, 2, 3, 250, 390])
    frame = pd.DataFrame({"noise": rng.normal(size=400), "has_alarm": truth})
    model = fit_classifier(frame, np.where(frame.index < 30, truth, -1))
    assert not model.dropped_columns_
    np.testing.assert_array_equal(model.transduction_, truth)


@pytest.mark.parametrize("estimator_type", [lisse.VATClassifier, lisse.VATRegressor])
def test_pandas_and_polars_frames_give_the_same_predictions(mixed_frame, estimator_type):
    frame, truth = mixed_frame
    frame = frame.assign(grade=frame["grade"].astype(str).astype("category"))
    y = pd.Series(truth).where(frame.index < 20)
    inputs = [(frame, y), (pl.from_pandas(frame), pl.from_pandas(y))]
    method = "predict_proba" if estimator_type is lisse.VATClassifier else "predict"
    models = [estimator_type(steps=10, random_state=0).fit(*arguments) for arguments in inputs]
    expected = getattr(models[0], method)(frame)
    for model in models:
        assert get_drop_reasons(model) == {"same": DropReason.CONSTANT}
        for X, _ in inputs:
            np.testing.assert_array_equal(getattr(model, method)(X), expected)


@pytest.fixture
def ambiguous_dates(rng):
    """Neither the day nor the month exceeds 12."""
    parts = {"year": 2024, "month": rng.integers(1, 13, 120), "day": rng.integers(1, 13, 120)}
    dates = pd.to_datetime(pd.DataFrame(parts))
    return dates, np.where(dates.index < 40, dates.dt.month > 6, -1)


@pytest.mark.parametrize(
    ("date_order", "pattern"), [("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y"), ("ymd", "%y/%m/%d")]
)
def test_date_order_decides_ambiguous_dates(ambiguous_dates, date_order, pattern, tmp_path):
    dates, y = ambiguous_dates
    typed, texts = dates.to_frame("day"), dates.dt.strftime(pattern).to_frame("day")
    expected = fit_classifier(typed, y).predict_proba(typed)
    model = fit_classifier(texts, y, date_order=date_order)
    model.save(tmp_path / "model")
    for candidate in (model, lisse.load(tmp_path / "model")):
        np.testing.assert_allclose(candidate.predict_proba(texts), expected)
        np.testing.assert_allclose(candidate.predict_proba(typed), expected)


def test_ambiguous_dates_require_a_valid_date_order(ambiguous_dates):
    dates, y = ambiguous_dates
    texts = dates.dt.strftime("%d/%m/%Y").to_frame("day")
    with pytest.raises(AmbiguousColumnError, match="date_order="):
        fit_classifier(texts, y)
    with pytest.raises(InputError, match="date_order"):
        fit_classifier(texts, y, date_order="european")
