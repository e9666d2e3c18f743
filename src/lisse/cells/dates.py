"""Dates in the usual spellings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lisse.arrays import Array, Mask
from lisse.cells.patterns import PatternGroup, group_by_pattern
from lisse.cells.text import is_missing_value

DateOrder = Literal["dmy", "mdy", "ymd"]

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_BY_NAME = {
    name[:length]: month for month, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, len(name))
}
_FIELDS = {
    "Y": r"(?P<year>[0-9]{4})",
    "y": r"(?P<year>[0-9]{2}(?:[0-9]{2})?)",
    "m": r"(?P<month>[0-9][0-9]?)",
    "d": r"(?P<day>[0-9][0-9]?)",
    "b": rf"(?P<month_name>{'|'.join(_MONTH_BY_NAME)})\.?",
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:T|,? ?(?<![0-9])(?:at )?)(?P<hours>[0-9][0-9]?)[:时時](?P<minutes>[0-9]{2})分?"
    r"(?:(?::|(?<=分))(?P<seconds>[0-9]{2})秒?(?:[.,](?P<fraction>[0-9]+))?)?"
    r"(?: ?(?P<period>[ap])\.?m\.?)?(?: ?[a-z]{1,5})?"
    r"(?: ?(?P<zone_sign>[-+])(?P<zone_hours>[0-9][0-9]?):?(?P<zone_minutes>[0-9]{2})?)?(?: [a-z]{1,5})?)?"
)
#: Each syntax, and whether it leaves the order of its fields open. Those are read as day, month, year.
_SYNTAXES = [
    (
        re.compile(_WEEKDAY + re.sub("%(.)", lambda code: _FIELDS[code[1]], syntax) + _TIME, re.IGNORECASE),
        is_open,
    )
    for syntax, is_open in [
        (r"%Y[-/.] ?%m[-/.] ?%d\.?", False),
        (r"%d[-/]%m[-/]%y", True),
        (r"%d\. ?%m\. ?%Y", True),
        (r"(?=..\...\.)%d\.%m\.%y", True),  # 1.2.24 is a version number
        (r"%d(?:st|nd|rd|th|\.)?[-/ ]?%b[-/, ]{0,2}%y", False),
        (r"%b[- ]%d(?:st|nd|rd|th)?,?[- ]%y", False),
        (r"%b[- ]%y", False),
        (r"%Y-(?=[01].$)%m", False),
        (r"(?=[01]./)%m/%Y", False),
        (r"%Y ?[年년] ?%m ?[月월](?: ?%d ?[日일号](?: ?\(\w+\)| ?(?:星期|周)\w)?)?", False),
    ]
]
_MAX_LENGTH = 80
_MAX_CONTRARY_FRACTION = 0.1  # typing errors, among the cells that show an order


@dataclass(frozen=True)
class DateFields:
    """The fields of a column of dates, before their order and their century are decided."""

    year: Array
    month: Array
    day: Array
    microseconds: Array  # since midnight, in UTC
    is_date: Mask
    is_open: Mask  # all three fields are numbers, and none is a leading year of four digits
    has_short_year: Mask
    is_unparsable: Mask  # neither a date nor a missing marker

    def find_valid_orders(self) -> list[DateOrder]:
        """The orders that the cells do not contradict, or both usual ones if they contradict each."""
        first, second, third = (field[self.is_open] for field in (self.day, self.month, self.year))
        if (allows_year_first := self._allows_year_first()) and (first > 31).any():
            return ["ymd"]
        votes: dict[DateOrder, int] = {"dmy": int((first > 12).sum()), "mdy": int((second > 12).sum())}
        min_votes = _MAX_CONTRARY_FRACTION * max(votes.values())
        orders: list[DateOrder] = [order for order, count in votes.items() if count >= min_votes]
        return [*orders, "ymd"] if allows_year_first and len(third) else orders

    def infer_order(self) -> DateOrder | None:
        """The order that the cells show. Two-digit years come first only if they vary less than the days."""
        orders = self.find_valid_orders()
        if len(orders) > 1 and not self._suggests_year_first():
            orders = [order for order in orders if order != "ymd"]
        return orders[0] if len(orders) == 1 else None

    def find_ambiguous(self) -> Array:
        """The indices of the cells that give another date in another order."""
        is_swappable = (self.day <= 12) & (self.month <= 12) & (self.day != self.month)
        return np.flatnonzero(self.is_open & (is_swappable | self._suggests_year_first()))

    def get_years(self, order: DateOrder | None) -> Array:
        """As they are written."""
        return np.where(self.is_open & self.has_short_year & (order == "ymd"), self.day, self.year)

    def to_datetime(self, order: DateOrder | None, latest_year: int) -> Array:
        """NaT where a cell is not a valid date. A year of two digits is at most `latest_year`."""
        year = self.get_years(order)
        day = np.where(self.is_open & self.has_short_year & (order == "ymd"), self.year, self.day)
        is_swapped = self.is_open & ((self.month > 12) | ((order == "mdy") & (day <= 12)))
        day, month = np.where(is_swapped, self.month, day), np.where(is_swapped, day, self.month)
        year = np.where(self.has_short_year, latest_year - (latest_year - year) % 100, year)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        is_valid = self.is_date & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
        return np.where(
            is_valid, days + self.microseconds.view("timedelta64[us]"), np.datetime64("NaT", "us")
        )

    def _allows_year_first(self) -> bool:
        is_valid = self.has_short_year & (self.month <= 12) & (self.year >= 1) & (self.year <= 31)
        return bool(is_valid[self.is_open].all())

    def _suggests_year_first(self) -> bool:
        if not self._allows_year_first():
            return False
        first, third = np.unique(self.day[self.is_open]), np.unique(self.year[self.is_open])
        return len(third) > 2 * len(first) or (len(third) > 10 and bool(np.ptp(third) > np.ptp(first) + 3))


def is_date(text: str) -> bool:
    """`text` is normalized."""
    return _match_date(text) is not None


def parse_date_fields(cells: Sequence[str]) -> DateFields:
    """
    >>> parse_date_fields(["1/13/55", "2024年1月2日"]).to_datetime("mdy", 2030).astype("M8[D]").astype(str)
    array(['1955-01-13', '2024-01-02'], dtype='<U28')
    """
    year, month, day = np.ones((3, len(cells)), np.int32)
    microseconds = np.zeros(len(cells), np.int64)
    is_date, is_open, has_short_year, is_unparsable = np.zeros((4, len(cells)), bool)
    for group in group_by_pattern(cells, keeps_zeros=False):
        indices = group.indices
        if not (found := _match_date(group.pattern)):
            is_unparsable[indices] = not is_missing_value(group.pattern)
            continue
        match, is_open[indices] = found
        fields = match.groupdict()
        is_date[indices], has_short_year[indices] = True, len(fields["year"]) == 2
        year[indices] = group.get_integers(match, "year")
        month_name = fields.get("month_name")
        month[indices] = (
            _MONTH_BY_NAME[month_name.lower()] if month_name else group.get_integers(match, "month")
        )
        if fields.get("day"):
            day[indices] = group.get_integers(match, "day")
        if fields["hours"]:
            microseconds[indices] = (_parse_time(group, match) * 1e6).round()
    return DateFields(year, month, day, microseconds, is_date, is_open, has_short_year, is_unparsable)


def _match_date(text: str) -> tuple[re.Match[str], bool] | None:
    if 6 <= len(text) <= _MAX_LENGTH and not text.replace(".", "", 1).lstrip("-").isdecimal():
        for syntax, is_open in _SYNTAXES:
            if match := syntax.fullmatch(text):
                return match, is_open
    return None


def _parse_time(group: PatternGroup, match: re.Match[str]) -> Array:
    """Seconds since midnight, in UTC."""
    hours, minutes, seconds, zone_hours, zone_minutes = (
        group.get_integers(match, name)
        for name in ("hours", "minutes", "seconds", "zone_hours", "zone_minutes")
    )
    if match["period"]:
        hours = hours % 12 + 12 * (match["period"] in "Pp")
    offset = (60 * zone_hours + zone_minutes) * (-1 if match["zone_sign"] == "-" else 1)
    return np.asarray(60 * (60 * hours + minutes - offset) + seconds + group.get_fractions(match, "fraction"))
