"""Options that several commands share, and their spelling in messages."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        readable=False,
        help="CSV, TSV or JSON Lines (also gzip or zip), Parquet, xlsx, xls, ods, or a directory of images.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Name or number of the label column, if it is not evident."),
]
Task = Annotated[
    Literal["classify", "multilabel", "regress"] | None,
    typer.Option(help="Predict a class, several tags or a number. By default the labels decide."),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B,...",
        help="The names of the classes. Free text is classified from their meaning too, even with no label.",
    ),
]
Encoders = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="The model that reads text or images: a name on the Hugging Face hub, or a directory. "
        "By default the data decides; `none` leaves such columns out.",
    ),
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Read this column as free text, if that is not evident. Repeatable."),
]
UnlabeledMarker = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="A label that marks unlabeled rows, such as -1; '' for none."),
]
AnnotationsPath = Annotated[
    Path | None,
    typer.Option(metavar="PATH", readable=False, help="By default data.csv has data.annotations.csv."),
]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="The column that tells which rows belong together, such as a patient's ID."
    ),
]
OutputPath = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="OUT", readable=False, help="By default data.csv gives data.labeled.csv."
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace existing outputs with no backup, even if they were edited."),
]
ReportPath = Annotated[
    Path | None, typer.Option(metavar="R.html", readable=False, help="Write a report, as one HTML page.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seed of all random choices.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet of a workbook, if it is not evident.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The encoding of a text file, such as gbk or cp1251, if it is not detected."
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(help="The order of dates that do not show it, such as 01/02/2024."),
]
DecimalMark = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="The decimal mark of numbers that do not show it, such as 1,234."),
]


def format_flag(name: str, value: object) -> str:
    """
    >>> format_flag("date_order", "dmy"), format_flag("overwrite", True), format_flag("unlabeled", "")
    ('--date-order dmy', '--overwrite', "--unlabeled=''")
    """
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    return flag + (" " if str(value)[:1] not in "-" else "=") + shlex.quote(str(value))
