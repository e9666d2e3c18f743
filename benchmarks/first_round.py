"""The error on MNIST and CIFAR-10 after one round of 20 selected labels."""

import tempfile
from functools import cache

from benchmarks import datasets
from benchmarks.active_learning import ROUND_SIZE, SEEDS, measure_lisse
from benchmarks.encoders import images
from experiments.records import Records, create_parser, print_table

SETS = ["mnist", "cifar10"]


def run(load, data_set, seed):
    return {"error": measure_lisse(load(data_set), seed, [ROUND_SIZE])[ROUND_SIZE]}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--sets", nargs="*", default=SETS, choices=SETS)
    options = parser.parse_args()
    records = Records(options.results, "first_round", __file__)
    with tempfile.TemporaryDirectory() as image_directory:

        @cache
        def load(name):
            return datasets.mnist(options.data) if name == "mnist" else images(options.data, image_directory)

        for name in options.sets:
            for seed in SEEDS:
                records.measure(run, load, data_set=name, seed=seed)
    print_table("Error, %", records.frame().pivot_table("error", "data_set", "seed"), 2)
