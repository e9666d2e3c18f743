"""Numbers as people write them: decimal commas, thousands separators, currencies, units and clock times."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lisse.arrays import NO_INDICES, Array, Mask
from lisse.cells.arrow_column import ArrowColumn
from lisse.cells.patterns import PatternGroup, group_by_pattern
from lisse.cells.text import MISSING_MARKERS, is_missing_value

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪]|(?:USD|EUR|GBP|CHF) )"
_NUMBER = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+−–]?) ?(?P<currency>{_CURRENCY}?) ?(?P<inner_sign>[-−–]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’]| (?=[0-9]))*)(?P<exponent>[eE][-+−]?[0-9]+)?(?P<trailing_sign>[-−–]?)"
    r" ?(?P<suffix>(?:[%$€£¥₹₩₽₺₪]|°?[^\W\d_]{1,7}(?:/[^\W\d_]{1,4})?|°|[ck]?m[23])?)(?(bracket)\))"
)
_DIGITS_BY_MARK = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[, '’]\d{2,3})*[, '’]\d{3})(?:\.(\d*))?"),  # 12,34,567 is Indian
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,(\d+))?"),
}
_CLOCK = re.compile(
    r"(?P<sign>-)?(?:(?P<days>[0-9]{1,6}) days?,? \+?)?(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9]))?(?:\.(?P<fraction>[0-9]+))?(?: ?(?P<period>[AaPp])[Mm])?"
)
_MAX_EXACT_DIGITS = 15
_HEAD_SIZE = 8
_NAN_BY_MARKER = dict.fromkeys(MISSING_MARKERS, "nan")


class Unit(NamedTuple):
    currency: str = ""
    suffix: str = ""

    @property
    def key(self) -> str:
        return (self.currency + self.suffix).casefold()


NO_UNIT, PERCENT = Unit(), Unit(suffix="%")
CLOCK = Unit(suffix=":")
#: Two fields, which are parsed as hours and minutes, but may be minutes and seconds.
SHORT_CLOCK = Unit(suffix="h:m")


class Quantities(NamedTuple):
    values: Array  # NaN where a cell is not a number. Percentages are fractions, and clock times are seconds.
    indices_by_unit: dict[Unit, Array]
    is_unparsable: Mask  # neither a number nor a missing marker
    shown_mark: str | None = None  # the decimal mark of most unambiguous cells
    ambiguous_indices: Array = NO_INDICES  # of cells such as 1,234, whose value depends on the mark


def is_number(text: str) -> bool:
    """`text` is normalized."""
    return bool(_CLOCK.fullmatch(text) or _get_valid_marks(text))


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the unambiguous numbers among the normalized `texts` use, if there are any."""
    votes = [marks[0] for marks in map(_get_valid_marks, texts) if len(marks) == 1]
    return max(_DIGITS_BY_MARK, key=votes.count) if votes else None


def is_ambiguous_number(text: str) -> bool:
    """Whether the value of normalized `text` depends on the decimal mark, as that of 1,234 does."""
    return ("." in text or "," in text) and len(_get_valid_marks(text)) > 1


def parse_plain_numbers(cells: Sequence[str], decimal_mark: str | None) -> Quantities | None:
    """The fast path of `parse_quantities`: None unless `float` reads each cell as a person would."""
    if len(cells) > _HEAD_SIZE and not parse_plain_numbers(cells[:_HEAD_SIZE], decimal_mark):
        return None
    if isinstance(cells, ArrowColumn) and (floats := cells.parse_floats(decimal_mark)) is not None:
        return to_quantities(floats, NO_UNIT)
    text = "\0".join(cells)
    if "_" in text or ("." in text and decimal_mark != "."):
        return None
    if decimal_mark == ",":
        cells = text.replace(",", ".").split("\0")
    try:
        values = np.fromiter(map(float, map(_NAN_BY_MARKER.get, cells, cells)), np.float64, len(cells))
    except ValueError:
        return None
    return None if np.isinf(values).any() else to_quantities(values, NO_UNIT)


def to_quantities(values: Array, unit: Unit) -> Quantities:
    indices = np.flatnonzero(~np.isnan(values))
    return Quantities(values, {unit: indices} if len(indices) else {}, np.zeros(len(values), bool))


