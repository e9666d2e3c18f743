import numpy as np
import pytest
from sklearn.datasets import make_blobs

from lisse.errors import InputError
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.selecting import select_rows

X, TRUTH = make_blobs([500, 300, 100, 50, 50], centers=12 * np.eye(5), random_state=0)


def test_the_first_rows_find_every_class():
    rows = select_rows(X, count=20, random_state=0)
    assert len(set(rows)) == 20
    assert set(TRUTH[rows]) == set(range(5))


@pytest.mark.parametrize("labels", [TRUTH, TRUTH * 0, X[:, 0]], ids=["classes", "one class", "values"])
def test_later_rows_are_unlabeled_and_reach_unseen_classes(labels):
    is_labeled = (np.arange(1000) < 100) & (TRUTH < 3)
    rows = select_rows(X, np.where(is_labeled, labels, np.nan), 10, steps=20, random_state=0)
    assert not is_labeled[rows].any()
    assert {3, 4} <= set(TRUTH[rows])


def test_no_more_rows_than_are_distinct():
    assert sorted(select_rows(np.arange(30)[:, None] % 3, count=10) % 3) == [0, 1, 2]


@pytest.mark.parametrize("count", [-1, 2.5, 10**6])
def test_an_invalid_count_is_named(count):
    with pytest.raises(InputError, match="count must be a whole number"):
        select_rows(X, count=count)


def test_a_cluster_that_needed_few_queries_is_not_novel():
    rng, clusters = np.random.default_rng(0), np.arange(1500) % 3
    X = rng.normal(np.array([[0, 0, 0], [1.5, 0, 0], [-9, 9, 0]])[clusters])
    y = np.full(1500, -1)
    for _ in range(5):
        rows = select_rows(X, y, random_state=0)
        y[rows] = clusters[rows]
    assert (y == 2).sum() < 12
    model = VATClassifier(steps=60, random_state=0).fit(X, y)
    assert len(model.trust_.novel_rows) < 15
    assert model.label_distributions_[clusters == 2, 2].mean() > 0.8


def test_a_class_that_surrounds_the_other_is_found_in_the_second_round():
    rng, classes, y = np.random.default_rng(0), np.arange(2000) % 2, np.full(2000, -1)
    X = rng.normal(size=(2000, 20)) * (1 + classes[:, None])
    for _ in range(2):
        rows = select_rows(X, y, random_state=0)
        y[rows] = classes[rows]
    assert (y == 1).sum() >= 5


def test_class_names_without_text_change_nothing():
    actual = select_rows(X, count=5, classes=["a", "b"], random_state=0)
    assert actual.tolist() == select_rows(X, count=5, random_state=0).tolist()
