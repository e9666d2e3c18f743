"""`lisse label`, `lisse predict` and `fit` beside those of 0.3.0, on the tables of `benchmarks.cost`.

Each measurement is a new process. The versions alternate, and each predicts with the model that it trained.
A refit is a warm start after 20 more labels. It needs Linux and a git clone.
"""

import compileall
import tempfile
from itertools import islice
from pathlib import Path

import pandas as pd

from benchmarks.cost import ENTRY_POINTS, compute_error, write_table
from experiments.processes import RUN_CLI, SOURCE_DIRECTORY, measure_process
from experiments.records import Records, create_parser, print_table
from experiments.release import RELEASE_0_3_0, export_source

CLI_BY_VERSION = {"0.3.0": "from lisse.cli.main import app; app()", "current": RUN_CLI}
TEN_ROW_ROUND_COUNT = 5
# The first, tiny fit does the imports.
FIT_SCRIPT = """
import sys, time, pandas, lisse
X = pandas.read_csv("table.csv")
y = X.pop("label").fillna(-1).astype(int)
lisse.VATClassifier(steps=1, random_state=0).fit(X[:200], y[:200])
model = lisse.VATClassifier(random_state=0)
if sys.argv[2] == "refit":
    model.set_params(warm_start=True).fit(X, y.where(y.index < y[y >= 0].size - 20, -1))
start = time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - start)
pandas.DataFrame({"label_predicted": model.transduction_}).to_csv(sys.argv[1])
"""
STEPS_BY_INTERFACE = {"commands": ["label", "predict", "predict ten rows"], "fit": ["fit", "refit"]}


def measure_step(step, version, source_directory, directory):
    model, output_path = f"{version}.lisse", directory / "out.csv"
    output_path.unlink(missing_ok=True)
    cli, output_options = CLI_BY_VERSION[version], ["--json", "-o", output_path]
    command = {
        "label": [cli, "label", "table.csv", "--seed", "0", "--save-model", model, *output_options],
        "predict": [cli, "predict", model, "features.csv", *output_options],
        "predict ten rows": [cli, "predict", model, "ten.csv", *output_options],
        "fit": [FIT_SCRIPT, output_path, step],
        "refit": [FIT_SCRIPT, output_path, step],
    }[step]
    output, figures = measure_process(*command, directory=directory, source_directory=source_directory)
    if step in STEPS_BY_INTERFACE["fit"]:
        figures["seconds"] = round(float(output.partition("\n")[0]), 2)
    return figures if step == "predict ten rows" else figures | {"error, %": compute_error(directory)}


def write_prediction_tables(directory):
    """The table without its last column, the labels, and its first ten rows."""
    with (directory / "table.csv").open() as table, (directory / "features.csv").open("w") as features:
        features.writelines(line.rpartition(",")[0] + "\n" for line in table)
    with (directory / "features.csv").open() as features:
        (directory / "ten.csv").write_text("".join(islice(features, 11)))


def compare_versions(rows, interface, round_count):
    with tempfile.TemporaryDirectory() as name:
        write_table(directory := Path(name), rows)
        write_prediction_tables(directory)
        sources = {"0.3.0": export_source(RELEASE_0_3_0, directory), "current": SOURCE_DIRECTORY}
        for source_directory in sources.values():
            compileall.compile_dir(source_directory, quiet=1)  # as an installation does
        runs = [
            {"step": step, "version": version} | measure_step(step, version, sources[version], directory)
            for step in STEPS_BY_INTERFACE[interface]
            for round_index in range(TEN_ROW_ROUND_COUNT if step == "predict ten rows" else round_count)
            for version in sorted(sources, reverse=round_index % 2)
            if (step, version) != ("refit", "0.3.0")
        ]
    return {"runs": runs}


def summarize_runs(records):
    runs = pd.json_normalize(records, "runs", "rows")
    old_fits = runs[(runs["step"] == "fit") & (runs["version"] == "0.3.0")]  # it has no warm start
    runs = pd.concat([runs, old_fits.assign(step="refit")])
    medians = runs.groupby(["rows", "step", "version"]).median().unstack("version")
    speedups = medians["seconds", "0.3.0"] / medians["seconds", "current"]
    medians.columns = [f"{figure}, {version}" for figure, version in medians.columns]
    return medians.assign(speedup=speedups).reset_index("step")


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--interfaces", nargs="+", choices=STEPS_BY_INTERFACE, default=STEPS_BY_INTERFACE)
    parser.add_argument("--rounds", type=int, default=1, help="repetitions, of which the median is shown")
    options = parser.parse_args()
    records = Records(options.results, "release_speed", __file__, entry_points=ENTRY_POINTS)
    for row_count in options.rows:
        for interface in options.interfaces:
            records.measure(compare_versions, rows=row_count, interface=interface, round_count=options.rounds)
    print_table("Beside 0.3.0", summarize_runs(records.rows(round_count=options.rounds)), 2)
