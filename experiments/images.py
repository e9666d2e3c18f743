"""Image data sets in their publishers' formats. A file that the directory lacks is downloaded."""

import gzip
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
import torch

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_FILES = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}
FASHION_URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
FASHION_FILES = {
    "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
    "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
    "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
}
CIFAR_URL = "https://www.cs.toronto.edu/~kriz/"
CIFAR_FILES = {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"}
SVHN_URL = "http://ufldl.stanford.edu/housenumbers/"
SVHN_FILES = {
    "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
}


class Images(NamedTuple):
    """Pixels from 0 to 1, as (rows, channels, height, width)."""

    x: torch.Tensor
    y: torch.Tensor
    test_x: torch.Tensor
    test_y: torch.Tensor

    @classmethod
    def from_bytes(cls, x, test_x, y, test_y):
        x, test_x = (torch.tensor(np.ascontiguousarray(part)) / 255 for part in (x, test_x))
        return cls(x, torch.tensor(y).long(), test_x, torch.tensor(test_y).long())

    def split_validation(self, row_count=10_000):
        """For tuning: the last `row_count` training rows replace the test set."""
        return Images(self.x[:-row_count], self.y[:-row_count], self.x[-row_count:], self.y[-row_count:])

    def flat(self):
        return self._replace(x=self.x.flatten(1), test_x=self.test_x.flatten(1))

    def to(self, device):
        return Images(*(part.to(device) for part in self))

    def draw_labels(self, count, seed):
        """Return `count` row indices, equally many of each class."""
        order = torch.randperm(len(self.y), generator=torch.Generator().manual_seed(seed)).to(self.y.device)
        return torch.cat([order[self.y[order] == c][: count // 10] for c in range(10)])


@cache
def load_mnist(directory):
    """Reads `directory/mnist/*.gz`."""
    return _read_idx_files(_fetch_files(directory, "mnist", MNIST_URL, MNIST_FILES))


def load_fashion_mnist(directory):
    """Reads `directory/fashion-mnist/*.gz`."""
    return _read_idx_files(_fetch_files(directory, "fashion-mnist", FASHION_URL, FASHION_FILES))


def _read_idx_files(paths):
    parts = [gzip.decompress(path.read_bytes()) for path in paths]
    return Images.from_bytes(
        *(np.frombuffer(part, np.uint8, offset=16).reshape(-1, 1, 28, 28) for part in parts[:2]),
        *(np.frombuffer(part, np.uint8, offset=8) for part in parts[2:]),
    )


def load_cifar10(directory):
    """Reads `directory/cifar-10-batches-bin/*.bin`."""
    batches = _get_data_directory(directory) / "cifar-10-batches-bin"
    if not (batches / "test_batch.bin").exists():
        _fetch_files(directory, "", CIFAR_URL, CIFAR_FILES, unpack=True)
    parts = [
        np.concatenate([np.fromfile(batches / f"{name}.bin", np.uint8).reshape(-1, 3073) for name in names])
        for names in ([f"data_batch_{number}" for number in range(1, 6)], ["test_batch"])
    ]
    return Images.from_bytes(
        *(part[:, 1:].reshape(-1, 3, 32, 32) for part in parts), *(part[:, 0] for part in parts)
    )


def load_svhn(directory):
    """Reads `directory/svhn/*.mat`, in which the digit 0 has the label 10."""
    parts = [scipy.io.loadmat(path) for path in _fetch_files(directory, "svhn", SVHN_URL, SVHN_FILES)]
    return Images.from_bytes(
        *(part["X"].transpose(3, 2, 0, 1) for part in parts), *(part["y"][:, 0] % 10 for part in parts)
    )


def _get_data_directory(directory):
    if directory:
        return Path(directory)
    import platformdirs

    return platformdirs.user_cache_path("lisse-data")


def _fetch_files(directory, subdirectory, url, checksums, *, unpack=False):
    paths = [_get_data_directory(directory) / subdirectory / name for name in checksums]
    for path in paths:
        if unpack or not path.exists():  # a download takes this name only once its checksum is right
            import pooch  # only a download needs it

            processor = pooch.Untar(extract_dir=".") if unpack else None
            pooch.retrieve(url + path.name, f"md5:{checksums[path.name]}", path.name, path.parent, processor)
    return paths
