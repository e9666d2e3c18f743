import io
import os

import numpy as np
import pytest
from PIL import Image

from lisse.encoders.image_files import UnreadableError, compute_content_key, make_thumbnail, read_pixels

# White, with a black top left quarter and a gray bottom right one.
GRAYS = np.kron([[0, 255], [255, 128]], np.ones((16, 16))).astype(np.uint8)
IMAGE = Image.fromarray(GRAYS)


def make_rotated_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    return IMAGE.rotate(90), {"exif": exif}


def make_transparent_image():
    colors = np.where(GRAYS == 255, 0, GRAYS)
    return Image.fromarray(np.dstack([colors] * 3 + [(GRAYS < 255) * np.uint8(255)])), {}


@pytest.mark.parametrize(
    ("file_format", "make_input"),
    [
        ("PNG", lambda: (IMAGE.convert("RGB").quantize(4), {})),
        ("PNG", lambda: (Image.fromarray(GRAYS.astype(np.uint16) * 257), {})),
        ("PNG", make_transparent_image),
        ("TIFF", lambda: (Image.fromarray(GRAYS.astype(np.uint16) * 16), {})),
        ("TIFF", lambda: (Image.fromarray(GRAYS.astype(np.float32) / 255), {})),
        ("JPEG", make_rotated_image),
        ("JPEG", lambda: (IMAGE.convert("CMYK"), {})),
        ("JPEG", lambda: (IMAGE.resize((2048, 1024), Image.Resampling.NEAREST), {})),
        ("GIF", lambda: (IMAGE, {"save_all": True, "append_images": [IMAGE.rotate(90)]})),
        ("WEBP", lambda: (IMAGE, {"lossless": True})),
    ],
)
def test_pixels_do_not_depend_on_file_format(file_format, make_input, tmp_path):
    image, options = make_input()
    image.save(tmp_path / "misnamed.jpg", file_format, **options)
    pixels = read_pixels(str(tmp_path / "misnamed.jpg"), 32)
    assert pixels.shape == (32, 32, 3)
    assert np.abs(pixels - GRAYS[..., None].astype(int)).mean() < 3


def test_each_error_has_its_reason(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    IMAGE.save("whole.bmp")
    IMAGE.save("script.jpg", "EPS")
    (tmp_path / "truncated.bmp").write_bytes((tmp_path / "whole.bmp").read_bytes()[:1500])
    (tmp_path / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    reasons = {
        "truncated.bmp": "truncated",
        "script.jpg": "not an image",
        "phone.HEIC": "JPEG",
        "gone": "no such",
    }
    for name, reason in reasons.items():
        with pytest.raises(UnreadableError, match=reason):
            read_pixels(name, 8)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UnreadableError, match="too many pixels"):
        read_pixels("whole.bmp", 8)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for read in (compute_content_key, lambda path: read_pixels(path, 8)):
        with pytest.raises(UnreadableError, match="not a file"):
            read(str(tmp_path / "pipe.jpg"))


def test_thumbnail_is_upright_and_has_no_metadata(tmp_path):
    image, options = make_rotated_image()
    image.resize((200, 400)).save(tmp_path / "a.jpg", **options)
    with Image.open(io.BytesIO(make_thumbnail(str(tmp_path / "a.jpg")))) as thumbnail:
        assert (thumbnail.format, thumbnail.size) == ("JPEG", (128, 64))
        assert not thumbnail.getexif()
