from pathlib import Path

import pandas as pd
import pytest
from tiny_encoders import TOPICS, make_sentences
from workflow.annotating import make_frame, read_cells
from workflow.sessions import open_session

import lisse

pytestmark = pytest.mark.usefixtures("real_estimator")
NAMES = [" ".join(words) for words in TOPICS]
TEXTS = pd.DataFrame({"text": make_sentences(120)})
TRUTH = pd.Series(NAMES * 60)


@pytest.fixture
def options(text_encoder):
    TEXTS.to_csv("data.csv", index=False)
    return {"classes": ",".join(NAMES), "encoder": text_encoder}


def test_a_column_of_text_is_labeled_from_the_names(options, text_encoder):
    summary = lisse.label_file("data.csv", report="report.html", save_model="model", **options)
    assert (summary.labeled, summary.predicted, summary.estimated_accuracy) == (0, 120, None)
    assert "class names alone" in summary.estimate_note and "audit=50" in summary.estimate_note
    assert "class names alone" in repr(summary) and "class names alone" in Path("report.html").read_text()
    predicted = read_cells(summary.output)["label_predicted"]
    assert (predicted == TRUTH).mean() > 0.95
    again = lisse.predict_file("model", "data.csv", output="again.csv", encoder=text_encoder)
    assert read_cells(again.output)["label_predicted"].equals(predicted)
    assert lisse.label_file(summary.output, **options).labeled == 0  # predictions do not become labels


def test_audit_rows_alone_give_an_estimate(options):
    selection = lisse.select_file("data.csv", count=5, **options)
    assert lisse.label_file("data.csv", **options).labeled == 0
    annotations = read_cells(selection.annotations)
    labels = TRUTH[annotations["row"].astype(int) - 2].to_numpy()
    annotations["label"] = (annotations["purpose"] == "audit") * labels
    annotations.to_csv(selection.annotations, index=False)
    summary = lisse.label_file("data.csv", **options)
    assert (summary.estimate_method, summary.estimate_labels, summary.labeled) == ("audit", 30, 30)
    assert summary.estimated_accuracy["value"] > 0.9


def test_labels_keep_their_spelling_and_add_classes(options):
    TEXTS.assign(label=[NAMES[0].title(), "other"] * 3 + [""] * 114).to_csv("data.csv", index=False)
    summary = lisse.label_file("data.csv", **options)
    counts = {entry["name"]: entry["labeled"] for entry in summary.classes}
    assert counts == {NAMES[0].title(): 3, NAMES[1]: 0, "other": 3}
    assert "Labels that classes= does not name are further classes: 'other'." in summary.notes


def test_without_text_the_names_need_labels():
    (frame := make_frame(100)).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"only for free text.*name one with text="):
        lisse.label_file("data.csv", classes="a,b,c")
    assert len(lisse.select_file("data.csv", classes="a,b,c", annotations="other.csv").query_rows) == 20
    frame.assign(label=["a", "b"] * 5 + [""] * 90).to_csv("data.csv", index=False)
    summary = lisse.label_file("data.csv", classes="a,b,c")
    assert [entry["name"] for entry in summary.classes] == ["a", "b"]
    assert "The model does not learn from classes=, as no column is free text." in summary.notes


def test_tags_and_numbers_take_no_names(options):
    TEXTS.assign(label=["a; b", "b", "a"] * 4 + [""] * 108).to_csv("data.csv", index=False)
    assert any("as the labels are tags" in note for note in lisse.label_file("data.csv", **options).notes)
    with pytest.raises(ValueError, match="is read as numbers"):
        lisse.label_file("data.csv", task="regress", **options)


def test_a_session_starts_with_suggestions(options):
    rows = open_session(**options).get_state().rows
    assert [row.suggestion is None for row in rows] == [row.is_audit for row in rows]
    assert {row.suggestion.label for row in rows if row.suggestion} <= set(NAMES)


def test_a_session_offers_the_names_if_no_encoder_reads_the_text():
    state = open_session(make_frame(120).assign(comment=TEXTS["text"]), NAMES, encoder=None).get_state()
    assert (list(state.name_counts), state.summary, state.errors) == (NAMES, None, {})


@pytest.mark.parametrize("function", [lisse.label_file, lisse.select_file])
def test_a_sparse_column_without_any_of_the_names_is_not_taken_for_the_labels(options, function):
    TEXTS.assign(source=["wire", "paper"] * 5 + [""] * 110).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"'source' looks like the label column, but has none of classes="):
        function("data.csv", **options)
    assert function("data.csv", "label", **options).labeled == 0


def test_select_reports_labels_that_are_not_among_the_names(options):
    TEXTS.assign(label=[NAMES[0], "other"] * 3 + [""] * 114).to_csv("data.csv", index=False)
    assert "further classes: 'other'" in repr(lisse.select_file("data.csv", count=2, audit=0, **options))
