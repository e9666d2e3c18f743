"""Annotation sessions on a small table, whose queries take no fit."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tiny_encoders import make_image
from workflow.annotating import get_class, make_frame, read_cells
from workflow.frame_files import write_frame

from lisse.workflow.session.options import SessionOptions
from lisse.workflow.session.session import MODEL_JOBS, ROW_JOBS, AnnotationSession

TIMEOUT_SECONDS = 120  # only a failing test waits this long


def use_first_rows_as_queries(monkeypatch):
    """Returns the list that gets the `labels` of each selection."""
    calls = []

    def select_table_rows(table, labels, count, *, is_excluded, **settings):
        calls.append(labels)
        return np.flatnonzero(~is_excluded)[:count]

    monkeypatch.setattr("lisse.workflow.selecting.select_table_rows", select_table_rows)
    return calls


def open_session(frame=None, classes=(), path="data.csv", **options):
    """Without `frame`, an existing input is opened again."""
    if frame is not None or not Path(path).exists():
        write_frame(make_frame(200) if frame is None else frame, path)
    return AnnotationSession(SessionOptions(Path(path), classes=classes, **options))


def write_images(count):
    Path("photos").mkdir()
    for index in range(count):
        make_image(index % 2, index).save(f"photos/{index}.png")
    return "photos"


def run_jobs(session):
    """In this thread. Returns the state afterwards."""
    for jobs in (ROW_JOBS, MODEL_JOBS, ROW_JOBS):
        session.run_due_jobs(jobs)
    return session.get_state()


def label_rows(session, count, get_label=get_class):
    """Returns the rows."""
    rows = []
    for _ in range(count):
        rows.append(row := session.get_state().rows[0])
        session.save_label(row.key, [get_label(row.cells[0].text)])
    return rows


def read_saved_labels(path="data.annotations.csv"):
    """By row number."""
    frame = read_cells(path)
    return {int(row): label for row, label in zip(frame["row"], frame["label"], strict=True) if label}


@contextmanager
def run_in_background(session):
    thread = threading.Thread(target=session.run)
    thread.start()
    try:
        yield thread
    finally:
        session.stop()
        thread.join()


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, "the condition did not become true"
        time.sleep(0.02)
    return value
