import io
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny_encoders import make_sentences
from workflow.annotating import ANNOTATIONS, fill_in_labels, get_class, make_frame, read_cells, read_training
from workflow.frame_files import write_frame
from workflow.sessions import (
    TIMEOUT_SECONDS,
    label_rows,
    open_session,
    read_saved_labels,
    run_in_background,
    run_jobs,
    use_first_rows_as_queries,
    wait_until,
    write_images,
)

import lisse
from lisse.errors import InputError
from lisse.selection.annotations.file import LabelConflictError
from lisse.workflow.session.session import ROW_JOBS
from lisse.workflow.session.state import Job

EVALUATE_LABELS = "lisse.workflow.session.session.evaluate_labels"
SUSPECT_ROW_NUMBER = 4  # the stub doubts the label at index 2


@pytest.fixture(autouse=True)
def query_labels(monkeypatch):
    return use_first_rows_as_queries(monkeypatch)


def test_audit_rows_are_asked_in_the_order_of_their_draw_between_queries():
    open_session()
    listed = read_cells()
    listed.sort_values("x").to_csv(ANNOTATIONS, index=False)
    rows = label_rows(open_session(), 50)
    expected = listed["row"][listed["purpose"] == "audit"].astype(int).tolist()
    assert [row.row_number for row in rows if row.is_audit] == expected
    assert [sum(row.is_audit for row in rows[start : start + 5]) for start in range(0, 50, 5)] == [3] * 10


def test_only_query_rows_have_a_suggestion():
    session = open_session()
    assert run_jobs(session).summary is None
    label_rows(session, 10)
    state = run_jobs(session)
    assert {(row.is_audit, row.suggestion and row.suggestion.label) for row in state.rows} == {
        (True, None),
        (False, "cat"),
    }
    assert (state.summary.labeled, state.labeled_count, state.errors) == (10, 10, {})
    assert not Path("data.labeled.csv").exists()


def test_query_row_loses_its_suggestion_as_soon_as_the_audit_draws_it():
    session = open_session()
    label_rows(session, 10)
    assert any(row.suggestion for row in run_jobs(session).rows)
    lisse.select_file("data.csv", count=0, audit=200)
    assert {(row.is_audit, row.suggestion) for row in session.get_state().rows} == {(True, None)}


def test_queue_is_refilled_before_it_is_empty_and_without_audit_labels(query_labels):
    session = open_session()
    rows = label_rows(session, 40)
    prefetched = [row.key for row in session.get_state().rows]
    state = run_jobs(session)
    assert (len(prefetched), len(state.rows), len(read_cells())) == (10, 12, 75)
    assert {row.key for row in state.rows[:10]} == set(prefetched)
    actual = np.flatnonzero(query_labels[-1].is_labeled) + 2
    assert actual.tolist() == sorted(row.row_number for row in rows if not row.is_audit)


def test_audit_rows_fill_the_queue_while_a_fit_runs(monkeypatch):
    session, has_started, may_finish = open_session(), threading.Event(), threading.Event()
    monkeypatch.setattr(
        EVALUATE_LABELS, lambda *_: has_started.set() or (may_finish.wait(TIMEOUT_SECONDS) and None)
    )
    label_rows(session, 10)
    with run_in_background(session):
        try:
            assert has_started.wait(TIMEOUT_SECONDS)
            for _ in range(45):
                wait_until(lambda: session.get_state().rows)
                label_rows(session, 1)
            state = session.get_state()
        finally:
            may_finish.set()
    assert (state.labeled_count, state.errors, Job.EVALUATE in state.active_jobs) == (55, {}, True)
    assert not read_training().audit[~read_training().labels.is_labeled].any()


def test_label_survives_the_session_and_undo_returns_the_row():
    session = open_session()
    first, second = label_rows(session, 2)
    session.replace_label(second.key, "", get_class(second.cells[0].text))
    assert read_saved_labels() == {first.row_number: get_class(first.cells[0].text)}
    assert session.get_state().rows[0].key == second.key
    state = open_session().get_state()
    assert state.labeled_count == 1 and first.key not in [row.key for row in state.rows]


