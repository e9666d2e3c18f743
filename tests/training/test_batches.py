import pytest
import torch
from loss_cases import device  # noqa: F401

from lisse.training.batches import RowGroups, draw_rows

GROUPS = [[4, 1, 2, 5], [3], [5, 0]]


@pytest.mark.parametrize("weights", [None, [3.0, 1, 0, 0.01, 5, 2]])
def test_each_group_is_drawn_in_proportion_to_its_weights(weights):
    weights = weights and torch.tensor(weights)
    batches = RowGroups([torch.tensor(group) for group in GROUPS], weights).draw(20_000)
    assert batches.shape == (3, 20_000)
    for group, batch in zip(GROUPS, batches, strict=True):
        expected = torch.zeros(6)
        expected[group] = 1 if weights is None else weights[group]
        actual = batch.bincount(minlength=6) / len(batch)
        torch.testing.assert_close(actual, expected / expected.sum(), atol=0.015, rtol=0)
        assert not actual[expected == 0].any()


def test_draw_rows_covers_all_rows():
    rows = draw_rows(torch.zeros(5, 9), 2, 100)
    assert (rows.shape, rows.unique().tolist()) == ((2, 100), [0, 1, 2, 3, 4])
