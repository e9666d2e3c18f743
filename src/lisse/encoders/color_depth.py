"""Images of more than 8 bits per channel, reduced to 8. Sensors seldom fill the range, so it is rescaled."""

import sys
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps

from lisse.arrays import Array

_HIGH_DEPTH_GRAY_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_OPPOSITE_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_high_depth_gray(image: Image.Image) -> bool:
    return image.mode in _HIGH_DEPTH_GRAY_MODES


def rescale_gray(image: Image.Image) -> Image.Image:
    """`Image.convert` would clip at 255."""
    values = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    values -= values.min(initial=0)
    values *= 255 / (values.max() or 1)
    return Image.fromarray(values.round().astype(np.uint8))


def is_16_bit_color(image: ImageFile.ImageFile) -> bool:
    """RGB, RGBA or gray with alpha. `image` must not be loaded yet."""
    return image.mode in ("RGB", "RGBA") and any(";16" in _get_raw_mode(tile) for tile in _list_tiles(image))


def rescale_16_bit_color(image: ImageFile.ImageFile, duplicate: ImageFile.ImageFile) -> Image.Image:
    """Both arguments are the same file, opened and not loaded. The result is upright.

    Pillow has no 16-bit color mode, and keeps the high byte of each sample. Told the opposite byte order,
    the same decoder keeps the low byte.
    """
    raw_mode = _get_raw_mode(_list_tiles(image)[0])
    samples = _decode_bytes(image, is_low_byte=False).astype(np.uint16) << 8
    low_bytes = _decode_bytes(duplicate, is_low_byte=True)
    samples |= low_bytes[..., [1, 1, 1, 3]] if raw_mode.startswith("LA") else low_bytes
    colors, alpha = samples[..., :3], samples[..., 3:]
    if (transparent_color := image.info.get("transparency")) is not None:
        alpha = (colors != transparent_color).any(axis=2, keepdims=True).astype(np.uint16)
    if not alpha.size:
        return Image.fromarray(_scale_to_bytes(colors, colors.max()))
    channels = [_scale_to_bytes(colors, colors.max(initial=0, where=alpha > 0))]
    channels.append(_scale_to_bytes(alpha, alpha.max()))
    mode = "RGBa" if raw_mode.startswith("RGBa") else "RGBA"  # the former is premultiplied
    return Image.frombytes(mode, samples.shape[1::-1], np.dstack(channels).tobytes()).convert("RGBA")


def _scale_to_bytes(samples: Array, max_value: np.uint16) -> Array:
    lookup_table: Array = (
        (np.arange(2**16) * (255 / (int(max_value) or 1))).clip(max=255).round().astype(np.uint8)
    )
    return lookup_table[samples]


def _decode_bytes(image: ImageFile.ImageFile, is_low_byte: bool) -> Array:
    tiles = []
    for tile in _list_tiles(image):
        # Division by alpha has to wait until both bytes are known.
        raw_mode = _get_raw_mode(tile).replace("a", "A")
        if is_low_byte:
            # Gray with alpha has no little-endian raw mode; as RGBA, each of its four bytes is a channel.
            raw_mode = "RGBA" if raw_mode == "LA;16B" else raw_mode[:-1] + _OPPOSITE_BYTE_ORDER[raw_mode[-1]]
        tiles.append(
            tile._replace(args=raw_mode if isinstance(tile.args, str) else (raw_mode, *tile.args[1:]))
        )
    image.tile = tiles
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def _list_tiles(image: ImageFile.ImageFile) -> list[Any]:
    """Pillow's decoding steps. Its PPM decoder rounds to 8 bits, so the raw decoder replaces it."""
    if image.format not in ("PNG", "TIFF", "PPM"):
        return []
    tiles: list[Any] = image.tile
    return [
        tile._replace(codec_name="raw", args="RGB;16B")
        if tile.codec_name == "ppm" and image.mode == "RGB" and tile.args[-1] > 255
        else tile
        for tile in tiles
    ]


def _get_raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])
