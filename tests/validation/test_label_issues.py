import numpy as np
from scipy import stats

from lisse.validation.label_issues import find_label_issues, find_large_errors, find_outlier_labels


def test_label_issues_are_ranked_over_all_tags():
    y = np.arange(40)[:, None] >> np.arange(2) & 1
    label_probabilities = np.full((40, 2), 0.9)
    label_probabilities[[3, 8, 20], [0, 1, 0]] = 0.05, 0.01, 0.4
    positive = np.where(y, label_probabilities, 1 - label_probabilities)
    assert find_label_issues(np.stack([1 - positive, positive], -1), y).tolist() == [8, 3]


def test_a_class_that_is_always_improbable_has_no_label_issues():
    y = (np.arange(40) < 3).astype(int)[:, None]
    assert find_label_issues(np.tile([0.95, 0.05], (40, 1, 1)), y).tolist() == []


def test_large_errors_are_ranked():
    assert find_large_errors(np.array([0.1, 1, 0.1, 5, 0.1, 0.1, 0.5])).tolist() == [3, 1]


def test_a_long_tail_has_no_outliers_but_a_mistyped_value_is_one():
    y = stats.lognorm(1.5).ppf(np.linspace(0.005, 0.995, 100))
    assert find_outlier_labels(y).tolist() == []
    y[[2, 7]] = np.nan, 100 * y.max()
    assert find_outlier_labels(y).tolist() == [7]
