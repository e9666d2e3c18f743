"""A saved model predicts the same classes from every file format and from every kind of frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from workflow.frame_files import read_frame, write_frame

import lisse

pytestmark = pytest.mark.usefixtures("real_estimator")
every_class_type = pytest.mark.parametrize(
    "classes", [["Renew", "CANCEL"], [20, 3], [True, False]], ids=["text", "integer", "boolean"]
)
LABELED_COUNT = 30


def make_features(row_count, seed):
    """Returns the frame and its class indices. Only `tier` predicts the class."""
    rng = np.random.default_rng(seed)
    class_indices = np.arange(row_count) % 2
    spellings = [["Gold", "GOLD", "gold"], ["None", "Silver", "silver"]]
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(600, size=row_count), "D")
    frame = pd.DataFrame(
        {
            "tier": [str(rng.choice(spellings[index])) for index in class_indices],
            "spend": [f"${value:,.2f}" for value in rng.uniform(500, 3000, row_count)],
            "joined": days.strftime("%m/%d/%Y"),
            "score": rng.normal(size=row_count).round(2),
        }
    )
    return frame, class_indices


def make_labels(classes, class_indices):
    return [classes[index] if row < LABELED_COUNT else None for row, index in enumerate(class_indices)]


def check_every_interface(classes, target):
    frame, class_indices = make_features(20, seed=1)
    frame = frame.assign(extra=range(20))[["score", "extra", "joined", "tier", "spend"]]
    expected = [(type(classes[index]), classes[index]) for index in class_indices]
    model = lisse.load("model")
    probabilities = model.predict_proba(frame)
    typed_frame = frame.assign(
        joined=pd.to_datetime(frame["joined"]),
        spend=frame["spend"].str.replace("[$,]", "", regex=True).astype(float),
        tier=frame["tier"].astype("category"),
    )
    for X in (frame, typed_frame, pl.from_pandas(frame), pl.from_pandas(typed_frame)):
        assert [(type(label), label) for label in model.predict(X).tolist()] == expected
        np.testing.assert_allclose(model.predict_proba(X), probabilities, atol=1e-5)
    for name, X in [("text", frame), ("typed", typed_frame)]:
        for suffix in ("csv", "parquet", "xlsx"):
            output = read_frame(lisse.predict_file("model", write_frame(X, f"{name}.{suffix}")).output)
            assert [(type(label), label) for label in output[f"{target}_predicted"].tolist()] == expected
            np.testing.assert_allclose(output[f"{target}_confidence"], probabilities.max(1), atol=6e-4)


@every_class_type
def test_model_from_a_file(classes):
    frame, class_indices = make_features(80, seed=0)
    frame["outcome"] = pd.Series(make_labels(classes, class_indices), dtype=object)
    summary = lisse.label_file(write_frame(frame, "data.csv"), save_model="model")
    assert summary.features == ["tier", "spend", "joined", "score"]
    check_every_interface(classes, "outcome")

    # pandas reads the category "None" as missing unless it is told otherwise.
    actual = lisse.load("model").predict(pd.read_csv("data.csv", keep_default_na=False))
    assert actual.tolist() == read_frame(summary.output)["outcome_predicted"].tolist()


@every_class_type
def test_model_from_python(classes):
    frame, class_indices = make_features(80, seed=0)
    X = pl.from_pandas(frame) if classes[0] == 20 else frame
    lisse.VATClassifier(steps=10, random_state=0).fit(X, make_labels(classes, class_indices)).save("model")
    check_every_interface(classes, "label")
