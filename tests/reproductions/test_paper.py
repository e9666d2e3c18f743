"""The parts of the VAT paper's experiments against oracles, and a few steps of each experiment."""

import pytest
import torch
from loss_cases import DEVICE
from sklearn.neighbors import NearestNeighbors
from torch.nn import functional

from experiments.images import Images
from reproductions import conv_large, mnist_record, mnist_studies
from reproductions.colour import augmented, whitened
from reproductions.networks import convolution
from reproductions.runs import Runs


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def clusters(*shape):
    """An image's class is its colour, which shifts and flips keep."""
    centres, y = 3 * torch.randn(10, shape[0], *[1] * len(shape[1:])), torch.arange(400) % 10
    x = centres[y] + 0.05 * torch.randn(400, *shape)
    return Images(x[:300], y[:300], x[300:], y[300:])


def test_whitening_is_the_symmetric_map_to_unit_covariance():
    x = (torch.randn(5000, 12) @ (torch.eye(12) + 0.1)).view(-1, 3, 2, 2) + 3
    data = whitened(Images(x, None, x.mean(0) + torch.eye(12).view(-1, 3, 2, 2), None))
    torch.testing.assert_close(data.x.flatten(1).T.cov(), torch.eye(12), atol=1e-3, rtol=0)
    torch.testing.assert_close(data.test_x.flatten(1), data.test_x.flatten(1).T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_gives_every_shift_and_nothing_else(flip):
    image = torch.rand(1, 3, 6, 6)
    padded = functional.pad(image, [2] * 4, "reflect")[0]
    crops = [padded[:, i : i + 6, j : j + 6] for i in range(5) for j in range(5)]
    expected = torch.stack(crops + [crop.flip(-1) for crop in crops] * flip)
    assert torch.equal(
        augmented(image.expand(900, -1, -1, -1), flip=flip).unique(dim=0), expected.unique(dim=0)
    )


def test_conv_large_has_the_papers_layers():
    with torch.device("meta"):
        model = conv_large.conv_large()
        assert model[:-3](torch.empty(2, 3, 32, 32)).shape == (2, 128, 6, 6)
        assert isinstance(conv_large.conv_large(normalize_logits=True)[-1], torch.nn.BatchNorm1d)
    kernels = [tuple(layer.weight.shape[::2]) for layer in model.modules() if type(layer) is torch.nn.Conv2d]
    assert kernels == [(128, 3)] * 3 + [(256, 3)] * 3 + [(512, 3), (256, 1), (128, 1)]


def test_cosine_neighbors_match_scikit_learn():
    x = torch.randn(400, 7) * torch.rand(400, 1)
    search = NearestNeighbors(n_neighbors=5, metric="cosine").fit(x.numpy())
    assert mnist_record.find_cosine_neighbors(x, 130).tolist() == search.kneighbors()[1][:130].tolist()


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (mnist_studies, {"eps": 1.0, "alpha": 1.0, "K": 2}),
        (mnist_record, {"method": "lisse", "steps": 12, "rate": 0.02, "eps": 1.0, "along": 1.0}),
        (mnist_record, {"method": "textbook", "steps": 12, "rate": 0.02, "eps": 1.0, "xi": 5.0}),
        (conv_large, {"name": "cifar10", "method": "VAT+EntMin", "steps": 60}),
        (conv_large, {"name": "svhn", "method": "VAT", "steps": 60}),
    ],
)
def test_an_experiment_learns_plain_clusters(experiment, settings, tmp_path, monkeypatch):
    def perceptron(sizes=(100,), noise=0.0):
        layer = torch.nn.Linear(sizes[0], 10)
        layer.weight.data /= 20  # so that a few steps outweigh the start
        return torch.nn.Sequential(layer, torch.nn.BatchNorm1d(10, momentum=1))

    def cnn(normalize_logits):
        return torch.nn.Sequential(convolution(3, 16), torch.nn.Flatten(), torch.nn.Linear(16 * 64, 10))

    monkeypatch.setattr(conv_large, "conv_large", cnn)
    monkeypatch.setattr(mnist_studies, "STEPS", 12)
    monkeypatch.setattr(mnist_studies, "SIZES", (100,))
    monkeypatch.setattr(experiment, "perceptron", perceptron, raising=False)
    data = clusters(3, 8, 8) if experiment is conv_large else clusters(100)
    data = data if experiment is mnist_studies else data.to(DEVICE)
    runs = Runs(tmp_path, "runs", experiment.__file__)
    runs.measure(experiment.run, data, **settings, seed=0)
    assert runs.rows()[0]["error"] < 60  # guessing gives 90
