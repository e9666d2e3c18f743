"""Reading and changing an annotations file. A change rewrites only its own cells, under a file lock."""

__lazy_modules__ = ["filelock"]

import codecs
import csv
import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import filelock

from lisse import limits
from lisse.cells.text import (
    MISSING_MARKERS,
    escape_formula,
    normalize_class,
    normalize_text,
    unescape_formula,
)
from lisse.errors import InputError
from lisse.io.atomic import write_atomically
from lisse.io.layout import vote_decimal_mark
from lisse.io.records import QuoteError, Record, parse_records, split_verbatim
from lisse.io.table_file import ReadOptions
from lisse.io.text_file import BOM, TextFile
from lisse.selection.annotations.row_ids import IdScheme, Purpose, RowId, parse_row_id

FIXED_COLUMNS = ROW, PURPOSE, LABEL, ROW_ID = ("row", "purpose", "label", "row_id")
_REQUIRED_COLUMNS = (PURPOSE, LABEL, ROW_ID)
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20
_MAX_CELL_LENGTH = 32_000  # a spreadsheet splits or truncates longer ones
_LOCK_TIMEOUT_SECONDS = 60


class LabelConflictError(InputError):
    """Another writer has given the row `label`, which a change would lose."""

    def __init__(self, label: str) -> None:
        super().__init__(f"the row was labeled {label!r} in the meantime")
        self.label = label


class Annotation(NamedTuple):
    line_number: int
    purpose: Purpose | None  # as the purpose column says
    label: str  # empty if there is none yet
    row_id: RowId | None
    cells: Mapping[str, str]  # all of the line, by normalized column name


class RequestedRow(NamedTuple):
    row_number: int
    row_id: RowId
    cells: Mapping[str, str]  # by column name