def parse_quantities(cells: Sequence[str], decimal_mark: str | None = ".") -> Quantities:
    """`decimal_mark` decides only the spellings that allow both marks. None counts as a point.

    >>> parse_quantities(["(1.234,50 €)", "1:30"]).values.tolist()
    [-1234.5, 5400.0]
    """
    if plain := parse_plain_numbers(cells, decimal_mark):
        return plain
    values, is_unparsable = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    indices: dict[Unit, list[Array]] = {}
    votes, ambiguous_indices = dict.fromkeys(_DIGITS_BY_MARK, 0), [NO_INDICES]
    for group in group_by_pattern(cells):
        if not (parsed := _parse_clock(group) or _parse_number(group, decimal_mark or ".")):
            is_unparsable[group.indices] = not is_missing_value(group.pattern)
            continue
        is_valid = np.isfinite(parsed[0])
        values[group.indices[is_valid]], is_unparsable[group.indices] = parsed[0][is_valid], ~is_valid
        if is_valid.any():
            indices.setdefault(parsed[1], []).append(group.indices[is_valid])
        if len(marks := _get_valid_marks(group.pattern)) == 1:
            votes[marks[0]] += len(group.indices)
        elif is_ambiguous_number(group.pattern):
            ambiguous_indices.append(group.indices)
    return Quantities(
        values,
        {unit: np.concatenate(parts) for unit, parts in indices.items()},
        is_unparsable,
        max(votes, key=votes.__getitem__) if any(votes.values()) else None,
        np.concatenate(ambiguous_indices),
    )


def _get_valid_marks(text: str) -> list[str]:
    match = _NUMBER.fullmatch(text)
    return [mark for mark, syntax in _DIGITS_BY_MARK.items() if match and syntax.fullmatch(match["digits"])]


def _parse_number(group: PatternGroup, decimal_mark: str) -> tuple[Array, Unit] | None:
    if not (match := _NUMBER.fullmatch(group.pattern)):
        return None
    syntaxes = (_DIGITS_BY_MARK[decimal_mark], *_DIGITS_BY_MARK.values())
    if not (parts := next(filter(None, (syntax.fullmatch(match["digits"]) for syntax in syntaxes)), None)):
        return None
    decimals, digit_count = len(parts[1] or ""), sum(map(str.isdigit, match["digits"]))
    if match["exponent"] or digit_count > _MAX_EXACT_DIGITS:
        exponents = group.get_integers(match, "exponent") * (
            -1 if re.search("[-−]", match["exponent"] or "") else 1
        )
        mantissas = (np.stack(group.get_digits(match, "digits"), 1) + ord("0")).view(f"S{digit_count}")[:, 0]
        pairs = zip(mantissas.tolist(), (exponents - decimals).tolist(), strict=True)
        values = np.array([float(b"%se%d" % pair) for pair in pairs])
    else:
        values = group.get_integers(match, "digits") / 10.0**decimals
    if match["bracket"] or match["sign"].strip("+") or match["inner_sign"] or match["trailing_sign"]:
        values = -values
    unit = Unit(match["currency"].strip(), match["suffix"])
    return values / 100 if unit == PERCENT else values, unit


def _parse_clock(group: PatternGroup) -> tuple[Array, Unit] | None:
    if not (match := _CLOCK.fullmatch(group.pattern)):
        return None
    days, hours, minutes, seconds = (
        group.get_integers(match, name) for name in ("days", "hours", "minutes", "seconds")
    )
    fractions = group.get_fractions(match, "fraction")
    if match["period"]:
        hours = hours % 12 + 12 * (match["period"] in "Pp")
    values = 3600 * hours + 60 * minutes + (seconds + fractions if match["seconds"] else 60 * fractions)
    sign = -1 if match["sign"] else 1
    values = (
        sign * 86400 * days + values if match["days"] else sign * values
    )  # Python prints -1 day, 23:00:00
    is_short = not (match["seconds"] or match["period"] or match["days"])
    return np.where((minutes < 60) & (seconds < 60), values, np.nan), SHORT_CLOCK if is_short else CLOCK
