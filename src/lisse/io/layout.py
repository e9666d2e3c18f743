"""Where the table is among the lines of a text file or the rows of a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise, zip_longest
from statistics import mode

from lisse import limits
from lisse.cells.content import are_image_paths, is_free_text
from lisse.cells.dates import is_date
from lisse.cells.numbers import infer_decimal_mark, is_number
from lisse.cells.text import MISSING_MARKERS, is_missing_value, normalize_name, normalize_text
from lisse.io.records import Record
from lisse.io.table_file import ReadOptions

_MAX_HEADER_ROWS = 3
_MAX_SAMPLE_RECORDS = 200
_MAX_SAMPLE_CHARACTERS = 500_000
# Cells that differ only in these digits have the same syntax, which is then matched once.
_DIGITS_TO_ONE = bytes.maketrans(b"23456789", b"11111111")
_YEAR = re.compile(r"(19|20)\d\d")


class ColumnSample:
    """What the columns hold in the first rows, to tell names and summaries from data."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.row_count = len(rows)
        self._counts = [
            Counter([cell for cell in cells if cell not in MISSING_MARKERS])
            for cells in zip_longest(*rows, fillvalue="")
        ]
        #: The columns of numbers or dates.
        self.value_columns = {
            index
            for index, counts in enumerate(self._counts)
            if sum(count for cell, count in counts.items() if _is_value(cell)) > 0.6 * counts.total()
        }

    def get_counts(self, column_index: int) -> Counter[str]:
        return self._counts[column_index] if column_index < len(self._counts) else Counter()

    def is_categorical(self, column_index: int) -> bool:
        counts = self.get_counts(column_index)
        return len(counts) < counts.total() / 4

    def is_header(self, row: list[str], options: ReadOptions) -> bool:
        value_count, word_count, recurring_count = self._count_evidence(row)
        if any(
            normalize_name(cell) in options.header_names and not self._is_recurring(index, cell)
            for index, cell in enumerate(row)
        ):
            return not recurring_count
        numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 5]
        is_sequence = len(numbers) == value_count > 3 and all(b == a + 1 for a, b in pairwise(numbers))
        if is_sequence and not recurring_count:  # 0, 1, 2, 3 or years
            return True
        if value_count or word_count:
            return word_count >= value_count and word_count > recurring_count / 2
        return options.expects_header and recurring_count < sum(map(bool, row)) / 2

    def is_caption(self, row: list[str]) -> bool:
        """Whether `row` has text above numbers or dates, and nothing that looks like data."""
        value_count, _, recurring_count = self._count_evidence(row)
        has_text = any(i in self.value_columns and cell not in MISSING_MARKERS for i, cell in enumerate(row))
        return has_text and not value_count and not recurring_count

    def is_subheader(self, row: list[str]) -> bool:
        """The same for names below a merged cell, which may be years, or stand above categories."""
        names = ["year" if _YEAR.fullmatch(cell) else cell for cell in row]
        is_known = [self.get_counts(i)[cell] > 0 for i, cell in enumerate(row) if cell]
        is_above_categories = all(self.is_categorical(i) for i, cell in enumerate(row) if cell)
        return not any(is_known) and (self.is_caption(names) or is_above_categories)

    def _count_evidence(self, row: list[str]) -> tuple[int, int, int]:
        """How many cells are values among values, words among values, and text that recurs below."""
        value_count = word_count = recurring_count = 0
        for index, cell in enumerate(row):
            if index not in self.value_columns:
                recurring_count += self._is_recurring(index, cell)
            elif _is_value(cell):
                value_count += 1
            elif not is_missing_value(cell):
                word_count += 1
        return value_count, word_count, recurring_count

    def _is_recurring(self, column_index: int, cell: str) -> bool:
        # One occurrence may be the header again, in concatenated files.
        return self.get_counts(column_index)[cell] > self.is_categorical(column_index)


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    header_records: Sequence[Record]  # several for a header with merged cells; new names go into the first
    first_row_number: int
    column_count: int
    usual_cell_count: int  # above `column_count` if rows end in extra separators
    decimal_mark: str | None  # None if the first rows do not show it
    columns: ColumnSample
    _is_free_text: dict[int, bool] = field(default_factory=dict)  # lazy, as a table may have 10,000 columns

    def is_free_text_column(self, index: int) -> bool:
        if index not in self._is_free_text:
            cells = list(self.columns.get_counts(index))
            name = normalize_text("".join((self.header or [])[index : index + 1]))
            is_varied = len(cells) > self.columns.row_count / 4
            self._is_free_text[index] = is_varied and is_free_text(name, cells, is_high_cardinality=True)
        return self._is_free_text[index]


def sample_records(records: Iterable[Record]) -> Iterator[Record]:
    """Enough of the non-empty records to infer the layout from."""
    size = 0
    for count, record in enumerate((r for r in records if any(map(str.strip, r.cells))), start=1):
        yield record
        size += len(record.cells) + sum(map(len, record.cells))
        if count == _MAX_SAMPLE_RECORDS or (size > _MAX_SAMPLE_CHARACTERS and count >= 10):
            return


