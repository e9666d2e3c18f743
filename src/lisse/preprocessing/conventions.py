"""The decimal mark and the date order of a column: what its cells show, and what decides if they do not."""

import datetime
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np

from lisse.cells.content import to_snake_case
from lisse.cells.dates import DateFields, DateOrder
from lisse.cells.numbers import Quantities
from lisse.errors import InputError, format_option
from lisse.preprocessing.parsers import ColumnKind, ColumnParser

_BIRTH_NAME = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|geburt|naissance|nacimiento|出生|生日")
_MAX_YEARS_AHEAD = 20


class AmbiguousColumnError(InputError):
    """A column has two readings with different values, and nothing decides between them."""


@dataclass(frozen=True)
class Conventions:
    """What the user or the file format states. A column whose own cells contradict it follows those."""

    date_order: DateOrder | None = None
    decimal_mark: str | None = None
    default_decimal_mark: str | None = None  # if no column shows one

    def __post_init__(self) -> None:
        if self.date_order not in (None, *get_args(DateOrder)):
            raise InputError(f"date_order must be 'dmy', 'mdy', 'ymd' or None, got {self.date_order!r}.")
        if self.decimal_mark not in (None, ".", ","):
            raise InputError(f"decimal_mark must be '.', ',' or None, got {self.decimal_mark!r}.")


class Evidence(NamedTuple):
    """What a column's cells show of its decimal mark or its date order."""

    shown: str | None = None
    allowed: Collection[str] = ()
    ambiguous_cell: str | None = None


def inspect_numbers(quantities: Quantities, cells: Any) -> Evidence:
    shown, ambiguous = quantities.shown_mark, quantities.ambiguous_indices
    cell = cells[ambiguous[0]] if len(ambiguous) else None
    # Three decimals in every cell are a fixed format, and a thousands separator would only rescale them.
    if cell and "." in cell and len(ambiguous) == np.count_nonzero(~np.isnan(quantities.values)):
        cell = None
    return Evidence(shown, [shown] if shown else [".", ","], cell)


def inspect_dates(fields: DateFields, cells: Sequence[str]) -> Evidence:
    ambiguous = fields.find_ambiguous()
    return Evidence(
        fields.infer_order(), fields.find_valid_orders(), cells[ambiguous[0]] if len(ambiguous) else None
    )


def resolve_conventions(
    parsers: Mapping[str, ColumnParser],
    evidence: Mapping[str, Evidence],
    conventions: Conventions,
    *,
    is_trained: bool,
) -> dict[str, ColumnParser]:
    """`parsers`, each with the first convention that its cells allow.

    The candidates are the stated one, the column's own, that of all other columns, and the one from training.
    """
    shown: dict[ColumnKind, set[str]] = {ColumnKind.NUMBER: set(), ColumnKind.DATE: set()}
    for name, found in evidence.items():
        shown[parsers[name].kind].update([found.shown] if found.shown else [])
    resolved = dict(parsers)
    for name, found in evidence.items():
        parser = parsers[name]
        shared = next(iter(shown[parser.kind])) if len(shown[parser.kind]) == 1 else None
        if parser.kind == ColumnKind.NUMBER:
            fallback = parser.decimal_mark if is_trained else conventions.default_decimal_mark
            mark = _choose(found, conventions.decimal_mark, found.shown, shared, fallback)
            if found.ambiguous_cell and not mark:
                raise AmbiguousColumnError(
                    f"column {name!r} has {found.ambiguous_cell[:40]!r}, and no cell shows the decimal mark; "
                    f"give {format_option('decimal_mark', '.')} or {format_option('decimal_mark', ',')}"
                )
            resolved[name] = replace(parser, decimal_mark=mark or ".")
        else:
            trained = parser.date_order if is_trained else None
            # A few dates with the year first seldom show it.
            order = _choose(
                found, conventions.date_order, trained == "ymd" and trained, found.shown, shared, trained
            )
            if found.ambiguous_cell and not order:
                options = " or ".join(format_option("date_order", order) for order in found.allowed)
                raise AmbiguousColumnError(
                    f"column {name!r} has {found.ambiguous_cell[:40]!r}, and the dates do not show "
                    "one order of "
                    f"day, month and year; give {options}"
                )
            resolved[name] = replace(parser, date_order=order)
    return resolved


def infer_latest_year(column_name: str, fields: DateFields | None, order: DateOrder | None) -> int:
    """The end of the century in which a column's two-digit years lie."""
    current_year = datetime.date.today().year
    latest_year = current_year + _MAX_YEARS_AHEAD * (not _BIRTH_NAME.search(to_snake_case(column_name)))
    if fields is None:
        return latest_year
    years = fields.get_years(order)
    if len(long_years := years[fields.is_date & ~fields.has_short_year]):
        latest_year = min(latest_year, int(np.median(long_years)) + 50)
    short_years = set(np.unique(years[fields.has_short_year]).tolist())
    # A run of years is not split between two centuries.
    while latest_year > current_year and any((latest_year + step) % 100 in short_years for step in (1, 2, 3)):
        latest_year -= 1
    return latest_year


def _choose(evidence: Evidence, *candidates: Any) -> Any:
    return next((candidate for candidate in candidates if candidate and candidate in evidence.allowed), None)
