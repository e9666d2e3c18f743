"""Delimited text as records that keep their source text."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lisse.errors import InputError
from lisse.io.text_file import BOM


class QuoteError(InputError):
    """The quotes of a line are invalid with this separator."""


class Record(NamedTuple):
    row_number: int  # in a text file, the line where it starts; counted from 1
    cells: list[str]
    text: str = ""  # as in a text file, with the line ending


def parse_records(lines: Iterable[str], separator: str, line_number: int = 1) -> Iterator[Record]:
    """`line_number` is that of the first of `lines`."""
    consumed: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line.removeprefix(BOM).replace("\0", "")

    try:
        for cells in csv.reader(track_lines(), delimiter=separator, skipinitialspace=True):
            text = "".join(consumed)
            if len(consumed) > 1 or text.count('"') % 2:
                # The lenient reader lets an unmatched quote absorb the rows below it.
                unmarked = [text.removeprefix(BOM)]
                next(csv.reader(unmarked, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record(line_number, cells, text)
            line_number += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise QuoteError(
            f"line {line_number} has a quote that is not closed, "
            f"or a cell of more than {csv.field_size_limit():,} characters"
        ) from error


def split_verbatim(text: str, separator: str) -> list[str]:
    """The cells of a record with their quotes and spaces: joined again, they equal `text`."""
    if '"' not in text:
        return text.split(separator)
    escaped = re.escape(separator)
    return re.findall(f'((?: *"(?:[^"]|"")*+")?[^{escaped}]*){escaped}', text + separator)
