import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from lisse.ensemble.members.forest import _get_node_arrays
from lisse.ensemble.predictors import Forest
from lisse.ensemble.tasks import Regression


@pytest.mark.parametrize("row_count", [3, 130, 1100])  # only the first descends node by node
@pytest.mark.parametrize("label_count", [1, 2, 300])
def test_forest_equals_the_mean_of_its_trees(row_count, label_count):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(label_count, 1)).astype(np.float32)
    x, arrays, roots, expected = rng.integers(0, 200, (row_count, 4)).astype(np.float32) / 2, [], [0], []
    for size in (60, 1, 30, 5, 70, 2):
        train_x = np.stack([rng.permutation(100)[:size] for _ in range(4)], 1).astype(np.float32)
        labels = rng.integers(label_count, size=size)
        tree = DecisionTreeRegressor(random_state=0).fit(train_x, table[labels, 0])
        arrays.append(_get_node_arrays(tree.tree_, tree.apply(train_x), labels, roots[-1]))
        roots.append(roots[-1] + tree.tree_.node_count)
        expected.append(tree.predict(x))
    forest = Forest(np.reshape(roots[:-1], (2, 3)), *map(np.concatenate, zip(*arrays, strict=True)), table)
    actual = forest.predict(Regression(), x)
    np.testing.assert_allclose(actual[..., 0], np.reshape(expected, (2, 3, -1)).mean(1), atol=1e-12)
