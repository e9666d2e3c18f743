"""The public data sets, from a folder or else from OpenML, split the same way for every benchmark."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import fetch_openml

from experiments import images
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.feature_table import infer_table
from lisse.preprocessing.sources import FrameSource

OPENML_IDS = {
    "pendigits": 32,
    "optdigits": 28,
    "usps": 41082,
    "letter": 6,
    "dna": 40670,
    "drybean": 43466,
    "phoneme": 1489,
    "spambase": 44,
    "adult": 1590,
    "bank": 1461,
    "mushroom": 24,
    "winequality": 40498,
    "mammography": 310,
    "california": 43939,
}
TABLES = [name for name in OPENML_IDS if name != "california"]
#: No setting was chosen on any of their rows.
HELD_OUT_IDS = {
    "satimage": 182,
    "segment": 36,
    "texture": 40499,
    "magic": 1120,
    "chess": 3,
    "twonorm": 1496,
    "vehicle": 54,
}
HELD_OUT_TABLES = list(HELD_OUT_IDS)
TUNING_SHARE = 0.7


class Table(NamedTuple):
    """Labels are drawn from the rows before `split`, which also served for tuning. The rest are scored."""

    X: pd.DataFrame
    y: np.ndarray
    split: int


@cache
def table(name, folder, least_per_class=0):
    """Reads `folder/tables/NAME.csv.gz`, whose target is `label`."""
    if folder:
        frame = pd.read_csv(Path(folder, "tables", f"{name}.csv.gz"))
    else:
        X, y = fetch_openml(data_id=(OPENML_IDS | HELD_OUT_IDS)[name], return_X_y=True, as_frame=True)
        frame = X.assign(label=y)
    frame = frame.drop_duplicates()
    if name == "bank":  # the call's duration gives the answer away
        frame = frame.drop(columns="duration" if folder else "V12")
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))].reset_index(drop=True)
    is_tuning = frame.index < int(TUNING_SHARE * len(frame))
    kept = (frame.groupby("label")["label"].transform("size") >= least_per_class).to_numpy()
    X = frame[kept].reset_index(drop=True)
    y = X.pop("label")
    return Table(
        X, y.to_numpy() if name == "california" else pd.factorize(y, sort=True)[0], int(is_tuning[kept].sum())
    )


def limit_rows(data, row_count):
    """At most `row_count` rows, of which the same fraction is scored."""
    split = min(data.split, int(TUNING_SHARE * row_count))
    rows = np.r_[:split, data.split : len(data.y)][:row_count]
    return Table(data.X.iloc[rows].reset_index(drop=True), data.y[rows], split)


@cache
def mnist(folder):
    """60,000 training images as rows of pixels from 0 to 255, then 10,000 test images."""
    data = images.load_mnist(folder).flat()
    pixels = torch.cat([data.x, data.test_x]).mul_(255).round_().byte()
    return Table(pd.DataFrame(pixels.numpy()), torch.cat([data.y, data.test_y]).numpy(), len(data.y))


def parse_features(X):
    """The columns of `X` as the estimators parse them."""
    source = FrameSource(X)
    indices, is_labeled = range(X.shape[1]), np.zeros(len(X), bool)
    return infer_table(
        source, indices, is_labeled, Conventions(), kinds={}, dropped={}, has_names=source.has_names
    )


def label_count(y):
    return max(50, 10 * (int(y.max()) + 1))


def draw_labels(data, count, seed, *, balanced):
    """Row numbers: equally many of each class, or at random with at least one of each."""
    order = np.random.default_rng(seed).permutation(data.split)
    by_class = [order[data.y[order] == c] for c in range(data.y.max() + 1)]
    if balanced:
        return np.concatenate([rows[: count // len(by_class)] for rows in by_class])
    firsts = np.concatenate([rows[:1] for rows in by_class])
    return np.concatenate([firsts, order[~np.isin(order, firsts)]])[:count]


def blanked(y, labeled, mark=-1):
    return np.where(np.isin(np.arange(len(y)), labeled), y, mark)
