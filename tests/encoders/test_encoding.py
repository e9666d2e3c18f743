import hashlib
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from tiny_encoders import make_image, make_sentences, save_image_encoder, save_text_encoder

from lisse.encoders import cache
from lisse.encoders.directory import find_encoder
from lisse.encoders.encoding import encode_cells
from lisse.encoders.image_size import select_image_size
from lisse.encoders.text_encoder import TextEncoder

TEXTS = make_sentences(6)


def get_vectors(cells, directory, image_size=None):
    return encode_cells(np.array(cells, object), find_encoder(directory), image_size, "cpu").vectors


@pytest.fixture
def encoded_texts(monkeypatch):
    """The texts that reach a network."""
    recorded, encode_batches = [], TextEncoder.encode_batches
    monkeypatch.setattr(
        TextEncoder,
        "encode_batches",
        lambda self, texts: recorded.extend(texts) or encode_batches(self, texts),
    )
    return recorded


def test_each_text_is_encoded_once_across_rows_and_runs(text_encoder, encoded_texts):
    first = get_vectors([*TEXTS[:4], None, TEXTS[0]], text_encoder)
    second = get_vectors(TEXTS[::-1], text_encoder)
    assert sorted(encoded_texts) == sorted(TEXTS)
    assert first[4] is None
    np.testing.assert_array_equal(np.stack(first[[5, 1, 2, 3]]), np.stack(second[:1:-1]))


def test_replaced_encoder_gets_no_stale_vectors(tmp_path):
    first, second = (get_vectors(TEXTS[:1], save_text_encoder(tmp_path, seed))[0] for seed in (0, 1))
    assert first @ second < 0.9


def test_the_cache_is_private_and_holds_no_text(text_encoder):
    get_vectors(TEXTS, text_encoder)
    assert b"goal" not in cache.get_cache_path().read_bytes()
    assert os.name == "nt" or not cache.get_cache_path().stat().st_mode & 0o077


def test_a_damaged_vector_is_computed_again(text_encoder, encoded_texts):
    expected = np.stack(get_vectors(TEXTS, text_encoder))
    with closing(sqlite3.connect(cache.get_cache_path())) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(64) WHERE rowid = 2")
    np.testing.assert_allclose(np.stack(get_vectors(TEXTS, text_encoder)), expected, atol=1e-3)
    assert len(encoded_texts) == len(TEXTS) + 1


def test_corrupt_cache_is_replaced(text_encoder, encoded_texts):
    expected = np.stack(get_vectors(TEXTS, text_encoder))
    cache.get_cache_path().write_bytes(b"not a database" * 100)
    with pytest.warns(UserWarning, match="not cached"):
        np.testing.assert_array_equal(np.stack(get_vectors(TEXTS, text_encoder)), expected)
    get_vectors(TEXTS, text_encoder), get_vectors(TEXTS, text_encoder)
    assert len(encoded_texts) == 3 * len(TEXTS)


def test_disabled_or_unwritable_cache_is_bypassed(text_encoder, encoded_texts, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LISSE_CACHE", "off")
    get_vectors(TEXTS, text_encoder)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    monkeypatch.setenv("LISSE_CACHE", "file/directory")
    with pytest.warns(UserWarning, match="not cached"):
        get_vectors(TEXTS, text_encoder)
    assert len(encoded_texts) == 2 * len(TEXTS)


def test_oldest_vectors_are_evicted(monkeypatch):
    monkeypatch.setattr(cache, "MAX_VECTORS", 2)
    with cache.open_cache() as store:
        store.put([b"a", b"b", b"c"], np.eye(3))
        assert [store.get(key) is None for key in (b"a", b"b", b"c")] == [True, False, False]


@pytest.mark.parametrize("family", ["Dinov2", "ViT"])
def test_image_vector_equals_classifier_input(family, tmp_path):
    directory, image = save_image_encoder(tmp_path, family), make_image(0, 0, size=32)
    image.save(tmp_path / "a.png")
    x = torch.tensor((np.asarray(image) / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).float().permute(2, 0, 1)
    network, recorded = transformers.AutoModelForImageClassification.from_pretrained(directory), []
    network.classifier.register_forward_pre_hook(lambda _, inputs: recorded.append(inputs[0][0].detach()))
    network(x[None])
    [token] = recorded
    np.testing.assert_allclose(
        get_vectors([str(tmp_path / "a.png")], directory, 32)[0], token / token.norm(), atol=1e-3
    )


def test_position_embeddings_are_antialiased(tmp_path):
    make_image(0, 0).save(path := str(tmp_path / "a.png"))
    network = transformers.AutoModel.from_pretrained(save_image_encoder(tmp_path, image_size=72))
    high_frequencies = (-1.0) ** (torch.arange(81) % 9)[:, None] * torch.linspace(-0.3, 0.3, 32)
    before = get_vectors([path], tmp_path, 24)[0]
    network.embeddings.position_embeddings.data[0, 1:] += high_frequencies
    network.save_pretrained(tmp_path)
    assert before @ get_vectors([path], tmp_path, 24)[0] > 0.99


def test_edited_image_is_encoded_again_and_unreadable_ones_are_returned(image_encoder, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.bmp", "broken.png", "copy.png", "gone.png")]
    make_image(0, 0).save(paths[0])
    before, times = get_vectors(paths[:1], image_encoder, 32)[0], (tmp_path / "a.bmp").stat()
    make_image(1, 0).save(paths[0])
    os.utime(paths[0], ns=(times.st_atime_ns, times.st_mtime_ns))
    for name in ("broken.png", "copy.png"):
        (tmp_path / name).write_text("an error page")
    cells = np.array([Path(path) for path in paths], object)
    (after, *others), unreadable = encode_cells(cells, find_encoder(image_encoder), 32, "cpu")
    assert before @ after < 0.9
    assert others == [None] * 3
    assert unreadable == dict(zip(paths[1:], ["not an image", "not an image", "no such file"], strict=True))


@pytest.mark.parametrize(("file_size", "image_size"), [(8, 16), (12, 32), (100, 32)])
def test_only_thumbnails_are_read_at_a_smaller_size(image_encoder, tmp_path, file_size, image_size):
    make_image(0, 0, file_size).save(tmp_path / "a.png")
    assert select_image_size(find_encoder(image_encoder), [str(tmp_path / "a.png"), "gone.png"]) == image_size


def test_cache_keys_of_earlier_releases_still_match(text_encoder, image_encoder, tmp_path):
    make_image(0, 0).save(path := tmp_path / "a.png")
    image_digest = hashlib.sha256(path.read_bytes()).digest()
    for directory, image_size, cell, content in [
        (text_encoder, None, "goal", b"goal"),
        (image_encoder, 32, path, image_digest),
    ]:
        key = hashlib.sha256(f"1 {find_encoder(directory).fingerprint} {image_size}\0".encode() + content)
        with cache.open_cache() as store:
            store.put([key.digest()], np.array([[0.0, 1.0]]))
        assert get_vectors([cell], directory, image_size)[0].tolist() == [0, 1]
