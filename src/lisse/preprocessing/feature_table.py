"""`FeatureTable`: the parsed columns of a file or a frame, and their inference for training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lisse.arrays import Array, Mask
from lisse.encoders.reference import EncoderReference
from lisse.errors import InputError, format_list, format_option
from lisse.preprocessing.conventions import Conventions, resolve_conventions
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.groups import GroupColumn, GroupDetector
from lisse.preprocessing.inference import InferredColumn, infer_column
from lisse.preprocessing.leaks import LeakDetector
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.sources import ColumnSource

_MIN_ROWS_FOR_FLOAT32 = 10_000
_IDENTIFIER_REASONS = (DropReason.ROW_ID, DropReason.HIGH_CARDINALITY, DropReason.EMAIL_ADDRESS)


@dataclass(frozen=True)
class FeatureColumn:
    parser: ColumnParser
    values: Any
    is_requested: bool = False  # the user named its kind
    encoder: EncoderReference | None = None
    embeddings: Array | None = None  # for text and images, a vector or None per row


@dataclass(frozen=True)
class FeatureTable:
    row_count: int
    input_names: Sequence[str]  # with those of dropped columns
    columns: Mapping[str, FeatureColumn]
    dropped: Mapping[str, DroppedColumn] = field(default_factory=dict)
    notes: Sequence[str] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)  # image path: reason
    group_column: GroupColumn | None = None

    def drop(self, dropped: Mapping[str, DroppedColumn]) -> Self:
        """Raises InputError if no column remains."""
        columns = {name: column for name, column in self.columns.items() if name not in dropped}
        dropped = {**self.dropped, **dropped}
        if not columns:
            reasons = format_list([f"{name!r}: {reason}" for name, reason in dropped.items()], 10)
            may_be_text = any(column.reason == DropReason.HIGH_CARDINALITY for column in dropped.values())
            hint = f"; {format_option('text_columns')} names a column to read as free text" * may_be_text
            raise InputError(f"no column is left to learn from ({reasons}){hint}")
        return replace(self, columns=columns, dropped=dropped)

    def find_blank_rows(self) -> Mask:
        """The rows of which a model sees nothing, as it reads only texts and images and they have none."""
        is_blank = np.ones(self.row_count, bool)
        for column in self.columns.values():
            if column.embeddings is None:
                return np.zeros(self.row_count, bool)
            is_blank &= pd.isna(column.embeddings)
        return is_blank


def infer_table(
    source: ColumnSource,
    indices: Sequence[int],
    is_labeled: Mask,
    conventions: Conventions,
    *,
    kinds: Mapping[int, ColumnKind],
    dropped: Mapping[str, DroppedColumn],
    base_directory: Path = Path(),
    has_names: bool = True,
) -> FeatureTable:
    """Infer and parse the columns at `indices`.

    Args:
        kinds: by index, the columns whose kind the user named.
        dropped: the columns that the caller has excluded.
    """
    inferred: dict[str, InferredColumn] = {}
    dropped, leak_detector = dict(dropped), LeakDetector(is_labeled)
    group_detector = GroupDetector(is_labeled)
    index_by_name = {source.column_names[index]: index for index in indices}

    for name, index in index_by_name.items():
        cells = source.read_column(index)
        column: InferredColumn | DropReason
        if index in kinds:
            column = InferredColumn(parser := ColumnParser(kinds[index]), parser.parse(cells, base_directory))
        else:
            column = infer_column(name, cells, conventions.decimal_mark, base_directory, has_name=has_names)
        if isinstance(column, DropReason):
            dropped[name] = DroppedColumn(column)
            if column in _IDENTIFIER_REASONS:
                group_detector.inspect_identifiers(name, cells)
            continue
        reason = leak_detector.find_leak(column.parsed.values)
        if reason in (None, DropReason.DISJOINT_CATEGORIES) and not column.parser.kind.is_embedded:
            group_detector.inspect(name, column.parsed.values, is_feature=reason is None)
        if reason:
            dropped[name] = DroppedColumn(reason)
        else:
            is_text = not isinstance(cells, pd.Series)
            values = _compact(column.parsed.values) if is_text else column.parsed.values
            inferred[name] = column._replace(parsed=column.parsed._replace(values=values))

    group_column = group_detector.group_column
    if group_column and group_column.is_identifier:
        inferred.pop(group_column.name, None)
        dropped[group_column.name] = DroppedColumn(DropReason.GROUP)

    parsers = resolve_conventions(
        {name: column.parser for name, column in inferred.items()},
        {name: column.evidence for name, column in inferred.items() if column.evidence},
        conventions,
        is_trained=False,
    )
    columns, notes = {}, []
    for name, parser in parsers.items():
        index, (values, unparsable_indices) = index_by_name[name], inferred[name].parsed
        if parser != inferred[name].parser:
            values, unparsable_indices = parser.parse(source.read_column(index))
            values = _compact(values)
        if len(unparsable_indices):
            example = source.read_column(index)[unparsable_indices[0]]
            notes.append(parser.describe_unparsable(name, len(unparsable_indices), example))
        columns[name] = FeatureColumn(parser, values, is_requested=index in kinds)
    table = FeatureTable(source.row_count, list(index_by_name), columns, dropped, notes, {}, group_column)
    return table.drop({})


def _compact(values: Any) -> Any:
    """A long column as float32, if rounding is negligible beside its spread. For Unix times it is not."""
    if values.dtype != np.float64 or len(values) < _MIN_ROWS_FOR_FLOAT32:
        return values
    present = values[~np.isnan(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.abs(present - np.median(present))
        spread = np.median(distances[distances > 0]) if distances.any() else np.abs(present[0])
        is_precise = np.abs(present.astype(np.float32) - present) <= 1e-4 * np.maximum(distances, spread)
    return values.astype(np.float32) if is_precise.all() else values
