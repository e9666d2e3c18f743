"""The resolution at which an encoder reads a column of images."""

__lazy_modules__ = ["lisse.encoders.image_files"]

from collections.abc import Sequence
from contextlib import suppress
from statistics import median

from lisse.cells.content import sample_evenly
from lisse.encoders.directory import EncoderDirectory
from lisse.encoders.image_files import UnreadableError, read_longer_side

_DEFAULT_IMAGE_SIZE, _DEFAULT_PATCH_SIZE = 224, 14
# Fractions of the encoder's native size.
_MAX_THUMBNAIL_FRACTION, _REDUCED_SIZE_FRACTION = 1 / 3, 5 / 8


def select_image_size(directory: EncoderDirectory, paths: Sequence[str]) -> int:
    """The native size. DINOv2 takes any size, and on thumbnails is nearly as accurate at 40% of the cost."""
    preprocessing = directory.read_config("preprocessor_config.json")
    crop_size = preprocessing.get("do_center_crop", True) and preprocessing.get("crop_size")
    size = crop_size or preprocessing.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    native_size = size if isinstance(size, int) else _DEFAULT_IMAGE_SIZE
    config, longer_sides = directory.read_config("config.json"), []
    for path in sample_evenly(paths) if config.get("model_type") == "dinov2" else ():
        with suppress(UnreadableError):
            longer_sides.append(read_longer_side(path))
    if longer_sides and median(longer_sides) <= _MAX_THUMBNAIL_FRACTION * native_size:
        patch_size = int(config.get("patch_size", _DEFAULT_PATCH_SIZE))
        return max(1, round(_REDUCED_SIZE_FRACTION * native_size / patch_size)) * patch_size
    return native_size
