"""Which encoder reads which column, and which columns are skipped so that a run neither fails nor stalls."""

import os
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from lisse.arrays import Array
from lisse.cells.content import sample_evenly
from lisse.encoders.defaults import ENGLISH, IMAGES, MULTILINGUAL
from lisse.encoders.directory import (
    EncoderDirectory,
    EncoderKind,
    UnavailableError,
    check_installed,
    find_encoder,
)
from lisse.encoders.language import is_english
from lisse.encoders.setting import AUTO, EncoderSetting, find_named_encoders
from lisse.errors import InputError, format_option

__all__ = [
    "AUTO",
    "ENGLISH",
    "IMAGES",
    "MULTILINGUAL",
    "ContentColumn",
    "EncoderSelection",
    "EncoderSetting",
    "select_encoders",
]

# Optional columns with more distinct cells are skipped: this many take about half an hour on one core.
MAX_OPTIONAL_CELLS = {EncoderKind.TEXT: 100_000, EncoderKind.IMAGE: 20_000}


class ContentColumn(NamedTuple):
    kind: EncoderKind
    cells: Array  # texts or paths; None where missing


class EncoderSelection(NamedTuple):
    encoders: dict[EncoderKind, EncoderDirectory]
    skipped: dict[str, str]  # by column name: the cause and the remedy, for display


def select_encoders(
    columns: Mapping[str, ContentColumn],
    setting: EncoderSetting,
    required_names: Collection[str],
    verbose: bool = False,
) -> EncoderSelection:
    """An unavailable encoder is an error if it is named or a column in `required_names` needs it."""
    if setting is None:
        return EncoderSelection({}, {name: column.kind.description for name, column in columns.items()})
    encoders = find_named_encoders(setting, verbose)
    kinds = dict.fromkeys(column.kind for column in columns.values())
    for kind, directory in encoders.items():
        if kind not in kinds:
            hint = f"; name one with {format_option('text_columns')}" * (kind == EncoderKind.TEXT)
            raise InputError(
                f"the encoder {directory.name} reads {kind.description}, but no column has any{hint}"
            )
    skipped: dict[str, str] = {}
    for kind in kinds:
        distinct_cells = {
            name: list(map(str, pd.factorize(column.cells)[1]))
            for name, column in columns.items()
            if column.kind == kind
        }
        unresolved = _describe_unresolved_paths(distinct_cells) if kind == EncoderKind.IMAGE else {}
        skipped |= unresolved
        distinct_cells = {name: cells for name, cells in distinct_cells.items() if name not in unresolved}
        if kind in encoders and not distinct_cells:
            raise InputError("; ".join(f"column {name!r} holds {text}" for name, text in unresolved.items()))
        if kind in encoders or not distinct_cells:
            continue
        is_required = any(name in required_names for name in distinct_cells)
        try:
            encoders[kind] = _find_default_encoder(kind, list(distinct_cells.values()), is_required, verbose)
        except UnavailableError as error:
            if is_required:
                raise UnavailableError(f"cannot read {kind.description}: {error}") from error
            skipped |= dict.fromkeys(distinct_cells, f"{kind.description}: {error}")
    return EncoderSelection(encoders, skipped)


def _describe_unresolved_paths(columns: Mapping[str, list[str]]) -> dict[str, str]:
    # The example omits the directory, as reports get shared.
    return {
        name: f"image paths that lead to no file, such as {PurePath(next(iter(paths), '')).name}"
        for name, paths in columns.items()
        if not any(map(os.path.isfile, sample_evenly(paths)))
    }


def _find_default_encoder(
    kind: EncoderKind, columns: list[list[str]], is_required: bool, verbose: bool
) -> EncoderDirectory:
    check_installed()
    name = IMAGES if kind == EncoderKind.IMAGE else ENGLISH if all(map(is_english, columns)) else MULTILINGUAL
    if not is_required and (cell_count := sum(map(len, columns))) > MAX_OPTIONAL_CELLS[kind]:
        raise UnavailableError(
            f"{cell_count:,} distinct cells take long to encode; to have them read, "
            f"give {format_option('encoder', name)}"
        )
    return find_encoder(name, verbose=verbose)
