"""Numbers as the summary prints them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lisse.workflow.summary import Interval


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Only 0 and 1 print as 0% and 100%, which a reader takes for "none" and "all".

    >>> format_percent(0.8125, 1), format_percent(0.996), format_percent(0.004), format_percent(1)
    ('81.2%', '>99%', '<1%', '100%')
    """
    step = 10.0 ** -(decimals + 2)
    if 0 < fraction <= step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= fraction < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{fraction:.{decimals}%}"


def format_accuracy(accuracy: float) -> str:
    return format_percent(accuracy, 1)


def format_error(error: float) -> str:
    """
    >>> format_error(0.8125), format_error(12345.6)
    ('0.812', '12,346')
    """
    return format_count(error) if error >= 100 else f"{error:.3g}"


def format_count(count: float) -> str:
    return f"{count:,.0f}"


def format_quantity(count: float, noun: str) -> str:
    """
    >>> format_quantity(1, "row"), format_quantity(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{format_count(count)} {noun}{'s' * (round(count) != 1)}"


def format_bounds(interval: "Interval", format_value: Callable[[float], str] = format_percent) -> str:
    return f"{format_value(interval['low'])} to {format_value(interval['high'])}"


def format_rate(value: float | None, interval: "Interval | None") -> tuple[str, str]:
    """A precision or a recall, and its interval. Either may be unknown.

    >>> format_rate(0.5, {"value": 0.5, "low": 0.2, "high": 0.8}), format_rate(None, None)
    (('50%', '(20% to 80%)'), ('-', ''))
    """
    return "-" if value is None else format_percent(value), f"({format_bounds(interval)})" if interval else ""
