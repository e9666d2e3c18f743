"""The content of a file that may be gzipped, or be the one table in a zip archive."""

import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from lisse import limits
from lisse.errors import InputError, format_list

_WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "content.xml"})  # xlsx and ods are zip archives too
_DOCUMENT_SUFFIXES = ("", ".txt", ".md", ".rst", ".pdf", ".html", ".docx", ".names")
_BLOCK_SIZE = 1 << 20


@contextmanager
def open_decompressed(path: Path) -> Iterator[Any]:
    """A buffered binary stream, for reading in order."""
    member = find_archived_table(path)
    with ExitStack() as stack, _report_damage():
        file: Any = stack.enter_context(path.open("rb"))
        if member:
            archive = stack.enter_context(zipfile.ZipFile(file))
            try:
                file = stack.enter_context(archive.open(member))
            except RuntimeError as error:  # a password, or an unsupported compression method
                raise InputError(f"{member!r} cannot be decompressed; extract the archive first") from error
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


@contextmanager
def open_seekable(path: Path) -> Iterator[Any]:
    """The same for random access, which needs a temporary copy of compressed content."""
    with open_decompressed(path) as content:
        if not isinstance(content, gzip.GzipFile | zipfile.ZipExtFile):
            yield content
            return
        with tempfile.TemporaryFile() as copy:
            while block := content.read(_BLOCK_SIZE):
                copy.write(block)
                limits.check_limit(copy.tell(), limits.MAX_BYTES, "bytes")
            copy.seek(0)
            yield copy


def list_zip_members(path: Path) -> list[str]:
    """For content that is itself a zip archive."""
    with open_seekable(path) as file, zipfile.ZipFile(file) as archive:
        return archive.namelist()


def find_archived_table(path: Path) -> str | None:
    """The name of the one table in a zip archive. None for a workbook or any other file."""
    with path.open("rb") as file, _report_damage():
        if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return None
        names = zipfile.ZipFile(file).namelist()
    if not _WORKBOOK_MEMBERS.isdisjoint(names):
        return None
    names = [name for name in names if not name.endswith("/") and not _is_hidden(name)]
    tables = [name for name in names if PurePosixPath(name).suffix.lower() not in _DOCUMENT_SUFFIXES] or names
    if not tables:
        raise InputError("the zip archive is empty")
    if len(tables) > 1:
        raise InputError(
            f"the zip archive holds several files: {format_list(list(map(repr, tables)), 10)}; "
            "extract it, and give one table or the directory of images"
        )
    return tables[0]


def _is_hidden(name: str) -> bool:
    parts = PurePosixPath(name.lower()).parts
    return any(part.startswith(".") or part in ("__macosx", "thumbs.db", "desktop.ini") for part in parts)


@contextmanager
def _report_damage() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"the compressed file is damaged or truncated ({error})") from error
