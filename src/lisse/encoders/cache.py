"""A persistent cache of vectors, keyed by a hash of the encoder and the content."""

import sqlite3
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from lisse.arrays import Array
from lisse.io.user_cache import get_cache_directory

MAX_VECTORS = 2_000_000
STORED_DTYPE = np.dtype("<f2")
_LOCK_TIMEOUT_SECONDS = 30  # for another run that is writing


class VectorCache:
    """A cache error never stops a run, and a damaged vector is a cache miss."""

    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._database = database

    def get(self, key: bytes) -> Array | None:
        if self._database:
            with self._disable_on_error():
                query = "SELECT vector, checksum FROM vectors WHERE key = ?"
                vector, checksum = self._database.execute(query, (key,)).fetchone() or (None, None)
                if isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum:
                    return np.frombuffer(vector, STORED_DTYPE)
        return None

    def put(self, keys: Sequence[bytes], vectors: Array) -> None:
        """Past `MAX_VECTORS`, the oldest vectors are evicted."""
        if self._database:
            blobs = map(np.ndarray.tobytes, vectors.astype(STORED_DTYPE))
            rows = [(key, blob, zlib.crc32(key + blob)) for key, blob in zip(keys, blobs, strict=True)]
            with self._disable_on_error(), self._database as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
                database.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", (MAX_VECTORS,)
                )

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self._database = None
            _handle_error(error)


@contextmanager
def open_cache() -> Iterator[VectorCache]:
    database = None
    if path := get_cache_path():
        try:
            # Owner only: much of a text can be recovered from its vector.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)
            database.execute("PRAGMA synchronous = OFF")  # each vector has a checksum
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB, checksum INT)"
            )
        except (OSError, sqlite3.Error) as error:
            if database:
                database.close()
            database = None
            _handle_error(error)
    with closing(database or sqlite3.connect(":memory:")):
        yield VectorCache(database)


def get_cache_path() -> Path | None:
    directory = get_cache_directory()
    return directory and directory / "vectors.sqlite"


def _handle_error(error: Exception) -> None:
    path = get_cache_path()
    if path and getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        with suppress(OSError):
            path.unlink()  # the next run starts a new one
    warnings.warn(f"Vectors are not cached in this run, as {path} cannot be used: {error}.", stacklevel=2)