def infer_layout(sample: Sequence[Record], options: ReadOptions) -> Layout:
    limits.check_limit(max(len(record.cells) for record in sample), limits.MAX_COLUMNS, "columns")
    rows = [list(map(normalize_text, record.cells)) for record in sample]
    header_indices, first_index = _find_header(rows, options)
    header_records = [sample[index] for index in header_indices]
    header = header_records[0].cells if header_records else None
    if len(header_records) > 1:
        header = _merge_names(header_records[0].cells, header_records[-1].cells)
    body = rows[first_index:]
    usual_count = mode(map(len, body)) if body else 0
    # Rows may end before an empty label.
    column_count = len(header or ()) or usual_count + any(len(row) > usual_count and row[-1] for row in body)
    return Layout(
        header=header,
        header_records=header_records,
        first_row_number=sample[first_index].row_number if body else sample[-1].row_number + 1,
        column_count=column_count,
        usual_cell_count=usual_count,
        decimal_mark=vote_decimal_mark(cell for row in body for cell in row),
        columns=ColumnSample(body),
    )


def vote_decimal_mark(texts: Iterable[str]) -> str | None:
    """`infer_decimal_mark`, with one match per pattern of digits."""
    votes: Counter[str | None] = Counter()
    for pattern, count in Counter(map(_get_pattern, texts)).items():
        votes[infer_decimal_mark([pattern.decode()])] += count
    return max(".,", key=votes.__getitem__) if votes["."] or votes[","] else None


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[list[int], int]:
    """The indices of the rows that name the columns, and the index of the first row of data."""
    # An index column has no name.
    filled = [sum(map(bool, row)) + (not row[0] and all(row[1:])) for row in rows]
    min_filled = 2 / 3 * max(filled)
    top = next(index for index, count in enumerate(filled) if count > min_filled)  # titles are sparser
    for index in range(max(0, top - _MAX_HEADER_ROWS), min(top + 1, len(rows) - 2)):
        for last in range(index + 1, min(index + _MAX_HEADER_ROWS, len(rows) - 1)):
            if last > index + 1 and (filled[last - 1] > min_filled or any(map(_is_value, rows[last - 1]))):
                break  # only sparse rows of further groups lie between
            is_merged = _has_merged_cells(rows[index], rows[last], min_filled)
            if is_merged and ColumnSample(rows[last + 1 :]).is_subheader(rows[last]):
                return list(range(index, last + 1)), last + 1
    below = rows[top + 1 :]
    if not ColumnSample(below if len(below) >= top else rows[:top] + below).is_header(rows[top], options):
        for index, row in enumerate(rows[:top]):  # sparser rows may be data with missing values
            if len(row) >= len(rows[top]) - 1 and (
                filled[index] > 1 or _is_value(row[0]) or are_image_paths(row[:1])
            ):
                return [], index
        return [], top
    # Group names above the header and units below it are neither names nor data.
    second = top + 1
    may_be_caption = second + 1 < len(rows) and sum(map(_is_value, rows[second])) <= len(rows[second]) / 2
    if may_be_caption and ColumnSample(rows[second + 1 :]).is_caption(rows[second]):
        repeats_groups = len(set(rows[top])) < len(set(rows[second]))
        return [second if filled[second] > filled[top] or repeats_groups else top], second + 1
    return [top], second


def _has_merged_cells(upper: list[str], lower: list[str], min_filled: float) -> bool:
    """Whether one name in `upper` spans both rows, and another spans several names in `lower`."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    return (
        any(above and not below for above, below in pairs)
        and any(all(left) and below and above in ("", left[0]) for left, (above, below) in pairwise(pairs))
        and sum(map(any, pairs)) > min_filled
        and not all(map(_is_value, filter(None, upper)))
        and not any(_is_value(cell) and not _YEAR.fullmatch(cell) for cell in upper)
    )


def _merge_names(upper: list[str], lower: list[str]) -> list[str]:
    """The lower name where there is one. A name that repeats is prefixed with its group."""
    pairs = list(zip_longest(map(str.strip, upper), map(str.strip, lower), fillvalue=""))
    groups: Iterator[str] = accumulate((above for above, _ in pairs), lambda left, above: above or left)
    counts = Counter(below or above for above, below in pairs)
    return [
        f"{group} {below}" if below and counts[below] > 1 else below or above
        for group, (above, below) in zip(groups, pairs, strict=True)
    ]


def _get_pattern(text: str) -> bytes:
    return text.encode().translate(_DIGITS_TO_ONE)


def _is_value(text: str) -> bool:
    return len(text) < 100 and _is_value_pattern(_get_pattern(text))


@lru_cache(maxsize=10_000)
def _is_value_pattern(pattern: bytes) -> bool:
    has_digit = b"1" in pattern or b"0" in pattern
    return has_digit and (is_number(pattern.decode()) or is_date(pattern.decode()))
