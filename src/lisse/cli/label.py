"""`lisse label`: fill in the missing labels of a file."""

__lazy_modules__ = ["lisse.workflow.labeling"]

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from lisse.cli.options import AsJson, File, OutputPath, Overwrite, ReportPath, Seed
from lisse.cli.reading import add_reading_options
from lisse.cli.rerun import suggest_rerun
from lisse.cli.terminal import print_lines
from lisse.report.text import format_label_summary
from lisse.workflow.labeling import label_file


@add_reading_options
def label(
    file: File,
    *,
    output: OutputPath = None,
    overwrite: Overwrite = False,
    min_accuracy: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Mark the predictions that can be accepted unchecked at this accuracy, such as 0.98. "
            "It needs audit rows from `lisse select`.",
        ),
    ] = None,
    class_prior: Annotated[
        str | None,
        typer.Option(
            metavar="PRIOR",
            help="The class proportions among the rows to predict: balanced, labeled, or as in "
            "yes=0.03,no=0.97. By default they are estimated.",
        ),
    ] = None,
    report: ReportPath = None,
    save_model: Annotated[
        Path | None, typer.Option(metavar="M", readable=False, help="Save the model for `lisse predict`.")
    ] = None,
    reading: dict[str, Any],
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Predict the labels that are left empty in FILE, and write a copy with the predictions beside them."""
    options: dict[str, Any] = reading | {"min_accuracy": min_accuracy, "class_prior": class_prior}
    with suggest_rerun(["label"], options):
        summary = label_file(
            file,
            output=output,
            overwrite=overwrite,
            report=report,
            save_model=save_model,
            seed=seed,
            verbose=True,
            **options,
        )
    if as_json:
        typer.echo(json.dumps(dict(summary), allow_nan=False))
    else:
        paths = (summary.output, save_model, report)
        print_lines(*format_label_summary(summary), "", *(f"Wrote {path}" for path in paths if path))
