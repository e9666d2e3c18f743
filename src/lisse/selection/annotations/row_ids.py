"""The `row_id` cell of an annotation. It is a stored format, which docs/annotations.md describes."""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote, unquote

from lisse.errors import InputError

_VERSION = "1"
_ROW_ID = re.compile(
    r"([aq])([0-9]+)-([0-9a-f]{16})-([0-9]{1,9})-([0-9]{1,10})-([0-9]{1,5})-([0-9a-f]{8})-(\S+)",
    re.IGNORECASE,
)


class Purpose(StrEnum):
    QUERY = "query"
    AUDIT = "audit"


class IdScheme(NamedTuple):
    """What the first draw fixes. Every ID repeats it, so any line of the file may be deleted."""

    salt: int  # of the audit priorities
    column_count: int  # of the columns that identify a row
    column_digest: int  # of their names
    target_name: str


class RowId(NamedTuple):
    """The text starts with a letter and is ASCII, so a spreadsheet saves it unchanged.

    >>> str(RowId(Purpose.AUDIT, 255, 1, IdScheme(0, 3, 10, "my label")))
    'a1-00000000000000ff-1-0-3-0000000a-my%20label'
    """

    purpose: Purpose  # for which the row was drawn, whatever is typed into the purpose column later
    digest: int  # of the row's content
    occurrence: int  # among the rows with that digest, from 1
    scheme: IdScheme

    def __str__(self) -> str:
        salt, column_count, column_digest, target_name = self.scheme
        return (
            f"{self.purpose[0]}{_VERSION}-{self.digest:016x}-{self.occurrence}-{salt}-{column_count}-"
            f"{column_digest:08x}-{quote(target_name, safe='', errors='replace')}"
        )

    @property
    def row_key(self) -> tuple[int, int, IdScheme]:
        """Equal for two IDs of the same row."""
        return self.digest, self.occurrence, self.scheme


def parse_row_id(text: str) -> RowId | None:
    """None for a cell that is empty or damaged."""
    if not (match := _ROW_ID.fullmatch(text)):
        return None
    letter, version, digest, occurrence, salt, column_count, column_digest, target_name = match.groups()
    if version != _VERSION:
        raise InputError(f"the row_id {text!r} has format version {version}; upgrade lisse to read it")
    return RowId(
        Purpose.AUDIT if letter in "aA" else Purpose.QUERY,
        int(digest, 16),
        int(occurrence),
        IdScheme(int(salt), int(column_count), int(column_digest, 16), unquote(target_name)),
    )
