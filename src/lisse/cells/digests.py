"""Hashes of parsed values, so that a row is recognized after a spreadsheet has sorted and reformatted it."""

import zlib
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from lisse.cells.text import normalize_class

type Digests = npt.NDArray[np.uint64]
MISSING_DIGEST = np.uint64(0)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplication loses no bits


def combine_digests(*columns: Digests) -> Digests:
    """Annotations files store the results, so this function must not change."""
    combined = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        combined = (combined ^ column) * _MULTIPLIER
        combined ^= combined >> np.uint64(32)
    return combined


def digest_rows(columns: Iterable[Any]) -> Digests:
    """One digest per row. Numbers count with float32 precision, as a spreadsheet drops further digits."""
    return reduce(combine_digests, (digest_values(column, np.float32) for column in columns))


def digest_values(values: Any, precision: type[np.floating[Any]] = np.float64) -> Digests:
    """`values` holds numbers, dates, text or paths. A missing value gets `MISSING_DIGEST`."""
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            numbers = np.asarray(values).astype(precision).astype(np.float64) + 0.0  # -0.0 becomes 0.0
        return np.where(np.isnan(numbers), MISSING_DIGEST, combine_digests(numbers.view(np.uint64)))
    if values.dtype.kind == "M":  # spreadsheets drop the seconds
        return np.asarray(values).astype("datetime64[m]").view(np.uint64)
    codes, distinct = pd.factorize(values)
    checksums = [1 + zlib.crc32(_normalize(value).encode(errors="replace")) for value in distinct]
    return np.array([*checksums, MISSING_DIGEST], np.uint64)[codes]


def _normalize(value: str | Path) -> str:
    # Only an image's file name is the same in a directory and in the table that lists it.
    return normalize_class(value.name if isinstance(value, Path) else value)
