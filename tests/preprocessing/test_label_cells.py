import numpy as np
import pytest

from lisse.errors import InputError, format_rows
from lisse.preprocessing.class_order import infer_class_values
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.label_cells import (
    LabelColumn,
    check_no_comments,
    infer_unlabeled_marker,
    read_classes,
    read_numbers,
    read_tags,
)
from lisse.preprocessing.task_choice import choose_task


def make_column(cells, name="label"):
    return LabelColumn(
        name, [str(cell) for cell in cells], lambda rows: format_rows("line", [row + 2 for row in rows])
    )


@pytest.fixture
def choose(infer):
    def choose(cells, name="label", features=None):
        features = np.random.default_rng(0).normal(size=(len(cells), 3)) if features is None else features
        columns = {f"x{index}": column for index, column in enumerate(features.T)}
        return choose_task(make_column(cells, name), lambda: infer(columns).drop({"other": None}), ".").name

    return choose


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Cat", " cat", "cat ", "cat ", "DOG", "dog.", ""], ["cat"] * 4 + ["DOG", "DOG", None]),
        (["2", "2.0", "2", "10", "2,0"], ["2", "2", "2", "10", "2"]),
        (["-1", "'1'", "+1", "?"], ["-1", "1", "1", None]),
        (["None", "mild", "NA", "Na", "-"], ["None", "mild", None, "Na", "-"]),
        (["café", "cafe\u0301", "thé"], ["café", "café", "thé"]),
        (["0.5", "1.5", "0.5"], ["0.5", "1.5", "0.5"]),
        (["（早）", "（早）", "(早)", "x²\r"], ["（早）"] * 3 + ["x²"]),
        (["'+ve", "'+ve", "+ve", "-ve"], ["'+ve"] * 3 + ["-ve"]),
    ],
)
def test_each_class_has_its_most_frequent_spelling(cells, expected):
    result = read_classes(make_column(cells))
    actual = np.where(result.is_labeled, np.array(result.class_names, object)[result.labels.y[:, 0]], None)
    assert actual.tolist() == expected


def test_merged_spellings_and_missing_markers_are_reported():
    assert read_classes(make_column(["a", "A", "b", "NA", ""])).notes == [
        "Read as unlabeled: 'NA' in 1 of the rows.",
        "Read as one class: 'a', 'A'.",
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["", "?"], "no labels"),
        (["a", "A", ""], "single class"),
        ([f"c{i}" for i in range(1001)], "limit is 1,000"),
    ],
)
def test_unusable_classes_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read_classes(make_column(cells))


@pytest.mark.parametrize(
    "cell",
    [
        "cat?",
        "?cat",
        "Cat ??",
        "cat (?)",
        "???",
        "dog (not sure)",
        "dog - check",
        "dog: blurry",
        "cat*",
        "maybe cat",
        "cat or dog",
        "cat/dog",
    ],
)
def test_a_class_with_a_remark_is_refused_with_its_row(cell):
    with pytest.raises(InputError, match="in line 12"):
        check_no_comments(make_column(["cat", "dog"] * 5 + [cell]), has_tags=False)


@pytest.mark.parametrize(
    "cells",
    [
        ["C", "C++", "C#"] * 3,
        ["C"] * 9 + ["C#"],
        ["A"] * 9 + ["A*", "A-"],
        ["yes", "no"] * 5 + ["maybe"],
        ["yes", "probably yes"] * 4,
        ["apple", "apple (green)"] * 3,
        ["why?", "how?"],
    ],
)
def test_similar_class_names_are_accepted(cells):
    check_no_comments(column := make_column(cells), has_tags=False)
    assert len(read_classes(column).class_names) == len(set(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["cat", "dog", "7"], "classify"),
        ([3, 5, 5, 6, 8, 5, 6, 3], "classify"),
        (["100.0", "250", "100", "250.0"], "classify"),
        ([200, 404, 500] * 4, "classify"),
        (range(26), "classify"),
        (range(60), "classify"),
        (["01310", "20500", "75011"], "classify"),
        (["1A", "2A", "1B"], "classify"),
        ([0.5, 1.5] * 3, "classify"),
        ([3.5, 4, 4.5, 2], "classify"),
        ([1.1, 1.2, 2.1] * 3, "classify"),
        (["1,2", "3,7", "0,4", "-", "unknown", "none"], "regress"),
        ([f"${i * 137},000" for i in range(1, 30)], "regress"),
        ([120, 340, 510, 120], "regress"),
        ([*range(1001)] * 3, "regress"),
        (["a; b", "b; a", "c"], "multilabel"),
        (["a,b", "a", "b", "b,c", "c"], "multilabel"),
        (["a|b", "a|c", "b|c"], "multilabel"),
        (["1;2", "1", "2", "2;3", "3"], "multilabel"),
        (['["a"]', '["b"]', "[]"], "multilabel"),
        (["1,2", "2,1", "1", "2,3"], "multilabel"),
        (["[a, b]", "[b, a]", "[a]"], "multilabel"),
        (["Food, drink; Travel", "Food, drink", "Travel"], "multilabel"),
        (["[0, 10]", "[10, 20]", "[20, 30]"], "classify"),
        (["[1,0,0]", "[0,1,0]"], "classify"),
        (["1,2", "2,1", "2,2", "3"], "regress"),
        (["Paris, TX", "Austin, TX", "Paris, TN"], "classify"),
        (["red, big", "red, small", "blue, big", "blue, small"], "classify"),
        (["Yes", "Yes, often", "No", "No, never"], "classify"),
    ],
)
def test_the_labels_decide_the_task(choose, cells, expected):
    assert choose([*cells, "", "NA"]) == expected


