"""Labeling a CSV of 50 columns, 10 classes and 100 labels, from start to exit: time, memory and error.

The command, the estimator in a pandas script, and as a baseline scikit-learn's LabelSpreading in that script.
Linux only.
"""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import make_classification

from experiments.processes import RUN_CLI, measure_process
from experiments.records import Records, create_parser, print_table

LABELS = 100
SCRIPT = """
import pandas, {module}
table = pandas.read_csv("table.csv")
model = {module}.{estimator}.fit(table.drop(columns="label"), table["label"].fillna(-1).astype(int))
table.assign(label_predicted=model.transduction_).to_csv("out.csv", index=False)
"""
# What the subprocesses import.
ENTRY_POINTS = ["lisse.cli.entry_point", "lisse.VATClassifier", "sklearn.semi_supervised"]
COMMANDS = {"lisse label": [RUN_CLI, "label", "table.csv", "-o", "out.csv", "--seed", "0", "--json"]} | {
    estimator.split("(")[0]: [SCRIPT.format(module=module, estimator=estimator)]
    for module, estimator in [
        ("lisse", "VATClassifier(random_state=0)"),
        ("sklearn.semi_supervised", "LabelSpreading('knn', n_neighbors=10, alpha=0.8, n_jobs=-1)"),
    ]
}


def write_table(folder, rows):
    X, y = make_classification(rows, 50, n_informative=20, n_classes=10, class_sep=2, random_state=0)
    frame, y = pd.DataFrame(X.round(4)).add_prefix("x"), pd.Series(y, dtype="Int64")
    pyarrow.csv.write_csv(pa.table(frame.assign(label=y.where(y.index < LABELS))), folder / "table.csv")
    y.to_csv(folder / "truth.csv", index=False)


def compute_error(directory):
    """Of the unlabeled rows in out.csv, in percent."""
    predicted = pd.read_csv(directory / "out.csv", usecols=["label_predicted"]).to_numpy()
    is_wrong = predicted != pd.read_csv(directory / "truth.csv").to_numpy()
    return round(100 * is_wrong[LABELS:].mean(), 1)


def run(rows, way):
    with tempfile.TemporaryDirectory() as name:
        write_table(directory := Path(name), rows)
        _, figures = measure_process(*COMMANDS[way], directory=directory)
        return figures | {"error, %": compute_error(directory)}


if __name__ == "__main__":
    options = create_parser(__doc__, __file__, takes_data=False).parse_args()
    records = Records(options.results, "cost", __file__, entry_points=ENTRY_POINTS)
    for rows in (1_000, 10_000, 100_000):
        for way in COMMANDS:
            records.measure(run, rows=rows, way=way)
    records.measure(run, rows=1_000_000, way="lisse label")  # the baseline's graph grows with rows²
    print_table("From a file to a file", records.frame().set_index("rows"), 2)
