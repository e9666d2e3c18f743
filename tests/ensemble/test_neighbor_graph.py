import numpy as np
import torch

from lisse.ensemble.neighbor_graph import NeighborGraph
from lisse.training.tangents import Tangents, TangentScales


def test_the_diffusion_map_approximates_the_overlap_of_random_walks(rng):
    graph = NeighborGraph.build(torch.from_numpy(rng.uniform(size=(400, 2)) * [20, 1]).float())
    walks = np.linalg.matrix_power(graph.affinities.toarray().astype(float), 80)[graph.node_indices]
    walks /= np.linalg.norm(walks, axis=1, keepdims=True)
    expected, vectors = walks @ walks.T, graph.compute_diffusion_map()
    assert expected.min() < 0.01
    assert np.abs(vectors @ vectors.T - expected).mean() < 0.1


def test_diffusion_equals_a_dense_matrix_power(rng):
    graph = NeighborGraph.build(torch.from_numpy(rng.normal(size=(90, 3))).float())
    mass = rng.uniform(size=(4, 5, 90)).astype(np.float32).T
    expected = np.tensordot(np.linalg.matrix_power(graph.affinities.toarray().astype(float), 7), mass, 1)
    np.testing.assert_allclose(graph.diffuse(mass, 7), expected, rtol=1e-4)


def test_a_previous_graph_is_reused_only_for_the_same_points(rng):
    points = torch.from_numpy(rng.integers(9, size=(80, 2))).float()
    previous, order = NeighborGraph.build(points), rng.permutation(80)
    vectors = previous.compute_diffusion_map()
    graph = NeighborGraph.build(points[order], previous)
    assert graph.affinities is previous.affinities
    assert torch.equal(graph.nodes[graph.node_indices], points[order])
    np.testing.assert_array_equal(graph.compute_diffusion_map(), vectors[order])
    np.testing.assert_array_equal(previous.compute_diffusion_map(), vectors)
    for other in (points[:20], points + 1):
        graph = NeighborGraph.build(other, previous)
        assert torch.equal(graph.nodes[graph.node_indices], other)


def test_zeros_of_either_sign_are_one_node():
    assert NeighborGraph.build(torch.tensor([[0.0, 1], [-0.0, 1]])).node_indices.tolist() == [0, 0]


def test_equal_rows_are_one_node():
    vectors = NeighborGraph.build(torch.ones(5, 2)).compute_diffusion_map()
    np.testing.assert_allclose(vectors @ vectors.T, 1, atol=1e-5)


def test_reranked_neighbors_are_the_nearest_candidates_by_mahalanobis_distance(rng):
    torch.manual_seed(0)
    graph = NeighborGraph.build(torch.from_numpy(rng.normal(size=(60, 6))))
    tangents = Tangents(6, 2, TangentScales(row=0.02, difference=2.0)).double().requires_grad_(False)
    reranked = graph.rerank(tangents)
    assert not torch.equal(reranked.neighbors, graph.neighbors)
    variance = float(tangents.log_noise.exp()) ** 2
    for index, axes in enumerate(tangents(graph.nodes).numpy()):
        differences = (graph.nodes[graph.candidates[index]] - graph.nodes[index]).numpy() / 2
        precision = np.linalg.inv(axes.T @ axes + variance * np.eye(6))
        expected = variance * np.einsum("ij,jk,ik->i", differences, precision, differences)
        np.testing.assert_allclose(reranked.squared_distances[index], np.sort(expected)[:10])
        assert reranked.neighbors[index].tolist() == graph.candidates[index, expected.argsort()[:10]].tolist()
