"""The two sources of columns: a file, whose cells are text, and an array or a data frame in memory."""

__lazy_modules__ = ["sklearn.utils"]

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from sklearn.utils import check_array

from lisse import limits
from lisse.cells.arrow_column import ArrowColumn
from lisse.cells.text import format_value
from lisse.errors import InputError
from lisse.io.table_file import TableFile

#: Text, or a series of numbers, durations, dates, booleans, categories or `Path` objects.
type Cells = Sequence[str] | pd.Series[Any]

_MAX_BYTES_IN_MEMORY = 32 * 1024**2
_ENCODING_ERRORS = "surrogatepass"  # a file name need not be valid Unicode


class ColumnSource(Protocol):
    column_names: list[str]
    row_count: int

    def read_column(self, index: int) -> Cells: ...


class FrameSource:
    """The X of an estimator. An array's columns are named by their index."""

    def __init__(self, X: Any) -> None:
        if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas"):  # Polars and Arrow
            X = _to_pandas(X)
        is_sequence = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
        #: Whether X is not a table, but a sequence of texts or paths.
        self.is_content_list = is_sequence and any(isinstance(cell, str | os.PathLike) for cell in X)
        self.is_frame = isinstance(X, pd.DataFrame)
        if self.is_content_list:
            X = pd.DataFrame({0: list(X)}, dtype=object)
        elif not self.is_frame:
            values = check_array(X, dtype=None, ensure_all_finite=False)
            X = pd.DataFrame(values.astype(np.uint8) if values.dtype == bool else values, copy=False)
        if not X.size:
            raise InputError(f"X is empty: it has the shape {X.shape}.")
        self._frame, self.row_count = X, len(X)
        self.column_names = [str(name) for name in X.columns]
        self.has_names = any(isinstance(name, str) for name in X.columns)
        if repeated := [name for name, count in Counter(self.column_names).items() if count > 1]:
            raise InputError(f"X has several columns named {repeated[0]!r}. Give each its own name.")

    def read_column(self, index: int) -> Cells:
        series: pd.Series[Any] = self._frame.iloc[:, index]
        if series.dtype == object:
            series = series.infer_objects()
        if types.is_complex_dtype(series):
            raise InputError(f"Complex data not supported: column {series.name!r}.")
        is_typed = series.dtype.kind in "biufmM" or isinstance(series.dtype, pd.CategoricalDtype)
        if is_typed or isinstance(next(iter(series.dropna()), None), os.PathLike):
            return series
        return format_cells(series)


class FileSource:
    """Files are read by row but inferred by column, so the cells of a large one are spooled to disk."""

    def __init__(self, file: TableFile, spool: IO[bytes]) -> None:
        self.file, self.column_names, self._spool = file, file.column_names, spool
        row_numbers, sizes = [], [0]
        for chunk in file.read_chunks():
            row_numbers.append(np.asarray(chunk.row_numbers, dtype=np.int64))
            try:
                sizes += [spool.write(_join_cells(column)) for column in chunk.columns]
            except OSError as error:
                raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from error
            limits.check_limit(spool.tell(), limits.MAX_BYTES, "bytes")
        if not row_numbers:
            raise InputError("the file has a header but no rows")
        self.row_numbers = np.concatenate(row_numbers)
        self.row_count, self._offsets = len(self.row_numbers), np.cumsum(sizes)

    def read_column(self, index: int) -> Sequence[str]:
        parts = []
        step = len(self.column_names)
        starts, ends = self._offsets[index:-1:step].tolist(), self._offsets[index + 1 :: step].tolist()
        for start, end in zip(starts, ends, strict=True):
            self._spool.seek(start)
            parts.append(self._spool.read(end - start))
        try:
            return ArrowColumn.from_bytes(parts)
        except pa.ArrowInvalid:
            return b"\0".join(parts).decode(errors=_ENCODING_ERRORS).split("\0")


def _join_cells(cells: Sequence[str]) -> bytes:
    return (
        cells.to_bytes()
        if isinstance(cells, ArrowColumn)
        else "\0".join(cells).encode(errors=_ENCODING_ERRORS)
    )


@contextmanager
def spool_file(file: TableFile) -> Iterator[FileSource]:
    with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY) as spool:
        yield FileSource(file, spool)


def _to_pandas(X: Any) -> Any:
    """An integer column with nulls stays one. As floats, long IDs would be rounded."""
    frame = X.to_pandas()
    for column in getattr(X, "get_columns", list)():
        if column.dtype.is_integer() and column.null_count():
            frame[column.name] = pd.array(column.to_list())
    return frame


def format_cells(cells: Cells) -> Sequence[str]:
    """`cells` as a file would hold them."""
    if not isinstance(cells, pd.Series):
        return cells
    pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
    return ["" if is_missing else format_value(cell).replace("\0", "") for cell, is_missing in pairs]


def resolve_paths(cells: Any, directory: Path) -> Any:
    """Each cell as a `Path`: relative to `directory`, or else to the working directory if files are there."""
    codes, distinct = pd.factorize(cells)
    # A table from Windows, or the name of another computer, which Windows would log in to.
    names = [name.replace("\\", "/") for name in distinct]
    names = [name[1:] if name.startswith("//") else os.path.expanduser(name) for name in names]  # noqa: PTH111
    is_found = any(os.path.isfile(directory / name) for name in names)  # noqa: PTH113  # it never raises
    base = directory if is_found or not any(map(os.path.isfile, names)) else Path()
    return np.fromiter([*(base / name for name in names), None], object)[codes]
