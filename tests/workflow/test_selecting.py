from pathlib import Path

import numpy as np
import pytest
from workflow.annotating import ANNOTATIONS, fill_in_labels, make_frame, read_cells, read_training
from workflow.frame_files import write_frame

import lisse
from lisse.errors import InputError


@pytest.fixture
def query_calls(monkeypatch):
    """The queries are the first rows that may be chosen. Holds the arguments of each call."""
    calls = []

    def select_table_rows(table, labels, count, *, is_excluded, **settings):
        calls.append({"table": table, "labels": labels, "is_excluded": is_excluded, **settings})
        return np.flatnonzero(~is_excluded)[:count]

    monkeypatch.setattr("lisse.workflow.selecting.select_table_rows", select_table_rows)
    return calls


def test_two_rounds_from_no_labels(query_calls):
    first = lisse.select_file(write_frame(make_frame(200), "data.csv"))
    annotations = read_cells()
    assert list(annotations) == ["row", "purpose", "label", "row_id", "x", "site"]
    assert annotations["purpose"].tolist() == ["audit"] * 30 + ["query"] * 20
    assert annotations["row"].astype(int).tolist() == first.audit_rows + first.query_rows
    assert (annotations["x"].astype(float) + 1.5).tolist() == first.audit_rows + first.query_rows
    assert (first["target"], first.to_label, query_calls[0]["labels"]) == ("label", 50, None)

    fill_in_labels()
    second = lisse.select_file("data.csv", seed=5)
    assert (len(second.audit_rows), len(second.query_rows), second.labeled, second.to_label) == (
        5,
        20,
        50,
        25,
    )
    assert read_cells()["row"].is_unique
    # Audit labels must not shape the queries.
    assert (np.flatnonzero(query_calls[1]["labels"].is_labeled) + 2).tolist() == first.query_rows
    assert query_calls[1]["is_excluded"].sum() == 55
    fill_in_labels()
    training = read_training()
    assert (training.audit.sum(), training.queried.sum(), training.labels.is_labeled.sum()) == (35, 40, 75)


def test_first_seed_decides_every_draw_and_no_query_is_made_for_a_count_of_zero(query_calls):
    def draw(name, audit, seed):
        return lisse.select_file("data.csv", count=0, audit=audit, seed=seed, annotations=name).audit_rows

    write_frame(make_frame(), "data.csv")
    assert (
        draw("a.csv", 4, seed=1) + draw("a.csv", 6, seed=2)
        == draw("b.csv", 10, seed=1)
        != draw("c.csv", 10, seed=2)
    )
    assert query_calls == []
    assert not ANNOTATIONS.exists()


def test_pending_queries_do_not_distort_a_later_draw(query_calls):
    write_frame(make_frame(), "data.csv")
    expected = lisse.select_file("data.csv", count=0, audit=15, annotations="reference.csv").audit_rows
    lisse.select_file("data.csv", count=30, audit=0)
    summary = lisse.select_file("data.csv", count=0, audit=15)
    annotations = read_cells()
    assert summary.audit_rows == expected
    assert set(annotations.query("purpose == 'audit'")["row"].astype(int)) == set(expected)
    assert annotations["row"].is_unique
    assert "unlabeled query rows, now marked 'audit'" in repr(summary)


def test_small_table_runs_out_of_rows(query_calls):
    summary = lisse.select_file(write_frame(make_frame(35), "data.csv"))
    assert (len(summary.audit_rows), len(summary.query_rows)) == (30, 5)
    assert "15 fewer queries" in repr(summary)
    fill_in_labels()
    with pytest.raises(InputError, match="every row has a label"):
        lisse.select_file("data.csv")


def test_groups_reach_the_queries(query_calls):
    lisse.select_file(write_frame(make_frame(), "data.csv"), group="site")
    assert list(query_calls[0]["table"].columns) == ["x"]
    assert query_calls[0]["groups"][:4].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("quote", ['"', ""])
def test_one_text_column_is_enough(quote):
    endings = ["", "", "; sadly", ", well, yes", " | more", ""]
    texts = [f"this is the review number {number}{endings[number % 6]}" for number in range(40)]
    Path("data.txt").write_text("text\n" + "".join(f"{quote}{text}{quote}\n" for text in texts))
    lisse.select_file("data.txt", count=0, audit=40)
    assert sorted(fill_in_labels(lambda text: str("sadly" in text), slice(30), "text")["text"]) == sorted(
        texts
    )
    summary = lisse.label_file("data.txt")
    assert (summary.rows, summary.labeled, summary.features) == (40, 30, ["text"])
    assert read_training(summary.output).audit.sum() == 30


@pytest.mark.parametrize(
    ("columns", "target", "expected"),
    [
        ({"category": "a"}, None, "label"),
        ({"age": [None] * 6 + [30] * 54}, None, "label"),
        ({"topic": None}, None, "topic"),
        ({}, "topic", "topic"),
    ],
)
def test_target(columns, target, expected):
    assert (
        lisse.select_file(write_frame(make_frame().assign(**columns), "data.csv"), target, count=0).target
        == expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": -1}, "count must be a whole number"),
        ({"audit": 2.5}, "audit must be a whole number"),
        ({"target": "topik"}, "did you mean 'topic'"),
        ({"annotations": "data.csv"}, "is an input"),
        ({"annotations": "missing/a.csv"}, "directory does not exist"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(InputError, match=message):
        lisse.select_file(write_frame(make_frame().assign(topic=None), "data.csv"), **options)
    assert not ANNOTATIONS.exists()
