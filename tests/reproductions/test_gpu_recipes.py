"""The parts of the recipes that need a GPU against oracles, and a few steps of each at toy size."""

from itertools import count

import pytest
import torch
from loss_cases import DEVICE
from torch import nn

import lisse
from experiments.images import Images
from reproductions import (
    cifar_few_labels,
    cifar_robust,
    cifar_small,
    mnist_ablation,
    mnist_all_labels,
    mnist_few_labels,
    side_by_side,
)
from reproductions.colour import augment_strongly, augment_whitened
from reproductions.fast_training import fit_step_count
from reproductions.muon import Muon, orthogonalize
from reproductions.networks import create_normalized_convolution, create_patch_whitening, create_resnet18
from reproductions.runs import Runs


@pytest.fixture(autouse=True)
def shrink_networks(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(side_by_side, "PAPER_SIZES", (784, 32, 10))
    monkeypatch.setattr(side_by_side, "STATISTICS_ROW_COUNT", 500)


def create_clusters(centers, noise):
    y = torch.arange(400) % 10
    x = centers[y] + noise * torch.rand(400, *centers.shape[1:])
    return Images(x[:300], y[:300], x[300:], y[300:]).to(DEVICE)


@pytest.mark.parametrize("method", mnist_all_labels.METHODS)
def test_every_member_learns_from_all_labels(method):
    data = create_clusters(torch.randn(10, 20), 0.1)
    errors = mnist_all_labels.run(data, None, method, radii=[0.05, 0.1], steps=150, seed=0)["errors"]
    assert len(errors) == 2 and max(errors) < 60  # guessing gives 90


@pytest.mark.parametrize(("method", "noise"), [("VAT", "fresh"), ("VAT", "shared"), ("RPT", "fresh")])
def test_every_member_learns_from_few_labels(method, noise, tmp_path):
    runs, members = Runs(tmp_path, "runs", mnist_few_labels.__file__), [(10, 0.1, 0), (100, 0.2, 1)]
    data = create_clusters(torch.randn(10, 20), 0.1)
    record = runs.measure(
        mnist_few_labels.run, data, method=method, noise=noise, members=members, steps=120, seed=0
    )
    table = mnist_few_labels.tabulate(record)
    assert table["labels"].tolist() == [10, 100] * 3 and table["error"].max() < 60


@pytest.mark.parametrize("variant", mnist_ablation.VARIANTS)
def test_every_ablation_variant_learns(variant):
    data = create_clusters(5 * torch.randn(10, 20), 0.1)
    errors = mnist_ablation.run(data, None, variant, draw=0, width_factor=0.5, steps=150)
    assert list(errors) == mnist_few_labels.STATISTICS and max(errors.values()) < 60


def test_shared_noise_repeats_within_an_instance_only():
    x, dropout = torch.ones(100, device=DEVICE), nn.Dropout()
    first, second = mnist_ablation.SharedNoise(dropout), mnist_ablation.SharedNoise(dropout)
    assert torch.equal(first(x), first(x)) and not torch.equal(first(x), second(x))


def test_settings_are_chosen_for_each_label_count_by_the_mean_over_draws():
    members = [(labels, eps, draw) for labels in (100, 1000) for eps in (1.0, 2.0) for draw in (0, 1)]
    errors = [[1, 9, 8, 8, 7, 7, 7, 7], [9, 9, 4, 4, 7, 7, 7, 7], [9, 9, 9, 9, 2, 3, 1, 7]]
    trial = {"members": members} | dict(zip(mnist_few_labels.STATISTICS, errors, strict=True))
    expected = [[100, 2.0, "unlabeled, noisy"], [1000, 1.0, "unlabeled"]]
    assert mnist_few_labels.choose_settings(trial).to_numpy().tolist() == expected


def test_each_member_gets_its_own_radius():
    loss = side_by_side.create_loss(lisse.RPTLoss, lisse.L2, [1.0, 3.0], 2, "cpu")
    lengths = loss.perturbation(nn.Identity(), torch.zeros(4, 5)).norm(dim=1)
    torch.testing.assert_close(lengths, torch.tensor([1.0, 1, 3, 3]))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalize_approximates_the_polar_factor(shape):
    u, _, vh = torch.linalg.svd(matrix := torch.randn(shape), full_matrices=False)
    actual = u.T @ orthogonalize(matrix) @ vh.T
    torch.testing.assert_close(actual, actual.diag().diag(), atol=1e-4, rtol=0)
    torch.testing.assert_close(actual.diag(), torch.ones(8), atol=0.35, rtol=0)


def test_muon_takes_a_relative_step_on_kernels_and_an_adam_step_on_the_rest():
    layer = nn.Conv2d(6, 4, 3).to(memory_format=torch.channels_last)
    kernel, bias = 2 * layer.weight.detach() / layer.weight.norm(), layer.bias.detach().clone()
    layer(torch.randn(5, 6, 4, 4)).square().sum().backward()
    Muon(layer.parameters(), adam_factor=0.5).step(0.1)
    expected = orthogonalize(layer.weight.grad.flatten(1)).view_as(kernel)
    torch.testing.assert_close(layer.weight, kernel - 0.1 * expected)
    torch.testing.assert_close(layer.bias, bias - 0.05 * layer.bias.grad.sign())


def test_whitened_patches_have_unit_covariance():
    images = torch.rand(3000, 3, 2, 2) + torch.rand(3000, 1, 1, 1)
    positive, negative = create_patch_whitening(images, floor=0)(images).flatten(1).chunk(2, 1)
    torch.testing.assert_close(positive.T @ positive / 3000, torch.eye(12), atol=2e-3, rtol=0)
    torch.testing.assert_close(positive, -negative)


def test_strong_augmentation_differs_by_image_and_stays_in_range():
    images = augment_strongly(torch.rand(1, 3, 8, 8).expand(50, -1, -1, -1))
    assert images.unique(dim=0).shape == (50, 3, 8, 8) and 0 <= images.min() < images.max() <= 1


def test_whitened_augmentation_zeroes_one_rectangle_and_scales_the_rest():
    images = augment_whitened(torch.ones(50, 3, 32, 32))
    is_zero = images[:, 0] == 0
    assert torch.equal(is_zero, is_zero.any(2, keepdim=True) & is_zero.any(1, keepdim=True))
    assert 7**2 <= is_zero.sum((1, 2)).min() < is_zero.sum((1, 2)).max() <= 14**2
    assert all(len(image.unique()) == 2 for image in images) and len(images.unique()) == 51


def test_the_step_count_allows_for_the_fixed_cost_and_is_reused(tmp_path):
    def run(checkpoint, rate, steps):
        return {"seconds": 2 + steps / 50}

    paces = Runs(tmp_path, "paces", __file__)
    assert fit_step_count(paces, run, 60, rate=0.1) == 2900
    assert fit_step_count(paces, None, 10, rate=0.1) == 400


def test_resnet18_has_the_published_parameter_count():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in create_resnet18().parameters()) == 11_173_962


