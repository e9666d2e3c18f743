"""modssc's VAT on the same tables, on defaults and tuned, and a race to its best accuracy.

It needs the `peers` extra. The errors of lisse and the baselines are the records of `benchmarks.tables`.
"""

from itertools import product

import numpy as np
import pandas as pd

import lisse
from benchmarks import datasets, tables
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_time_and_memory

TUNING_SEED, STEPS = 1000, 1000
# On the tuning rows, radii of 1.5 and 4 lost to 0.5, and a narrow probe mostly trained worse.
GRID = [
    {"eps": eps, "xi": 3.0, "learning_rate": rate}
    for eps, rate in product([0.1, 0.25, 0.5, 1.0], [5e-4, 3e-3])
]
RACE_TABLES, RACE_SEED = ["optdigits", "pendigits", "drybean", "spambase"], 0
PEER_STEPS, OUR_STEPS = [250, 500, 1000, 2000, 4000], [10, 30, 100, None]


def tune(folder, table):
    """Each table gets its own settings, from one label draw, scored on the tuning rows."""
    data, y = tables.problem(folder, table, "random", TUNING_SEED)
    peer = tables.standardised(folder, table, "random")
    wrong = [(peer.modssc(y, 0, STEPS, **s) != data.y)[: data.split].mean() for s in GRID]
    return {"settings": GRID[np.argmin(wrong)]}


def run(folder, settings, table, seed):
    data, y = tables.problem(folder, table, "random", seed)
    peer = tables.standardised(folder, table, "random")
    return {
        "modssc": tables.error(data, peer.modssc(y, seed)),
        "modssc, tuned": tables.error(data, peer.modssc(y, seed, STEPS, **settings)),
    }


def race(folder, settings, table):
    """Each budget is a fresh run, timed up to all predictions. The peer's columns are scaled beforehand."""
    data, y = tables.problem(folder, table, "random", RACE_SEED)
    peer = tables.standardised(folder, table, "random")

    def theirs(steps):
        return peer.modssc(y, RACE_SEED, steps, **settings)

    def ours(steps):
        return lisse.VATClassifier(steps=steps, random_state=RACE_SEED).fit(data.X, y).transduction_

    def lap(label, steps):
        predicted, seconds, peak = measure_time_and_memory(label, steps)
        error = tables.error(data, predicted)
        return {"steps": steps, "seconds": round(seconds, 2), "peak GB": peak, "error": error}

    theirs(1), ours(1)  # imports and first calls
    return {"modssc": [lap(theirs, s) for s in PEER_STEPS], "lisse": [lap(ours, s) for s in OUR_STEPS]}


def race_outcome(row):
    best = min(row["modssc"], key=lambda run: run["error"])
    seconds = next((run["seconds"] for run in row["lisse"] if run["error"] <= best["error"]), np.inf)
    return {
        "table": row["table"],
        "modssc's least error": best["error"],
        "its seconds": best["seconds"],
        "lisse's seconds": seconds,
        "times sooner": best["seconds"] / seconds,
        "peak GB": " / ".join(str(max(run["peak GB"] for run in row[side])) for side in ("modssc", "lisse")),
    }


def tuned(results, folder, table):
    return Records(results, "modssc_tuning", __file__).measure(tune, folder, table=table)["settings"]


def show_race(results, folder):
    races = Records(results, "modssc_race", __file__)
    for name in RACE_TABLES:
        races.measure(race, folder, tuned(results, folder, name), table=name)
    print_table("The race", pd.DataFrame(map(race_outcome, races.rows())).set_index("table"), 2)


def show_errors(results, folder):
    runs, table_records = Records(results, "modssc_tables", __file__), tables.open_records(results)
    for name, seed in product(datasets.TABLES, tables.SEEDS):
        runs.measure(run, folder, tuned(results, folder, name), table=name, seed=seed)
        for method in ("baselines", "lisse"):
            table_records.measure(tables.run, folder, table=name, labels="random", seed=seed, method=method)
    errors = tables.mean_errors(table_records.frame(), "random")[["lisse", "best"]]
    errors = errors.join(runs.frame().groupby("table")[["modssc", "modssc, tuned"]].mean())
    print_table("Error, %", errors)
    print_table("Against the best baseline of each table", tables.against_best(errors), 3)


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--race", action="store_true", help="time the race instead; keep the machine idle")
    options = parser.parse_args()
    (show_race if options.race else show_errors)(options.results, options.data)
