import numpy as np
import pandas as pd
import polars as pl
import pytest

from lisse.errors import InputError
from lisse.preprocessing.conventions import AmbiguousColumnError, Conventions
from lisse.preprocessing.embedding import Embedder
from lisse.preprocessing.prediction_reader import PredictionReader, match_columns
from lisse.preprocessing.preprocessor import Preprocessor
from lisse.preprocessing.scaling import RobustArcsinhScaler
from lisse.preprocessing.sources import FrameSource


@pytest.fixture
def transform(infer):
    """The features of `new_values` for a preprocessor that was fitted on `values`."""

    def transform(values, new_values=None):
        table = infer({"x": values}, decimal_mark=".")
        table = table.drop({"other": None})
        preprocessor = Preprocessor.fit(table, np.arange(table.row_count), linear_range=1)
        if new_values is not None:
            cells = FrameSource(pd.DataFrame({"x": new_values})).read_column(0)
            reader = PredictionReader(
                preprocessor, Embedder(None, None, False), [lambda _: cells], Conventions()
            )
            table = reader.read(lambda _: cells)
            reader.check_kinds()
        return preprocessor.transform(table, np.arange(table.row_count))

    return transform


@pytest.mark.parametrize("seed", range(5))
def test_an_affine_map_of_a_column_changes_nothing(transform, seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=300)
    mapped = (values + rng.normal(0, 1e4)) * 10.0 ** rng.integers(-30, 30)
    np.testing.assert_allclose(transform(mapped), transform(values), atol=1e-8)


@pytest.mark.parametrize("row_count", [100, 5000])
def test_one_huge_number_does_not_flatten_the_others(transform, row_count):
    assert np.ptp(transform([*np.linspace(0, 1, row_count), 1e12])[:-1]) > 1.9


def test_the_largest_float_as_a_missing_marker_scales_to_a_finite_value():
    values = np.r_[np.arange(30.0), [np.finfo(np.float64).min] * 5]
    assert np.isfinite(RobustArcsinhScaler.fit([values], linear_range=3).transform(values[:, None])).all()


@pytest.mark.parametrize("dtype", [bool, float])
def test_a_column_that_is_seldom_set_is_kept(transform, dtype):
    assert np.ptp(transform((np.arange(5000) == 7).astype(dtype)), axis=0).min() > 0.5


def test_a_missing_value_is_the_median_and_an_indicator(transform):
    features = transform([1, 2, 9, np.nan])
    assert features[3, 0] == features[1, 0]
    assert (features[:, 1] > 0).tolist() == [False, False, False, True]


def test_an_unseen_category_sets_no_indicator(transform):
    assert not transform(pd.Categorical([2, 3, 2, 3]), ["unseen", None]).any()


def test_a_categorical_keeps_categories_that_differ_in_case(transform):
    assert transform(pd.Categorical(["a", "A"] * 2)).shape == (4, 2)


DAYS = pd.to_datetime(["2024-01-31", "2024-03-01", "2024-02-15", "2025-01-01"])
CODES = pd.Categorical([2, 3, 2, 3])


@pytest.mark.parametrize(
    ("values", "new_values"),
    [
        (CODES, [2, 3, 2, 3]),
        (CODES, [2.0, 3.0] * 2),
        (CODES, ["2", "3.0"] * 2),
        (CODES, pd.Categorical([2, 3] * 2, [3, 7, 2])),
        (["x", "y", "x", "y"], ["X", "y", "x ", "Y"]),
        (["['a', 'b']", "['c']"] * 2, [["a", "b"], ["c"]] * 2),
        (["007", "012"] * 2, [7, 12] * 2),
        (["TRUE", "FALSE"] * 2, [True, False] * 2),
        (["None", "mild", ""] * 2, [None, "mild", None] * 2),
        ([None, "mild"] * 2, ["None", "mild"] * 2),
        (["None", "mild"] * 2, [None, "mild"] * 2),
        ([1.5, np.nan, 3, 4], ["1.5", "?", "3", "4"]),
        ([1.5, np.nan, 3, 4], ["1,5", "", "3", "4"]),
        ([1.5, np.nan, 3, 4], pd.array([1.5, None, 3, 4], "Float64")),
        ([6600.0, 850, 30], ["6.6k", "850", "30"]),
        ([37.0, 41, 12], ["37%", "41%", "12%"]),
        (["37%", "41%", "12%"], [37, 41, 12]),
        (["37%", "41%", "12%"], [0.37, 0.41, 0.12]),
        (["1:00:30", "0:59:30", "0:45:00"], ["1:00:30", "59:30", "45:00"]),
        (pd.to_timedelta([1, 30, 50], "h"), ["1:00:00", "30:00:00", "2 days 02:00:00"]),
        (pd.to_timedelta([1, 30, 50], "h"), pd.to_timedelta([1, 30, 50], "h").as_unit("ms")),
        (DAYS, DAYS.strftime("%d/%m/%Y")),
        (DAYS, DAYS.date),
        (DAYS, DAYS.as_unit("s").tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (DAYS.strftime("%m/%d/%Y"), DAYS),
    ],
)
def test_other_spellings_of_the_training_values_give_the_same_features(transform, values, new_values):
    np.testing.assert_allclose(transform(values, new_values), transform(values), atol=1e-12)


def test_ambiguous_dates_follow_the_training_order_if_that_was_shown(transform):
    np.testing.assert_array_equal(transform(DAYS.strftime("%m/%d/%Y"), ["03/01/2024"]), transform(DAYS)[1:2])
    with pytest.raises(AmbiguousColumnError):
        transform(DAYS.strftime("%Y-%m-%d"), ["03/01/2024"])


def test_words_instead_of_numbers_are_refused(transform):
    with pytest.raises(InputError, match=r"'x' held numbers in training.*'a'"):
        transform([1.5, 2, 3], ["a", "b", "c"])


def test_a_code_matches_after_pandas_has_dropped_its_trailing_zero(transform):
    codes = ["1.10", "2.50", "other"] * 2
    np.testing.assert_array_equal(transform(codes, [1.1, 2.5]), transform(codes)[:2])


def test_long_polars_integers_beside_a_null_are_not_rounded():
    assert FrameSource(pl.DataFrame({"x": [10**17 + 7, None]})).read_column(0)[0] == 10**17 + 7


def test_names_that_pandas_made_up_match_those_of_the_file():
    assert match_columns(["column 1", "v (column 3)"], ["Unnamed: 0", "v", "v.1"]) == {
        "column 1": 0,
        "v (column 3)": 2,
    }
