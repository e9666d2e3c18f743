"""Printing for people. Users' text is never read as markup or as terminal codes."""

import sys

import typer

from lisse.report.text import escape_unprintable


def print_lines(*lines: str, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    for line in lines:
        typer.echo(escape_unprintable(line).encode(encoding, "backslashreplace").decode(encoding), err=err)
