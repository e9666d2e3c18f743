import numpy as np
import pytest

from lisse.ensemble.split import Targets, TrainingSplit
from lisse.ensemble.tasks import Classification, Regression


@pytest.mark.parametrize("seed", range(10))
def test_each_fold_holds_out_its_labels_and_trains_on_every_class(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([30, 300, 150_000]))
    y = np.minimum(rng.geometric(0.5, row_count), 12) - 1
    is_labeled = rng.random(row_count) < rng.uniform(0.3, 1)
    y[is_labeled] = np.unique(y[is_labeled], return_inverse=True)[1]
    task, targets = Classification(y[is_labeled].max() + 1), Targets(y[:, None], is_labeled)
    split = TrainingSplit.draw(task, targets, np.zeros(row_count, bool), 5, rng)
    assert len(set(split.rows)) == len(split.rows)
    assert is_labeled[split.rows[split.labeled_indices]].all()
    assert not is_labeled[split.rows[split.unlabeled_indices]].any()
    for fold, indices in enumerate(split.train_indices):
        assert set(split.y[indices[:1000], 0]) == set(y[is_labeled])
        assert set(split.labeled_indices) - set(indices) == set(np.flatnonzero(split.folds == fold))


def test_split_skips_blank_rows_and_normalizes_the_weights(rng):
    rows = np.arange(50)
    targets = Targets(rng.normal(size=(50, 1)), rows < 20, rng.uniform(1, 9, 50))
    split = TrainingSplit.draw(Regression(), targets, rows >= 45, 5, rng)
    assert sorted(split.rows) == list(range(45))
    expected = targets.weights[split.rows[split.labeled_indices]]
    np.testing.assert_allclose(split.weights[split.labeled_indices], expected / expected.mean())
