import numpy as np
import pytest
from scipy.special import expit

from lisse.validation.class_prior import estimate_class_proportions, fit_class_weights


def draw_probabilities(rng, y, separation=2.5):
    """The exact posterior of two Gaussians under equal priors."""
    positive = expit(separation * rng.normal(separation * (y - 0.5)))
    return np.c_[1 - positive, positive]


@pytest.mark.parametrize("proportion", [0.03, 0.2, 0.5, 0.9])
@pytest.mark.parametrize("is_audit", [False, True])
def test_proportions_are_recovered(proportion, is_audit):
    rng = np.random.default_rng(0)
    pool = draw_probabilities(rng, rng.random(4000) < proportion)
    y = 1 * (rng.random(1000) < (proportion if is_audit else 0.5))
    actual = estimate_class_proportions(
        draw_probabilities(rng, y), y, np.ones(1000), np.full(1000, is_audit), pool
    )
    assert actual[1] == pytest.approx(proportion, abs=0.02 + 0.1 * min(proportion, 1 - proportion))


def test_a_rare_class_is_predicted_as_often_as_it_occurs():
    rng = np.random.default_rng(0)
    pool = draw_probabilities(rng, rng.random(4000) < 0.03, separation=1.5)
    weights = fit_class_weights(pool, np.array([0.5, 0.5]), np.array([0.97, 0.03]))
    assert pool.argmax(1).mean() > 0.2
    assert (pool * [0.97, 0.03]).argmax(1).mean() < 0.01  # Bayes' rule
    assert (pool * weights).argmax(1).mean() == pytest.approx(0.03, abs=0.005)


def test_predictions_near_the_estimate_are_left_alone():
    pool = draw_probabilities(np.random.default_rng(0), np.arange(4000) % 2)
    assert fit_class_weights(pool, np.array([0.5, 0.5]), np.array([0.54, 0.46])).tolist() == [1, 1]


def test_a_class_with_no_false_positive_is_not_taken_for_rare():
    """Its few labels happen to be its clearest rows."""
    rng, y, truth = np.random.default_rng(0), np.arange(50) % 10, np.arange(2000) % 10

    def to_probabilities(classes, confidences):
        return np.where(
            classes[:, None] == np.arange(10), confidences[:, None], (1 - confidences[:, None]) / 9
        )

    oof = to_probabilities(y, np.where(y == 9, 0.999, rng.uniform(0.6, 0.99, 50)))
    pool = to_probabilities(truth, rng.uniform(0.6, 0.99, 2000))
    assert estimate_class_proportions(oof, y, np.ones(50), np.zeros(50, bool), pool)[9] > 0.055
