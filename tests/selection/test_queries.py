import numpy as np
import pytest
import torch

from lisse.ensemble.neighbor_graph import NeighborGraph
from lisse.selection.queries import RowKernel, select_query_rows


def build_kernel(points):
    points = np.asarray(points - points.mean(0), np.float32)
    return RowKernel(points, NeighborGraph.build(torch.from_numpy(points)).compute_diffusion_map())


@pytest.fixture
def clusters():
    """Ten clusters of equal size, and each row's."""
    indices = np.arange(1000) % 10
    return build_kernel(np.random.default_rng(0).normal(10 * np.eye(10)[indices], 0.1)), indices


def test_without_labels_each_cluster_gets_a_query(clusters):
    kernel, indices = clusters
    assert sorted(indices[select_query_rows(kernel, np.ones(1000), indices < 0, 10)]) == list(range(10))


def test_queries_go_to_uncertain_clusters_that_have_no_label(clusters):
    kernel, indices = clusters
    uncertainty = np.where(indices < 5, 1 - indices / 10, 0.01)
    assert indices[select_query_rows(kernel, uncertainty, np.arange(1000) == 0, 4)].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cluster_beside_large_ones_is_queried_early(seed):
    rng, sizes = np.random.default_rng(seed), [700, 700, 700, 30]
    classes = np.repeat(range(4), sizes)
    centers = np.array([[0, 0], [30, 0], [0, 30], [4.5, 4.5]])
    points = rng.normal(np.pad(centers, [(0, 0), (0, 4)])[classes], np.where(classes == 3, 0.5, 1)[:, None])
    assert set(classes[select_query_rows(build_kernel(points), np.ones(2130), classes < 0, 20)]) == {
        0,
        1,
        2,
        3,
    }


@pytest.mark.parametrize("seed", range(3))
def test_queries_equal_those_of_plain_greedy_herding(seed):
    rng, rows, expected = np.random.default_rng(seed), np.arange(200), []
    kernel, uncertainty = build_kernel(rng.normal(size=(200, 3))), rng.random(200)
    similarities = kernel.compute_similarities(rows, rows)[5:]

    def compute_coverage(index):
        return uncertainty[5:] ** 4 @ similarities[:, [*range(5), *expected, index]].max(1)

    for _ in range(8):
        expected.append(max(range(5, 200), key=compute_coverage))
    assert select_query_rows(kernel, uncertainty, rows < 5, 8, exploration_fraction=0).tolist() == expected


def test_duplicates_are_queried_once_and_certain_or_labeled_rows_never():
    kernel, rows = build_kernel(np.array([[0.0], [9.0], [9.0], [9.0], [20.0]])), np.arange(5)
    uncertainty = np.array([0.7, 0.6, 0.6, 0.6, 0])
    assert select_query_rows(kernel, uncertainty, rows < 0).tolist() in ([i, 0] for i in (1, 2, 3))
    assert select_query_rows(kernel, uncertainty, rows == 1).tolist() == [0]
    assert select_query_rows(kernel, np.zeros(5), rows < 0).tolist() == []


def test_no_copy_of_a_label_is_queried_however_many_there_are(monkeypatch):
    monkeypatch.setattr("lisse.selection.queries._CHUNK_SIZE", 30)
    points, rows = np.random.default_rng(0).normal(size=(100, 3)), np.arange(201)
    kernel = build_kernel(np.r_[points, points, [[5, 5, 5]]])
    assert select_query_rows(kernel, np.ones(201), rows < 100).tolist() == [200]