class AnnotationsFile:
    """The content of the file at `path`. One that is missing or empty has no annotations."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.notes: list[str] = []
        self.annotations: list[Annotation] = []
        self.column_keys: list[str] = []  # the normalized names
        self._separator = ","
        self._texts: dict[int, str] = {}  # of every record, by line number
        self._added_texts: list[str] = []
        if path.exists():
            try:
                self._read(encoding)
            except InputError as error:
                error.args = (f"{path}: {error}",)
                raise

    @property
    def schemes(self) -> list[IdScheme]:
        """The most frequent first. There are several if files were joined or the table lost a column."""
        counts = Counter(a.row_id.scheme for a in self.annotations if a.row_id)
        return sorted(counts, key=lambda scheme: (-counts[scheme], scheme))

    def infer_decimal_mark(self) -> str | None:
        """That of the labels, which a spreadsheet may have saved with another mark than the table has."""
        if mark := vote_decimal_mark(normalize_text(a.label) for a in self.annotations):
            return mark
        cells = (normalize_text(cell) for a in self.annotations for cell in a.cells.values())
        return vote_decimal_mark(cells) or ("." if self._separator == "," else None)

    def set_cells(self, annotation: Annotation, cells: Mapping[str, str]) -> None:
        """`cells` is by column name. Only `save` shows the change."""
        text = self._texts[annotation.line_number].rstrip("\r\n")
        ending = self._texts[annotation.line_number][len(text) :]
        verbatim = split_verbatim(text, self._separator)
        verbatim += [""] * (len(self.column_keys) - len(verbatim))
        for name, cell in cells.items():
            verbatim[self.column_keys.index(name)] = self._format_line([cell]).rstrip("\r\n") if cell else ""
        self._texts[annotation.line_number] = self._separator.join(verbatim) + ending

    def append(self, row: RequestedRow) -> None:
        """Columns that the file lacks are left out, as a person may have deleted them."""
        if not self.column_keys:
            self.column_keys = [*FIXED_COLUMNS, *map(normalize_class, row.cells)]
            self._added_texts.append(self._format_line([*FIXED_COLUMNS, *row.cells]))
        max_length = min(_MAX_CELL_LENGTH, limits.MAX_LINE_LENGTH // (3 * len(self.column_keys)))
        cells = {normalize_class(name): cell[:max_length] for name, cell in row.cells.items()}
        cells |= {ROW: str(row.row_number), PURPOSE: row.row_id.purpose, ROW_ID: str(row.row_id)}
        self._added_texts.append(self._format_line([cells.pop(key, "") for key in self.column_keys]))

    def save(self, permissions_from: Path | None) -> None:
        text = "".join(self._texts.values())
        text += "\r\n" * (text[-1:] not in "\r\n") + "".join(self._added_texts)
        # Without the mark, Excel reads the file in the system's code page.
        content = text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")
        write_atomically(self.path, content, permissions_from=permissions_from)

    def _read(self, encoding: str | None) -> None:
        if not self.path.is_file():
            raise InputError("this is a directory or a device; give a file name")
        with self.path.open("rb") as file:
            start = file.read(64)
        if not start.removeprefix(codecs.BOM_UTF8).strip() and len(start) < 64:
            return
        text_file = TextFile(self.path, ReadOptions(encoding=encoding))
        self.notes = [f"{self.path.name}: {note}" for note in text_file.notes]
        self._separator, header = _find_header(text_file)
        self.column_keys = list(map(normalize_class, header.cells))
        if repeated := [name for name in _REQUIRED_COLUMNS if self.column_keys.count(name) > 1]:
            raise InputError(f"two columns are named {repeated[0]!r}; rename the one that you added")
        for record in parse_records(text_file.read_lines(), self._separator):
            self._texts[record.row_number] = record.text.removeprefix(BOM)
            if record.row_number > header.row_number and (annotation := self._parse_annotation(record)):
                self.annotations.append(annotation)

    def _parse_annotation(self, record: Record) -> Annotation | None:
        """None for an empty line, a remark or a repeated header."""
        cells = dict(reversed(list(zip(self.column_keys, record.cells, strict=False))))
        purpose, label, id_text = (normalize_text(cells.get(name, "")) for name in _REQUIRED_COLUMNS)
        label = "" if label in MISSING_MARKERS else unescape_formula(cells[LABEL].strip())
        row_id, purpose = parse_row_id(id_text), normalize_class(purpose)
        if not (label or row_id) or id_text.casefold() == ROW_ID:
            return None
        # The rest of such a label would be read as the row_id, and lost.
        if not row_id and any(parse_row_id(cell.strip()) for cell in record.cells):
            raise InputError(
                f"the cells of line {record.row_number} are shifted; put quotes around a label that "
                f"contains {self._separator!r}"
            )
        if purpose and purpose not in list(Purpose):
            raise InputError(
                f"line {record.row_number} has the purpose {cells[PURPOSE][:40]!r}; "
                f"it must be 'query' or 'audit', and a label belongs in the column {LABEL!r}"
            )
        return Annotation(record.row_number, Purpose(purpose) if purpose else None, label, row_id, cells)

    def _format_line(self, cells: Sequence[str]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self._separator).writerow(map(escape_formula, cells))
        return line.getvalue()


def request_rows(
    path: Path, rows: Sequence[RequestedRow], *, permissions_from: Path, encoding: str | None = None
) -> None:
    """Append those of `rows` that the file does not list yet, each with an empty label.

    A listed query row with no label becomes an audit row if `rows` asks for it as one.
    """
    with _lock_file(path):
        file = AnnotationsFile(path, encoding)
        listed = {a.row_id.row_key: a for a in file.annotations if a.row_id}
        for row in rows:
            if (annotation := listed.get(row.row_id.row_key)) is None:
                file.append(row)
            elif row.row_id.purpose == Purpose.AUDIT and not annotation.label:
                file.set_cells(annotation, {PURPOSE: Purpose.AUDIT, ROW_ID: str(row.row_id)})
        file.save(permissions_from)


def set_label(
    path: Path, row_id: RowId, label: str, *, expected: str | None = None, encoding: str | None = None
) -> None:
    """Give a listed row `label`, or none if that is empty. It is on disk when this returns.

    Args:
        expected: the label that the caller has seen. Raises LabelConflictError if the row has another.
    """
    with _lock_file(path):
        file = AnnotationsFile(path, encoding)
        annotations = [a for a in file.annotations if a.row_id and a.row_id.row_key == row_id.row_key]
        if not annotations:
            raise InputError(f"{path} has no line with the row_id {str(row_id)!r}")
        for annotation in annotations:
            if expected is not None and annotation.label not in ("", expected, label):
                raise LabelConflictError(annotation.label)
            file.set_cells(annotation, {LABEL: label})
        file.save(None)


def _find_header(text_file: TextFile) -> tuple[str, Record]:
    """The separator, and the first record that names the required columns."""
    missing = list(_REQUIRED_COLUMNS)
    for separator in _SEPARATORS:
        with suppress(QuoteError):  # a wrong separator breaks quotes
            for record in islice(parse_records(text_file.read_lines(), separator), _MAX_TITLE_LINES):
                keys = set(map(normalize_class, record.cells))
                if not (absent := [name for name in _REQUIRED_COLUMNS if name not in keys]):
                    return separator, record
                missing = min(missing, absent, key=len)
    raise InputError(
        f"an annotations file needs a header with the columns {', '.join(_REQUIRED_COLUMNS)}, but this one "
        f"lacks {', '.join(missing)}"
    )


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    """The lock is a file of its own, as each write replaces the one at `path`."""
    real_path = Path(os.path.realpath(path))
    try:
        with filelock.FileLock(real_path.with_name(f".{real_path.name}.lock"), _LOCK_TIMEOUT_SECONDS):
            yield
    except filelock.Timeout as error:
        raise InputError(
            f"another process has been writing {path} for {_LOCK_TIMEOUT_SECONDS} seconds; try again"
        ) from error
