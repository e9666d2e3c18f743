"""A column of cells in an Arrow array, whose numbers are parsed with no Python object per cell."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lisse.arrays import Array
from lisse.cells.text import MISSING_MARKERS


class ArrowColumn(Sequence[str]):
    """`array` is a `large_string` array with no null."""

    def __init__(self, array: Any) -> None:
        self.array = array

    @classmethod
    def from_bytes(cls, parts: Sequence[bytes]) -> Self:
        """The inverse of `to_bytes`, for consecutive `parts`. Raises ArrowInvalid unless they are UTF-8."""
        return cls(pc.split_pattern(pa.array(parts, pa.large_binary()).cast(pa.large_string()), "\0").values)

    def to_bytes(self) -> bytes:
        """The cells in UTF-8, separated by NULs."""
        lists = pa.LargeListArray.from_arrays([0, len(self)], self.array)
        return bytes(pc.binary_join(lists, pa.scalar("\0", pa.large_string()))[0].as_buffer())

    def contains(self, character: str) -> bool:
        """Whether any cell has this ASCII character."""
        _, offsets, data = self.array.buffers()
        start, end = np.frombuffer(offsets, np.int64)[[self.array.offset, self.array.offset + len(self)]]
        return character.encode() in data[start:end].to_pybytes()

    def parse_floats(self, decimal_mark: str | None) -> Array | None:
        """NaN for a missing marker. None unless every other cell is a finite number in Arrow's syntax."""
        array = self.array
        if decimal_mark != "." and self.contains("."):
            return None
        if decimal_mark == ",":
            array = pc.replace_substring(array, ",", ".")
        try:
            numbers = array.cast(pa.float64())
        except pa.ArrowInvalid:
            numbers = None
        if numbers is None or not np.isfinite(numbers.to_numpy()).all():
            is_missing = pc.is_in(self.array, pa.array(list(MISSING_MARKERS), pa.large_string()))
            try:
                numbers = pc.if_else(is_missing, None, array).cast(pa.float64())
            except pa.ArrowInvalid:
                return None
            if not pc.all(pc.is_finite(numbers), min_count=0).as_py():
                return None
        return np.array(numbers.to_numpy(zero_copy_only=False))

    @cached_property
    def _cells(self) -> list[str]:
        return list(self.array.to_numpy(zero_copy_only=False).tolist())

    def count(self, value: Any) -> int:
        return self._cells.count(value)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.step is None and "_cells" not in self.__dict__:
            return self.array[index].to_numpy(zero_copy_only=False).tolist()
        return self._cells[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._cells, dtype)
