from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lisse
from lisse.annotate.view import _format_summary

pytestmark = pytest.mark.usefixtures("real_estimator")
MESSAGE = "More labels have stopped paying"


def write_table(label_count, distance, rare_count=0):
    """Two Gaussian classes `distance` apart. The first `rare_count` labels are of a third class."""
    classes = np.arange(500) % 2
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)) + distance * classes[:, None])
    labels = np.where(frame.index < rare_count, "c", np.array(["a", "b"])[classes])
    frame.add_prefix("x").assign(label=np.where(frame.index < label_count, labels, "")).to_csv(
        "data.csv", index=False
    )


def test_every_summary_says_when_predictions_are_stable():
    write_table(120, distance=8)
    summary, selection = (
        lisse.label_file("data.csv", report="r.html"),
        lisse.select_file("data.csv", count=2, audit=0),
    )
    for result in (summary, selection):
        assert (result["labels_saturated"], result["prediction_change"]) == (True, 0)
        assert MESSAGE in repr(result)
    assert MESSAGE in _format_summary(summary)["saturation"]
    assert MESSAGE in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("label_count", "distance", "rare_count"),
    [(60, 8, 0), (120, 0.3, 0), (120, 8, 2)],
    ids=["few labels", "unstable", "a class with few labels"],
)
def test_otherwise_more_labels_may_pay(label_count, distance, rare_count):
    write_table(label_count, distance, rare_count)
    summary = lisse.label_file("data.csv")
    assert summary.labels_saturated is False and MESSAGE not in repr(summary)


def test_a_selection_without_a_model_says_nothing():
    write_table(0, distance=8)
    selection = lisse.select_file("data.csv")
    assert (selection.labels_saturated, selection.prediction_change) == (False, None)


def test_stable_predictions_do_not_suffice_if_clusters_have_no_label():
    clusters = np.r_[np.arange(120) % 2, np.arange(880) % 4]
    frame = pd.DataFrame(np.random.default_rng(0).normal(12 * np.eye(4)[clusters])).add_prefix("x")
    frame[["x0", "x1"]] += 12 * np.eye(2)[clusters % 2] * (clusters > 1)[:, None]
    labels = np.where(frame.index < 120, np.array(list("abcd"))[clusters], "")
    frame.assign(label=labels).to_csv("data.csv", index=False)
    selection = lisse.select_file("data.csv", count=2, audit=0)
    assert (selection.labels_saturated, selection.prediction_change) == (False, 0)
