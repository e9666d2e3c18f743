"""CPU seconds to read and parse a CSV file for training, by the kind of its columns."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.records import Records, create_parser, print_table
from lisse.workflow.options import FileOptions
from lisse.workflow.training_file import LabelOptions, read_training_file

GENERATORS = {
    "numbers": lambda rng, count: rng.normal(size=count).round(4),
    "currency": lambda rng, count: [f"${value:,.2f}" for value in rng.lognormal(8, 1, count)],
    "ISO timestamps": lambda rng, count: draw_times(rng, count).strftime("%Y-%m-%d %H:%M:%S"),
    "US timestamps": lambda rng, count: draw_times(rng, count).strftime("%m/%d/%Y %I:%M %p"),
    "dates": lambda rng, count: draw_times(rng, count).strftime("%d/%m/%Y"),
}


def draw_times(rng, count):
    return pd.to_datetime(rng.integers(10**9, 17 * 10**8, count), unit="s")


def measure_reading(kind, row_count, column_count):
    rng = np.random.default_rng(0)
    columns = {f"x{index}": GENERATORS[kind](rng, row_count) for index in range(column_count)}
    labels = np.where(np.arange(row_count) < 60, rng.choice(["cat", "dog"], row_count), "")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        pd.DataFrame(columns | {"label": labels}).to_csv(path, index=False)
        options = FileOptions(path, path.with_name("output.csv"), False, None, None, None, None)
        start = time.process_time()
        read_training_file(options, LabelOptions())
        return {"seconds": round(time.process_time() - start, 2)}


if __name__ == "__main__":
    results = create_parser(__doc__, __file__, takes_data=False).parse_args().results
    records = Records(results, "reading", __file__)
    sizes = [("numbers", 300, 5_000), ("numbers", 1_000_000, 10)]
    for kind, row_count, column_count in [*((kind, 100_000, 10) for kind in GENERATORS), *sizes]:
        records.measure(measure_reading, kind=kind, row_count=row_count, column_count=column_count)
    print_table("Reading a CSV file", records.frame().set_index("kind"), 2)
