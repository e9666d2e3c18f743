import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from lisse.geometry import compute_principal_components, find_nearest_neighbors


@pytest.mark.parametrize("point_count", [201, 1024, 2051])
@pytest.mark.parametrize(("query_count", "neighbor_count"), [(1, 1), (256, 201), (600, 7), (40, 31)])
def test_nearest_neighbors_equal_brute_force(query_count, neighbor_count, point_count):
    x = np.random.default_rng(0).normal(size=(query_count + point_count - 1, 12)).astype(np.float32)
    queries, points = x[:query_count], x[-point_count:]  # they share one row
    all_distances = cdist(queries, points, "sqeuclidean")
    expected = np.sort(all_distances)[:, :neighbor_count]
    actual, indices = find_nearest_neighbors(torch.tensor(queries), torch.tensor(points), neighbor_count)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(all_distances, indices.numpy(), 1), expected, atol=1e-4)
    assert actual.min() >= 0


def test_nearest_neighbors_are_distinct_among_equal_points():
    distances, indices = find_nearest_neighbors(torch.zeros(3, 2), torch.ones(1001, 2), 9)
    assert (distances == 2).all()
    assert [len(set(row)) for row in indices.tolist()] == [9] * 3
    assert indices.max() < 1001


@pytest.mark.parametrize(
    ("row_count", "feature_count"),
    [
        pytest.param(300, 20, id="exact"),
        pytest.param(10, 50, id="exact, few rows"),
        pytest.param(300, 1100, id="randomized"),
        pytest.param(10, 1100, id="randomized, few rows"),
    ],
)
def test_principal_components_equal_the_singular_vectors(row_count, feature_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, feature_count)) / np.arange(1, feature_count + 1) ** 0.7
    x = (50 + rng.permutation(x, axis=1)).astype(np.float32)
    _, singular_values, expected_axes = np.linalg.svd(x - x.mean(0, dtype=np.float64), full_matrices=False)
    state = torch.get_rng_state()
    variances, axes = compute_principal_components(torch.from_numpy(x), 5)
    assert torch.equal(torch.get_rng_state(), state)
    assert (variances.dtype, axes.dtype) == (torch.float32, torch.float32)
    np.testing.assert_allclose(variances, singular_values[:5] ** 2 / (row_count - 1), rtol=1e-3)
    np.testing.assert_allclose(np.abs(expected_axes[:5] @ axes.numpy()), np.eye(5), atol=1e-3)
    assert torch.equal(compute_principal_components(torch.from_numpy(x), 5)[1], axes)


@pytest.mark.parametrize("shape", [(1, 3), (6, 3), (6, 1100)])
def test_equal_rows_have_zero_variance_and_orthonormal_axes(shape):
    variances, axes = compute_principal_components(torch.ones(shape), 2)
    assert variances.tolist() == [0, 0]
    torch.testing.assert_close(axes.T @ axes, torch.eye(2))
