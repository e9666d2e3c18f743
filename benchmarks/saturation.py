"""What the next 100 queries gain once the summary says that more labels have stopped paying, and before."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import pandas as pd

import lisse
from benchmarks import datasets
from experiments.records import Records, create_parser, print_table
from lisse.workflow.labeling import fit_and_predict
from lisse.workflow.session.options import SessionOptions

TABLES = [
    "pendigits",
    "optdigits",
    "usps",
    "dna",
    "drybean",
    "phoneme",
    "spambase",
    "adult",
    "bank",
    "mushroom",
]
POOL_SIZE, SCORED_COUNT, ROUND_SIZE, ROUND_COUNT = 2_000, 1_000, 100, 4


def measure_rounds(directory, data_set, steps, seed):
    """Runs `select_file` and the fit of `label_file` in turns. The scored rows are not in the file."""
    data = datasets.table(data_set, directory)
    X, truth = data.X[: min(POOL_SIZE, data.split)], data.y[: min(POOL_SIZE, data.split)]
    scored, rounds = slice(data.split, data.split + SCORED_COUNT), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        X.to_csv(path := Path(temporary_directory, "data.csv"), index=False)
        select = partial(
            lisse.select_file, path, "answer", count=ROUND_SIZE, audit=0, task="classify", seed=seed
        )
        options = SessionOptions(path, "answer", task="classify", seed=seed)
        select()
        for _ in range(ROUND_COUNT):
            annotations = pd.read_csv(options.annotations_path, dtype=str, keep_default_na=False)
            annotations["label"] = truth[annotations["row"].astype(int) - 2]
            annotations.to_csv(options.annotations_path, index=False)
            with options.open_reader() as reader:
                model, _ = fit_and_predict(reader.read_training_file(), steps=steps, random_state=seed)
            error = 100 * (model.predict(data.X[scored]) != data.y[scored]).mean()
            is_last = len(rounds) == ROUND_COUNT - 1
            by_select = None if is_last else select().labels_saturated
            rounds.append({"error": error, "label": model.trust_.is_saturated, "select": by_select})
    return {"rounds": rounds}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--steps", type=int, help="of each network; by default, the estimator's")
    parser.add_argument("--sets", nargs="*", default=TABLES, choices=TABLES)
    parser.add_argument("--seeds", type=int, nargs="*", default=[1])
    options = parser.parse_args()
    records, gains = Records(options.results, "saturation", __file__), []
    for seed in options.seeds:
        for name in options.sets:
            record = records.measure(
                measure_rounds, options.data, data_set=name, steps=options.steps, seed=seed
            )
            gains += [
                (f"{command}, {'stop' if before[command] else 'continue'}", before["error"] - after["error"])
                for before, after in pairwise(record["rounds"])
                for command in ("label", "select")
            ]
    table = (
        pd.DataFrame(gains, columns=["advice", "gain"])
        .groupby("advice")["gain"]
        .agg(["count", "mean", "max"])
    )
    print_table("Points of accuracy that the next 100 labels gained", table)
