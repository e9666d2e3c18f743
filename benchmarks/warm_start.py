"""A warm refit, after two rounds of 20 more random labels, against a fresh fit on the same 100."""

import numpy as np

import lisse
from benchmarks import datasets
from benchmarks.tables import error
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_time

MAX_ROW_COUNT, LABEL_COUNTS = 10_000, (60, 80, 100)


def run(directory, table):
    data = datasets.limit_rows(datasets.table(table, directory), MAX_ROW_COUNT)
    rows, result = datasets.draw_labels(data, max(LABEL_COUNTS), 0, balanced=False), {}
    for name, counts in {"warm": LABEL_COUNTS, "fresh": LABEL_COUNTS[-1:]}.items():
        model = lisse.VATClassifier(random_state=0, warm_start=True)
        for count in counts:
            seconds = measure_time(model.fit, data.X, datasets.blanked(data.y, rows[:count]))[1]
        result |= {f"{name}, s": round(seconds, 2), f"{name}, error": error(data, model.transduction_)}
    return result


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "warm_start", __file__)
    for name in datasets.HELD_OUT_TABLES:
        records.measure(run, options.data, table=name)
    frame = records.frame().set_index("table")
    frame.loc["geometric mean"] = np.exp(np.log(frame).mean())
    print_table("The last fit", frame, 2)
