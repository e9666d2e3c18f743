"""The manifest of an output: hashes of what lisse wrote, from which a later run tells what a person changed.

It is a hidden safetensors file beside the output. A copy in the user's cache covers an output that was moved.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from lisse import limits
from lisse.arrays import Mask
from lisse.cells.digests import MISSING_DIGEST, Digests, combine_digests, digest_rows, digest_values
from lisse.cells.text import normalize_name
from lisse.estimators.saved.description import decode_value, encode_value
from lisse.estimators.saved.migrations import migrate_parser
from lisse.io.atomic import write_atomically
from lisse.io.output import Output, PredictionChunk
from lisse.io.user_cache import get_cache_directory
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.parsers import ColumnParser

#: Instead of the scores' digest, for a row whose prediction is a person's correction.
CORRECTION_DIGEST = np.uint64(1)
#: The same for a label that was copied from the annotations file.
ANNOTATION_DIGEST = np.uint64(2)
MAX_CACHED_COUNT, MAX_CACHED_BYTES = 200, 256 * 1024**2
_SUFFIX = ".lisse-manifest"
_READ_ERRORS = (OSError, safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError)


class RowDigests(NamedTuple):
    features: Digests
    scores: Digests
    predictions: Digests


@dataclass(frozen=True)
class Manifest:
    path: Path
    file_digest: str
    target_name: str  # normalized
    parsers: Mapping[str, ColumnParser]  # of the features that identify a row

    def read_rows(self) -> RowDigests:
        """No rows if the file has been damaged or deleted."""
        with suppress(*_READ_ERRORS):
            return RowDigests(*safetensors.numpy.load_file(self.path)["rows"].astype(np.uint64, copy=False))
        return RowDigests(*np.zeros((3, 0), np.uint64))

    def read_acceptance(self) -> Digests:
        """The `digest_acceptance` of each row, if the output has such values."""
        with suppress(*_READ_ERRORS):
            return safetensors.numpy.load_file(self.path)["acceptance"].astype(np.uint64, copy=False)
        return np.zeros(0, np.uint64)


def digest_acceptance(features: Digests, is_accepted: Mask) -> Digests:
    return combine_digests(features, is_accepted.astype(np.uint64))


class ManifestBuilder:
    """Collects the digests of the rows of `output`."""

    def __init__(self, output: Output) -> None:
        self._target_name = output.target_name
        self._corrected_row_numbers = np.fromiter(output.corrected_row_numbers, np.int64)
        self._annotated_row_numbers = np.fromiter(output.annotated_row_numbers, np.int64)
        self._acceptance_chunks = [np.zeros(0, np.uint64)]
        self._parsers: dict[str, ColumnParser] = {}
        self._chunks: list[Digests] = []
        self._row_count = 0

    def add_rows(self, table: FeatureTable, chunk: PredictionChunk, label_values: Any) -> None:
        """`label_values` is the parsed label column."""
        if self._row_count >= limits.MAX_ROWS:  # prediction streams in bounded memory
            return
        self._row_count += table.row_count
        self._parsers = {name: column.parser for name, column in table.columns.items()}
        is_blank = np.isnan(chunk.scores[:, 0])
        is_annotated = np.isin(chunk.row_numbers, self._annotated_row_numbers)
        predictions = np.where(is_blank & ~is_annotated, MISSING_DIGEST, digest_values(chunk.values))
        predictions = np.where(chunk.is_labeled & ~is_annotated, digest_values(label_values), predictions)
        has_no_scores = chunk.is_labeled | np.isinf(chunk.scores[:, -1])
        scores = digest_rows(np.where(has_no_scores[:, None], np.nan, chunk.scores).T)
        scores[np.isin(chunk.row_numbers, self._corrected_row_numbers)] = CORRECTION_DIGEST
        scores[is_annotated] = ANNOTATION_DIGEST
        features = digest_rows(column.values for column in table.columns.values())
        self._chunks.append(np.stack([features, scores, predictions]))
        if chunk.is_accepted is not None:
            acceptance = digest_acceptance(features, chunk.is_accepted & ~is_blank)
            self._acceptance_chunks.append(acceptance[~chunk.is_labeled])

    def save(self, output_path: Path) -> None:
        """A failure is ignored: without a manifest, a later run preserves more than it needs to."""
        file_digest = digest_file(output_path)
        metadata = {
            "file_digest": file_digest,
            "target": normalize_name(self._target_name),
            "parsers": json.dumps(encode_value(self._parsers, {})),
        }
        arrays = {
            "rows": np.concatenate(self._chunks, axis=1),
            "acceptance": np.concatenate(self._acceptance_chunks),
        }
        content = safetensors.numpy.save(arrays, metadata)
        with suppress(OSError):
            write_atomically(_get_manifest_path(output_path), content, permissions_from=output_path)
        if directory := _get_cached_directory():
            with suppress(OSError):
                directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                directory.mkdir(mode=0o700, exist_ok=True)
                write_atomically(directory / f"{file_digest}{_SUFFIX}", content, permissions_from=output_path)
                _evict_oldest(directory)


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_own_manifest(output_path: Path) -> Manifest | None:
    """The manifest of the last output that was written to `output_path`."""
    return _read_manifest(_get_manifest_path(output_path))


def find_manifests(path: Path, target_name: str) -> Iterator[Manifest]:
    """Every manifest that may describe `path`, which can be a renamed or moved copy of an output."""
    seen = set()
    for directory in filter(None, (path.resolve().parent, _get_cached_directory())):
        for manifest in filter(None, map(_read_manifest, directory.glob(f"*{_SUFFIX}"))):
            if manifest.target_name == normalize_name(target_name) and manifest.file_digest not in seen:
                seen.add(manifest.file_digest)
                yield manifest


def _read_manifest(path: Path) -> Manifest | None:
    with suppress(*_READ_ERRORS), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
        if "columns" in metadata:  # from 0.4.0
            parsers = {name: migrate_parser(fields) for name, fields in json.loads(metadata["columns"])}
        else:
            parsers = decode_value(json.loads(metadata["parsers"]), {})
        return Manifest(path, metadata["file_digest"], metadata["target"], parsers)
    return None


def _get_manifest_path(output_path: Path) -> Path:
    real = output_path.resolve()
    return real.with_name(f".{real.name}{_SUFFIX}")


def _get_cached_directory() -> Path | None:
    directory = get_cache_directory()
    return directory and directory / "manifests"


def _evict_oldest(directory: Path) -> None:
    paths = sorted(directory.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    total_bytes = 0
    for index, path in enumerate(paths):
        total_bytes += path.stat().st_size
        if index >= MAX_CACHED_COUNT or total_bytes > MAX_CACHED_BYTES:
            path.unlink()
