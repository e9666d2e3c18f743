"""`VATRegressor` on defaults against ridge and a random forest, on california with 100 labels."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error

import lisse
from benchmarks import datasets
from benchmarks.baselines import Standardised
from experiments.records import Records, create_parser, print_table


def run(folder, seed):
    data = datasets.table("california", folder)
    labeled = np.random.default_rng(seed).permutation(data.split)[:100]
    x, truth = Standardised(data.X).x, data.y[data.split :]
    model = lisse.VATRegressor(random_state=seed).fit(data.X, datasets.blanked(data.y, labeled, np.nan))
    predictions = {"lisse": model.transduction_}
    peers = {"ridge": RidgeCV(np.logspace(-2, 3, 21)), "forest": RandomForestRegressor(200, random_state=0)}
    for name, peer in peers.items():
        predictions[name] = peer.fit(x[labeled], data.y[labeled]).predict(x)
    low, high = model.intervals_[data.split :].T
    errors = {name: round(root_mean_squared_error(truth, p[data.split :])) for name, p in predictions.items()}
    return errors | {"covered, %": round(100 * ((low <= truth) & (truth <= high)).mean(), 1)}


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "regression", __file__)
    for seed in range(5):
        records.measure(run, options.data, seed=seed)
    frame = records.frame().set_index("seed").astype(float)
    frame.loc["mean"] = frame.mean()
    print_table("Root mean squared error", frame, 0)
