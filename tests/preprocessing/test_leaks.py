import numpy as np
import pytest

from lisse import DropReason
from lisse.preprocessing.formula_leaks import drop_formula_leaks
from lisse.preprocessing.leaks import LeakDetector

ROWS = np.arange(200)
IS_LABELED = ROWS < 40
IS_DOG = IS_LABELED & (ROWS % 2 == 0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (IS_DOG * 1, DropReason.DERIVED_FROM_LABEL),
        (np.where(ROWS > 150, np.nan, IS_DOG), DropReason.DERIVED_FROM_LABEL),
        (
            np.where(IS_LABELED, np.where(IS_DOG, "dog-", "cat-"), "-") + np.array(["n", "s", "e"])[ROWS % 3],
            DropReason.DISJOINT_CATEGORIES,
        ),
        (IS_DOG, DropReason.DERIVED_FROM_LABEL),
        (np.where(IS_DOG, "walk", "feed"), DropReason.DERIVED_FROM_LABEL),
        (IS_LABELED * (ROWS + 0.5), DropReason.DERIVED_FROM_LABEL),
        (np.where(IS_DOG, 1.5, np.nan), DropReason.MISSINGNESS_LEAK),
        (np.where(ROWS < 42, ROWS % 7, np.nan), DropReason.MISSINGNESS_LEAK),
        (np.where(IS_LABELED, "01/02/2024", ""), DropReason.MISSINGNESS_LEAK),
        (IS_DOG | (ROWS == 150), None),  # the marker of a rare class
        (np.where(IS_DOG | (ROWS // 2 == 20), ROWS % 7, np.nan), None),
        (np.where(ROWS < 120, ROWS % 7, np.nan), None),
    ],
)
def test_columns_derived_from_the_label_are_dropped(infer, values, expected):
    dropped = infer({"x": values}, IS_LABELED).dropped.get("x")
    assert (dropped and dropped.reason) == expected


@pytest.mark.parametrize("unlabeled_count", [1, 2, 5, 20, 100])
def test_independent_columns_are_seldom_taken_for_leaks(unlabeled_count):
    rng = np.random.default_rng(0)
    detector = LeakDetector(np.arange(100 + unlabeled_count) < 100)
    columns = rng.random((2000, 100 + unlabeled_count)) < rng.uniform(0.02, 0.5, (2000, 1))
    assert np.mean([detector.find_leak(1.0 * column) is not None for column in columns]) < 0.005


@pytest.fixture
def find_formulas(infer):
    def find_formulas(columns, targets, is_labeled):
        table = drop_formula_leaks(
            infer(columns, is_labeled).drop({"other": None}), is_labeled, targets.__getitem__
        )
        return {name for name, dropped in table.dropped.items() if dropped}

    return find_formulas


@pytest.mark.parametrize("seed", range(5))
def test_sums_with_the_label_are_found_but_an_exact_predictor_is_not(find_formulas, seed):
    rng = np.random.default_rng(seed)
    price, tax, size = rng.normal([[100], [20], [5]], 4, (3, 200)).round(2)
    price[3], tax[7] = 1e4, np.nan
    total = price * IS_LABELED + np.nan_to_num(tax)
    columns = {"tax": tax, "total": total, "size": size, "gross": 1.2 * total}
    assert find_formulas(columns, price[:, None], IS_LABELED) == {"total", "gross"}
    assert not find_formulas({"tax": tax, "total": price + tax, "size": size}, price[:, None], IS_LABELED)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("formula", ["product", "cleared label"])
def test_a_formula_that_other_columns_contradict_is_found(find_formulas, formula, seed):
    rng, is_labeled = np.random.default_rng(seed), np.arange(400) < 80
    is_dog, base = rng.random(400) < 0.5, rng.uniform(10, 14, 400)
    derived = (
        base * (1 + (is_dog & is_labeled)) if formula == "product" else 1 * (is_dog & (np.arange(400) < 86))
    )
    columns = {"x": rng.normal(3 * is_dog), "base": base, "derived": derived}
    assert find_formulas(columns, np.eye(2)[1 * is_dog], is_labeled) == {"derived"}


@pytest.mark.parametrize("regime", ["random", "equal per class", "sorted by a feature"])
def test_real_features_are_seldom_taken_for_formulas(find_formulas, regime):
    rng, false_count = np.random.default_rng(0), 0
    for _ in range(60):
        y = rng.random(600) < 0.1
        x = rng.normal(y[:, None] * rng.uniform(0, [4, 2, 1]))
        is_labeled = {
            "random": np.arange(600) < 50,
            "equal per class": np.where(y, y.cumsum(), (~y).cumsum()) <= 20,
            "sorted by a feature": x[:, 0] > np.quantile(x[:, 0], 0.85),
        }[regime]
        false_count += bool(find_formulas(dict(zip("abc", x.T, strict=True)), np.eye(2)[1 * y], is_labeled))
    assert false_count <= 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("factor", [1.1, 1.5, 3])
def test_a_predictor_that_has_drifted_is_kept(find_formulas, factor, seed):
    rng, is_labeled = np.random.default_rng(seed), np.arange(2000) < 200
    staff = rng.normal(50, 10, 2000)
    revenue = rng.normal(10 * staff, 60) * np.where(is_labeled, 1, factor)
    assert not find_formulas(
        {"staff": staff, "revenue": revenue}, rng.normal(0.2 * revenue)[:, None], is_labeled
    )
