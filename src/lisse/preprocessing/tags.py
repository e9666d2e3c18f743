"""Several tags in one label: how such a column is recognized, parsed and written."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import mode

import numpy as np

from lisse.arrays import Array
from lisse.cells.numbers import is_number
from lisse.cells.text import format_value, normalize_class, strip_cell

_STRONG_SEPARATOR, _COMMA = re.compile("[;|；\n]"), re.compile("[,，、]")
_MAX_NUMERIC_TAGS = 20
_NO_TAGS = frozenset({"none", "-", "–", "—", "[]"})
_LIST = re.compile(r"\[(?:(?:\s*(?:\"(?:[^\"\\]|\\.)*\"|'[^']*'|-?\d+)\s*,?)*+)\]")
_LIST_ITEM = re.compile(r"\"((?:[^\"\\]|\\.)*)\"|'([^']*)'|(-?\d+)")


class TagContainer(Enum):
    """What holds the tags of a row in Python."""

    TEXT = auto()
    LIST = auto()
    INDICATORS = auto()


@dataclass(frozen=True)
class TagStyle:
    """How the user wrote sets of tags. Predictions are returned alike."""

    container: TagContainer
    separator: str | None  # with its spaces; None for a list in brackets
    empty_text: str | None  # None if every label has a tag, and then every prediction has one too

    def to_lists(self, indicators: Array, tags: Array) -> Array:
        return np.fromiter((tags[row].tolist() for row in indicators.astype(bool)), object, len(indicators))

    def to_texts(self, indicators: Array, tags: Array) -> Array:
        distinct, inverse = np.unique(indicators, axis=0, return_inverse=True)
        texts = [
            (self.separator.join(map(format_value, row)) or self.empty_text)
            if self.separator
            else format_value(row)
            for row in self.to_lists(distinct, tags)
        ]
        return np.array(texts, object)[inverse.ravel()]


def find_separator(cells: Iterable[str]) -> str | None:
    """The most frequent separator, with its spaces. None for lists in brackets."""
    cells = list(cells)
    if all(_LIST.fullmatch(cell.strip()) for cell in cells):
        return None
    for separator in (_STRONG_SEPARATOR, _COMMA):
        if found := re.findall(f" ?{separator.pattern} ?", "\0".join(map(str.strip, cells))):
            return str(mode(found))
    return "; "


def split_tags(distinct_cells: Collection[str]) -> dict[str, list[str]]:
    """The tags of each cell. Beside a stronger separator, a comma splits only tags that also occur alone.

    >>> list(split_tags(["b; a", "a, b", "c, d", '["e, f"]', "{a,b}", "none"]).values())
    [['b', 'a'], ['a', 'b'], ['c, d'], ['e, f'], ['a', 'b'], []]
    """
    tags_by_cell = {cell: _split_cell(cell.strip()) for cell in distinct_cells}
    has_strong_separator = any(map(_STRONG_SEPARATOR.search, distinct_cells))
    known = {normalize_class(tag) for tags in tags_by_cell.values() for tag in tags}

    def split_at_commas(tag: str) -> list[str]:
        parts = _split_text(tag, _COMMA)
        return [tag] if has_strong_separator and not known.issuperset(map(normalize_class, parts)) else parts

    return {
        cell: tags
        if _LIST.fullmatch(cell.strip())
        else [part for tag in tags for part in split_at_commas(tag)]
        for cell, tags in tags_by_cell.items()
    }


def find_combined_cells(distinct_cells: Collection[str], decimal_mark: str | None = None) -> Sequence[str]:
    """The cells that combine tags, if the labels are sets of tags and not names such as `Smith, J.`."""
    tags_by_cell = {
        cell: tuple(map(normalize_class, tags)) for cell, tags in split_tags(distinct_cells).items()
    }
    sequences = set(tags_by_cell.values())
    is_reordered = len({frozenset(tags) for tags in sequences}) < len(sequences)
    position_counts = Counter((index, tag) for tags in sequences for index, tag in enumerate(tags))
    has_fixed_length = len(set(map(len, sequences))) == 1 and min(map(len, sequences)) > 1
    parts = {tag for _, tag in position_counts}
    # Intervals such as [0, 5] and [5, 9] are classes, and so are vectors of indicators.
    is_interval = not is_reordered and max(position_counts.values(), default=0) == 1
    if has_fixed_length and (is_interval or parts <= {"0", "1"}):
        return []
    if all(_LIST.fullmatch(cell.strip()) for cell in distinct_cells):
        return list(distinct_cells)
    combined = [cell for cell, tags in tags_by_cell.items() if len(tags) > 1]
    # 1,2 is two tags only in a file with decimal points, where it also occurs as 2,1 and never as 2,2.
    are_tags = decimal_mark == "." and is_reordered and all(len(set(tags)) == len(tags) for tags in sequences)
    if not (are_tags and len(parts) <= _MAX_NUMERIC_TAGS and any(len(tags) == 1 for tags in sequences)):
        combined = [cell for cell in combined if not is_number(cell.strip())]
    # In a fixed combination such as color and size, each part has its own position.
    positions: dict[str, set[tuple[int, int]]] = {}
    for tags in sequences:
        for index, tag in enumerate(tags):
            positions.setdefault(tag, set()).add((index, len(tags)))
    counts = Counter(tag for tags in sequences for tag in tags)
    recurring_count = sum(
        all(counts[tag] > 1 for tag in tags) and any(len(positions[tag]) > 1 for tag in tags)
        for tags in map(tags_by_cell.__getitem__, combined)
    )
    return combined if is_reordered or recurring_count >= len(combined) / 3 else []


def _split_cell(cell: str) -> list[str]:
    if _LIST.fullmatch(cell):
        return [re.sub(r"\\(.)", r"\1", "".join(groups)) for groups in _LIST_ITEM.findall(cell)]
    if normalize_class(cell) in _NO_TAGS:
        return []
    return _split_text(cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "{}") else cell, _STRONG_SEPARATOR)


def _split_text(text: str, separator: re.Pattern[str]) -> list[str]:
    return [part for part in map(strip_cell, separator.split(text)) if part]
