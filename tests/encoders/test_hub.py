"""The real hub client and its cache, over a mock HTTP transport."""

import hashlib
import re
import shutil
from dataclasses import replace

import httpx2
import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils._http import default_client_factory

from lisse.encoders import directory
from lisse.encoders.defaults import ENGLISH, PINNED_COMMITS, PinnedCommit
from lisse.encoders.directory import IncompleteSnapshotError, UnavailableError, _fetch_from_hub, find_encoder
from lisse.encoders.reference import create_reference, open_reference
from lisse.encoders.selection import AUTO

NAME, MAIN_COMMIT, OTHER_COMMIT = "some/encoder", "a" * 40, "b" * 40
TEXTS = np.array(["goal"], object)
# What `AutoModel.from_pretrained` and `AutoTokenizer.from_pretrained` download.
TRANSFORMERS_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
POOLING_FILE = "1_Pooling/config.json"


class MockHub:
    """Serves the same files for every model and commit."""

    def __init__(self, files):
        self.files, self.main_commit, self.is_online, self.request_paths = files, MAIN_COMMIT, True, []

    def handle_request(self, request):
        self.request_paths.append(path := request.url.path)
        if not self.is_online:
            raise httpx2.ConnectError("offline")
        commit = next(iter(re.findall("[0-9a-f]{40}", path)), self.main_commit)
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in self.files.items()}
        if "unknown" in path:
            return httpx2.Response(404)
        if "/resolve/" in path:
            content = self.files[name := path.split("/", 5)[5]]
            headers = {"X-Repo-Commit": commit, "ETag": hashes[name], "Content-Length": str(len(content))}
            return httpx2.Response(200, headers=headers, content=content)
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": len(content), "oid": hashes[name]}
                for name, content in self.files.items()
            ]
            return httpx2.Response(200, json=tree)
        siblings = [{"rfilename": name} for name in self.files]
        return httpx2.Response(200, json={"id": NAME, "sha": commit, "siblings": siblings})


@pytest.fixture
def hub(monkeypatch, tmp_path, text_encoder):
    files = {name: (text_encoder / name).read_bytes() for name in TRANSFORMERS_FILES}
    files |= {
        POOLING_FILE: b'{"pooling_mode": "cls"}',
        "pytorch_model.bin": b"pickle",
        "modeling.py": b"code",
    }
    hub = MockHub(files)
    monkeypatch.setattr(directory, "_fetch_from_hub", _fetch_from_hub)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.set_client_factory(
        lambda: httpx2.Client(transport=httpx2.MockTransport(hub.handle_request))
    )
    yield hub
    huggingface_hub.set_client_factory(default_client_factory)


@pytest.fixture
def refill_cache(monkeypatch, tmp_path, capsys):
    """Switches to an empty cache, and fills it file by file as transformers does."""

    def download_files(name, files):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "other-hub"))
        for file in files:
            huggingface_hub.hf_hub_download(name, file)
        capsys.readouterr()

    return download_files


def test_safe_files_are_downloaded_once_with_one_message(hub, capsys):
    with pytest.raises(UnavailableError, match="not been downloaded"):
        find_encoder(NAME, download=False)
    assert not hub.request_paths
    encoder = find_encoder(NAME)
    files = {file.relative_to(encoder.path).as_posix() for file in encoder.path.rglob("*.*")}
    assert files == {*TRANSFORMERS_FILES, POOLING_FILE}
    hub.request_paths.clear()
    assert find_encoder(NAME) == encoder
    assert not hub.request_paths
    assert capsys.readouterr() == ("", f"Downloading the encoder {NAME}; this happens once.\n")


def test_unknown_and_unreachable_encoders_have_their_own_errors(hub):
    with pytest.raises(UnavailableError, match="does not offer it"):
        find_encoder("unknown/encoder")
    hub.is_online = False
    with pytest.raises(UnavailableError, match="could not be downloaded"):
        find_encoder(NAME)


@pytest.mark.parametrize("name", PINNED_COMMITS)
def test_default_encoder_is_downloaded_at_its_pinned_revision(hub, name):
    assert find_encoder(name).revision == PINNED_COMMITS[name].revision != hub.main_commit


@pytest.mark.parametrize("setting", [AUTO, ENGLISH])
def test_saved_revision_overrides_the_pinned_one(hub, setting):
    reference = replace(create_reference(find_encoder(NAME), TEXTS), name=ENGLISH, revision=OTHER_COMMIT)
    assert open_reference(reference, setting).revision == OTHER_COMMIT
    assert not any(PINNED_COMMITS[ENGLISH].revision in path for path in hub.request_paths)


@pytest.mark.parametrize("files", [TRANSFORMERS_FILES, [*TRANSFORMERS_FILES[:2], POOLING_FILE]])
def test_partial_snapshot_is_completed_at_its_commit(hub, refill_cache, capsys, files):
    expected = create_reference(find_encoder(NAME), TEXTS)
    refill_cache(NAME, files)
    hub.main_commit = OTHER_COMMIT
    assert create_reference(find_encoder(NAME), TEXTS) == expected
    assert capsys.readouterr().err.count("Downloading") == 1


def test_complete_snapshot_is_verified_without_a_message(hub, refill_cache, capsys):
    refill_cache(NAME, hub.files)
    encoder = find_encoder(NAME)
    hub.is_online = False
    assert find_encoder(NAME) == encoder
    assert not capsys.readouterr().err


def test_partial_snapshot_is_refused_offline(hub, refill_cache):
    reference = create_reference(find_encoder(NAME), TEXTS)
    refill_cache(NAME, TRANSFORMERS_FILES)
    hub.is_online = False
    with pytest.raises(IncompleteSnapshotError, match=r"missing.*could not be downloaded"):
        find_encoder(NAME)
    with pytest.raises(IncompleteSnapshotError, match=f"missing.*encoder='{NAME}'"):
        open_reference(reference, AUTO)
    hub.is_online = True
    assert open_reference(reference, NAME).fingerprint == reference.fingerprint


def test_interrupted_download_is_resumed(hub):
    encoder = find_encoder(NAME)
    shutil.rmtree(encoder.path / "1_Pooling")
    with pytest.raises(IncompleteSnapshotError):
        find_encoder(NAME, download=False)
    assert find_encoder(NAME) == encoder


def test_known_fingerprint_verifies_a_snapshot_offline(hub, refill_cache, monkeypatch):
    reference = create_reference(find_encoder(NAME), TEXTS)
    refill_cache(NAME, hub.files)
    hub.is_online = False
    assert open_reference(reference, AUTO).fingerprint == reference.fingerprint
    monkeypatch.setitem(PINNED_COMMITS, NAME, PinnedCommit(MAIN_COMMIT, reference.fingerprint))
    assert find_encoder(NAME).fingerprint == reference.fingerprint