def test_the_column_name_decides_between_codes_and_quantities(choose):
    assert choose([3, 5, 7, 12, 5], "Age") == "regress"
    assert choose([310, 520, 470], "product_code") == "classify"
    assert choose([0, 1, 2, 3], "price_range") == "classify"
    assert choose([310.5, 520.25, 470], "revenue_by_segment") == "regress"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        pytest.param(lambda rng: rng.integers(18, 80, 900), "regress", id="ages"),
        pytest.param(lambda rng: rng.normal(40, 12, 900).clip(0).astype(int), "regress", id="ages from 0"),
        pytest.param(lambda rng: 5 * rng.integers(4, 17, 900), "regress", id="rounded ages"),
        pytest.param(lambda rng: rng.integers(0, 101, 900), "regress", id="scores"),
        pytest.param(lambda rng: rng.integers(1950, 2020, 900), "regress", id="years"),
        pytest.param(lambda rng: rng.integers(26, size=900), "classify", id="codes"),
        pytest.param(lambda rng: rng.integers(2, 11, 900) / 2, "classify", id="half stars"),
    ],
)
def test_the_task_does_not_change_as_labels_are_added(choose, draw, expected, seed):
    rng = np.random.default_rng(seed)
    labels = draw(rng)
    features = labels[:, None] + rng.normal(0, labels.std() / 3, (900, 2))
    assert {choose(labels[:count], features=features[:count]) for count in (12, 25, 50, 100, 300, 900)} == {
        expected
    }


@pytest.mark.parametrize("first_code", [0, 101])
def test_many_codes_are_classes_if_adjacent_ones_are_unrelated(choose, first_code):
    rng = np.random.default_rng(0)
    codes = rng.integers(80, size=120)
    features = rng.normal(size=(80, 8))[codes] + rng.normal(0, 0.4, (120, 8))
    assert choose(first_code + codes, features=features) == "classify"


def test_one_cell_with_two_classes_is_an_error(choose):
    with pytest.raises(InputError, match="'cat, dog' in line 22"):
        choose(["cat", "dog"] * 10 + ["cat, dog"])


def test_tags_ignore_order_case_and_separator():
    labels = read_tags(make_column(["a; b", "B;a", "b|c", "none", "", "a; b"])).labels
    assert labels.classes.tolist() == ["a", "b", "c"]
    assert labels.is_labeled.tolist() == [True] * 4 + [False, True]
    actual = labels.tag_style.to_texts(labels.y[:4], labels.classes)
    assert actual.tolist() == ["a; b", "a; b", "b; c", "none"]


def test_numeric_labels_are_parsed_like_features():
    actual = read_numbers(make_column(["1.250,5 €", "", "-1", "?", "1.000"]), Conventions()).labels
    np.testing.assert_array_equal(actual, [1250.5, np.nan, -1, np.nan, 1000])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "", "ca. 3"], "'ca. 3' in line 5"),
        (["1.5 kg", "2.5 kg", "300 g"], "'300 g' in line 4, which is not a number in kg"),
        (["cat", "dog"], "task='classify'"),
        (["1.5", "", "1.50"], "two different numbers"),
    ],
)
def test_a_label_that_is_not_a_number_is_never_dropped(cells, message):
    with pytest.raises(InputError, match=message):
        read_numbers(make_column(cells), Conventions(decimal_mark="."))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Agree", "Disagree", "Strongly agree"], [1, 0, 2]),
        (["3", "5", "6"], [3, 5, 6]),
        (["1", "10", "1000"], [0, 1, 2]),
        (["cat", "dog", "bird"], None),
        (["low", "high"], None),
    ],
)
def test_class_values_follow_numbers_and_known_scales(names, expected):
    actual = infer_class_values(names)
    assert (actual if actual is None else actual.tolist()) == expected


def test_stated_doubt_is_refused_however_often_it_occurs():
    with pytest.raises(InputError, match="lines 4, 5, 6"):
        check_no_comments(make_column(["cat", "dog", *["cat (not sure)"] * 3]), has_tags=False)


def test_a_few_empty_cells_do_not_make_a_class_of_a_majority_of_minus_one():
    with pytest.raises(InputError, match="unlabeled='-1'"):
        infer_unlabeled_marker(make_column([0, 1] * 5 + [-1] * 30 + [""]))
    assert infer_unlabeled_marker(make_column([0, 1, -1] * 5 + [""])) == ""
