"""How a command fails: invalid input exits with status 1, and a bug with status 70."""

__lazy_modules__ = ["importlib.metadata", "traceback"]

import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from typing import NoReturn

import typer

from lisse.cli.options import format_flag
from lisse.cli.terminal import print_lines
from lisse.errors import InputError, use_option_formatter

BUG_EXIT_STATUS = 70  # EX_SOFTWARE
TRACEBACK_VARIABLE = "LISSE_TRACEBACK"


@contextmanager
def report_failures() -> Iterator[None]:
    try:
        with use_option_formatter(format_flag), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_lines(f"warning: {message}", err=True)
            yield
    except BrokenPipeError:  # as in `lisse label ... | head`; Typer exits silently
        raise
    except Exception as error:
        if os.environ.get(TRACEBACK_VARIABLE, "") not in ("", "0"):
            print_lines(
                *"".join(traceback.format_exception(error)).splitlines(), _describe_versions(), err=True
            )
        if cause := _describe_external_cause(error):
            _exit(1, f"error: {cause}")
        _exit(
            BUG_EXIT_STATUS,
            f"internal error: {type(error).__name__}: {error}",
            "This is a bug in lisse, not a mistake in your input. Please report it with the traceback, "
            f"which is printed when the environment variable {TRACEBACK_VARIABLE} is 1.",
        )


def _describe_external_cause(error: Exception) -> str | None:
    """The message for invalid input or a failure of the system. None for a bug."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno is not None:
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    # torch's CPU allocator raises a plain RuntimeError.
    is_allocation_failure = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    torch = sys.modules.get("torch")
    if is_allocation_failure or isinstance(error, (MemoryError, getattr(torch, "OutOfMemoryError", ()))):
        return "out of memory; try fewer rows or columns"
    return None


def _describe_versions() -> str:
    names = ("lisse", "torch", "numpy", "pandas", "scikit-learn")
    versions = [f"{name} {found.version}" for name in names for found in distributions(name=name)]
    return ", ".join([*versions, f"Python {sys.version.split()[0]} on {sys.platform}"])


def _exit(status: int, *messages: str) -> NoReturn:
    print_lines(*(" ".join(message.splitlines()) for message in messages), err=True)
    raise typer.Exit(status)
