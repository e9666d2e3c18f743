"""Texts from their class names: the error with and without `classes=`, by the number of random labels."""

import os

import numpy as np
import pandas as pd

import lisse
from benchmarks import datasets
from benchmarks.encoders import texts
from experiments.records import Records, create_parser, print_table

#: As the files spell them, in the order of the class indices.
NAMES = {
    "agnews_test": ["Business", "Sci/Tech", "Sports", "World"],
    "sst2": ["negative", "positive"],
    "sms": ["ham", "spam"],
}
SEEDS = range(3)
RUNS = [(0, "real"), (20, "none"), (20, "real"), (20, "letters"), (100, "none"), (100, "real")]


def measure_error(directory, data_set, label_count, names, seed):
    """With `names="letters"` the classes are called A, B and so on, which says nothing about them."""
    data = texts(data_set, directory)
    classes = np.array(
        list("ABCD"[: len(NAMES[data_set])]) if names == "letters" else NAMES[data_set], object
    )
    rows = datasets.draw_labels(data, label_count, seed, balanced=False)
    model = lisse.VATClassifier(classes=None if names == "none" else list(classes), random_state=seed)
    model.fit(data.X, datasets.blanked(classes[data.y], rows, None))
    return {
        "error": 100 * (model.transduction_ != classes[data.y])[data.split :].mean(),
        "name_weight": model.trust_.weights.get("names", 0),
    }


def format_errors(errors):
    return f"{errors.mean():.1f} ({' '.join(f'{error:.1f}' for error in errors)})"


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--data", required=True, help="a directory with text/NAME.csv.gz")
    parser.add_argument(
        "--cache", help="a vector cache to reuse; by default, one for this version of the code"
    )
    options = parser.parse_args()
    records = Records(options.results, "class_names", __file__)
    os.environ["LISSE_CACHE"] = options.cache or str(records.cache_directory)
    for label_count, names in RUNS:
        for data_set in NAMES:
            for seed in SEEDS:
                key = {"data_set": data_set, "label_count": label_count, "names": names, "seed": seed}
                records.measure(measure_error, options.data, **key)
    table = pd.pivot_table(records.frame(), "error", ["label_count", "names"], "data_set", format_errors)
    print_table("Error, %: the mean and each seed", table.set_axis([f"{c}, {n}" for c, n in table.index]))
