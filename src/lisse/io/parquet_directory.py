"""A partitioned Parquet dataset. Its partition keys are columns, and its output is a single file."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lisse.errors import InputError
from lisse.io.arrow_cells import infer_class_type
from lisse.io.directories import is_parquet_file, walk_files
from lisse.io.output import Output
from lisse.io.parquet_file import ParquetFile

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetDirectory(ParquetFile):
    def check_output(self, output: Output) -> None:
        if self.output_path and self.output_path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"cannot write {self.output_path}: it would become a part of the input dataset")

    def _find_parts(self, path: Path) -> list[Path]:
        if (path / "_delta_log").is_dir():  # its directory also holds deleted and outdated rows
            raise InputError("this is a Delta Lake table; export its current version as Parquet")
        paths = [
            path.joinpath(*parts)
            for parts in walk_files(path)
            if not any(part.startswith("_") and "=" not in part for part in parts)  # _SUCCESS, _metadata
        ]
        if not (paths := list(filter(is_parquet_file, paths))):
            raise InputError("the Parquet dataset has no data files")
        return paths

    def _merge_schemas(self, schemas: list[Any]) -> Any:
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"the Parquet files have incompatible columns ({error})") from error
        shared_names = set(schema.names).intersection(*(part.names for part in schemas))
        fields = [field if field.name in shared_names else field.with_nullable(True) for field in schema]
        partitions = [self._parse_partition(path) for path in self._part_paths]
        for key in dict.fromkeys(key for partition in partitions for key in partition):
            if key not in schema.names:
                values = {value for partition in partitions if (value := partition.get(key)) is not None}
                data_type = infer_class_type(list(values))
                fields.append(pa.field(key, pa.string() if pa.types.is_list(data_type) else data_type))
        return pa.schema(fields, schema.metadata)

    def _get_columns(self, batch: Any, part_path: Path) -> list[Any]:
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        partition = self._parse_partition(part_path)
        for name in set(self._names) - arrays.keys():
            arrays[name] = pa.repeat(partition.get(name), len(batch))
        return [arrays[field.name].cast(field.type) for field in self.schema]

    def _parse_partition(self, part_path: Path) -> dict[str, str | None]:
        pairs = [part.split("=", 1) for part in part_path.relative_to(self.path).parts[:-1] if "=" in part]
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    def _get_state(self) -> object:
        return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, self._part_paths)]
