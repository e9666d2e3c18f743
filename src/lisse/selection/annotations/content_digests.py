"""Digests of cells that depend on neither the file format nor a spreadsheet's reformatting.

They are stored in annotations files, so any change here needs a new version in `row_ids`. Unlike the digests
of a manifest, they do not depend on what is inferred about a column, which changes as rows are added.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.cells.content import IMAGE_SUFFIXES
from lisse.cells.dates import parse_date_fields
from lisse.cells.digests import MISSING_DIGEST, Digests, combine_digests, digest_values
from lisse.cells.numbers import SHORT_CLOCK, parse_plain_numbers, parse_quantities
from lisse.cells.text import MISSING_MARKERS, normalize_class, normalize_text, unescape_formula
from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.sources import resolve_paths

#: A spreadsheet saves about nine digits. The 20 bits that remain of a mantissa are about six.
_DROPPED_BIT_COUNT = 32
_LATEST_YEAR = 2068  # that a year of two digits can mean
#: A digit among at most five words. It spares texts and hashes the slower parsers of numbers and dates.
_POSSIBLE_VALUE = re.compile(r"(?=.{1,80}$)(?=\D*\d)[\W\d_]*+(?:[^\W\d_]++[\W\d_]*+){0,5}")


def digest_text(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8])


def digest_cells(cells: Sequence[str], conventions: Conventions, base_directory: Path) -> Digests:
    """One digest per cell of a column: of its number, its date, the content of its image, or its text."""
    if plain := parse_plain_numbers(cells, conventions.decimal_mark):
        return _digest_numbers(plain.values)
    codes, distinct = pd.factorize(np.array(cells, object))
    texts = np.array([normalize_text(unescape_formula(cell)) for cell in distinct], object)
    digests = np.zeros(len(texts), np.uint64)
    is_value = np.fromiter((bool(_POSSIBLE_VALUE.fullmatch(text)) for text in texts), bool, len(texts))
    if is_value.any():
        digests[is_value] = _digest_numbers_and_dates(texts[is_value].tolist(), conventions)
    is_image = np.fromiter((text.lower().endswith(IMAGE_SUFFIXES) for text in texts), bool, len(texts))
    if is_image.any():
        paths = resolve_paths(np.array([cell.strip() for cell in distinct[is_image]], object), base_directory)
        digests[is_image] = np.fromiter(map(_digest_image, paths), np.uint64)
    is_text = digests == MISSING_DIGEST
    digests[is_text] = np.fromiter(
        (0 if text in MISSING_MARKERS else digest_text(normalize_class(text)) for text in texts[is_text]),
        np.uint64,
    )
    return digests[codes]


def _digest_numbers_and_dates(texts: list[str], conventions: Conventions) -> Digests:
    """`MISSING_DIGEST` for any other text."""
    quantities = parse_quantities(texts, conventions.decimal_mark)
    if quantities.shown_mark and len(quantities.ambiguous_indices):
        quantities = parse_quantities(texts, quantities.shown_mark)
    digests = _digest_numbers(quantities.values)
    for unit, indices in quantities.indices_by_unit.items():
        if unit != SHORT_CLOCK and any(map(str.isalpha, unit.suffix)):  # 12a is not 12b
            digests[indices] = MISSING_DIGEST
    if len(indices := np.flatnonzero(quantities.is_unparsable)):
        fields = parse_date_fields([texts[index] for index in indices])
        order = conventions.date_order if conventions.date_order in fields.find_valid_orders() else None
        dates = fields.to_datetime(order or fields.infer_order(), _LATEST_YEAR)
        digests[indices] = np.where(np.isnat(dates), MISSING_DIGEST, digest_values(dates))
    return digests


def _digest_numbers(values: Array) -> Digests:
    """The nearest integer counts in full, so that long IDs and Unix times stay distinct."""
    bits = (values + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    rounded = (bits + np.uint64(1 << (_DROPPED_BIT_COUNT - 1))) >> np.uint64(_DROPPED_BIT_COUNT)
    return np.where(
        np.isnan(values), MISSING_DIGEST, combine_digests(digest_values(np.rint(values)), rounded)
    )


def _digest_image(path: Path) -> int:
    """By content, so that an image may be renamed, or moved into a class's directory."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
    return digest_text(path.name)
