"""`lisse predict`: apply a saved model to another file."""

__lazy_modules__ = ["lisse.workflow.predicting"]

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from lisse.cli.options import AsJson, DateOrder, DecimalMark, Encoding, File, OutputPath, Overwrite, Sheet
from lisse.cli.rerun import suggest_rerun
from lisse.cli.terminal import print_lines
from lisse.report.text import format_predict_summary
from lisse.workflow.predicting import predict_file


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="M", readable=False, help="A model from `lisse label --save-model`.")
    ],
    file: File,
    output: OutputPath = None,
    overwrite: Overwrite = False,
    encoder: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The model's encoder, if it has moved or must be downloaded."),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    decimal_mark: DecimalMark = None,
    as_json: AsJson = False,
) -> None:
    """Predict for the rows of FILE with a saved model, and write a copy with the predictions beside them."""
    options: dict[str, Any] = {
        "sheet": sheet,
        "encoding": encoding,
        "date_order": date_order,
        "decimal_mark": decimal_mark,
        "encoder": encoder or [],
    }
    with suggest_rerun(["predict", str(model)], options):
        summary = predict_file(model, file, output=output, overwrite=overwrite, verbose=True, **options)
    if as_json:
        typer.echo(json.dumps(dict(summary)))
    else:
        print_lines(*format_predict_summary(summary), f"Wrote {summary.output}")
