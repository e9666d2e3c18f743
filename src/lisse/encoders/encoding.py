"""Cells to vectors: each distinct text or image is encoded once, unless the cache already has it."""

__lazy_modules__ = ["lisse.encoders.image_files", "lisse.encoders.progress"]

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.encoders.cache import STORED_DTYPE, open_cache
from lisse.encoders.directory import EncoderDirectory
from lisse.encoders.image_files import UnreadableError, compute_content_key
from lisse.encoders.progress import show_progress
from lisse.encoders.sharing import get_process_count, select_local_device, share_encoding
from lisse.errors import InputError

_CACHE_VERSION = 1  # increment it when the same files would give other vectors


class EncodedCells(NamedTuple):
    vectors: Array  # per cell: a unit vector, or None if the cell is missing or its image unreadable
    unreadable: dict[str, str]  # the reason, by path


def encode_cells(
    cells: Array,
    directory: EncoderDirectory,
    image_size: int | None,
    device: str | None,
    verbose: bool = False,
) -> EncodedCells:
    """`cells` are texts if `image_size` is None, and else paths."""
    codes, distinct_values = pd.factorize(cells)
    distinct_cells = list(map(str, distinct_values))
    unreadable: dict[str, str] = {}
    prefix = f"{_CACHE_VERSION} {directory.fingerprint} {image_size}\0".encode()
    if image_size is None:
        keys = {text: hashlib.sha256(prefix + text.encode()).digest() for text in distinct_cells}
    else:
        keys = dict(_compute_image_keys(distinct_cells, prefix, unreadable, verbose))
    with open_cache() as cache:
        vectors = {key: cache.get(key) for key in keys.values()}
        uncached = {key: cell for cell, key in keys.items() if vectors[key] is None}
        task = f"Encoding {len(uncached):,} {'texts' if image_size is None else 'images'}"

        def encode_keys(requested_keys: Iterable[bytes]) -> None:
            pending_keys = [k for k in requested_keys if vectors[k] is None and uncached[k] not in unreadable]
            if not pending_keys:
                return
            encode_batches = _load_encoder(directory, image_size, device).encode_batches
            if image_size is not None:
                encode_batches = partial(encode_batches, unreadable=unreadable)
            for indices, batch in encode_batches([uncached[key] for key in pending_keys]):
                batch_keys = [pending_keys[index] for index in indices]
                batch_vectors = _normalize_vectors(batch.cpu().numpy(), directory)
                cache.put(batch_keys, batch_vectors)
                vectors.update(zip(batch_keys, batch_vectors, strict=True))
                advance(len(indices))

        if uncached:
            process_count = get_process_count()
            with show_progress(task, -(-len(uncached) // process_count), verbose) as advance:
                if process_count > 1:
                    share_encoding(vectors, encode_keys)
                encode_keys(uncached)
            # Copies of an unreadable file share its key and its reason.
            unreadable |= {
                cell: unreadable[uncached[key]] for cell, key in keys.items() if vectors[key] is None
            }
    distinct_vectors = [vectors[keys[cell]] if cell in keys else None for cell in distinct_cells]
    return EncodedCells(np.fromiter([*distinct_vectors, None], object)[codes], unreadable)


def _compute_image_keys(
    paths: list[str], prefix: bytes, unreadable: dict[str, str], verbose: bool
) -> Iterator[tuple[str, bytes]]:
    """A key depends on the content, so a moved image is not encoded again, and an edited one is."""
    with show_progress(f"Reading {len(paths):,} files", len(paths), verbose, log_start=False) as advance:
        for path in paths:
            try:
                yield path, hashlib.sha256(prefix + compute_content_key(path)).digest()
            except UnreadableError as error:
                unreadable[path] = str(error)
            advance(1)


def _normalize_vectors(vectors: Array, directory: EncoderDirectory) -> Array:
    """Rounded as in the cache, so that a second run gives the same result as the first."""
    if not np.isfinite(vectors).all():
        raise InputError(f"the encoder {directory.name} gives vectors that are not finite")
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30), STORED_DTYPE)


@lru_cache(2)  # one for texts and one for images, as prediction calls once per chunk of rows
def _load_encoder(directory: EncoderDirectory, image_size: int | None, device_name: str | None) -> Any:
    from lisse.encoders.image_encoder import ImageEncoder
    from lisse.encoders.text_encoder import TextEncoder
    from lisse.training.devices import select_device

    device = select_device(select_local_device(device_name))
    if image_size is None:
        return TextEncoder(directory, device)
    return ImageEncoder(directory, device, image_size)
