"""A progress bar on standard error, without a dependency."""

import sys
from typing import Self

BAR_WIDTH = 20
PASSES_PER_REFRESH = 20


class ProgressBar:
    """One line that is rewritten in place, and erased on exit.

    Args:
        is_enabled: None shows it only in a terminal or a notebook.
        task_count: the number of attacks, one per radius and graph, that share the bar equally.
    """

    def __init__(self, is_enabled: bool | None, task_count: int) -> None:
        if is_enabled is None:
            is_enabled = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._is_enabled, self._task_count = is_enabled, task_count
        self._task_index, self._task_name, self._fraction = -1, "", 0.0
        self._pass_count = self._line_length = 0

    def start_task(self, name: str) -> None:
        self._task_index, self._task_name = self._task_index + 1, name
        self.set_fraction(0.0)

    def set_fraction(self, fraction: float) -> None:
        """Set how much of the current task is done."""
        self._fraction = (self._task_index + fraction) / self._task_count
        self._refresh()

    def count_pass(self) -> None:
        self._pass_count += 1
        if self._task_name and not self._pass_count % PASSES_PER_REFRESH:
            self._refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line_length:
            self._write(" " * self._line_length + "\r")

    def _refresh(self) -> None:
        if self._is_enabled:
            bar = ("#" * round(BAR_WIDTH * self._fraction)).ljust(BAR_WIDTH, "-")
            line = f"Attacking [{bar}] {self._fraction:4.0%}  {self._task_name}, {self._pass_count:,} passes"
            self._write(line.ljust(self._line_length))
            self._line_length = len(line)

    def _write(self, text: str) -> None:
        print("\r" + text, end="", file=sys.stderr, flush=True)