def test_label_from_another_session_is_not_replaced_unseen():
    session, other = open_session(), open_session()
    row = session.get_state().rows[0]
    other.save_label(row.key, ["cat"])
    with pytest.raises(LabelConflictError):
        session.save_label(row.key, ["dog"])
    assert read_saved_labels() == {row.row_number: "cat"}
    assert session.get_state().rows[0].key != row.key


def test_concurrent_select_loses_neither_labels_nor_rows():
    session = open_session()
    thread = threading.Thread(
        target=lambda: [lisse.select_file("data.csv", count=5, audit=0) for _ in range(4)]
    )
    thread.start()
    rows = label_rows(session, 30)
    thread.join()
    assert read_saved_labels() == {row.row_number: get_class(row.cells[0].text) for row in rows}
    session.run_due_jobs([Job.RELOAD])
    assert len(label_rows(session, 40)) == 40 and len(read_cells()) == len(read_saved_labels()) == 70


def test_skipped_audit_row_stays_in_the_sample_and_can_be_asked_again():
    session = open_session()
    skipped = next(row for row in session.get_state().rows if row.is_audit)
    session.set_skipped(skipped.key, True)
    assert skipped.key not in [row.key for row in label_rows(session, 10)]
    state, training = session.get_state(), read_training()
    assert (state.skipped_count, state.skipped_audit_count) == (1, 1)
    assert training.row_numbers[training.audit & ~training.labels.is_labeled].tolist() == [skipped.row_number]
    session.clear_skipped()
    assert session.get_state().rows[0].key == skipped.key


def test_suspect_query_label_is_listed_until_it_is_corrected():
    session = open_session()
    label_rows(session, 20, lambda x: "dog" if x == "2.5" else get_class(x))
    (suspect,) = run_jobs(session).suspects
    assert suspect[:3] == (SUSPECT_ROW_NUMBER, "dog", "cat")
    session.save_label(suspect.row.key, ["cat"], suspect.row.label)
    assert (session.get_state().suspects, read_saved_labels()[SUSPECT_ROW_NUMBER]) == ([], "cat")


def test_audit_row_is_never_a_suspect():
    lisse.select_file(write_frame(make_frame(20), "data.csv"))
    fill_in_labels()
    state = run_jobs(open_session())
    assert [entry["row"] for entry in state.summary.suspect_labels] == [SUSPECT_ROW_NUMBER]
    assert state.suspects == []


def test_labels_of_the_input_are_offered_and_counted_but_not_asked():
    session = open_session(make_frame(200).assign(kind=["Dog", "Cat", "Dog"] + [""] * 197), ["bird"])
    state = run_jobs(session)
    assert (state.target_name, state.labeled_count) == ("kind", 3)
    assert list(state.name_counts.items()) == [("bird", 0), ("Cat", 1), ("Dog", 2)]
    assert [cell.column_name for cell in state.rows[0].cells] == ["x", "site"]
    assert state.suspects == [(SUSPECT_ROW_NUMBER, "Dog", "Cat", None)]
    assert session.save_label(state.rows[0].key, [" dog "]) == "Dog"


def test_new_classes_keep_their_order_and_an_undone_one_disappears():
    session, names = open_session(), ["zebra", "ant", "tpyo"]
    rows = label_rows(session, 3, lambda _: names.pop(0))
    assert list(session.get_state().name_counts) == ["zebra", "ant", "tpyo"]
    session.replace_label(rows[0].key, "", "zebra")
    session.replace_label(rows[2].key, "", "tpyo")
    assert session.get_state().name_counts == {"zebra": 0, "ant": 1}


