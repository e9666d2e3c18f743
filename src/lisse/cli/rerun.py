"""The command to run next, such as the one that uses the edits in an output."""

__lazy_modules__ = ["lisse.workflow.edits.replacement"]

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from lisse.cli.options import format_flag
from lisse.workflow.edits.replacement import EditedOutputError


def format_command(arguments: Sequence[str], options: Mapping[str, Any]) -> str:
    """A list in `options` is a repeated option."""
    flags = [
        format_flag(name, value)
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    return " ".join([shlex.join(["lisse", *arguments]), *flags])


@contextmanager
def suggest_rerun(command: Sequence[str], options: Mapping[str, Any]) -> Iterator[None]:
    """`options` are those that say how the file is read."""
    try:
        yield
    except EditedOutputError as error:
        rerun_command = format_command([*command, str(error.path)], options)
        raise EditedOutputError(error.path, f"run `{rerun_command}`") from error
