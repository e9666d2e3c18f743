import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tiny_encoders import make_image, save_text_encoder

from lisse.encoders.directory import EncoderKind, UnavailableError, find_encoder
from lisse.encoders.reference import EncoderReference, create_reference, open_reference
from lisse.encoders.selection import AUTO, ENGLISH
from lisse.errors import InputError

TEXTS = np.array(["goal", None], object)
SAVED_MODELS = Path(__file__).parents[1] / "estimators" / "saved"


def test_fingerprint_matches_the_one_in_a_released_model():
    fingerprint = find_encoder(SAVED_MODELS / "encoder").fingerprint
    assert fingerprint.encode() in (SAVED_MODELS / "texts-2.lisse").read_bytes()


def test_only_an_image_reference_has_an_image_size(text_encoder, image_encoder, tmp_path):
    make_image(0, 0, 8).save(tmp_path / "a.png")
    image = create_reference(find_encoder(image_encoder), np.array([None, tmp_path / "a.png"], object))
    text = create_reference(find_encoder(text_encoder), TEXTS)
    assert (image.kind, image.image_size) == (EncoderKind.IMAGE, 16)
    assert (text.kind, text.image_size) == (EncoderKind.TEXT, None)


@pytest.mark.parametrize(("field", "value"), [("image_size", 0), ("image_size", 4096), ("revision", "main")])
def test_invalid_field_is_refused(field, value):
    with pytest.raises(InputError, match=field):
        replace(EncoderReference("some/encoder", None, "fingerprint", None), **{field: value})


def test_moved_encoder_must_be_named_and_unchanged(text_encoder, tmp_path):
    reference = create_reference(find_encoder(shutil.copytree(text_encoder, tmp_path / "old")), TEXTS)
    assert open_reference(reference, AUTO).path == tmp_path / "old"
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(InputError, match="name its new directory with encoder="):
        open_reference(reference, AUTO)
    assert open_reference(reference, moved).path == moved
    with pytest.raises(InputError, match="differs"):
        open_reference(reference, save_text_encoder(moved, seed=1))


@pytest.mark.parametrize(
    ("name", "revision", "setting", "expected_downloads"),
    [
        ("untrusted/encoder", "a" * 40, AUTO, [False]),
        ("untrusted/encoder", "a" * 40, "untrusted/encoder", [True]),
        (ENGLISH, "a" * 40, AUTO, [True]),
        ("//host/share", None, AUTO, []),
        ("relative/path", None, AUTO, []),
    ],
)
def test_only_default_or_named_encoders_are_downloaded(
    monkeypatch, name, revision, setting, expected_downloads
):
    downloads = []

    def fetch_from_hub(name, revision, download, verbose):
        downloads.append(download)
        raise UnavailableError("offline")

    monkeypatch.setattr("lisse.encoders.directory._fetch_from_hub", fetch_from_hub)
    with pytest.raises(InputError, match=r"encoder=|offline"):
        open_reference(EncoderReference(name, revision, "fingerprint", None), setting)
    assert downloads == expected_downloads
