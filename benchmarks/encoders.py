"""`VATClassifier` on defaults, on texts and images, against baselines on the very same vectors."""

import os
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

import lisse
from benchmarks import datasets
from benchmarks.tables import error
from experiments.images import load_cifar10
from experiments.records import Records, create_parser, print_table
from lisse.preprocessing.embedding import Embedder

SETS = ["agnews_test", "sst2", "sms", "waimai_zh", "cifar10"]
SEEDS, TUNING_SEEDS = range(5), range(1000, 1003)
LABELS = {"40 balanced": (40, True), "40 random": (40, False)}
FREEDOMS = (1, 10, 100, 1000)  # scikit-learn's C, for vectors of length 1
BASELINES = {
    "logistic": lambda c: LogisticRegression(alpha=1 / c, max_iter=300),
    "self-training": lambda c: SelfTrainingClassifier(LogisticRegression(alpha=1 / c, max_iter=300)),
}


@cache
def texts(name, folder):
    """Reads `folder/text/NAME.csv.gz`, with the columns `text` and `label`."""
    frame = pd.read_csv(Path(folder, "text", f"{name}.csv.gz"), keep_default_na=False).drop_duplicates("text")
    return shuffled(frame[["text"]], pd.factorize(frame["label"], sort=True)[0])


@cache
def images(folder, scratch):
    """CIFAR-10's 10,000 test images, as PNG files."""
    data = load_cifar10(folder)
    paths = [str(Path(scratch, f"{number}.png")) for number in range(len(data.test_y))]
    for path, image in zip(paths, (data.test_x * 255).round().byte().permute(0, 2, 3, 1), strict=True):
        Image.fromarray(image.numpy()).save(path)
    return shuffled(pd.DataFrame({"path": paths}), data.test_y.numpy())


def shuffled(X, y):
    order = np.random.default_rng(0).permutation(len(y))
    return datasets.Table(X.iloc[order].reset_index(drop=True), y[order], int(datasets.TUNING_SHARE * len(y)))


def drawn(data, labels, seed):
    count, balanced = LABELS[labels]
    return datasets.blanked(data.y, datasets.draw_labels(data, count, seed, balanced=balanced))


def baseline(method, freedom, x, y):
    rows = y >= 0 if method == "logistic" else slice(None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return BASELINES[method](freedom).fit(x[rows], y[rows]).predict(x)


def baselines(data, labels):
    """Each gets its best C, and centred vectors or plain ones, by the true labels of the tuning rows."""
    [column] = (
        Embedder("auto", None, verbose=True)
        .embed_for_training(datasets.parse_features(data.X))
        .columns.values()
    )
    plain = np.stack(column.embeddings).astype("f")
    centred = plain - plain.mean(0)
    forms = {"plain": plain, "centred": centred / np.linalg.norm(centred, axis=1, keepdims=True)}
    tuning = datasets.Table(None, data.y[: data.split], 0)
    scoring, results = labels.split()[1], {}
    for method in BASELINES:

        def tuning_error(choice, method=method):
            draws = (drawn(data, labels, seed)[: data.split] for seed in TUNING_SEEDS)
            x = forms[choice[0]][: data.split]
            return sum(error(tuning, baseline(method, choice[1], x, y), scoring) for y in draws)

        form, freedom = min(((form, c) for form in forms for c in FREEDOMS), key=tuning_error)
        predictions = (baseline(method, freedom, forms[form], drawn(data, labels, seed)) for seed in SEEDS)
        results[method] = {
            "form": form,
            "C": freedom,
            "errors": [error(data, p, scoring) for p in predictions],
        }
    return results


def run(load, data_set, labels, method, seed=None):
    data = load(data_set)
    if method == "baselines":
        return baselines(data, labels)
    prior = "balanced" if LABELS[labels][1] else None  # the error is balanced too
    model = lisse.VATClassifier(random_state=seed, class_prior=prior).fit(data.X, drawn(data, labels, seed))
    return {
        "error": error(data, model.transduction_, labels.split()[1]),
        "encoder": next(iter(model.encoders_.values())),
    }


def show_results(rows):
    table = {}
    for row in rows:
        if row["method"] == "baselines":
            key = row["data_set"], row["labels"]
            own = [r for r in rows if (r["data_set"], r["labels"]) == key and r["method"] == "lisse"]
            table[", ".join(key)] = {
                "lisse": np.mean([r["error"] for r in own]),
                "each draw": " ".join(f"{r['error']:.1f}" for r in own),
                **{method: np.mean(row[method]["errors"]) for method in BASELINES},
            }
    print_table(
        "Error, %; with balanced labels, the mean over the classes", pd.DataFrame(table).T.infer_objects()
    )


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--data", help="a folder with text/NAME.csv.gz, whose columns are text and label")
    parser.add_argument("--images", help="a folder with cifar-10-batches-bin/; by default, download it")
    parser.add_argument("--sets", nargs="*", default=SETS, choices=SETS)
    parser.add_argument("--labels", nargs="*", default=LABELS, choices=LABELS)
    options = parser.parse_args()
    records = Records(options.results, "encoders", __file__)
    # The user's cache may hold vectors from other code, other libraries or another device.
    os.environ["LISSE_CACHE"] = str(records.cache_directory)
    with tempfile.TemporaryDirectory() as scratch:

        def load(name):
            if name != "cifar10" and not options.data:
                parser.error("the texts are not downloaded; give --data")
            return images(options.images, scratch) if name == "cifar10" else texts(name, options.data)

        for name in options.sets:
            for labels in options.labels:
                for seed in SEEDS:
                    records.measure(run, load, data_set=name, labels=labels, method="lisse", seed=seed)
                records.measure(run, load, data_set=name, labels=labels, method="baselines")
    show_results(records.rows())
