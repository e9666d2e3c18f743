"""`min_accuracy`, with its output column, and `class_prior`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workflow.annotating import fill_in_labels, make_frame, read_cells
from workflow.frame_files import edit_cells, read_frame, write_frame
from workflow.stubs import StubClassifier

import lisse
from lisse.errors import InputError
from lisse.workflow.edits.detection import EditConflictError

ADDED_COLUMNS = ["label_predicted", "label_confidence", "label_accepted"]
ACCEPTANCE = [None] * 4 + [True, False] * 8


@pytest.fixture(autouse=True)
def _accept_even_rows(monkeypatch):
    fit_table = StubClassifier.fit_table

    def fit_and_accept(self, table, labels, sampling):
        predictions = fit_table(self, table, labels)
        self.accepted_, self.sampling = np.arange(table.row_count) % 2 == 0, sampling
        return predictions

    monkeypatch.setattr(StubClassifier, "fit_table", fit_and_accept)


def make_labeled_frame(classes=("cat", "dog")):
    return make_frame(20).assign(label=[*classes, *classes] + [None] * 16)


def label_once(suffix="csv"):
    return lisse.label_file(write_frame(make_labeled_frame(), f"data.{suffix}"), min_accuracy=0.9).output


def read_acceptance(path):
    return [
        None if value is None or value != value else bool(value) for value in read_frame(path).iloc[:, -1]
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_acceptance_is_added_replaced_and_emptied(suffix):
    frame = make_labeled_frame()
    path = lisse.label_file(write_frame(frame, f"data.{suffix}")).output
    for min_accuracy in (0.9, 0.9, None, 0.9):
        summary = lisse.label_file(path, min_accuracy=min_accuracy)
        assert (summary.features, summary.added_columns) == (["x", "site"], ADDED_COLUMNS)
        path = summary.output
        assert list(read_frame(path)) == [*frame, *ADDED_COLUMNS]
        assert read_acceptance(path) == (ACCEPTANCE if min_accuracy else [None] * 20)
    assert read_acceptance(lisse.predict_file(summary.model, path).output) == [None] * 20


def test_acceptance_has_the_boolean_of_each_format():
    assert read_cells(label_once())["label_accepted"][3:6].tolist() == ["", "true", "false"]
    assert '"label_accepted":true}' in Path(label_once("jsonl")).read_text()
    assert pq.read_schema(label_once("parquet")).field("label_accepted").type == pa.bool_()
    assert read_frame(label_once("xlsx"), dtype=object)["label_accepted"][4] is True


def test_acceptance_of_images():
    for name in ("cat/1.png", "dog/2.png", "x.png", "y.png"):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).touch()
    output = read_cells(lisse.label_file("data", min_accuracy=0.9).output)
    assert sorted(output["label_accepted"]) == ["", "", "false", "true"]


def test_acceptance_without_a_header():
    make_labeled_frame().to_csv("data.csv", header=False, index=False)
    path = lisse.label_file("data.csv", min_accuracy=0.9).output
    summary = lisse.label_file(path)
    assert summary.features == ["column 1", "column 2"]
    for output in (summary.output, lisse.predict_file(summary.model, path, output="new.csv").output):
        assert read_cells(output, header=None).iloc[4].tolist() == ["4.5", "south", "", "cat", "0.750", ""]


@pytest.mark.parametrize(("cell", "message"), [("TRUE", "was edited in line 7"), ("ok", "line 7 has 'ok'")])
def test_edited_acceptance_stops_a_rerun(cell, message):
    output = read_cells(path := label_once())
    output.loc[5, "label_accepted"] = cell
    output.to_csv(path, index=False)
    with pytest.raises(EditConflictError, match=message):
        lisse.label_file(path, min_accuracy=0.9)


def test_correction_beside_an_acceptance_is_a_label():
    edit_cells(path := label_once(), label_predicted={4: "dog"}, label={7: "dog"})
    summary = lisse.label_file(path, min_accuracy=0.9)
    assert summary.labeled == 6
    assert read_acceptance(summary.output)[4:8] == [None, False, True, None]


def test_acceptance_that_is_left_alone_is_no_feature():
    read_cells(label_once()).drop(columns=ADDED_COLUMNS[:2]).to_csv("rest.csv", index=False)
    assert lisse.label_file("rest.csv").features == ["x", "site"]


def test_own_column_with_that_name_is_kept():
    frame = make_labeled_frame().assign(label_accepted=["yes", "no"] * 10)
    summary = lisse.label_file(lisse.label_file(write_frame(frame, "data.csv")).output)
    assert read_frame(summary.output)["label_accepted"].tolist() == frame["label_accepted"].tolist()
    summary = lisse.label_file("data.csv", min_accuracy=0.9)
    assert summary.added_columns == [f"{name}_2" for name in ADDED_COLUMNS]


def test_sampling_and_settings_reach_the_estimator():
    selection = lisse.select_file(write_frame(make_frame(), "data.csv"), count=0, audit=8)
    fill_in_labels()
    model = lisse.label_file("data.csv", group="site", min_accuracy=0.95, class_prior="balanced").model
    assert (model.min_accuracy, model.class_prior) == (0.95, "balanced")
    assert (np.flatnonzero(model.sampling.audit) + 2).tolist() == sorted(selection.audit_rows)
    assert (model.sampling.groups[:3].tolist(), model.sampling.queried) == ([0, 1, 1], None)


@pytest.mark.parametrize(
    ("classes", "class_prior", "expected"),
    [
        (["Yes", "No"], "yes=0.03, NO=0.97", {"Yes": 0.03, "No": 0.97}),
        (["1", "0"], {0.0: 0.9, "01": 0.1}, {0: 0.9, 1: 0.1}),
        (["TRUE", "FALSE"], {True: 1, False: 3}, {True: 1, False: 3}),
    ],
)
def test_class_prior_names_classes_as_the_labels_do(classes, class_prior, expected):
    summary = lisse.label_file(write_frame(make_labeled_frame(classes), "data.csv"), class_prior=class_prior)
    assert summary.model.class_prior == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_accuracy": 98}, "above 0 and below 1"),
        ({"min_accuracy": 0.9, "task": "regress"}, "min_accuracy= applies to classes"),
        ({"class_prior": "balanced", "task": "regress"}, "class_prior= applies to classes"),
        ({"class_prior": "1=0.5,3=0.5"}, "names '3', which no row"),
        ({"class_prior": "1=0.5"}, "lacks '2'"),
        *(
            ({"class_prior": prior}, "must be 'balanced'")
            for prior in ("even", "1=0,2=1", "1=1,1=2", "1=1,2", [1, 2])
        ),
    ],
)
def test_invalid_setting_writes_nothing(options, message):
    with pytest.raises(InputError, match=message):
        lisse.label_file(write_frame(make_labeled_frame(["1", "2"]), "data.csv"), **options)
    assert not Path("data.labeled.csv").exists()
