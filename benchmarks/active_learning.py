"""From no labels, in rounds of 20: `select_rows` and `VATClassifier` against margin sampling and 0.3.0."""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import lisse
from benchmarks import datasets
from benchmarks.baselines import Standardised
from benchmarks.tables import error
from experiments.records import Records, create_parser, print_table
from experiments.release import RELEASE_0_3_0, export_source, run_python

SEEDS, ROUND_SIZE, LABEL_COUNT, MAX_PEER_LABEL_COUNT = range(3), 20, 100, 1_000
MAX_ROW_COUNT, MIN_ERROR = 10_000, 1.0
PEERS = {
    "logistic": lambda seed: LogisticRegression(max_iter=300),
    "extra trees": lambda seed: ExtraTreesClassifier(random_state=seed),
}
METHODS = ["lisse", *PEERS, "0.3.0"]
RELEASE_PROGRAM = """
import sys, pandas, lisse
X, targets = pandas.read_pickle(sys.argv[1])
print([lisse.VATClassifier(random_state=s).fit(X, y).transduction_.tolist() for s, y in enumerate(targets)])
"""


def select_labels(data, label_count, seed):
    """The indices of the rows that the rounds select. They see no scored row."""
    X, y, rows = data.X[: data.split], data.y[: data.split], []
    while len(rows) < label_count:
        rows += lisse.select_rows(X, datasets.blanked(y, rows), ROUND_SIZE, random_state=seed).tolist()
    return rows


def measure_lisse(data, seed, label_counts=(ROUND_SIZE, LABEL_COUNT)):
    rows, errors = select_labels(data, max(label_counts), seed), {}
    for count in label_counts:
        y, predicted = datasets.blanked(data.y, rows[:count]), np.full(len(data.y), data.y[rows[0]])
        if np.ptp(data.y[rows[:count]]):
            predicted = lisse.VATClassifier(random_state=seed).fit(data.X, y).transduction_
        errors[count] = error(data, predicted)
    return errors


def generate_peer_errors(data, peer, seed):
    """After each round. The first is random, as are later ones while all labels are equal."""
    x, rng = Standardised(data.X).x, np.random.default_rng(seed)
    rows = rng.permutation(data.split)[:ROUND_SIZE]
    while len(rows) <= min(MAX_PEER_LABEL_COUNT, data.split - ROUND_SIZE):
        predicted, margins = np.full(len(x), data.y[rows[0]]), np.zeros(len(x))
        if np.ptp(data.y[rows]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model = PEERS[peer](seed).fit(x[rows], data.y[rows])
            probabilities = model.predict_proba(x)
            predicted = model.classes_[probabilities.argmax(1)]
            margins = np.diff(np.sort(probabilities)[:, -2:])[:, 0]
        yield error(data, predicted)
        candidates = rng.permutation(np.setdiff1d(np.arange(data.split), rows))
        rows = np.r_[rows, candidates[np.argsort(margins[candidates], kind="stable")[:ROUND_SIZE]]]


def measure_peer(data, peer, target_error):
    """By seed, until the mean error reaches `target_error`."""
    rounds = []
    for errors in zip(*(generate_peer_errors(data, peer, seed) for seed in SEEDS), strict=True):
        rounds.append(errors)
        if len(rounds) * ROUND_SIZE >= LABEL_COUNT and min(np.mean(rounds, 1)) <= target_error:
            break
    return [
        {ROUND_SIZE * n: value for n, value in enumerate(curve, 1)} for curve in zip(*rounds, strict=True)
    ]


def measure_release(data):
    """For each seed, with random labels."""
    draws = [np.random.default_rng(seed).permutation(data.split)[:LABEL_COUNT] for seed in SEEDS]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.pickle")
        pd.to_pickle((data.X, [datasets.blanked(data.y, rows) for rows in draws]), path)
        output = run_python(export_source(RELEASE_0_3_0, directory), "-c", RELEASE_PROGRAM, path)
    return [{LABEL_COUNT: error(data, np.array(predicted))} for predicted in json.loads(output)]


def run(directory, records, table, method):
    """The errors by seed and by label count."""
    data = datasets.limit_rows(datasets.table(table, directory), MAX_ROW_COUNT)
    if method == "0.3.0":
        return {"errors": measure_release(data)}
    if method == "lisse":
        return {"errors": [measure_lisse(data, seed) for seed in SEEDS]}
    ours = compute_curve(records.measure(run, directory, records, table=table, method="lisse"))
    return {"errors": measure_peer(data, method, max(ours[LABEL_COUNT], MIN_ERROR))}


def compute_curve(row):
    """The mean error by label count."""
    return pd.DataFrame(row["errors"]).rename(columns=int).mean()


def summarize_table(rows):
    """`rows` are the records of one table. The peer is the better of the two at each label count."""
    curves = {row["method"]: compute_curve(row) for row in rows}
    peer, ours = pd.concat([curves[name] for name in PEERS], axis=1).min(axis=1), curves["lisse"]
    reached = peer.index[peer <= max(ours[LABEL_COUNT], MIN_ERROR)]
    return {
        f"lisse, {ROUND_SIZE}": ours[ROUND_SIZE],
        f"peer, {ROUND_SIZE}": peer[ROUND_SIZE],
        "lisse": ours[LABEL_COUNT],
        "peer": peer[LABEL_COUNT],
        "0.3.0, random": curves["0.3.0"][LABEL_COUNT],
        "labels for the peer": int(reached.min() if len(reached) else peer.index.max()),
    }


def print_results(rows, names):
    frame = pd.DataFrame([summarize_table([r for r in rows if r["table"] == name]) for name in names], names)
    print_table(f"Error, %, at {LABEL_COUNT} labels unless stated", frame)
    print_table("Geometric means", np.exp(np.log(frame.clip(lower=MIN_ERROR)).mean()).to_frame("").T, 3)


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--tables", nargs="*", default=datasets.TABLES + datasets.HELD_OUT_TABLES)
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS)
    options = parser.parse_args()
    records = Records(options.results, "active_learning", __file__)
    for name in options.tables:
        for method in options.methods:
            records.measure(run, options.data, records, table=name, method=method)
    for group in datasets.TABLES, datasets.HELD_OUT_TABLES:
        if set(options.methods) == set(METHODS) and (names := [n for n in group if n in options.tables]):
            print_results(records.rows(), names)
