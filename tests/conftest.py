"""The choice of the device, and fixtures for every test that may meet texts or images."""

import os

import pytest

# Importing these registers a device backend, so doctest collection must skip them.
collect_ignore_glob = ["*simulated_device.py"]


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu", help="where the networks run")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs only with --device cuda")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's trainers report their creation to the hub
    if config.getoption("--device") == "cpu":
        # The tests, their subprocesses and lisse's default device all use CUDA if it is visible.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(config, items):
    import torch

    if torch.cuda.is_available():
        return
    is_requested = config.getoption("--device") == "cuda"
    for item in items:
        if is_requested or item.get_closest_marker("cuda"):
            item.add_marker(pytest.mark.skip(reason="needs a GPU and --device cuda"))


@pytest.fixture(autouse=True)
def _isolate_cache_and_hub(monkeypatch, tmp_path_factory, request):
    """No test reads or fills the user's cache, or downloads an encoder."""
    from lisse.encoders import directory

    def raise_unavailable(name, *_):
        raise directory.UnavailableError(f"the encoder {name} could not be downloaded")

    monkeypatch.setenv("LISSE_CACHE", str(tmp_path_factory.getbasetemp() / f"cache-{id(request.node)}"))
    monkeypatch.setattr(directory, "_fetch_from_hub", raise_unavailable)


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    from tiny_encoders import save_text_encoder

    return save_text_encoder(tmp_path_factory.mktemp("text-encoder"))


@pytest.fixture(scope="session")
def image_encoder(tmp_path_factory):
    from tiny_encoders import save_image_encoder

    return save_image_encoder(tmp_path_factory.mktemp("image-encoder"))
