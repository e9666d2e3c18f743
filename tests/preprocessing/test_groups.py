import numpy as np
import pytest

from lisse.preprocessing.dropped import DropReason

ROWS = np.arange(1000)
GROUPS, NOISE = ROWS // 5, np.random.default_rng(0).normal(size=1000)
IS_LABELED = GROUPS % 10 == 0


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", GROUPS * 7),
        ("who", [f"P-{group}" for group in GROUPS]),
        ("who", [f"user{group}@example.org" for group in GROUPS]),
        ("who", [f"P-{group if group % 10 == 0 else -row}" for row, group in enumerate(GROUPS)]),
    ],
)
def test_an_id_of_whole_labeled_groups_is_no_feature(infer, name, values):
    table = infer({"x": NOISE, name: values}, IS_LABELED)
    assert table.dropped[name].reason == DropReason.GROUP
    np.testing.assert_array_equal(table.group_column.codes[IS_LABELED].reshape(20, 5).std(1), 0)
    assert len(set(table.group_column.codes[IS_LABELED])) == 20


def test_a_measurement_that_is_constant_in_a_group_stays_a_feature(infer):
    table = infer({"x": NOISE, "age": NOISE[GROUPS]}, IS_LABELED)
    assert table.group_column.name == "age"
    assert "age" in table.columns


@pytest.mark.parametrize("seed", range(10))
def test_labels_drawn_row_by_row_form_no_groups(infer, seed):
    rng = np.random.default_rng(seed)
    columns = {f"shop_{count}_id": rng.integers(count, size=1000) for count in (3, 30, 300)}
    assert infer(columns | {"x": NOISE.round(2)}, rng.random(1000) < 0.1).group_column is None
