from pathlib import Path

import numpy as np
import pytest
from encoders.shared_encoding import TEXTS
from loops.launching import torchrun
from torch.distributed import HashStore

from lisse.encoders import sharing
from lisse.encoders.directory import find_encoder
from lisse.encoders.encoding import encode_cells


def test_two_processes_encode_each_text_once_and_get_the_same_vectors(text_encoder, tmp_path):
    torchrun(Path(__file__).with_name("shared_encoding.py"), text_encoder, folder=tmp_path)
    first, second = (dict(np.load(tmp_path / f"{rank}.npz")) for rank in (0, 1))
    assert len(first["encoded_texts"]) * len(second["encoded_texts"]) > 0
    assert sorted([*first["encoded_texts"], *second["encoded_texts"]]) == sorted(TEXTS)
    np.testing.assert_array_equal(first["vectors"], second["vectors"])
    expected = np.stack(encode_cells(TEXTS, find_encoder(text_encoder), None, "cpu").vectors)
    for actual, rows in [
        (first["vectors"], expected),
        (second["repeated"], expected),
        (first["own"], expected[::2]),
        (second["own"], expected[1::2]),
        (second["alone"], expected[:5]),
    ]:
        np.testing.assert_allclose(actual, rows, atol=1e-3)


def test_failed_shard_is_left_to_the_other_process_and_deleted(monkeypatch):
    store = HashStore()
    monkeypatch.setattr(sharing, "_connect_store", lambda: store)
    monkeypatch.setattr(sharing, "get_process_count", lambda: 2)
    monkeypatch.setattr(sharing, "_name_shard", lambda keys: "shard")
    first, second = {b"a": None, b"b": None}, {b"a": None, b"b": None}

    def encode_one(keys):
        first[keys[0]] = np.ones(2, np.float16)
        raise MemoryError

    with pytest.raises(MemoryError):
        sharing.share_encoding(first, encode_one)
    store.add("shard/readers", 1)
    sharing.share_encoding(second, encode_one)
    assert second[b"a"].tolist() == [1, 1]
    assert second[b"b"] is None
    assert not store.check(["shard/0"])
