"""The time of `VATClassifier.fit` on a GPU against the same machine's CPU, with 50 columns and 100 labels.

Each case has its own process, so the first fit includes the start of CUDA. The second does not.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.datasets import make_classification

import lisse
from experiments.records import Records, create_parser, print_table

LABEL_COUNT = 100


def time_fits(rows, fit_device):
    X, y = make_classification(rows, 50, n_informative=20, n_classes=10, class_sep=2, random_state=0)
    labels = np.where(np.arange(rows) < LABEL_COUNT, y, np.nan)
    model = lisse.VATClassifier(random_state=0, device=fit_device)
    figures = {}
    for name in ("first", "second"):
        start = time.perf_counter()  # not `measure_time`, whose synchronization would start CUDA
        model.fit(X, labels)
        figures[f"{name} fit, s"] = round(time.perf_counter() - start, 2)
    return figures | {"error, %": round(100 * (model.transduction_ != y)[LABEL_COUNT:].mean(), 1)}


def run_in_new_process(**key):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(time_fits, **key).result()


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000, 100_000])
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    options = parser.parse_args()
    records = Records(options.results, "estimator_gpu", __file__)
    for rows in options.rows:
        for device in options.devices:
            records.measure(run_in_new_process, rows=rows, fit_device=device)
    print_table("Fit", records.frame().set_index("rows"), 2)
