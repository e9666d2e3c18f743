import numpy as np
import pytest
from scipy import stats

from lisse.selection.audit import Audit, compute_priorities


def make_audit(states):
    """One character per row, by priority: A and a are audit rows, L and . others. Capitals have a label."""
    letters = np.array(list(states))
    return Audit(
        np.arange(len(letters), dtype=np.uint64), np.isin(letters, ["A", "a"]), np.isin(letters, ["A", "L"])
    )


def format_mask(mask):
    return "".join("x" if value else "-" for value in mask)


def test_priorities_are_stable_across_releases():
    actual = compute_priorities(np.array([0, 0, 2**64 - 1], np.uint64), np.array([1, 2, 1]), 7)
    assert actual.tolist() == [10357107493024934624, 1143731676387925227, 7984742770391546846]


@pytest.mark.parametrize("has_equal_rows", [False, True])
def test_rows_and_pairs_of_rows_are_drawn_uniformly(has_equal_rows):
    row_count, draw_count, salt_count = 20, 2, 6000
    numbers, ones = np.arange(1, row_count + 1, dtype=np.uint64), np.ones(row_count, np.uint64)
    digests, occurrences = (ones, numbers) if has_equal_rows else (numbers, ones)
    pair_counts, no_rows = np.zeros((row_count, row_count)), np.zeros(row_count, bool)
    for salt in range(salt_count):
        audit = Audit(compute_priorities(digests, occurrences, salt), no_rows, no_rows)
        pair_counts[tuple(audit.draw_rows(draw_count))] += 1
    assert stats.chisquare(pair_counts.sum(1)).pvalue > 1e-3
    assert stats.chisquare(pair_counts[~np.eye(row_count, dtype=bool)]).pvalue > 1e-3


def test_sample_ends_at_the_last_labeled_audit_row():
    audit = make_audit("AaL.A.aL.")
    assert format_mask(audit.is_sampled) == "xx-xx----"
    assert format_mask(audit.is_skipped) == "-x-------"
    assert format_mask(audit.is_owed) == "---x-x---"
    assert format_mask(audit.is_pending) == "------x--"
    assert audit.draw_rows(2).tolist() == [3, 5]
    assert audit.draw_rows(9).tolist() == [3, 5, 8]
    assert audit.draw_rows(0).tolist() == []


def test_sample_is_empty_until_an_audit_row_has_a_label():
    audit = make_audit("aLa.")
    assert (audit.is_sampled.sum(), audit.is_pending.sum()) == (0, 2)


@pytest.mark.parametrize(
    ("states", "query_count", "expected"),
    [("...", 20, 30), ("A" * 10, 20, 20), ("A" * 30, 20, 5), ("..." + "A" * 30, 20, 8), ("A" * 30, 0, 0)],
)
def test_default_count(states, query_count, expected):
    assert make_audit(states).choose_count(query_count) == expected
