"""Labels that are sets of tags, from a file to its output, its report and a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workflow.frame_files import edit_cells, read_frame, write_frame

import lisse

pytestmark = pytest.mark.usefixtures("real_estimator")
ROW_COUNT, LABELED_COUNT = 64, 32
TAG_INDICES = [[0], [1], [0, 1], [1, 2]]
WORDS, NUMBERS = ["Billing", "bug", "urgent"], [2, 7, 10]


def make_features(row_count, seed):
    """One column for each tag, which is large in the rows that have the tag."""
    indicators = [[tag in TAG_INDICES[row % 4] for tag in range(3)] for row in range(row_count)]
    noise = np.random.default_rng(seed).normal(size=(row_count, 3))
    return pd.DataFrame((10 * np.array(indicators) + noise / 2).round(2), columns=["a", "b", "c"])


def to_tag_sets(cells):
    return [
        set(cell.split("; ")) if isinstance(cell, str) else set(np.array(cell).tolist()) for cell in cells
    ]


@pytest.mark.parametrize(
    ("suffix", "container", "tags"),
    [
        *[(suffix, "text", WORDS) for suffix in ("csv", "xlsx", "jsonl", "parquet")],
        *[(suffix, "list", tags) for suffix in ("jsonl", "parquet") for tags in (WORDS, NUMBERS)],
        *[(suffix, "text", NUMBERS) for suffix in ("csv", "xlsx", "parquet")],
    ],
    ids=lambda value: value if isinstance(value, str) else type(value[0]).__name__,
)
def test_tags_are_predicted_corrected_and_applied_to_new_rows(suffix, container, tags):
    def make_cell(indices):
        row_tags = [tags[index] for index in indices]
        return row_tags if container == "list" else "; ".join(map(str, row_tags))

    def read_predictions(summary):
        cells = read_frame(summary.output)["tags_predicted"].tolist()
        return to_tag_sets(map(str, cells) if container == "text" else cells)

    # Every second labeled row of a kind lists its tags in reverse.
    cells = [make_cell(TAG_INDICES[row % 4][:: -1 if row % 8 > 3 else 1]) for row in range(ROW_COUNT)]
    expected = to_tag_sets(cells)
    labels = cells[:LABELED_COUNT] + [None] * (ROW_COUNT - LABELED_COUNT)
    path = write_frame(make_features(ROW_COUNT, seed=0).assign(tags=labels), f"data.{suffix}")
    report = "report.html" if (container, tags) == ("list", WORDS) else None
    summary = lisse.label_file(path, report=report, save_model="model")
    assert (summary.task, summary.labeled) == ("multilabel", LABELED_COUNT)
    assert [(entry["name"], entry["labeled"], entry["predicted"]) for entry in summary.classes] == [
        (str(tag), count, count) for tag, count in zip(tags, [16, 24, 8], strict=True)
    ]
    assert read_predictions(summary) == expected
    assert "<h2>Tags</h2>" in (Path(report).read_text("utf-8") if report else summary._repr_html_())

    predicted = lisse.predict_file("model", write_frame(make_features(8, seed=1), f"new.{suffix}"))
    assert (predicted.task, predicted.predicted) == ("multilabel", 8)
    assert read_predictions(predicted) == expected[:8]

    edit_cells(summary.output, tags_predicted={40: make_cell([2, 0])})
    [expected[40]] = to_tag_sets([make_cell([2, 0])])
    for _ in range(2):
        summary = lisse.label_file(summary.output)
        assert summary.labeled == LABELED_COUNT + 1
        assert summary.added_columns == ["tags_predicted", "tags_confidence"]
        assert read_predictions(summary)[40] == expected[40]

    edit_cells(predicted.output, tags_predicted={0: make_cell([2, 0])})
    predicted = lisse.predict_file("model", predicted.output)
    assert predicted.labeled == 1
    assert read_predictions(predicted) == [expected[40], *expected[1:8]]