@pytest.mark.parametrize(("method", "eps"), [("supervised", 0.0), ("consistency", 0.0), ("consistency", 0.5)])
def test_the_few_label_recipe_learns_colors(method, eps, monkeypatch):
    monkeypatch.setattr(cifar_few_labels, "WIDTHS", (16,))
    monkeypatch.setattr(cifar_few_labels, "BATCH_SIZES", {"consistency": (32, 32), "supervised": (32, 0)})
    data = create_clusters(0.9 * torch.rand(10, 3, 1, 1).expand(-1, -1, 8, 8), 0.1)
    assert cifar_few_labels.run(data, method, eps, rate=0.2, steps=100, seed=0)["error"] < 60


@pytest.mark.parametrize(("method", "eps"), [("supervised", 0.0), ("VAT", 0.5)])
def test_the_small_recipe_learns_colors_within_its_time_budget(method, eps, monkeypatch):
    monkeypatch.setattr(cifar_small, "process_time", count(100).__next__)  # one second per step
    data = create_clusters(3 * torch.randn(10, 3, 1, 1).expand(-1, -1, 32, 32), 0.1)
    result = cifar_small.run(data.to("cpu"), method, eps, rate=0.05, seconds=20.5)
    assert result["steps"] == 20 and result["error"] < 60


@pytest.mark.parametrize("gamma", [0, 0.005])
@pytest.mark.parametrize("beta", [0.0, 6.0])
def test_the_robust_recipe_learns_colors_and_its_weights_are_attacked(beta, gamma, monkeypatch, tmp_path):
    def create_network():
        head = nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
        return nn.Sequential(create_normalized_convolution(3, 16), *head)

    monkeypatch.setattr(cifar_robust, "create_resnet18", create_network)
    monkeypatch.setattr(cifar_robust, "BATCH_SIZE", 32)
    data, path = (
        create_clusters(0.9 * torch.rand(10, 3, 1, 1).expand(-1, -1, 8, 8), 0.1),
        tmp_path / "weights",
    )
    clean = cifar_robust.run(data, path, beta, gamma, rate=0.2, steps=80, seed=0)["clean"]
    assert 40 < cifar_robust.measure_attack(data, path, "brief", "linf", rows=100)["robust"] <= clean
