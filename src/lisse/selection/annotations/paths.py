"""Where the annotations file of a table is."""

import os
from collections.abc import Iterable
from pathlib import Path

from lisse.errors import InputError
from lisse.io.registry import resolve_output_path

_SUFFIX, _OUTPUT_TAG = ".annotations.csv", ".labeled"


def resolve_annotations_path(input_path: Path, requested: Path | None) -> Path:
    """The default for data.csv is data.annotations.csv, which data.labeled.csv shares."""
    if _has_annotations_name(input_path) and requested is None:
        raise InputError("this is an annotations file; give the table or the directory that it belongs to")
    if requested is not None:
        return requested
    output_path = resolve_output_path(input_path, None)
    stem = output_path.name.rpartition(_OUTPUT_TAG)[0]
    while stem.endswith(_OUTPUT_TAG) and not output_path.with_name(stem + _SUFFIX).exists():
        stem = stem.removesuffix(_OUTPUT_TAG)
    return output_path.with_name(stem + _SUFFIX)


def check_not_annotations(output_paths: Iterable[Path], annotations_path: Path | None = None) -> None:
    for path in output_paths:
        real_path = Path(os.path.realpath(path))
        is_requested = annotations_path is not None and real_path == Path(os.path.realpath(annotations_path))
        if is_requested or _has_annotations_name(path) or _has_annotations_name(real_path):
            raise InputError(
                f"{path} names an annotations file, which is never overwritten; choose another name"
            )


def _has_annotations_name(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIX)
