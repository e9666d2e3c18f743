import numpy as np
import pytest
import torch

from lisse.ensemble.duplicates import merge_near_duplicates
from lisse.ensemble.split import Targets, TrainingSplit
from lisse.ensemble.tasks import Classification

TASK = Classification(2)


def merge(x, y, is_labeled, rng, **fields):
    """The split, and the fold and the group of each labeled row in the order of `x`."""
    split = TrainingSplit.draw(
        TASK, Targets(y[:, None], is_labeled, **fields), np.zeros(len(x), bool), 5, rng
    )
    split = merge_near_duplicates(TASK, split, torch.from_numpy(x[split.rows]))
    order = np.argsort(split.rows[: len(split.folds)])
    return split, split.folds[order], split.groups[order]


@pytest.mark.parametrize("feature_count", [3, 40])
@pytest.mark.parametrize(("noise", "unlabeled_count"), [(0, 1000), (0.02, 1000), (0, 0)])
def test_copies_share_a_fold_and_count_once(rng, feature_count, noise, unlabeled_count):
    sources = np.r_[np.repeat(np.arange(50), 4), 50 : 50 + unlabeled_count]
    x = rng.normal(size=(1050, feature_count))[sources] + noise * rng.normal(
        size=(len(sources), feature_count)
    )
    split, folds, groups = merge(x, sources % 2, sources < 50, rng)
    assert not np.ptp(folds.reshape(50, 4), axis=1).any()
    assert 48 <= len(set(groups)) <= 50
    assert split.validation_weights.sum() == pytest.approx(len(set(groups)))


@pytest.mark.parametrize("value_count", [2, 6, 1000])
def test_rows_that_repeat_by_chance_are_independent(rng, value_count):
    x = rng.integers(value_count, size=(2000, 3)).astype(float)
    assert len(set(merge(x, np.arange(2000) % 2, np.arange(2000) < 100, rng)[2])) == 100


def test_a_labeled_region_is_not_one_group(rng):
    x = rng.normal(size=(1000, 2))
    groups = merge(x, np.arange(1000) % 2, x[:, 0] < -1.3, rng)[2]
    assert np.bincount(groups).max() <= 0.15 * len(groups)


def test_stated_groups_share_a_fold_but_audit_rows_do_not(rng):
    rows = np.arange(400)
    is_audit = (rows >= 380) & (rows < 390)
    split, folds, groups = merge(
        rng.normal(size=(400, 9)), rows % 2, (rows < 95) | is_audit, rng, groups=rows // 10, is_audit=is_audit
    )
    assert not np.ptp(folds[:90].reshape(9, 10), axis=1).any()
    assert len(set(groups)) == 10 + 10
    assert split.seen_fraction == pytest.approx(5 / 295)
    for fold, indices in enumerate(split.train_indices):
        assert not set(split.groups[indices]) & set(groups[folds == fold])
