import numpy as np
import pandas as pd
import pytest

import lisse

INDICATORS = np.array([[0, 1], [1, 0], [1, 1]] * 20)
X = 9 * INDICATORS + np.random.default_rng(0).normal(size=(60, 2))


def fit(X, y):
    return lisse.VATClassifier(steps=5, random_state=0).fit(X, y)


def test_minus_one_stays_unlabeled_beside_a_missing_value_if_it_is_no_class():
    y = np.where(np.arange(60) < 20, INDICATORS[:, 0], -1)
    assert fit(X, y).score(X, np.r_[y[:-1], np.nan]) == 1


def test_indicator_columns_of_any_type_are_matched_by_name():
    y = pd.DataFrame(INDICATORS.astype(np.uint8), columns=["a", "b"])
    assert fit(X, y).score(X, y[["b", "a"]]) == 1


def test_a_tag_with_a_comma_is_not_split_for_lack_of_the_separator():
    y = np.array(["a, b", "c", "a, b; c"] * 20, object)
    assert fit(X, y).score(X[::3], y[::3]) == 1


def test_a_frame_with_other_integer_names_is_refused():
    model = fit(pd.DataFrame(X, columns=[5, 6]), INDICATORS[:, 0])
    with pytest.raises(ValueError, match="lacks columns"):
        model.score(pd.DataFrame(X), INDICATORS[:, 0])
