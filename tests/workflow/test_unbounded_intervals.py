"""A regression from the top of a sorted file has predictions, but no intervals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lisse

pytestmark = pytest.mark.usefixtures("real_estimator")


@pytest.fixture
def frame():
    x = np.linspace(0, 30, 200)
    return pd.DataFrame(
        {"x": x.round(2), "z": np.cos(7 * x).round(2), "price": np.where(x < 5, x**2, np.nan).round(2)}
    )


@pytest.mark.parametrize("has_header", [True, False])
def test_bounds_are_empty_and_a_correction_still_counts(frame, has_header):
    frame.to_csv("data.csv", index=False, header=has_header)
    summary = lisse.label_file("data.csv", 3, report="report.html", save_model="model")
    assert (summary.estimated_error, summary.label_next[0]["high"], summary.predicted) == (None, None, 166)
    json.dumps(dict(summary), allow_nan=False)
    lines = Path(summary.output).read_text().splitlines()
    bounds = ",," if has_header else ",?,?"
    assert all(line.endswith(bounds) and line.split(",")[3] for line in lines[-166:])

    lines[-1] = ",".join([*lines[-1].split(",")[:3], "900" + bounds])
    Path(summary.output).write_text("\n".join(lines) + "\n")
    again = lisse.label_file(summary.output, 3)
    assert (again.labeled, len(again.features)) == (35, 2)
    assert Path(again.output).read_text().splitlines()[-1].endswith(",,900,,")

    assert lisse.predict_file("model", "data.csv", output="new.csv").predicted == 166
    assert pd.read_csv("new.csv", na_values="?").iloc[:, -2:].isna().all(axis=None)
