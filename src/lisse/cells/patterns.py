"""Vectorized parsing: cells that differ only in their digits share a pattern, which is matched once."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lisse.arrays import Array
from lisse.cells.text import normalize_text

_CHUNK_SIZE = 100_000
_DIGIT_VALUES = bytes.maketrans(b"0123456789", bytes(range(10)))
_DIGITS_TO_ONE = bytes.maketrans(b"0123456789", b"1" * 10)
_NON_DIGITS = bytes(set(range(256)) - set(b"0123456789"))


@dataclass(frozen=True)
class PatternGroup:
    """Cells with the same pattern: their normalized text, with every digit but a leading zero set to 1."""

    pattern: str
    indices: Array
    _digits: Array  # of all cells in the chunk
    _offsets: Array  # of each of this group's cells in `_digits`

    def get_digits(self, match: re.Match[str], group_name: str) -> list[Array]:
        """For each digit that a group of a match of `pattern` covers, its value in each cell."""
        start, end = (_count_digits(self.pattern[: max(0, i)].encode()) for i in match.span(group_name))
        return [self._digits[index:].take(self._offsets) for index in range(start, end)]

    def get_integers(self, match: re.Match[str], group_name: str) -> Array:
        """The same as one number per cell, which is 0 if the group did not match."""
        values = np.zeros(len(self.indices), np.int64)
        for digit in self.get_digits(match, group_name)[-18:]:
            values *= 10
            values += digit
        return values

    def get_fractions(self, match: re.Match[str], group_name: str) -> Array | float:
        """The same for digits after a decimal mark."""
        return sum(
            digit / 10**power for power, digit in enumerate(self.get_digits(match, group_name)[:15], 1)
        )


def group_by_pattern(cells: Sequence[str], *, keeps_zeros: bool = True) -> Iterator[PatternGroup]:
    """No cell may hold a NUL. Without `keeps_zeros`, a leading zero is a digit like any other.

    >>> [(group.pattern, group.indices.tolist()) for group in group_by_pattern(["$25", "0.5", "$70"])]
    [('$11', [0, 2]), ('0.1', [1])]
    """
    for start in range(0, len(cells), _CHUNK_SIZE):
        text = unicodedata.normalize("NFKC", "\0".join(cells[start : start + _CHUNK_SIZE]))
        data = b"\0%s\0" % text.encode(errors="backslashreplace")
        digits = np.frombuffer(data.translate(_DIGIT_VALUES, _NON_DIGITS), np.uint8)
        pattern_indices, patterns = _find_patterns(data, keeps_zeros)
        digit_counts = np.fromiter(map(_count_digits, patterns), np.intp)[pattern_indices]
        offsets = digit_counts.cumsum() - digit_counts
        order, ends = (
            np.argsort(pattern_indices, kind="stable"),
            np.bincount(pattern_indices).cumsum().tolist(),
        )
        for pattern, group_start, group_end in zip(patterns, [0, *ends], ends, strict=False):
            indices = order[group_start:group_end]
            yield PatternGroup(normalize_text(pattern.decode()), start + indices, digits, offsets[indices])


def _find_patterns(data: bytes, keeps_zeros: bool) -> tuple[Array, list[bytes]]:
    """Each cell's index among the distinct patterns. A NUL precedes and follows each cell in `data`."""
    codes = np.frombuffer(data, np.uint8)
    masked = np.frombuffer(bytearray(data.translate(_DIGITS_TO_ONE)), np.uint8)
    is_kept = codes[:-1] == ord("m")  # the digit of m2 and m3 belongs to the unit
    if keeps_zeros:
        is_kept |= (codes[1:] == ord("0")) & (masked[:-1] != ord("1"))
    np.copyto(masked[1:], codes[1:], where=is_kept)
    # Arrow hashes the cells in place, with no Python object for each.
    offsets = np.flatnonzero(codes == 0)
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(masked)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).dictionary_encode()
    return encoded.indices.to_numpy(), [pattern[1:] for pattern in encoded.dictionary.to_pylist()]


def _count_digits(text: bytes) -> int:
    return len(text.translate(None, _NON_DIGITS))
