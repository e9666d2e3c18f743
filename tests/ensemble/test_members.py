"""Each member against an independent reference."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm
from sklearn.datasets import make_blobs
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.tree import BaseDecisionTree

import lisse
from lisse.ensemble import fitting
from lisse.ensemble.members.base import SupervisedMember
from lisse.ensemble.members.forest import ForestMember
from lisse.ensemble.members.graph import GraphMember
from lisse.ensemble.members.kernel import KernelMember
from lisse.ensemble.members.linear import LinearMember
from lisse.ensemble.predictors import MLP, OrderedProbit
from lisse.ensemble.relevance import compute_feature_scales
from lisse.ensemble.tasks import Classification, MultiLabelClassification, Regression


@pytest.mark.parametrize("task", [Regression(), Classification(3), MultiLabelClassification(3)])
def test_forest_equals_the_mean_of_its_scikit_learn_trees(rng, make_data, task, monkeypatch):
    trees, fit_tree = [], BaseDecisionTree._fit
    monkeypatch.setattr(
        BaseDecisionTree, "_fit", lambda tree, *a, **k: trees.append(tree) or fit_tree(tree, *a, **k)
    )
    x, new = rng.normal(size=(2, 600, 5)).astype(np.float32)
    group_count, class_count = task.output_shape
    # Each value occurs three times, so that microaggregation does not change it.
    y = rng.integers(class_count, size=(600, group_count)) if task.has_classes else x[:200, 0].repeat(3)
    forest = ForestMember(make_data(task, x, y)).fit_models([np.arange(81), np.arange(81, 201)])
    expected = np.reshape(
        [tree.predict(new) for tree in trees], (2, -1, 600, group_count * class_count)
    ).mean(1)
    np.testing.assert_allclose(forest.predict(task, new), expected, atol=1e-6)


@pytest.mark.parametrize("class_count", [5, 60])
def test_forest_is_as_accurate_as_one_of_classification_trees(make_data, class_count):
    x, y = make_blobs(1500, 10, centers=class_count, cluster_std=5, random_state=0)
    x, task, rows = x.astype(np.float32), Classification(class_count), np.arange(600)
    forest = ForestMember(make_data(task, x, y)).fit_models([rows])
    references = [
        kind(random_state=0).fit(x[rows], y[rows]) for kind in (RandomForestClassifier, ExtraTreesClassifier)
    ]
    expected = sum(reference.predict_proba(x[600:]) for reference in references).argmax(1) == y[600:]
    actual = forest.predict(task, x[600:])[0].argmax(1) == y[600:]
    assert actual.mean() == pytest.approx(expected.mean(), abs=0.03)
    # Pure nodes are not split.
    node_count = sum(tree.tree_.node_count for reference in references for tree in reference.estimators_)
    assert len(forest.children) < 1.2 * node_count


@pytest.mark.parametrize(("weight", "expected"), [(0.01, 40), (0.25, 150), (0.9, 200)])
def test_final_forest_has_trees_in_proportion_to_its_weight(rng, make_data, weight, expected):
    data = make_data(Classification(2), rng.normal(size=(20, 2)).astype(np.float32), np.arange(20) % 2)
    assert ForestMember(data).fit(None, weight).roots.shape == (1, expected)


@pytest.mark.parametrize(("weight", "expected"), [(1, 0.25), (9, 0.75)])
def test_forest_predicts_the_weighted_class_fractions_of_equal_rows(make_data, weight, expected):
    x, y = np.zeros((40, 1), np.float32), (np.arange(40) < 10).astype(int)
    data = make_data(Classification(2), x, y, np.where(y, weight, 1))
    actual = ForestMember(data).fit_models([np.arange(40)]).predict(data.task, x)[0, 0, 1]
    assert actual == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("class_count", [2, 4])
def test_linear_member_equals_logistic_regression(rng, make_data, class_count, is_weighted):
    x, y = rng.normal(size=(60, 3)), np.arange(60) % class_count
    data = make_data(Classification(class_count), x, y, rng.uniform(size=60) if is_weighted else None)
    scales = compute_feature_scales(x, np.eye(class_count)[y], data.split.weights)
    reference = LogisticRegression(alpha=(x * scales).var(0).sum() / 30)
    reference.fit(x * scales, y, sample_weight=data.split.weights)
    actual = LinearMember(data).fit_models([np.arange(60)]).predict(data.task, x)[0]
    np.testing.assert_allclose(actual, reference.predict_proba(x * scales), atol=1e-5)


def test_feature_scales_follow_the_correlation_ratio(rng):
    y = rng.integers(3, size=90)
    x = rng.normal(np.outer(y, [0, 0.5, 2, 0])) * [1, 1, 1, 100]
    statistics = f_classif(x, y)[0]
    ratios = 2 * statistics / (2 * statistics + 87)
    actual = compute_feature_scales(x, np.eye(3)[y], np.ones(90))
    np.testing.assert_allclose(actual**2, (ratios / ratios.mean() + 0.5) / 1.5, rtol=1e-6)


def test_kernel_member_equals_kernel_ridge_regression(rng, make_data):
    x, y = rng.normal(size=(80, 3)).astype(np.float32), np.arange(80) % 3
    data = make_data(Classification(3), x, y, rng.uniform(0.5, 2, 80))
    indicators, weights = np.eye(3)[y[:30]], data.split.weights[:30]
    scaled = x * compute_feature_scales(x[:30], indicators, weights)
    distances = cdist(scaled, scaled[:30])
    kernel, mean = (
        np.exp(-distances / np.r_[distances, distances[:30]].mean()),
        np.average(indicators, 0, weights),
    )
    reference = KernelRidge(alpha=0.05, kernel="precomputed").fit(kernel[:30], indicators - mean, weights)
    actual = KernelMember(data).predict_teacher_rows([np.arange(30)])[0]
    np.testing.assert_allclose(actual, softmax(6 * (reference.predict(kernel) + mean), 1), atol=2e-3)


def test_the_graph_moves_a_boundary_into_the_gap(rng, make_data, monkeypatch):
    # One label lies at its cluster's center, and the other at the far edge of its own.
    y = np.arange(2000) % 2
    x = rng.normal(np.outer(y, [4.5, 0, 0])).astype(np.float32)
    x[:2] = [[1.2, 0, 0], [6.5, 0, 0]]

    def compute_error():
        member = GraphMember(make_data(Classification(2), x, y))
        return (member.predict_teacher_rows([np.arange(2)])[0].argmax(1) != y).mean()

    refined_error = compute_error()
    monkeypatch.setattr("lisse.ensemble.members.graph._ROUND_COUNT", 0)
    assert refined_error < min(0.03, compute_error() / 1.5)


def test_labels_spread_along_lines_and_not_across_them(make_data):
    # Two parallel lines, with each row 15 times, and one label at opposite ends of each.
    offsets, y = np.tile(np.linspace(0, 10, 100), 30), np.tile(np.arange(200) >= 100, 15).astype(int)
    data = make_data(Classification(2), np.c_[offsets, y].astype(np.float32), y)
    split = replace(data.split, labeled_indices=np.array([0, 199]), folds=np.zeros(0, int))
    predictions = GraphMember(replace(data, split=split)).predict_folds()
    assert (predictions[0].argmax(1) == y)[(offsets < 5) == (y == 0)].all()
    np.testing.assert_allclose(predictions.sum(-1), 1, atol=1e-5)


def test_ordered_probit_integrates_a_gaussian_between_the_midpoints():
    actual = OrderedProbit(np.array([4.0, 0.0, 1.0]), slope=2, deviation=0.7).to_probabilities(
        np.array([0.6])
    )
    low, high = norm(1.2, 0.7).cdf([0.5, 2.5])
    np.testing.assert_allclose(actual, [1 - high, low, high - low])


class NearestCentroidMember(SupervisedMember):
    name = "centroid"

    @classmethod
    def supports(cls, task):
        return task.has_classes

    def fit_models(self, train_indices):
        x, y = self.data.x, self.data.split.y[:, 0]
        centroids = np.array(
            [[x[rows][y[rows] == c].mean(0) for c in np.unique(y)] for rows in train_indices]
        )
        return MLP([20 * centroids.mT], [-10 * np.square(centroids).sum(-1)[:, None]])


def test_a_registered_member_takes_part_in_the_tasks_that_it_supports(rng, monkeypatch, tmp_path):
    truth = np.arange(100) % 2
    X, y = rng.normal(3 * truth[:, None], size=(100, 2)), np.where(np.arange(100) < 20, truth, np.nan)
    baseline = lisse.VATClassifier(steps=5, random_state=0).fit(X, y)
    monkeypatch.setattr(fitting, "MEMBERS", [*fitting.MEMBERS, NearestCentroidMember])

    model = lisse.VATClassifier(steps=5, random_state=0).fit(X, y)
    assert model.trust_.weights["centroid"] > 0.01
    assert sum(model.trust_.weights.values()) == pytest.approx(1)
    assert model.score(X, truth) > 0.9
    assert not np.allclose(model.predict_proba(X), baseline.predict_proba(X))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(lisse.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert "centroid" not in lisse.VATRegressor(steps=5, random_state=0).fit(X, y).trust_.weights
