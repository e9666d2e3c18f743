import numpy as np
import pytest
from scipy import stats

from lisse.validation.estimates import (
    Scores,
    compute_effective_count,
    compute_interval_radius,
    estimate_mean,
    estimate_rate,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.95])
def test_accuracy_interval_has_90_percent_coverage(rng, accuracy, is_weighted):
    weights = rng.exponential(size=100) if is_weighted else np.ones(100)
    count = compute_effective_count(weights)
    estimates = [estimate_rate(1.0 * (rng.random(100) < accuracy), weights, count) for _ in range(500)]
    assert np.mean([low <= accuracy <= high for _, low, high in estimates]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("label_count", [4, 9, 50])
def test_prediction_interval_has_90_percent_coverage(rng, label_count):
    errors = np.abs(rng.normal(size=(1000, label_count + 1)))
    is_covered = [row[0] <= compute_interval_radius(row[1:], np.ones(label_count)) for row in errors]
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.03)


def test_mean_has_students_interval(rng):
    values = rng.normal(size=12)
    expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval(0.9)]
    np.testing.assert_allclose(estimate_mean(values, np.full(12, 3.0)), expected)


def test_estimates_are_nan_without_enough_validated_labels():
    assert np.isnan(estimate_mean(np.ones(1), np.ones(1))).all()


def simulate_scored_audits(rng, get_accuracy):
    """Audits of 50 rows. Returns the intervals' coverage, and their width over that without scores."""
    scores = 1 - rng.beta(0.4, 2, 3000) * 0.9
    outcomes = 1.0 * (rng.random(3000) < get_accuracy(scores))
    samples = [rng.choice(3000, 50, False) for _ in range(1000)]
    plain, powered = (
        np.array(
            [
                estimate_rate(outcomes[i], np.ones(50), 50, Scores(scores[i], scores) if use else None)
                for i in samples
            ]
        )
        for use in (False, True)
    )
    is_covered = (powered[:, 1] <= outcomes.mean()) & (outcomes.mean() <= powered[:, 2])
    return is_covered.mean(), np.diff(powered[:, 1:]).mean() / np.diff(plain[:, 1:]).mean()


def test_calibrated_scores_narrow_the_interval(rng):
    coverage, relative_width = simulate_scored_audits(rng, lambda scores: scores)
    assert coverage >= 0.89
    assert relative_width < 0.9


@pytest.mark.parametrize(
    "get_accuracy",
    [
        lambda scores: scores - 0.3,
        lambda scores: 0.6,
        lambda scores: 1.2 - scores / 2,
        lambda scores: scores**0.3,
    ],
    ids=["overconfident", "unrelated", "reversed", "underconfident"],
)
def test_the_interval_holds_whatever_the_scores(rng, get_accuracy):
    assert simulate_scored_audits(rng, get_accuracy)[0] >= 0.86


def test_the_interval_holds_for_a_few_rows_to_predict(rng):
    estimates = np.array(
        [estimate_rate(1.0 * (rng.random(1000) < 0.8), np.ones(1000), 1000, row_count=30) for _ in range(500)]
    )
    rates = rng.binomial(30, 0.8, 500) / 30
    assert np.mean((estimates[:, 1] <= rates) & (rates <= estimates[:, 2])) >= 0.86


def test_skipped_rows_count_against_both_bounds():
    value, low, high = estimate_rate(np.repeat([1.0, 0.0], [36, 4]), np.ones(40), 40, skipped_count=10)
    assert value == pytest.approx(0.9)
    assert low == pytest.approx(stats.beta.ppf(0.05, 36.5, 14.5))
    assert high == pytest.approx(stats.beta.ppf(0.95, 46.5, 4.5))
