"""The options that say how a file and its labels are read, which `label`, `select` and `annotate` share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from lisse.cli import options

_ANNOTATIONS = {
    "target": options.Target,
    "classes": options.Classes,
    "annotations": options.AnnotationsPath,
    "group": options.Group,
    "task": options.Task,
    "unlabeled": options.UnlabeledMarker,
    "sheet": options.Sheet,
    "encoding": options.Encoding,
    "date_order": options.DateOrder,
    "decimal_mark": options.DecimalMark,
    "text": options.TextColumns,
    "encoder": options.Encoders,
}


def add_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees these options in place of the parameter `reading`, which gets the given ones as a dict."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        reading = {name: value for name in _ANNOTATIONS if (value := arguments.pop(name)) is not None}
        if "classes" in reading:  # the option may be repeated
            reading["classes"] = ",".join(reading["classes"])
        command(reading=reading, **arguments)

    kind = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(n, kind, default=None, annotation=a) for n, a in _ANNOTATIONS.items()]
    parameters = [
        parameter.replace(kind=kind)
        for own in inspect.signature(command).parameters.values()
        for parameter in (shared if own.name == "reading" else [own])
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
