"""The ways in which people label a table. Each function returns the table and its labeled rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import datasets

MAX_ROW_COUNT = 2_000
LABELS_PER_CLASS, REGRESSION_LABEL_COUNT = 10, 100
COPY_COUNT, NOISE_FRACTION = 3, 0.01
MAX_GROUP_SIZE, VARYING_CELL_FRACTION = 8, 0.15


class Problem(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    labeled_rows: np.ndarray

    def take(self, rows, labeled_rows):
        return Problem(self.X.iloc[rows].reset_index(drop=True), self.y[rows], labeled_rows)


def draw_random(data, rng, *, is_tuning):
    """The rows are shuffled, so the first ones are a random sample."""
    rows = rng.permutation(np.arange(data.split) if is_tuning else np.arange(data.split, len(data.y)))
    count = REGRESSION_LABEL_COUNT if data.y.dtype.kind == "f" else datasets.label_count(data.y)
    problem = Problem(data.X, data.y, None).take(rows[:MAX_ROW_COUNT], np.arange(count))
    has_two_classes = len(set(problem.y[:count])) > 1
    return problem if has_two_classes else draw_random(data, rng, is_tuning=is_tuning)


def label_equally(problem, rng, seed):
    rows = [np.flatnonzero(problem.y == label)[:LABELS_PER_CLASS] for label in np.unique(problem.y)]
    return problem._replace(labeled_rows=np.concatenate(rows))


def label_sorted(problem, rng, seed):
    """Sorted by a column; or, for odd seeds, by the label, with a first class that ends among the labels."""
    count, y = len(problem.labeled_rows), problem.y
    if seed % 2 == 0:
        ranks = pd.factorize(problem.X.iloc[:, rng.integers(problem.X.shape[1])], sort=True)[0]
        rows = np.argsort(ranks, kind="stable")
    elif y.dtype.kind == "f":
        rows = np.argsort(y, kind="stable")
    else:
        rows = np.argsort(rng.permutation(y.max() + 1)[y], kind="stable")
        is_first_class = y[rows] == y[rows[0]]
        rows = rows[~is_first_class | (np.arange(len(rows)) < 0.6 * count)]
    if len(set(y[rows[:count]])) < 2:
        return label_sorted(problem, rng, seed + (rng.random() < 0.1))
    return problem.take(rows, problem.labeled_rows)


def label_duplicates(problem, rng, seed):
    """Each labeled row has copies; for odd seeds, with noise in their numbers."""
    count = len(problem.labeled_rows)
    rows = np.r_[np.repeat(problem.labeled_rows, COPY_COUNT), count : len(problem.y)]
    X, y, labeled_rows = problem.take(rows, np.arange(COPY_COUNT * count))
    if seed % 2:
        numbers = X.select_dtypes("number").loc[:, lambda frame: frame.nunique() > 2]
        noise = rng.normal(size=numbers.shape) * NOISE_FRACTION * numbers.std().to_numpy()
        X = X.assign(**(numbers + noise))
    return Problem(X, y, labeled_rows)


def label_groups(problem, rng, seed):
    """A column identifies the groups: by number, or for odd seeds by a code, under a less evident name."""
    problem, groups = _expand_to_groups(problem, rng)
    column = {"subject": [f"S-{group:04}" for group in groups]} if seed % 2 else {"patient_id": groups}
    return problem._replace(X=pd.concat([pd.DataFrame(column), problem.X], axis=1))


def _expand_to_groups(problem, rng):
    """Each row becomes a group, with some cells of each member from other rows. Whole groups are labeled."""
    sizes = rng.integers(1, MAX_GROUP_SIZE + 1, len(problem.y))
    groups = np.repeat(np.arange(len(sizes)), sizes)[:MAX_ROW_COUNT]
    X, y, labeled_rows = problem.take(groups, np.flatnonzero(groups < len(problem.labeled_rows)))
    others = problem.take(rng.integers(len(sizes), size=len(groups)), None).X
    X = X.mask(rng.random(X.shape) < VARYING_CELL_FRACTION, others)
    return Problem(X, y, labeled_rows), groups


def label_without_classes(problem, rng, seed):
    """A fifth of the classes, and at least one, have no label."""
    classes = np.unique(problem.y)
    is_missing = np.isin(problem.y, rng.permutation(classes)[: max(1, len(classes) // 5)])
    return problem._replace(labeled_rows=np.flatnonzero(~is_missing)[: len(problem.labeled_rows)])


REGIMES = {
    "random": lambda problem, rng, seed: problem,
    "equal per class": label_equally,
    "sorted": label_sorted,
    "duplicates": label_duplicates,
    "groups": label_groups,
    "groups with no ID": lambda problem, rng, seed: _expand_to_groups(problem, rng)[0],
    "missing classes": label_without_classes,
    "queries": lambda problem, rng, seed: problem,  # the caller adds them
}
