"""`VATClassifier` on defaults, on MNIST's pixels as columns, with 10 labels of each digit."""

import lisse
from benchmarks import datasets
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_time


def run(folder, seed):
    data = datasets.mnist(folder)
    y = datasets.blanked(data.y, datasets.draw_labels(data, 100, seed, balanced=True))
    model, seconds = measure_time(
        lisse.VATClassifier(random_state=seed).fit, data.X[: data.split], y[: data.split]
    )
    return {
        "error": round(100 - 100 * model.score(data.X[data.split :], data.y[data.split :]), 2),
        "seconds": round(seconds),
    }


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "mnist", __file__)
    for seed in range(5):
        records.measure(run, options.data, seed=seed)
    print_table("Test error, %", records.frame().set_index("seed"), 2)
