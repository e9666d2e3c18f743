from itertools import combinations

import numpy as np
import pytest

from lisse.validation.acceptance import (
    Acceptance,
    accept_predictions,
    find_surplus_audit_rows,
    hold_out_audit_rows,
)


def simulate(confidences, is_wrong, audit_count, min_accuracy, draw_count=200):
    """The fraction of audits that accept rows below `min_accuracy`, and the mean fraction accepted."""
    rng = np.random.default_rng(1)
    audits = [rng.permutation(len(is_wrong)) < audit_count for _ in range(draw_count)]
    accepted = [accept_predictions(confidences, is_audit, is_wrong, min_accuracy) for is_audit in audits]
    assert not (np.array(audits) & np.array(accepted)).any()
    violations = [is_wrong[mask].sum() > (1 - min_accuracy) * mask.sum() + 1e-9 for mask in accepted]
    return np.mean(violations), np.mean(accepted)


@pytest.mark.parametrize(
    "get_error_rate",
    [lambda c: 1 - c, lambda c: 0.058, lambda c: 0.12 * (c > 0.99), lambda c: 2 * (1 - c) + 0.04],
    ids=["calibrated", "just too inaccurate", "confidently wrong", "overconfident"],
)
def test_the_guarantee_holds_whatever_the_confidences(get_error_rate):
    rng = np.random.default_rng(0)
    confidences = 1 - rng.beta(0.3, 2, 3000) / 2
    is_wrong = rng.random(3000) < get_error_rate(confidences)
    assert simulate(confidences, is_wrong, 150, 0.95)[0] <= 0.13


def test_the_guarantee_is_exact_over_all_audits_of_a_small_table():
    is_wrong, violation_count = np.arange(14) % 3 == 0, 0
    audits = [np.isin(np.arange(14), rows) for rows in combinations(range(14), 11)]
    for is_audit in audits:
        is_accepted = accept_predictions(np.linspace(1, 0.8, 14), is_audit, is_wrong, 0.7)
        violation_count += is_wrong[is_accepted].sum() > 0.3 * is_accepted.sum()
    assert violation_count <= 0.1 * len(audits)


def test_the_guarantee_holds_after_the_easy_rows_are_gone():
    rng, violation_count = np.random.default_rng(0), 0
    for _ in range(100):
        confidences = rng.uniform(0.5, 1, 3000)
        is_wrong, is_audit = rng.random(3000) > confidences, rng.permutation(3000) < 200
        rows = np.flatnonzero(is_audit | (confidences < 0.75))
        rows = rows[~find_surplus_audit_rows(confidences[rows], is_audit[rows])]
        violation_count += accept_predictions(confidences[rows], is_audit[rows], is_wrong[rows], 0.75).any()
    assert violation_count <= 12


def test_the_accurate_part_is_accepted():
    confidences, is_wrong = (
        np.repeat([0.999, 0.5], 2000),
        np.r_[np.zeros(2000, bool), np.arange(2000) % 2 == 0],
    )
    assert 0.35 < simulate(confidences, is_wrong, 200, 0.95, draw_count=30)[1] < 0.55


@pytest.mark.parametrize(("audit_count", "expected"), [(44, 0), (45, 99_955)])
def test_95_percent_takes_45_audit_rows(audit_count, expected):
    is_audit = np.arange(100_000) < audit_count
    assert accept_predictions(np.ones(100_000), is_audit, np.zeros(100_000, bool), 0.95).sum() == expected


def test_the_advised_audit_is_usually_enough():
    rng = np.random.default_rng(0)
    confidences = 1 - rng.beta(0.5, 4, 5000) / 2
    count = Acceptance.summarize(0.97, confidences, np.zeros(5000, bool), 10, np.nan).more_audit_count + 10
    is_wrong = rng.random(5000) > confidences
    audits = (rng.permutation(5000) < count for _ in range(60))
    assert np.mean([accept_predictions(confidences, audit, is_wrong, 0.97).any() for audit in audits]) > 0.4
    assert count < 400


def test_no_audit_is_advised_for_a_model_that_is_too_inaccurate():
    assert (
        Acceptance.summarize(0.95, np.full(5000, 0.99), np.zeros(5000, bool), 50, 0.8).more_audit_count
        is None
    )


@pytest.mark.parametrize(
    ("other_count", "audit_count", "expected"), [(50, 60, 60), (50, 44, 0), (0, 100, 75), (0, 50, 0)]
)
def test_audit_rows_are_held_out_only_if_enough_remain(other_count, audit_count, expected):
    rows = np.arange(500)
    assert hold_out_audit_rows(rows < audit_count, rows < audit_count + other_count, 0.95).sum() == expected
