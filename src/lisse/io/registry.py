"""The table of file formats: which reader a file needs, and which names its output may have."""

import gzip
import io
import re
import stat
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from typing import NamedTuple

from lisse.errors import InputError, format_option
from lisse.io.atomic import open_atomically
from lisse.io.compression import find_archived_table, list_zip_members, open_decompressed
from lisse.io.directories import is_parquet_directory
from lisse.io.output import Output
from lisse.io.paths import add_name_tag
from lisse.io.table_file import ReadOptions, TableFile


class FileFormat(NamedTuple):
    reader: str  # "module:class" in this package; imported only for a file that needs it
    matches: Callable[[Path, bytes], object]  # given the first decompressed bytes, or none for a directory
    output_name: str
    output_suffixes: tuple[str, ...]  # the first is the default
    has_sheets: bool = False
    is_converted: bool = False  # the output has another format than the input


def _starts_with(pattern: bytes) -> Callable[[Path, bytes], object]:
    return lambda _, start: re.match(pattern, start)


def _is_directory(path: Path, _: bytes) -> bool:
    return path.is_dir()


def _is_parquet_directory(path: Path, _: bytes) -> bool:
    return path.is_dir() and is_parquet_directory(path)


def _is_xls_or_ods(path: Path, start: bytes) -> bool:
    is_zip = start.startswith(b"PK\x03\x04")
    return "content.xml" in list_zip_members(path) if is_zip else start.startswith(b"\xd0\xcf\x11\xe0")


def _is_json(_: Path, start: bytes) -> object:
    text = start.translate(None, b"\0\xef\xbb\xbf\xfe\xff")  # ASCII, in any Unicode encoding
    text = re.sub(rb"(?m)^(#|//|```).*", b"", text)
    return re.match(rb'\s*(\[\s*)?\{\s*(\}|"(?:[^"\\]|\\.)*"\s*:)', text)


_TEXT = (".csv", ".tsv", ".txt", ".gz")
_PARQUET = (".parquet", ".pq")
#: The first match decides.
_FORMATS = (
    FileFormat("parquet_directory:ParquetDirectory", _is_parquet_directory, "Parquet", _PARQUET),
    FileFormat("image_directory:ImageDirectory", _is_directory, "text", _TEXT),
    FileFormat("parquet_file:ParquetFile", _starts_with(rb"PAR1[^ -~]"), "Parquet", _PARQUET),
    FileFormat("xls_ods_file:XlsOdsFile", _is_xls_or_ods, "xlsx or CSV", (".xlsx", ".csv"), True, True),
    FileFormat("xlsx_file:XlsxFile", _starts_with(rb"PK\x03\x04"), "xlsx", (".xlsx", ".xlsm"), True),
    FileFormat("jsonl_file:JsonLinesFile", _is_json, "JSON Lines", (".jsonl", ".ndjson", ".json", ".gz")),
    FileFormat("delimited_file:DelimitedFile", _starts_with(b""), "text", _TEXT),
)
_KNOWN_SUFFIXES = {".xls", ".ods", ".zip"}.union(*(file_format.output_suffixes for file_format in _FORMATS))


def open_table_file(path: Path, options: ReadOptions) -> TableFile:
    file_format = _detect_format(path)
    if options.sheet is not None and not file_format.has_sheets:
        raise InputError(f"{format_option('sheet')} was given, but this is not a workbook")
    table_file: TableFile = resolve_name(f"lisse.io.{file_format.reader}")(path, options)
    table_file.decimal_mark = options.decimal_mark or table_file.decimal_mark
    table_file.output_path = options.output_path
    return table_file


def resolve_output_path(input_path: Path, requested: Path | None) -> Path:
    """`requested` if its suffix suits the input's format. The default for data.csv is data.labeled.csv."""
    file_format = _detect_format(input_path)
    default = _get_default_output_path(input_path, file_format)
    if requested is None:
        return default
    if requested.suffix.lower() in _KNOWN_SUFFIXES - {*file_format.output_suffixes, default.suffix.lower()}:
        raise InputError(
            f"cannot write {requested}: the output for this input is {file_format.output_name}, "
            f"so name it {file_format.output_suffixes[0]}"
        )
    return requested


def write_output(
    table_file: TableFile, output: Output, output_path: Path, before_replace: Callable[[], object]
) -> None:
    """Write atomically, and compressed if the name ends in .gz."""
    table_file.output_path = output_path
    with open_atomically(
        output_path, permissions_from=table_file.path, before_replace=before_replace
    ) as file:
        if output_path.suffix.lower() == ".gz":
            with io.BufferedWriter(gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)) as packed:
                table_file.write(packed, output)
        else:
            table_file.write(file, output)


def _detect_format(path: Path) -> FileFormat:
    """By content, as a suffix is often wrong."""
    mode, start = path.stat().st_mode, b""
    if stat.S_ISREG(mode):
        with open_decompressed(path) as file:
            start = file.read(4096)
    elif not stat.S_ISDIR(mode):
        raise InputError("a pipe or a device cannot be read twice; save the table as a file first")
    if start.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        raise InputError("this is a single image; give the directory that holds it")
    return next(file_format for file_format in _FORMATS if file_format.matches(path, start))


def _get_default_output_path(path: Path, file_format: FileFormat) -> Path:
    default_suffix = file_format.output_suffixes[0]
    if path.is_dir():
        path = path.resolve() if path.name in ("", "..") else path
        return path.parent / f"{path.name.removesuffix(default_suffix)}.labeled{default_suffix}"
    if member := find_archived_table(path):
        suffix = PurePosixPath(member.removesuffix(".gz")).suffix or default_suffix
        path = path.with_name(path.stem.removesuffix(suffix) + suffix)
    if path.suffix.lower() == ".gz" and ".gz" not in file_format.output_suffixes:
        path = path.with_suffix("")
    return add_name_tag(path.with_suffix(default_suffix) if file_format.is_converted else path, "labeled")
