"""Image files of any common format, read as upright RGB pixels."""

import hashlib
import io
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from lisse.arrays import Array
from lisse.encoders.color_depth import is_16_bit_color, is_high_depth_gray, rescale_16_bit_color, rescale_gray
from lisse.errors import InputError
from lisse.limits import MAX_IMAGE_BYTES

# Detected by content, whatever the suffix. Not EPS, for which Pillow runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
_THUMBNAIL_SIZE = 128


class UnreadableError(InputError):
    """The file cannot be read as an image. The message is the reason."""


def compute_content_key(path: str) -> bytes:
    """Equal keys mean equal pixels."""
    with _translate_errors(path):
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a file")
        if not 0 < status.st_size <= MAX_IMAGE_BYTES:
            raise InputError("too large" if status.st_size else "empty")
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
    # Under the bare digest, a cache from version 0.3 holds the vector of such an image's high bytes.
    with suppress(UnreadableError), _open_image(path) as image:
        if is_16_bit_color(image):
            return digest + b"16"
    return digest


def read_longer_side(path: str) -> int:
    with _open_image(path) as image:
        return max(image.size)


def read_pixels(path: str, size: int) -> Array:
    """(size, size, 3) bytes of the whole image, stretched to a square so that nothing is cropped."""
    with _open_rgb_image(path, size) as image:
        return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3))


def make_thumbnail(path: str, size: int = _THUMBNAIL_SIZE) -> bytes:
    """A JPEG without the original's metadata."""
    with _open_rgb_image(path, size) as image:
        thumbnail = ImageOps.contain(image, (size, size))
        Image.fromarray(np.asarray(thumbnail)).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()


@contextmanager
def _open_rgb_image(path: str, target_size: int) -> Iterator[Image.Image]:
    with _open_image(path) as file:
        if is_16_bit_color(file):
            with _open_image(path) as duplicate:
                image = rescale_16_bit_color(file, duplicate)
        else:
            file.draft(None, (2 * target_size, 2 * target_size))  # a JPEG decodes faster at a reduced size
            ImageOps.exif_transpose(file, in_place=True)
            image = rescale_gray(file) if is_high_depth_gray(file) else file
        if image.has_transparency_data:  # the color of transparent pixels is arbitrary
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        yield image if image.mode == "RGB" else image.convert("RGB")


@contextmanager
def _open_image(path: str) -> Iterator[ImageFile.ImageFile]:
    Image.init()
    with _translate_errors(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about invalid metadata, and large sizes within the limit
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise InputError("not a file")
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            yield image


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except FileNotFoundError as error:
        raise UnreadableError("no such file") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError("too many pixels") from error
    except UnidentifiedImageError as error:
        is_heic = path.lower().endswith((".heic", ".heif"))
        raise UnreadableError("HEIC; save it as JPEG" if is_heic else "not an image") from error
    except Exception as error:  # Pillow's decoders raise many types
        reason = getattr(error, "strerror", None) or str(error).partition(" (")[0] or "damaged"
        raise UnreadableError(reason.lower()) from error
