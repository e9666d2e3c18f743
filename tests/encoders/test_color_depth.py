"""Pillow cannot write 16-bit color, so these tests assemble the files themselves."""

import hashlib
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from lisse.encoders.image_files import compute_content_key, read_pixels

SIZE = 8
COLORS = np.random.default_rng(0).integers(256, size=(SIZE, SIZE, 3))
COLORS[-1, -1] = 255
IS_OPAQUE = np.arange(SIZE * SIZE).reshape(SIZE, SIZE, 1) >= 10


def encode_png(samples, extra_chunks=()):
    color_type = {2: 4, 3: 2, 4: 6}[samples.shape[2]]
    rows = samples.astype(">u2").view(np.uint8)
    filtered = np.diff(rows, axis=1, prepend=np.uint8(0))  # the Sub filter depends on the pixel's byte count
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", SIZE, SIZE, 16, color_type, 0, 0, 0)),
        *extra_chunks,
        (b"IDAT", zlib.compress(b"".join(b"\1" + row.tobytes() for row in filtered))),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks
    )


def encode_tiff(samples, byte_order="<", is_compressed=False, extra_tags=()):
    data = samples.astype(f"{byte_order}u2").tobytes()
    data = zlib.compress(data) if is_compressed else data
    tags = {256: SIZE, 257: SIZE, 258: 16, 259: 8 if is_compressed else 1, 262: 2, 273: 8}
    tags |= {277: samples.shape[2], 278: SIZE, 279: len(data), **dict(extra_tags)}
    entries = [struct.pack(f"{byte_order}HHIHH", tag, 3, 1, value, 0) for tag, value in sorted(tags.items())]
    header = (b"II" if byte_order == "<" else b"MM") + struct.pack(f"{byte_order}HI", 42, 8 + len(data))
    return header + data + struct.pack(f"{byte_order}H", len(entries)) + b"".join(entries) + bytes(4)


def encode_ppm(samples):
    return f"P6 {SIZE} {SIZE} 65535\n".encode() + samples.astype(">u2").tobytes()


@pytest.fixture
def decode(tmp_path):
    def decode_file(content):
        (tmp_path / "image").write_bytes(content)
        return read_pixels(str(tmp_path / "image"), SIZE)

    return decode_file


@pytest.mark.parametrize("scale", [1, 16, 257])
@pytest.mark.parametrize("encode", [encode_png, encode_ppm])
def test_rgb_is_rescaled_from_any_bit_depth(decode, encode, scale):
    np.testing.assert_array_equal(decode(encode(COLORS * scale)), COLORS)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("byte_order", "<>")
def test_tiff_is_read_in_either_byte_order(decode, byte_order, is_compressed):
    np.testing.assert_array_equal(decode(encode_tiff(COLORS * 16, byte_order, is_compressed)), COLORS)


@pytest.mark.parametrize("max_alpha", [4095, 65535])
@pytest.mark.parametrize(
    ("colors", "encode"),
    [
        (COLORS, encode_png),
        (COLORS[..., :1], encode_png),
        (COLORS, lambda samples: encode_tiff(samples, extra_tags={338: 2})),
        (COLORS, lambda samples: encode_tiff(samples * IS_OPAQUE, extra_tags={338: 1})),
    ],
    ids=["rgba-png", "gray-alpha-png", "rgba-tiff", "premultiplied-tiff"],
)
def test_alpha_is_rescaled_separately(decode, colors, encode, max_alpha):
    samples = np.dstack([np.where(IS_OPAQUE, colors * 16, 65535), IS_OPAQUE * max_alpha])
    expected = np.broadcast_to(np.where(IS_OPAQUE, colors, 255), COLORS.shape)
    np.testing.assert_array_equal(decode(encode(samples)), expected)


def test_transparent_color_is_white(decode):
    content = encode_png(np.where(IS_OPAQUE, COLORS * 16, 1), [(b"tRNS", struct.pack(">3H", 1, 1, 1))])
    np.testing.assert_array_equal(decode(content), np.where(IS_OPAQUE, COLORS, 255))


def test_exif_orientation_is_applied(decode):
    exif, rotated = Image.Exif(), np.ascontiguousarray(np.rot90(COLORS * 16))
    exif[0x0112] = 6
    np.testing.assert_array_equal(decode(encode_png(rotated, [(b"eXIf", exif.tobytes()[6:])])), COLORS)
    np.testing.assert_array_equal(decode(encode_tiff(rotated, extra_tags={0x0112: 6})), COLORS)


def test_black_image_stays_black(decode):
    assert not decode(encode_png(COLORS * 0)).any()


def test_vectors_cached_from_the_high_bytes_are_not_reused(tmp_path):
    (tmp_path / "a.png").write_bytes(content := encode_png(COLORS * 16))
    assert compute_content_key(str(tmp_path / "a.png")) != hashlib.sha256(content).digest()
