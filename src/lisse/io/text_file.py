"""A text file as lines that encode back to the same bytes."""

import codecs
import io
import operator
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from lisse import limits
from lisse.errors import InputError, format_option
from lisse.io.compression import open_decompressed
from lisse.io.table_file import ReadOptions

BOM = "\ufeff"
# With the byte order in the name, a codec keeps the mark. That of UTF-32-LE starts with that of UTF-16-LE.
_UNICODE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
#: The code pages in which spreadsheets and older systems save CSV.
_CODE_PAGES = ("cp1252", "cp1250", "cp1254", "iso8859-2", "cp932", "euc-jp", "gb18030", "cp949", "big5hkscs")
_NON_LATIN_ALPHABETS = ("cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874")
#: These have two byte sequences of equal length for some characters.
_REDUNDANT_ENCODINGS = frozenset({"cp932", "cp950", "big5", "big5hkscs"})
# A code page ties with the best one if its confidence is within either tolerance.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 0.2, 0.002
_CELL_BOUNDARY = re.compile(rb'[\0\t\r\n,;"]|(?<![\x80-\xff])\|')  # a bar may be a character's second byte
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x1a]|\x00[^\x00]\x00")  # not the NULs that pad a cell


class TextFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.notes: list[str] = []
        start, sample, self.line_count = _scan_file(path, options.is_streamed)
        if not start:
            raise InputError("the file is empty")
        requested = options.encoding and _look_up_encoding(options.encoding)
        encoding = _find_unicode_encoding(start, sample, requested) or requested
        text = start.decode(encoding or "latin-1", "replace")
        if len(_CONTROL_CHARACTER.findall(text)) > len(text) / 25:
            raise InputError(f"this is not {requested or 'a file of'} text; save the table as CSV in UTF-8")
        self.encoding = encoding or _detect_code_page(sample)
        if not encoding:
            self.notes.append(
                f"The file is not UTF-8, and is read as {self.encoding}; "
                f"if names look wrong, give {format_option('encoding')}."
            )

    def read_lines(self) -> Iterator[str]:
        """Each line with its own line ending; the first keeps its byte-order mark."""
        with open_decompressed(self.path) as file, io.TextIOWrapper(file, self.encoding, newline="") as text:
            try:
                while line := text.readline(limits.MAX_LINE_LENGTH + 1):
                    if len(line) > limits.MAX_LINE_LENGTH:  # saves a call per line
                        limits.check_limit(len(line), limits.MAX_LINE_LENGTH, "characters in a line")
                    yield line
            except UnicodeDecodeError as error:
                raise InputError(
                    f"not all of the file is {self.encoding} text; "
                    f"save it as UTF-8, or give {format_option('encoding')}"
                ) from error

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"its encoding, {self.encoding}, cannot hold the model's "
                f"{error.object[error.start : error.end]!r}; save it as UTF-8"
            ) from error

    def write_edited(self, file: BinaryIO, edits: Iterable[tuple[str, str]]) -> None:
        """`edits` has the old and the new text of each successive part of this file."""
        if self.encoding not in _REDUNDANT_ENCODINGS:
            file.writelines(self.encode(new) for _, new in edits)
            return
        with open_decompressed(self.path) as source:
            for old, new in edits:
                common_length = sum(takewhile(bool, map(operator.eq, old, new)))
                kept_size = len(self.encode(old[:common_length]))
                file.write(source.read(len(self.encode(old)))[:kept_size] + self.encode(new)[kept_size:])


def _scan_file(path: Path, is_streamed: bool) -> tuple[bytes, bytes, int]:
    """The first bytes, the first megabyte that is not ASCII (or else the last), and the line count."""
    start, sample, size, line_count = b"", b"", 0, 0
    with open_decompressed(path) as file:
        while block := file.read(1 << 20) + file.readline(4 * limits.MAX_LINE_LENGTH):
            start = start or block[:1000]
            sample = block if sample.isascii() else sample
            size += len(block)
            line_count += max(block.count(b"\n"), block.count(b"\r") if b"\r" in block else 0)
            if not is_streamed:
                limits.check_limit(size, limits.MAX_BYTES, "bytes")
                limits.check_limit(line_count, limits.MAX_ROWS, "lines")
    return start, sample, line_count


def _look_up_encoding(name: str) -> str:
    try:
        "a".encode(name)  # `lookup` alone accepts codecs such as hex
    except LookupError as error:
        raise InputError(f"unknown encoding {name!r}; examples are cp1251, gbk and cp932") from error
    encoding = codecs.lookup(name).name.removesuffix("-sig")
    return f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding


def _find_unicode_encoding(start: bytes, sample: bytes, requested: str | None) -> str | None:
    """A byte-order mark or valid UTF-8 is conclusive. ASCII says nothing against `requested`."""
    for encoding in _UNICODE_ENCODINGS:
        if start.startswith(BOM.encode(encoding)):
            return encoding
    with suppress(UnicodeDecodeError):
        if start.startswith(codecs.BOM_UTF8) or not (sample.decode().isascii() and requested):
            return "utf-8"
    return None


def _detect_code_page(sample: bytes) -> str:
    import chardet

    # The detector models prose: numbers and repeated cells would outweigh the evidence.
    cells = b" ".join(cell for cell in dict.fromkeys(_CELL_BOUNDARY.split(sample)) if not cell.isascii())
    # It also ignores ASCII letters, and would take the à of "à faire" for a Russian word.
    has_non_latin_word = re.search(rb"[\x80-\xff]{2}(?![A-Za-z])", cells) is not None
    results = chardet.detect_all(
        cells,
        ignore_threshold=True,
        prefer_superset=True,
        compat_names=False,
        include_encodings=_CODE_PAGES + _NON_LATIN_ALPHABETS * has_non_latin_word,
    )
    max_confidence = results[0]["confidence"]
    min_confidence = max_confidence - max(_RELATIVE_TOLERANCE * max_confidence, _ABSOLUTE_TOLERANCE)
    texts = {
        result["encoding"]: cells.decode(result["encoding"], "replace")
        for result in results
        if result["encoding"] and result["confidence"] >= min_confidence
    }
    if cells.decode("cp1252", "replace") in texts.values():  # by far the most common, so it wins a tie
        return "cp1252"
    if len(set(texts.values())) != 1:
        raise InputError(
            f"the file is not UTF-8, and its encoding is uncertain ({' or '.join(texts)}); "
            f"give {format_option('encoding')}, or save the table as CSV in UTF-8"
        )
    return next(iter(texts))
