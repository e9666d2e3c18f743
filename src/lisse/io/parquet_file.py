"""Parquet. The output keeps every column with its type."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lisse import limits
from lisse.cells.numbers import infer_decimal_mark, parse_quantities
from lisse.errors import InputError
from lisse.io.arrow_cells import (
    format_column,
    get_plain_type,
    has_text_form,
    infer_class_type,
    parse_class_names,
)
from lisse.io.compression import open_seekable
from lisse.io.output import AddedCell, Copy, Output
from lisse.io.table_file import ReadOptions, RowChunk, TableFile, get_chunk_size
from lisse.io.values import format_unread_note


class ParquetFile(TableFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._part_paths = self._find_parts(path)
        super().__init__(path)
        self._int96_unit = "ns"
        if not all(map(self._fits_nanoseconds, self._part_paths)):
            self._int96_unit = "us"
        schemas, row_count, timestamp_types = [], 0, set()
        for part_path in self._part_paths:
            with _open_parquet(part_path, self._int96_unit) as parquet:
                schemas.append(parquet.schema_arrow)
                row_count += parquet.metadata.num_rows
                timestamp_types |= {
                    column.physical_type
                    for column in parquet.schema
                    if column.physical_type == "INT96" or column.logical_type.type == "TIMESTAMP"
                }
        self._writes_int96 = timestamp_types == {"INT96"}  # the writer has one setting for all timestamps
        self.schema = self._merge_schemas(schemas)
        self._names: list[str] = self.schema.names
        self.header, self.column_count = self._names, len(self._names)
        if not self.column_count:
            raise InputError("the file is empty")
        limits.check_limit(self.column_count, limits.MAX_COLUMNS, "columns")
        if not options.is_streamed:
            limits.check_limit(row_count, limits.MAX_ROWS, "rows")
            limits.check_limit(row_count * self.column_count, limits.MAX_CELLS, "cells")
        if unread := [field.name for field in self.schema if not has_text_form(field.type)]:
            self.add_note(format_unread_note(unread))

    @property
    def index_columns(self) -> list[int]:
        index_names = (self.schema.pandas_metadata or {}).get("index_columns", [])
        return [index for index, name in enumerate(self._names) if name in index_names]

    def read_chunks(self) -> Iterator[RowChunk]:
        for row_numbers, columns in self._read_batches():
            yield RowChunk(row_numbers, list(map(format_column, columns, self._names)))

    def _find_parts(self, path: Path) -> list[Path]:
        return [path]

    def _merge_schemas(self, schemas: list[Any]) -> Any:
        return schemas[0]

    def _get_columns(self, batch: Any, part_path: Path) -> list[Any]:
        """The arrays of a part's batch, in the order and the types of `schema`."""
        return list(batch.columns)

    def _read_batches(self) -> Iterator[tuple[range, list[Any]]]:
        start = 1
        for part_path in self._part_paths:
            with _open_parquet(part_path, self._int96_unit) as parquet:
                for batch in parquet.iter_batches(get_chunk_size(self.column_count), use_threads=False):
                    yield range(start, start + len(batch)), self._get_columns(batch, part_path)
                    start += len(batch)
        pa.default_memory_pool().release_unused()  # or it is still held during training

    @staticmethod
    def _fits_nanoseconds(path: Path) -> bool:
        """Whether all int96 timestamps are in the years 1677 to 2262. Others overflow silently."""
        with _open_parquet(path, "ns") as fine:
            names = [column.path for column in fine.schema if column.physical_type == "INT96"]
            if not names:
                return True
            with _open_parquet(path, "us") as coarse:
                pairs = zip(fine.iter_batches(columns=names), coarse.iter_batches(columns=names), strict=True)
                return all(actual.cast(expected.schema, safe=False) == expected for actual, expected in pairs)

    def _write(self, file: BinaryIO, output: Output) -> None:
        name = output.target_name if output.target_index is None else self._names[output.target_index]
        types = [self._choose_prediction_type(output), *[pa.float64()] * output.score_count]
        types += [pa.bool_()] * output.has_acceptance_column
        types += [self.schema.field(output.replaced_indices[0]).type] if output.backup_suffix else []
        indices = output.get_column_indices(self.column_count)
        added_fields = [pa.field(name + s, t) for s, t in zip(output.all_suffixes, types, strict=True)]
        schema = pa.schema(_set_items(self.schema, indices, added_fields), self._update_metadata(output))
        examples = self._read_examples(output, types[0])
        rows = output.generate_rows()
        with pq.ParquetWriter(file, schema, use_deprecated_int96_timestamps=self._writes_int96) as writer:
            for row_numbers, columns in self._read_batches():
                added_cells = zip(*(cells for _, cells in islice(rows, len(row_numbers))), strict=True)
                added = [
                    self._build_array(cells, data_type, columns, examples, output)
                    for cells, data_type in zip(added_cells, types, strict=True)
                ]
                writer.write(pa.record_batch(_set_items(columns, indices, added), schema=schema))
        next(rows, None)  # runs the producer of the chunks to its end

    def _choose_prediction_type(self, output: Output) -> Any:
        """The label column's type if it holds every class and correction."""
        if output.class_names is None:
            return pa.float64()
        indices = [
            output.target_index,
            *(output.replaced_indices[:1] if output.corrected_row_numbers else ()),
        ]
        types = [get_plain_type(self.schema.field(index).type) for index in indices if index is not None]
        types = [data_type for data_type in types if data_type not in (pa.null(), pa.list_(pa.null()))]
        if not types:
            return infer_class_type(output.class_names)
        with suppress(pa.ArrowException):
            schemas = [pa.schema({"label": data_type}) for data_type in types]
            data_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            if names := [name for name in output.class_names if name not in output.example_row_numbers]:
                parse_class_names(names, data_type)
            return data_type
        return pa.string()

    def _read_examples(self, output: Output, data_type: Any) -> dict[str, Any]:
        """For each class with an example row, that row's label as an array of length 1."""
        pending = sorted((number, name) for name, number in output.example_row_numbers.items())
        examples = {}
        for row_numbers, columns in self._read_batches() if pending else ():
            while pending and pending[0][0] in row_numbers:
                number, name = pending.pop(0)
                labels = columns[output.get_label_index(number)]
                examples[name] = self._copy_cells(labels, [number - row_numbers.start], data_type, output)
            if not pending:
                break
        return examples

    def _build_array(
        self,
        cells: Sequence[AddedCell],
        data_type: Any,
        columns: list[Any],
        examples: dict[str, Any],
        output: Output,
    ) -> Any:
        groups: dict[str | Copy | None, list[int]] = {}  # numbers are grouped with the empty cells
        for index, cell in enumerate(cells):
            groups.setdefault(cell if isinstance(cell, str | Copy) else None, []).append(index)
        parts = []
        for key, indices in groups.items():
            if isinstance(key, Copy):
                if len(groups) == 1 and columns[key.column_index].type == data_type:
                    return columns[key.column_index]
                parts.append(self._copy_cells(columns[key.column_index], indices, data_type, output))
            elif key is None:
                parts.append(pa.array([cells[index] for index in indices], data_type))
            else:
                value = examples[key] if key in examples else parse_class_names([key], data_type)
                parts.append(value.take(np.zeros(len(indices), np.intp)))
        return pa.concat_arrays(parts).take(np.argsort(np.concatenate(list(groups.values()))))

    def _copy_cells(self, column: Any, indices: list[int], data_type: Any, output: Output) -> Any:
        cells = column.cast(get_plain_type(column.type)).take(indices)
        if cells.type == data_type:
            return cells
        texts = format_column(cells, output.target_name)
        if output.class_names is not None:
            return pa.array(texts, data_type) if data_type == pa.string() else cells.cast(data_type)
        # Numeric labels may be stored as text or as durations.
        values = parse_quantities(texts, infer_decimal_mark(texts) or self.decimal_mark).values
        return pa.array(values, data_type, from_pandas=True)

    def _update_metadata(self, output: Output) -> dict[bytes, bytes]:
        """pandas would read a replaced column back in the type that it recorded for the old one."""
        metadata = dict(self.schema.metadata or {})
        if output.replaced_indices and (recorded := self.schema.pandas_metadata):
            replaced = {self._names[index] for index in output.replaced_indices}
            recorded["columns"] = [column for column in recorded["columns"] if column["name"] not in replaced]
            metadata[b"pandas"] = json.dumps(recorded).encode()
        return metadata


@contextmanager
def _open_parquet(path: Path, int96_unit: str) -> Iterator[Any]:
    with open_seekable(path) as file:
        try:
            yield pq.ParquetFile(
                file, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit=int96_unit
            )
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"the Parquet file {path.name} is damaged or truncated ({error})") from error


def _set_items(items: Sequence[Any], indices: Sequence[int], new_items: Sequence[Any]) -> list[Any]:
    """`items` with `new_items` at `indices`, which may continue past its end."""
    return list((dict(enumerate(items)) | dict(zip(indices, new_items, strict=True))).values())
