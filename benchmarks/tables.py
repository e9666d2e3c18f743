"""`VATClassifier` on defaults against the best of seven baselines."""

from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score

import lisse
from benchmarks import datasets
from benchmarks.baselines import BASELINES, Standardised
from experiments.records import Records, create_parser, print_table

SEEDS = range(3)
RUNS = {
    "random": ["baselines", "lisse", "lisse without VAT"],
    "balanced": ["baselines", "lisse"],
    "random, 5 times as many": ["baselines", "lisse"],
}


def problem(folder, table, labels, seed):
    """The table, and its target with all but the drawn labels blanked."""
    balanced = labels == "balanced"
    data = datasets.table(table, folder, least_per_class=50 * balanced)
    count = datasets.label_count(data.y) * (5 if "5 times" in labels else 1)
    return data, datasets.blanked(data.y, datasets.draw_labels(data, count, seed, balanced=balanced))


@lru_cache(1)
def standardised(folder, table, labels):
    return Standardised(problem(folder, table, labels, 0)[0].X)


def error(data, predicted, labels="random"):
    average = "macro" if labels == "balanced" else "micro"
    return round(100 - 100 * recall_score(data.y[data.split :], predicted[data.split :], average=average), 3)


def run(folder, table, labels, seed, method):
    data, y = problem(folder, table, labels, seed)
    if method == "baselines":
        predictions = standardised(folder, table, labels).transductions(y)
        return {"error": {name: error(data, predicted, labels) for name, predicted in predictions.items()}}
    prior = "balanced" if labels == "balanced" else None  # the error is balanced too
    model = lisse.VATClassifier(random_state=seed, alpha=float(method == "lisse"), class_prior=prior)
    model.fit(data.X, y)
    return {"error": {method: error(data, model.transduction_, labels)}}


def open_records(results):
    """Other scripts read these records too, which are versioned by this script's code and not by theirs."""
    return Records(results, "tables", __file__)


def mean_errors(frame, labels, tables=datasets.TABLES):
    errors = frame[frame["labels"] == labels].groupby("table").mean(numeric_only=True).filter(like="error.")
    errors = errors.dropna(axis=1, how="all").rename(columns=lambda name: name.removeprefix("error."))
    errors = errors.reindex(tables).dropna()
    return errors.drop(columns=BASELINES).join(errors[BASELINES]).assign(best=errors[BASELINES].min(axis=1))


def against_best(errors):
    ratios = np.exp(np.log(errors.div(errors["best"], axis=0)).mean())
    return pd.DataFrame({"ratio": ratios, "most points behind": errors.sub(errors["best"], axis=0).max()})


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--tables", nargs="*", default=datasets.TABLES + datasets.HELD_OUT_TABLES)
    parser.add_argument("--labels", nargs="*", default=RUNS, choices=RUNS)
    parser.add_argument("--methods", nargs="*", default=RUNS["random"], choices=RUNS["random"])
    options = parser.parse_args()
    records = open_records(options.results)
    for labels in options.labels:
        for name in options.tables:
            for seed in SEEDS:
                for method in filter(options.methods.__contains__, RUNS[labels]):
                    records.measure(run, options.data, table=name, labels=labels, seed=seed, method=method)
    for labels, tables in product(options.labels, [datasets.TABLES, datasets.HELD_OUT_TABLES]):
        errors = mean_errors(records.frame(), labels, tables)
        print_table(f"Error, %, labels {labels}", errors)
        print_table("Against the best baseline of each table", against_best(errors), 3)
