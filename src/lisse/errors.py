"""The exception type for invalid input, and the parts from which its messages are built."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

#: Spells an option, given its keyword name and a value or None.
type OptionFormatter = Callable[[str, object], str]

#: The remedy for a file with no labels.
SELECT_COMMAND = "`lisse select` (in Python, `lisse.select_file`)"
_MAX_LISTED_ROWS = 5


class InputError(ValueError):
    """A file, an option or an argument is invalid. The message names the cause, for the user to correct."""


def _format_keyword(name: str, value: object) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


_option_formatter: ContextVar[OptionFormatter] = ContextVar("option_formatter", default=_format_keyword)


def format_option(name: str, value: object = None) -> str:
    """An option as the user of the current interface types it.

    >>> format_option("date_order", "dmy")
    "date_order='dmy'"
    """
    return _option_formatter.get()(name, value)


def get_option_formatter() -> OptionFormatter:
    return _option_formatter.get()


@contextmanager
def use_option_formatter(formatter: OptionFormatter) -> Iterator[None]:
    token = _option_formatter.set(formatter)
    try:
        yield
    finally:
        _option_formatter.reset(token)


def format_list(items: Sequence[str], max_count: int, total_count: int | None = None) -> str:
    """`total_count` is for items that were counted, but not all kept.

    >>> format_list(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    omitted_count = (total_count or len(items)) - max_count
    return ", ".join(items[:max_count]) + f" and {omitted_count:,} more" * (omitted_count > 0)


def format_rows(noun: str, row_numbers: Sequence[int], total_count: int | None = None) -> str:
    """
    >>> format_rows("line", [3, 8])
    'lines 3, 8'
    """
    total_count = total_count or len(row_numbers)
    listed = [str(row_number) for row_number in row_numbers[:_MAX_LISTED_ROWS]]
    return f"{noun}{'s' * (total_count > 1)} {format_list(listed, _MAX_LISTED_ROWS, total_count)}"