@pytest.mark.parametrize(
    ("task", "values", "expected"),
    [
        ("classify", ["=1+1"], "=1+1"),
        ("classify", ["Smith, J."], "Smith, J."),
        ("multilabel", ["red", "big", " red"], "red; big"),
        ("multilabel", [], "none"),
        ("regress", [" -1,5 "], "-1,5"),
        ("regress", ["1.234"], "1.2340"),
        ("regress", ["45%"], "45%"),
    ],
)
def test_saved_label(task, values, expected):
    session = open_session(task=task)
    assert session.save_label(session.get_state().rows[0].key, values) == expected
    assert session.get_state().labeled_count == 1


@pytest.mark.parametrize(
    ("task", "values", "message"),
    [
        ("classify", ["NA"], "read as no label"),
        ("classify", [" "], "read as no label"),
        ("classify", ["-1"], "marks unlabeled rows"),
        ("classify", ["a\0b"], "no control code"),
        ("classify", ["a" * 201], "200 characters"),
        ("classify", ["a", "b"], "one label, got 2"),
        ("multilabel", ["a;b"], "one tag"),
        ("multilabel", ["none"], "one tag"),
        ("regress", ["high"], "not a number"),
        ("regress", ["1e999"], "not a number"),
        ("regress", ["1,234"], "decimal comma"),
    ],
)
def test_invalid_label_is_refused(task, values, message):
    session = open_session(task=task, unlabeled="-1")
    with pytest.raises(InputError, match=message):
        session.save_label(session.get_state().rows[0].key, values)
    assert read_saved_labels() == {}


def test_tags_use_the_separator_of_the_input():
    session = open_session(make_frame(200).assign(label=["a, b", "b", "a", "b, c"] + [""] * 196))
    state = run_jobs(session)
    assert (state.task, state.name_counts) == ("multilabel", {"a": 2, "b": 3, "c": 1})
    assert session.save_label(state.rows[0].key, ["a", "d"]) == "a, d"


def test_task_can_be_chosen_and_then_stays():
    session = open_session()
    session.set_task("regress")
    label_rows(session, 6, lambda x: str(int(float(x)) % 2))  # alone, two numbers are read as classes
    state = run_jobs(session)
    assert state.summary.task == "regress"
    assert {row.suggestion.label for row in state.rows if not row.is_audit} == {"12.5"}
    session.set_task("classify")
    label_rows(session, 1)
    with pytest.raises(InputError, match="is not a number"):
        session.set_task("regress")
    with pytest.raises(InputError, match="task='classify' has fixed"):
        open_session(task="classify").set_task("multilabel")


def test_every_row_can_be_labeled_and_written():
    session = open_session(make_frame(70))
    while state := run_jobs(session).rows:
        label_rows(session, len(state))
    session.request_output()
    state, output = run_jobs(session), read_cells("data.labeled.csv")
    assert (state.is_exhausted, state.errors, state.output_summary.predicted) == (True, {}, 0)
    assert output["label_predicted"].tolist() == output["x"].map(get_class).tolist()


def test_edited_output_is_not_replaced():
    session = open_session()
    label_rows(session, 10)
    session.request_output()
    assert run_jobs(session).output_summary.labeled == 10
    Path("data.labeled.csv").write_text(
        edited := Path("data.labeled.csv").read_text().replace("cat", "fox", 1)
    )
    session.request_output()
    assert "was edited" in run_jobs(session).errors[Job.WRITE]
    assert Path("data.labeled.csv").read_text() == edited


def test_failed_fit_is_reported_and_repeated_only_after_a_change(monkeypatch):
    session, calls = open_session(), []

    def fail_once(options, previous):
        calls.append(options)
        if len(calls) == 1:
            raise RuntimeError("diverged")

    monkeypatch.setattr(EVALUATE_LABELS, fail_once)
    label_rows(session, 10)
    run_jobs(session)
    assert (run_jobs(session).errors, len(calls)) == (
        {Job.EVALUATE: "internal error: RuntimeError: diverged"},
        1,
    )
    label_rows(session, 1)
    assert (run_jobs(session).errors, len(calls)) == ({}, 2)


