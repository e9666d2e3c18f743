"""Conversions between cell text and the typed values of sheets, JSON and Parquet."""

import json
import math
from contextlib import suppress
from typing import Any

from lisse.cells.text import format_value


def format_duration(microseconds: int) -> str:
    """
    >>> format_duration(93_600_000_000), format_duration(-1_500_000)
    ('26:00:00', '-0:00:01.500000')
    """
    seconds, fraction = divmod(abs(microseconds), 1_000_000)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}" if fraction else clock


def parse_class_name(name: str) -> str | float | bool:
    """A class from another file as the number or Boolean with the same spelling, or else as text.

    >>> [parse_class_name(name) for name in ("2", "007", "True")]
    [2, '007', True]
    """
    with suppress(ValueError):
        if len(name) < 16 and math.isfinite(number := float(name)) and format_value(number) == name:
            return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(name.lower(), name)


def is_tag_list(value: Any) -> bool:
    """A list of strings or integers may hold labels, so it has a text form. Other containers do not."""
    return isinstance(value, list) and all(item is None or type(item) in (str, int) for item in value)


def parse_tag_list(text: str) -> list[Any] | None:
    """The inverse of `format_value` for such a list; None for any other text."""
    with suppress(ValueError, RecursionError):
        if text.startswith("[") and is_tag_list(tags := json.loads(text)):
            return list(tags)
    return None


def format_unread_note(column_names: list[str]) -> str:
    return f"Records, bytes and lists of them or of floats are read as empty: {', '.join(column_names[:10])}."
