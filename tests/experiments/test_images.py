"""The loaders, on tiny files in the publishers' formats, served from this process."""

import gzip
import hashlib
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import scipy.io
import torch

from experiments import images

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3, 32, 32), dtype=np.uint8)
LABELS = np.array([3, 0, 9, 1], np.uint8)


def write_mnist(directory):
    for name in images.MNIST_FILES:
        body = bytes(16) + PIXELS[:, :1, :28, :28].tobytes() if "images" in name else bytes(8) + bytes(LABELS)
        (directory / name).write_bytes(gzip.compress(body))
    return PIXELS[:, :1, :28, :28]


def write_cifar10(directory):
    (batch := directory / "batch").write_bytes(np.hstack([LABELS[:, None], PIXELS.reshape(4, -1)]).tobytes())
    with tarfile.open(directory / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name in ["test_batch", *(f"data_batch_{number}" for number in range(1, 6))]:
            archive.add(batch, f"cifar-10-batches-bin/{name}.bin")
    return PIXELS


def write_svhn(directory):
    for name in images.SVHN_FILES:
        x = np.stack([np.moveaxis(image, 0, -1) for image in PIXELS], -1)
        scipy.io.savemat(directory / name, {"X": x, "y": np.array([[3], [10], [9], [1]], np.uint8)})
    return PIXELS


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    (directory := tmp_path / "published").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("MNIST_URL", "CIFAR_URL", "SVHN_URL"):
            monkeypatch.setattr(images, name, f"http://127.0.0.1:{server.server_port}/")
        yield directory
        server.shutdown()


@pytest.mark.parametrize(
    ("load", "write", "checksums"),
    [
        (images.load_mnist.__wrapped__, write_mnist, images.MNIST_FILES),
        (images.load_cifar10, write_cifar10, images.CIFAR_FILES),
        (images.load_svhn, write_svhn, images.SVHN_FILES),
    ],
)
def test_a_set_is_downloaded_once_and_only_with_the_right_checksum(
    load, write, checksums, publisher, tmp_path, monkeypatch
):
    pixels, directory = write(publisher), tmp_path / "data"
    with pytest.raises(ValueError, match="MD5"):
        load(directory)
    assert not [path for path in directory.rglob("*") if path.is_file()]
    for name in checksums:
        monkeypatch.setitem(checksums, name, hashlib.md5((publisher / name).read_bytes()).hexdigest())
    load(directory)
    for path in publisher.iterdir():
        path.unlink()
    data = load(directory)
    for x, y in (data[:2], data[2:]):
        torch.testing.assert_close(x[:4] * 255, torch.tensor(pixels).float())
        assert y[:4].tolist() == [3, 0, 9, 1]


def test_labels_are_balanced_and_differ_by_seed():
    data = images.Images(None, torch.arange(500) % 10, None, None)
    first, second = data.draw_labels(30, 0), data.draw_labels(30, 1)
    assert data.y[first.unique()].bincount().tolist() == [3] * 10
    assert set(first.tolist()) != set(second.tolist())
