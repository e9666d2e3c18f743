"""New rows, from a file or a frame, parsed as a model's training rows were."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lisse.cells.dates import parse_date_fields
from lisse.cells.text import normalize_name
from lisse.errors import InputError
from lisse.io.table_file import RowChunk, TableFile
from lisse.preprocessing.conventions import (
    Conventions,
    Evidence,
    inspect_dates,
    inspect_numbers,
    resolve_conventions,
)
from lisse.preprocessing.embedding import Embedder
from lisse.preprocessing.feature_table import FeatureColumn, FeatureTable
from lisse.preprocessing.parsers import ColumnKind, ColumnParser, is_numeric_series, read_quantities
from lisse.preprocessing.preprocessor import UNSEEN_CODE, Preprocessor
from lisse.preprocessing.sources import Cells, format_cells
from lisse.preprocessing.units import add_unit_factors

#: Consecutive rows: returns their cells in the column of the given name.
type ColumnReader = Callable[[str], Cells]


def create_column_reader(chunk: RowChunk, indices: Mapping[str, int]) -> ColumnReader:
    return lambda name: chunk.columns[indices[name]]


def generate_column_readers(file: TableFile, indices: Mapping[str, int]) -> Iterator[ColumnReader]:
    for chunk in file.read_chunks():
        yield create_column_reader(chunk, indices)


def match_columns(expected_names: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The index in `names` of each expected name that is found: as it is spelled, or else in any case."""
    exact = {name: index for index, name in enumerate(names)}
    found = {name: exact.pop(name) for name in expected_names if name in exact}
    unmatched = {
        normalize_name(_undo_pandas_name(name, index)): index for name, index in reversed(exact.items())
    }
    unmatched |= {normalize_name(name): index for name, index in reversed(exact.items())}
    return found | {
        name: unmatched.pop(normalize_name(name))
        for name in expected_names
        if name not in found and normalize_name(name) in unmatched
    }


def _undo_pandas_name(name: str, index: int) -> str:
    """pandas names an empty or a repeated header otherwise than `TableFile.column_names` does."""
    if name == f"Unnamed: {index}":
        return f"column {index + 1}"
    return re.sub(r"\.\d+$", f" (column {index + 1})", name)


def adapt_parsers(
    parsers: Mapping[str, ColumnParser],
    chunks: Iterable[ColumnReader],
    conventions: Conventions,
    medians: Mapping[str, float],
) -> dict[str, ColumnParser]:
    """`parsers` with the conventions and units of new rows. `chunks` is read only until those are clear."""
    parsers, evidence = dict(parsers), dict[str, Evidence]()
    pending = [
        name for name, parser in parsers.items() if parser.kind in (ColumnKind.NUMBER, ColumnKind.DATE)
    ]
    for read_column in chunks if pending else ():
        undecided = []
        for name in pending:
            parser, cells = parsers[name], read_column(name)
            if parser.kind == ColumnKind.NUMBER:
                if is_numeric_series(cells) and not parser.unit:
                    continue
                quantities = read_quantities(cells, conventions.decimal_mark)
                parsers[name] = add_unit_factors(parser, name, quantities, medians.get(name))
                found = inspect_numbers(quantities, cells)
                is_open = len(quantities.ambiguous_indices) > 0 or not quantities.indices_by_unit
            elif isinstance(cells, pd.Series) and cells.dtype.kind == "M":
                continue
            else:
                fields = parse_date_fields(cells := format_cells(cells))
                found, is_open = (
                    inspect_dates(fields, cells),
                    bool(fields.is_open.any()) or not fields.is_date.any(),
                )
            earlier_cell = evidence.get(name, found).ambiguous_cell
            evidence[name] = found._replace(ambiguous_cell=earlier_cell or found.ambiguous_cell)
            if not found.shown and (is_open or earlier_cell):
                undecided.append(name)
        if not (pending := undecided):
            break
    return resolve_conventions(parsers, evidence, conventions, is_trained=True)


class PredictionReader:
    """Reads chunks for a model, and counts what does not fit its training rows.

    Args:
        chunks: all rows, for a first pass that finds their conventions.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        embedder: Embedder,
        chunks: Iterable[ColumnReader],
        conventions: Conventions,
        base_directory: Path = Path(),
    ) -> None:
        self._preprocessor, self._embedder, self._base_directory = preprocessor, embedder, base_directory
        self.parsers = adapt_parsers(preprocessor.parsers, chunks, conventions, preprocessor.medians)
        self.unreadable: dict[str, str] = {}
        self._present_counts, self._unparsable_counts, self._unseen_counts, self._foreign_counts = (
            Counter[str]() for _ in range(4)
        )
        self._examples: dict[str, str] = {}

    def read(self, read_column: ColumnReader) -> FeatureTable:
        """The parsed and embedded columns."""
        columns = {}
        for name, parser in self.parsers.items():
            values, unparsable_indices = parser.parse(cells := read_column(name), self._base_directory)
            columns[name] = FeatureColumn(parser, values)
            self._present_counts[name] += int(np.count_nonzero(pd.notna(values)))
            if len(unparsable_indices):
                self._unparsable_counts[name] += len(unparsable_indices)
                self._examples.setdefault(name, format_cells(cells)[unparsable_indices[0]])
        for column in self._preprocessor.plain_columns:
            if column.category_hashes is not None:
                values = columns[column.name].values
                if len(unseen_indices := np.flatnonzero(column.encode_categories(values) == UNSEEN_CODE)):
                    self._unseen_counts[column.name] += len(unseen_indices)
                    self._examples.setdefault(column.name, values[unseen_indices[0]])
        references = {column.name: column.encoder for column in self._preprocessor.embedded_columns}
        table, foreign_counts = self._embedder.embed(
            FeatureTable(len(cells), list(columns), columns), references
        )
        self._foreign_counts += Counter(foreign_counts)
        self.unreadable |= table.unreadable
        return table

    def check_kinds(self) -> None:
        """Call after the last chunk. Raises InputError if a column now holds something else."""
        for name, count in self._unparsable_counts.items():
            if count > self._present_counts[name]:
                parser = self.parsers[name]
                raise InputError(
                    f"column {name!r} held {parser.kind}{f' in {parser.unit}' * bool(parser.unit)} in "
                    f"training, but most of its cells are now like {self._examples[name][:40]!r}"
                )

    @property
    def misfit_notes(self) -> list[str]:
        """Of cells that the model cannot read."""
        return [
            self.parsers[name].describe_unparsable(name, count, self._examples[name])
            for name, count in self._unparsable_counts.items()
        ] + [
            f"Column {name!r}: {count:,} of its texts are not in English, the only language of the encoder."
            for name, count in self._foreign_counts.items()
        ]

    @property
    def notes(self) -> list[str]:
        return [
            *self.misfit_notes,
            *(
                f"Column {name!r}: {count:,} of its {self._present_counts[name]:,} values are "
                "categories that "
                f"the model has not seen, such as {self._examples[name][:40]!r}."
                for name, count in self._unseen_counts.items()
            ),
            *(
                f"Column {name!r} is empty, though the model uses it."
                for name, count in self._present_counts.items()
                if not count
            ),
        ]
