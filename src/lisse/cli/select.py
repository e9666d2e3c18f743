"""`lisse select`: choose the rows of a file to label."""

__lazy_modules__ = ["lisse.workflow.selecting"]

import json
from typing import Annotated, Any

import typer

from lisse.cli.options import AsJson, File, Seed
from lisse.cli.reading import add_reading_options
from lisse.cli.rerun import format_command
from lisse.cli.terminal import print_lines
from lisse.report.selection import format_select_summary
from lisse.workflow.selecting import select_file


@add_reading_options
def select(
    file: File,
    *,
    count: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many query rows to choose, to teach the model.")
    ] = 20,
    audit: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="How many audit rows to draw at random, to measure the model. "
            "By default, enough to keep an estimate valid.",
        ),
    ] = None,
    reading: dict[str, Any],
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Choose rows of FILE to label, and list them in its annotations file. FILE needs no labels yet."""
    summary = select_file(file, count=count, audit=audit, seed=seed, verbose=True, **reading)
    if as_json:
        typer.echo(json.dumps(dict(summary)))
        return
    print_lines(*format_select_summary(summary))
    if summary.to_label:
        print_lines(f"Then run: {format_command(['label', str(file)], reading)}")
