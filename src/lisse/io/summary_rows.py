"""Rows of totals, averages and other statistics, told from data rows that hold such a word."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from lisse.arrays import Array
from lisse.cells.numbers import parse_quantities
from lisse.cells.text import normalize_text
from lisse.io.layout import Layout
from lisse.io.records import Record

type _Statistic = Callable[[Array], Any]

_WORDS_BY_STATISTIC: dict[_Statistic, str] = {
    np.sum: "total,totals,grand total,sum,summe,gesamt,gesamtergebnis,totale,totaal,合计,合計,总计,"
    "suma,razem,somme,итого,всего,"
    "subtotal,sub-total,sub total,zwischensumme,sous-total,小计,小計",
    np.mean: "average,averages,avg,mean,means,overall,all,среднее,"
    "mittelwert,durchschnitt,moyenne,promedio,平均,平均值",
    np.median: "median",
    np.min: "min,minimum",
    np.max: "max,maximum",
    np.ptp: "range",
    len: "count,anzahl",
    partial(np.std, ddof=1): "std,stdev,stddev,std dev,std. dev,sd,standard deviation",
    partial(np.var, ddof=1): "variance",
}
_STATISTICS = {word: function for function, words in _WORDS_BY_STATISTIC.items() for word in words.split(",")}
_QUARTILES = {f"{percent}%": partial(np.percentile, q=percent) for percent in (25, 50, 75)}
_ALSO_NAMES = frozenset({"max", "min", "sd", "overall", "all", "range"})
_MAX_CHECKED_COLUMNS = 5
_MAX_CAPTION_LENGTH = 60
_MAX_BLOCK_LENGTH = 20


class Caption(NamedTuple):
    """A cell that names a statistic."""

    column_index: int
    text: str
    statistic: _Statistic
    is_plain: bool  # the first cell of its row, with no further word


class _Candidate(NamedTuple):
    row_number: int
    caption: Caption
    has_category: bool  # another of its text cells recurs in the data


def find_caption(cells: list[str]) -> Caption | None:
    """Among the first two non-empty cells: `Total`, `Average price`, `North Total` and so on."""
    is_first = True
    for index, cell in enumerate(cells):
        if not (text := cell.strip(" :.*")):
            continue
        if len(text) < _MAX_CAPTION_LENGTH:
            text = text.casefold()
            if statistic := _STATISTICS.get(text):
                return Caption(index, text, statistic, is_first)
            if is_first and text in _QUARTILES:
                return Caption(index, text, _QUARTILES[text], False)
            if " " in text and (
                statistic := _STATISTICS.get(text.partition(" ")[0])
                or _STATISTICS.get(text.rpartition(" ")[2])
            ):
                return Caption(index, text, statistic, False)
        if not is_first:
            break
        is_first = False
    return None


def find_summary_rows(records: Iterator[Record], layout: Layout) -> set[int]:
    """The numbers of the subtotal rows and of the rows in a trailing block of statistics."""
    candidates, values = _read_candidates(records, layout)
    is_data = np.ones(len(values), bool)
    cumulative_sums = np.nan_to_num(values).cumsum(axis=0)
    start = 0
    for index, (_, caption, _) in candidates.items():
        # A subtotal is the sum of the rows since the last one. One row proves little, unless others did.
        if caption.statistic is np.sum and index - start > (start == 0 and "sub" not in caption.text):
            expected = cumulative_sums[index - 1] - (cumulative_sums[start - 1] if start else 0)
            is_compared = np.nan_to_num(values[index]) != 0
            if np.isclose(values[index], expected)[is_compared].sum() > is_compared.sum() / 2:
                is_data[index], start = False, index + 1

    # A total may also stand directly below the header.
    is_top_total = 0 in candidates and candidates[0].caption.statistic is np.sum and len(values) > 2
    if is_top_total and _is_statistic(values[0], values[1:][is_data[1:]], np.sum):
        is_data[0] = False

    block_start = len(values)
    while block_start - 1 in candidates and len(values) - block_start < _MAX_BLOCK_LENGTH:
        block_start -= 1
    counts = Counter(candidate.caption[:2] for index, candidate in candidates.items() if is_data[index])
    for index in range(max(1, block_start), len(values)):
        _, caption, has_category = candidates[index]
        is_unique = counts[caption[:2]] == 1 and not has_category
        is_evident = not is_data[index] or (is_unique and _is_unambiguous(caption, layout))
        if is_evident or (
            (is_unique or caption.statistic is np.sum)
            and _is_statistic(values[index], values[:index][is_data[:index]], caption.statistic)
        ):
            is_data[index:] = False
            break
    return {candidate.row_number for index, candidate in candidates.items() if not is_data[index]}


def _read_candidates(records: Iterator[Record], layout: Layout) -> tuple[dict[int, _Candidate], Array]:
    """The rows with a caption by index, and all rows' values in the first numeric columns."""
    columns = layout.columns
    checked = sorted(index for index in columns.value_columns if index < layout.column_count)
    checked = checked[:_MAX_CHECKED_COLUMNS]
    text_columns = [index for index in range(layout.column_count) if index not in columns.value_columns]
    candidates, chunks = {}, []
    for batch in batched(enumerate(records), 250_000 // layout.column_count + 1):
        for index, (row_number, cells, _) in batch:
            if caption := find_caption(cells):
                has_category = any(
                    columns.get_counts(column)[text] > 1
                    for column in text_columns
                    if column != caption.column_index and (text := normalize_text(cells[column])).strip("-–—")
                )
                candidates[index] = _Candidate(row_number, caption, has_category)
        texts = [record.cells[column] for _, record in batch for column in checked]
        chunks.append(parse_quantities(texts, layout.decimal_mark or ".").values.reshape(len(batch), -1))
    return candidates, np.concatenate(chunks)


def _is_unambiguous(caption: Caption, layout: Layout) -> bool:
    """False if the caption may be a category or a comment, such as Average, or a name, such as Max."""
    if caption.statistic is np.sum or caption.column_index in layout.columns.value_columns:
        return caption.is_plain
    index = caption.column_index
    may_be_data = layout.columns.is_categorical(index) or layout.is_free_text_column(index)
    has_numbers = bool(layout.columns.value_columns)
    return caption.is_plain and has_numbers and not may_be_data and caption.text not in _ALSO_NAMES


def _is_statistic(row: Array, rows_above: Array, statistic: _Statistic) -> bool:
    """Whether most numbers in `row` are the statistic of their column, rounded to some decimal."""
    matches = []
    for actual, column in zip(row, rows_above.T, strict=True):
        column = column[~np.isnan(column)]
        if not np.isnan(actual) and len(column) > (statistic is not np.sum):
            expected = float(statistic(column))
            matches.append(any(np.isclose(actual, round(expected, digits)) for digits in range(7)))
    return sum(matches) > len(matches) / 2
