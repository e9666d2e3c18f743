"""What a person does between `select_file` and `label_file`."""

from pathlib import Path

import numpy as np
import pandas as pd

from lisse.workflow.options import FileOptions
from lisse.workflow.training_file import LabelOptions, read_training_file

ANNOTATIONS = Path("data.annotations.csv")


def make_frame(row_count=60, start=0):
    """`x` identifies a row, and `get_class` gives its class."""
    x = np.arange(start, start + row_count) + 0.5
    return pd.DataFrame({"x": x, "site": np.where(x % 3 < 1, "north", "south")})


def get_class(x):
    return ["cat", "dog"][int(float(x)) % 2]


def read_cells(path=ANNOTATIONS, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def fill_in_labels(get_label=get_class, rows=slice(None), column="x"):
    """Returns the annotations."""
    frame = read_cells()
    frame.loc[frame.index[rows], "label"] = frame[column][rows].map(get_label)
    frame.to_csv(ANNOTATIONS, index=False)
    return frame


def read_training(path="data.csv", **options):
    file_options = FileOptions(Path(path), Path("output.csv"), False, None, None, None, None)
    return read_training_file(file_options, LabelOptions(**options))


def get_labels_by_x(training):
    x, labels = training.table.columns["x"].values, training.label_values
    return {x[index]: labels[index] for index in np.flatnonzero(training.labels.is_labeled)}


def get_audit_x(training):
    return set() if training.audit is None else set(training.table.columns["x"].values[training.audit])
