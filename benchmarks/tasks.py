"""Ordered ratings against rounded regression, and multi-label classification against supervised baselines."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import lisse
from benchmarks import datasets
from benchmarks.baselines import Standardised
from experiments.records import Records, create_parser, print_table

SEEDS, LABEL_COUNT, MAX_UNSCORED_ROWS = range(5), 100, 3_000


def load_problem(directory, name, seed):
    """The table with fewer unscored rows, and the indices of its labeled ones."""
    data = datasets.table(name, directory)
    unscored = np.random.default_rng(seed).permutation(data.split)[:MAX_UNSCORED_ROWS]
    rows = np.r_[unscored, data.split : len(data.y)]
    return datasets.Table(data.X.iloc[rows], data.y[rows], len(unscored)), np.arange(LABEL_COUNT)


def measure_ratings(directory, table, seed):
    data, labeled = load_problem(directory, table, seed)
    ratings = data.y
    if table == "california":
        ratings = np.digitize(data.y, np.quantile(data.y[: data.split], [0.2, 0.4, 0.6, 0.8]))
    y = datasets.blanked(ratings, labeled, np.nan)
    values = lisse.VATRegressor(random_state=seed).fit(data.X, y).transduction_
    predictions = {
        "classifier": lisse.VATClassifier(random_state=seed).fit(data.X, y).transduction_,
        "rounded regressor": values.round().clip(np.nanmin(y), np.nanmax(y)),
    }
    errors = {name: np.abs(predicted - ratings)[data.split :] for name, predicted in predictions.items()}
    return {
        "error, %": {name: round(100 * (error > 0).mean(), 2) for name, error in errors.items()},
        "mean absolute error": {name: round(error.mean(), 4) for name, error in errors.items()},
    }


def measure_tags(directory, table, seed):
    data, labeled = load_problem(directory, table, seed)
    tags = np.c_[data.y % 2 == 0, data.y >= 5, np.isin(data.y, [2, 3, 5, 7])].astype(int)
    y = np.where(np.isin(np.arange(len(tags)), labeled)[:, None], tags, -1)
    predictions = {"lisse": lisse.VATClassifier(random_state=seed).fit(data.X, y).transduction_}
    x = Standardised(data.X).x
    baselines = {
        "logistic": OneVsRestClassifier(LogisticRegression(max_iter=1000)),
        "forest": RandomForestClassifier(200, random_state=0),
    }
    for name, baseline in baselines.items():
        predictions[name] = baseline.fit(x[labeled], tags[labeled]).predict(x)
    return {name: round(100 * (p != tags).any(1)[data.split :].mean(), 2) for name, p in predictions.items()}


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    for title, name, measure, tables in [
        ("Ratings", "ratings", measure_ratings, ["winequality", "california"]),
        ("Tags: rows with any wrong tag, %", "tags", measure_tags, ["optdigits", "pendigits"]),
    ]:
        records = Records(options.results, name, __file__)
        for table in tables:
            for seed in SEEDS:
                records.measure(measure, options.data, table=table, seed=seed)
        print_table(title, records.frame().drop(columns="seed").groupby("table").mean(), 3)
