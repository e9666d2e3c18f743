import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_score, recall_score

from lisse.validation.class_metrics import ScoredLabels
from lisse.validation.survey import create_audit_evidence


@pytest.fixture
def scored():
    rng = np.random.default_rng(0)
    y, confidences = rng.choice(4, 400, p=[0.5, 0.3, 0.195, 0.005]), rng.uniform(0.4, 1, 400)
    predicted = np.where(rng.random(400) < confidences, y, (y + 1) % 3)
    evidence = create_audit_evidence(np.arange(400), 0, 10_000)
    pool = rng.uniform(0.4, 1, 10_000)
    return ScoredLabels(evidence, y[:, None], predicted[:, None], confidences, np.ones(400, bool), pool)


def test_recall_and_precision_equal_those_of_scikit_learn(scored):
    rates = scored.estimate_class_rates(scored.y == np.arange(4), scored.predicted == np.arange(4))
    for actual, compute_score in zip(rates, (recall_score, precision_score), strict=True):
        np.testing.assert_allclose(
            actual[:3, 0], compute_score(scored.y, scored.predicted, labels=range(3), average=None)
        )
        assert (actual[:3, 1] < actual[:3, 0]).all()
        assert (actual[:3, 0] < actual[:3, 2]).all()
        assert np.isnan(actual[3]).all()  # fewer than five labels


def test_confusions_are_the_errors_of_the_confusion_matrix(scored):
    expected = confusion_matrix(scored.y, scored.predicted) * (1 - np.eye(4))
    confusions = scored.find_confusions()
    assert [c.label_count for c in confusions] == sorted(expected[expected > 0], reverse=True)
    assert all(c.fraction == pytest.approx(expected[c.actual, c.predicted] / 400) for c in confusions)
    assert scored.estimate_majority_accuracy() == pytest.approx((scored.y == 0).mean())


def test_the_curve_follows_the_accuracy_of_the_most_confident_rows(scored):
    curve = scored.compute_accuracy_curve(scored.pool_confidences)
    fractions = np.array([point.fraction for point in curve])
    np.testing.assert_allclose([p.min_confidence for p in curve], 1 - 0.6 * fractions, atol=0.01)
    np.testing.assert_allclose([p.accuracy.value for p in curve], 1 - 0.3 * fractions, atol=0.05)
    assert len(curve) == 10
