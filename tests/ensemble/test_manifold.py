import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

import lisse
from lisse.ensemble.manifold import TANGENT_STEPS, fit_tangents, has_manifold_structure
from lisse.ensemble.neighbor_graph import NeighborGraph


def sample_subspace(rng, row_count=500, feature_count=16):
    """Rows in a linear subspace of three dimensions, and its axes."""
    axes = np.linalg.qr(rng.normal(size=(feature_count, 3)))[0].T.astype("f")
    return rng.normal(size=(row_count, 3)).astype("f") @ axes, axes


def detect_manifold(x):
    return has_manifold_structure(x, NeighborGraph.build(torch.from_numpy(x)))


def test_a_subspace_is_a_manifold_also_beside_constant_columns(rng):
    x, _ = sample_subspace(rng)
    assert detect_manifold(x)
    assert detect_manifold(np.pad(x, [(0, 0), (0, 40)]))


@pytest.mark.parametrize(
    "make_rows",
    [
        pytest.param(lambda rng: rng.normal(size=(500, 30)), id="noise"),
        pytest.param(lambda rng: sample_subspace(rng, feature_count=60)[0] > 0, id="indicators"),
        pytest.param(lambda rng: np.c_[(x := sample_subspace(rng)[0]), x > 0], id="half indicators"),
        pytest.param(lambda rng: sample_subspace(rng, feature_count=8)[0], id="few columns"),
        pytest.param(lambda rng: np.tile(sample_subspace(rng, 100)[0], (5, 1)), id="few distinct rows"),
        pytest.param(
            lambda rng: np.tile(sample_subspace(rng, 50)[0], (10, 1)) + 1e-5 * sample_subspace(rng)[0],
            id="near duplicates",
        ),
    ],
)
def test_data_without_manifold_structure_is_recognized(rng, make_rows):
    assert not detect_manifold(make_rows(rng).astype("f"))


@pytest.mark.parametrize("scale", [1e-2, 1, 100])
def test_tangent_steps_are_short_and_in_the_subspace_despite_outliers(rng, scale):
    x, axes = map(torch.from_numpy, sample_subspace(rng))
    outliers = 5 * torch.from_numpy(rng.normal(size=(5, 16))).float()
    graph = NeighborGraph.build(scale * torch.cat([x, outliers]))
    gradients = normalize(torch.from_numpy(rng.normal(size=x.shape)).float())
    steps = fit_tangents(graph, TANGENT_STEPS, seed=0).compute_step(scale * x, gradients)
    assert cosine_similarity(steps, steps @ axes.T @ axes).mean() > 0.95
    assert 0.2 < steps.norm(dim=1).median() / graph.squared_distances[:, 2].median().sqrt() < 2


def test_tangent_steps_follow_the_seed_and_shrink_with_eps(rng):
    x, axes = sample_subspace(rng)
    y = np.where(np.arange(len(x)) < 30, x @ axes[0] > 0, -1)

    def fit_classifier(**settings):
        return lisse.VATClassifier(steps=10, random_state=0, **settings).fit(x, y)

    state = torch.get_rng_state()
    with torch.autocast("cpu"):  # the caller's mode must have no effect
        actual = fit_classifier().label_distributions_
    np.testing.assert_array_equal(actual, fit_classifier().label_distributions_)
    assert torch.equal(state, torch.get_rng_state())
    assert max(fit_classifier(eps=1e-4).history_["VAT"]) < 1e-4
