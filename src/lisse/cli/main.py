"""The commands of the command line."""

import typer

from lisse.cli.annotate import annotate
from lisse.cli.demo import demo
from lisse.cli.failures import report_failures
from lisse.cli.label import label
from lisse.cli.predict import predict
from lisse.cli.select import select

app = typer.Typer(
    help="Label a table, texts or images from a few labels, by virtual adversarial training.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (annotate, select, label, predict, demo):
    app.command()(report_failures()(command))
