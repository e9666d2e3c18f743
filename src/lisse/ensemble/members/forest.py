"""The forest member: half random forest, half extra trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from lisse.arrays import Array
from lisse.ensemble.members.base import SupervisedMember, Teacher
from lisse.ensemble.predictors import Forest

_TREE_COUNT, _MIN_TREE_COUNT = 200, 40  # over all models
_FULL_SIZE_WEIGHT = 1 / 3
_MAX_ROWS_PER_TREE, _MAX_TARGET_COUNT = 5_000, 16


class ForestMember(SupervisedMember):
    name = "forest"

    def fit_models(self, train_indices: Sequence[Array]) -> Forest:
        return self._grow_trees(train_indices, _TREE_COUNT)

    def fit(self, teacher: Teacher, weight: float) -> Forest:
        # Trees dominate the time of a prediction, and their variance enters it only by the weight's square.
        tree_count = int(np.clip(_TREE_COUNT * weight / _FULL_SIZE_WEIGHT, _MIN_TREE_COUNT, _TREE_COUNT))
        return self._grow_trees([self.data.split.labeled_indices], tree_count)

    def _grow_trees(self, train_indices: Sequence[Array], tree_count: int) -> Forest:
        data, split = self.data, self.data.split
        random_state = np.random.RandomState(data.draw_seed())  # seeding one takes as long as a small tree
        trees, tables, roots, node_count = [], list[Array](), [], 0
        for rows in train_indices:
            table_indices, table = data.task.tabulate(split.y[rows])
            targets = self._compress(table)[table_indices] if data.task.has_classes else split.y[rows]
            table_indices = table_indices + sum(map(len, tables))
            tables.append(table)
            probabilities = split.weights[rows] / split.weights[rows].sum() if split.is_weighted else None
            for tree_index in range(tree_count // len(train_indices)):
                # A random forest's trees ignore noise features; extra trees are smoother.
                splitter = "best" if tree_index % 2 else "random"
                is_bootstrap = splitter == "best" or probabilities is not None
                drawn = data.rng.choice(
                    len(rows), min(len(rows), _MAX_ROWS_PER_TREE), is_bootstrap, probabilities
                )
                x = data.x[rows[drawn]]
                tree = self._fit_tree(x, targets[drawn], splitter, random_state)
                trees.append(_get_node_arrays(tree, tree.apply(x), table_indices[drawn], node_count))
                roots.append(node_count)
                node_count += tree.node_count
        features, thresholds, children, leaf_indices = map(np.concatenate, zip(*trees, strict=True))
        root_matrix = np.reshape(roots, (len(train_indices), -1))
        return Forest(root_matrix, features, thresholds, children, leaf_indices, np.concatenate(tables))

    def _compress(self, indicators: Array) -> Array:
        """A random projection. It has integer entries, so a pure node has a variance of exactly 0."""
        if indicators.shape[1] <= _MAX_TARGET_COUNT:
            return indicators
        return np.asarray(
            indicators @ self.data.rng.integers(-3, 4, (indicators.shape[1], _MAX_TARGET_COUNT))
        )

    def _fit_tree(self, x: Array, targets: Array, splitter: str, random_state: np.random.RandomState) -> Any:
        """The variance of class indicators is the Gini impurity, and a regression tree validates less."""
        count = x.shape[1]
        max_features = "sqrt" if self.data.task.has_classes else min(count, max(4, min(count // 2, 32)))
        model = DecisionTreeRegressor(splitter=splitter, max_features=max_features, random_state=random_state)
        with config_context(skip_parameter_validation=True):
            return model.fit(x, targets, check_input=False).tree_


def _get_node_arrays(tree: Any, leaves: Array, table_indices: Array, first_node: int) -> tuple[Array, ...]:
    is_leaf = tree.children_left < 0
    leaf_indices = np.zeros(tree.node_count, np.int32)
    # Only equal rows share a leaf with other labels. They come shuffled, so the trees vote in proportion.
    leaf_indices[leaves] = table_indices
    children = np.stack([tree.children_left, tree.children_right], 1)
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    features = np.where(is_leaf, 0, tree.feature).astype(np.int32)
    return features, tree.threshold.astype(np.float32), (children + first_node).astype(np.int32), leaf_indices
