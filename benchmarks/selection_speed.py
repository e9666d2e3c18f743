"""The seconds of `select_rows` on 50 columns of 10 classes, with no labels and with 100."""

import numpy as np
from sklearn.datasets import make_classification

import lisse
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_time


def run(row_count):
    X, y = make_classification(row_count, 50, n_informative=20, n_classes=10, class_sep=2, random_state=0)
    targets = {"no labels": None, "100 labels": np.where(np.arange(row_count) < 100, y, -1)}
    lisse.select_rows(X[:200], targets["100 labels"][:200])  # imports
    return {name: round(measure_time(lisse.select_rows, X, y)[1], 2) for name, y in targets.items()}


if __name__ == "__main__":
    options = create_parser(__doc__, __file__, takes_data=False).parse_args()
    records = Records(options.results, "selection_speed", __file__)
    for row_count in (1_000, 10_000, 100_000, 1_000_000):
        records.measure(run, row_count=row_count)
    print_table("Seconds", records.frame().set_index("row_count"), 2)
