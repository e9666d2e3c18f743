"""Progress on standard error: a bar on a terminal, and periodic lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress

_LOG_INTERVAL_SECONDS = 60


@contextmanager
def show_progress(
    task: str, total: int, verbose: bool, log_start: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances by a count. With `log_start`, a log also gets a line at the start."""
    console = Console(stderr=True, markup=False, highlight=False)
    if not verbose:
        yield lambda _: None
    elif console.is_terminal:
        with Progress(console=console, transient=True) as bars:
            bar = bars.add_task(task, total=total)
            yield lambda count: bars.advance(bar, count)
    else:
        start_time = last_log_time = time.monotonic()
        completed_count = 0

        def advance(count: int) -> None:
            nonlocal completed_count, last_log_time
            completed_count = min(completed_count + count, total)  # under torchrun, `total` is an estimate
            if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                remaining = timedelta(
                    seconds=round((last_log_time - start_time) * (total - completed_count) / completed_count)
                )
                console.print(f"{task}: {completed_count / total:.0%}, about {remaining} left.")

        if log_start:
            console.print(f"{task}.")
        yield advance