def test_damaged_annotations_file_is_reported_and_not_replaced():
    session = open_session()
    row, content = session.get_state().rows[0], ANNOTATIONS.read_bytes()
    ANNOTATIONS.write_text("a,b\n1,2\n")
    assert "needs a header" in run_jobs(session).errors[Job.RELOAD]
    with pytest.raises(InputError, match="needs a header"):
        session.save_label(row.key, ["cat"])
    assert ANNOTATIONS.read_text() == "a,b\n1,2\n"
    ANNOTATIONS.write_bytes(content)
    assert run_jobs(session).errors == {}


def test_rows_follow_a_sorted_input():
    session = open_session()
    label_rows(session, 10)
    before = run_jobs(session).rows[0]
    write_frame(make_frame(200)[::-1], "data.csv")
    session.run_due_jobs([Job.RELOAD])
    state = session.get_state()
    assert (state.rows[0].cells, state.rows[0].row_number) == (before.cells, 203 - before.row_number)
    assert not any(row.suggestion for row in state.rows)  # they were made for other indices


def test_invalid_start_is_an_error():
    with pytest.raises(InputError, match="nothing to select"):
        open_session(make_frame(10).assign(label=["a", "b"] * 5))
    with pytest.raises(InputError, match="is an input"):
        open_session(make_frame(), output=Path("data.csv"))
    with pytest.raises(InputError, match="read as numbers"):
        open_session(make_frame(), ["a"], task="regress")
    assert not ANNOTATIONS.exists()


def test_text_cells_are_marked():
    row = open_session(make_frame().assign(review=make_sentences(60))).get_state().rows[0]
    assert [cell.kind for cell in row.cells] == ["value", "value", "text"]


def test_image_comes_from_the_input_and_not_from_the_annotations_file():
    open_session(path=write_images(8))
    Image.new("RGB", (4, 4), "green").save("private.png")
    path = "photos.annotations.csv"
    read_cells(path).assign(path="../private.png").to_csv(path, index=False)
    session = open_session(path="photos")
    row = session.get_state().rows[0]
    color = Image.open(io.BytesIO(session.read_image(row.key, 0))).getpixel((0, 0))
    assert np.argmax(color) == 2 * (int(Path(row.cells[0].text).stem) % 2)
    with pytest.raises(InputError, match="holds no image"):
        session.read_image(row.key, 1)
    Path("photos", row.cells[0].text).write_text("a secret")
    with pytest.raises(InputError, match="not an image"):
        session.read_image(row.key, 0)


def test_real_fit_has_no_estimate_until_the_audit_supports_one(real_estimator):
    session = open_session()
    label_rows(session, 5, lambda x: "low" if float(x) < 100 else "high")
    summary = run_jobs(session).summary
    assert summary.estimated_accuracy is None and summary.estimate_note
    label_rows(session, 45, lambda x: "low" if float(x) < 100 else "high")
    session.run_due_jobs([Job.EVALUATE])
    summary = session.get_state().summary
    assert (summary.estimate_method, summary.estimate_labels) == ("audit", 30)


def test_a_refit_continues_from_the_previous_one(real_estimator):
    session, models = open_session(), []
    for count in (30, 5):
        label_rows(session, count, lambda x: "low" if float(x) < 100 else "high")
        models.append(run_jobs(session).summary.model)
    assert models[1].history_["step"][-1] < models[0].history_["step"][-1]


def test_a_surplus_of_audit_rows_is_not_increased():
    session = open_session()
    lisse.select_file("data.csv", count=0, audit=20)
    session.run_due_jobs(ROW_JOBS)
    label_rows(session, 60)
    run_jobs(session)
    purposes = read_cells()["purpose"]
    assert ((purposes == "audit").sum(), purposes[-20:].tolist()) == (50, ["query"] * 20)
