"""Are wrong labels found?"""

import numpy as np

import lisse
from benchmarks import datasets, tables
from experiments.records import Records, create_parser

WRONG_SHARE = 0.06


def wrong_labels(folder, table):
    data, y = tables.problem(folder, table, "random", seed=0)
    rng, labeled, classes = np.random.default_rng(0), np.flatnonzero(y >= 0), y.max() + 1
    wrong = rng.choice(labeled, round(WRONG_SHARE * len(labeled)), replace=False)
    y[wrong] = (y[wrong] + rng.integers(1, classes, len(wrong))) % classes
    listed = lisse.VATClassifier(random_state=0).fit(data.X, y).trust_.suspect_rows
    return {
        "labels": len(labeled),
        "wrong": len(wrong),
        "listed": len(listed),
        "found": np.isin(listed, wrong).sum(),
    }


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--tables", nargs="*", default=datasets.TABLES)
    options = parser.parse_args()
    wrong = Records(options.results, "wrong_labels", __file__)
    for name in options.tables:
        wrong.measure(wrong_labels, options.data, table=name)
    print(wrong.frame().sum(numeric_only=True).to_dict())
