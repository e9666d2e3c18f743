import numpy as np
import pytest

from lisse.validation.anchors import AnchorGraph
from lisse.validation.novelty import NOVELTY_THRESHOLD, NoveltyDetector
from lisse.validation.shift import SIGNIFICANCE, PermutedSample

ROW_COUNT, CLUSTER_COUNT = 600, 6
CLUSTERS = np.arange(ROW_COUNT) % CLUSTER_COUNT
POINTS = (np.random.default_rng(0).normal(size=(ROW_COUNT, 8)) + 7 * np.eye(8)[CLUSTERS]).astype(np.float32)


@pytest.fixture(scope="module")
def draw_sample():
    graph, rng = AnchorGraph.fit(POINTS, np.random.default_rng(0)), np.random.default_rng(0)

    def draw(indices, weights=None):
        weights = np.ones(len(indices)) if weights is None else weights
        return PermutedSample.draw(graph, indices, weights, np.arange(ROW_COUNT), rng)

    return draw


def fit_detector(draw_sample, indices):
    return NoveltyDetector.fit(draw_sample(indices), POINTS[indices], indices, None)


def test_p_values_of_random_samples_are_uniform(draw_sample):
    rng = np.random.default_rng(1)
    p_values = np.array(
        [draw_sample(rng.choice(ROW_COUNT, 40, False)).compute_p_value([POINTS]) for _ in range(150)]
    )
    assert (p_values <= SIGNIFICANCE).mean() < 0.07
    assert p_values.mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    "indices",
    [np.argsort(POINTS[:, 7])[:40], np.flatnonzero(CLUSTERS > 0)[:50]],
    ids=["sorted", "missing cluster"],
)
def test_unrepresentative_samples_are_rejected(draw_sample, indices):
    assert draw_sample(indices).compute_p_value([POINTS]) < 0.01


def test_weights_can_make_a_sample_representative(draw_sample):
    indices = np.r_[np.flatnonzero(CLUSTERS == 0)[:50], np.flatnonzero(CLUSTERS > 0)[:50]]
    assert draw_sample(indices).compute_p_value([POINTS]) < 0.01
    assert draw_sample(indices, np.repeat([1.0, 5.0], 50)).compute_p_value([POINTS]) > 0.1


def test_a_cluster_with_no_label_is_novel(draw_sample):
    is_novel = fit_detector(draw_sample, np.flatnonzero(CLUSTERS > 0)[:50]).score(POINTS) >= NOVELTY_THRESHOLD
    np.testing.assert_array_equal(is_novel, CLUSTERS == 0)


def test_with_random_labels_only_rows_far_from_all_are_novel(draw_sample):
    detector = fit_detector(draw_sample, np.arange(60))
    assert (detector.score(POINTS) >= NOVELTY_THRESHOLD).mean() < 0.005
    assert detector.score(np.array([[-6.0] * 8, [30.0] + [0] * 7])).min() > 0.9


def test_no_anchor_is_a_row():
    anchors = AnchorGraph.fit(
        np.r_[POINTS, np.full((9, 8), 50, np.float32)], np.random.default_rng(0)
    ).anchors
    assert anchors.max() < 25
    assert np.abs(anchors[:, None] - POINTS).max(2).min() > 0.01
