"""What a session keeps of the input: the rows that the annotations file lists, and the other labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from lisse.preprocessing.parsers import ColumnKind
from lisse.preprocessing.task_choice import TaskName
from lisse.selection.annotations.file import Annotation
from lisse.selection.annotations.matching import Match
from lisse.selection.annotations.row_ids import Purpose, RowId
from lisse.workflow.session.options import SessionOptions
from lisse.workflow.training_file import TrainingReader

type FileState = tuple[int, int, int] | None
type CellKind = Literal["text", "image", "value"]

_CELL_KINDS: dict[ColumnKind | None, CellKind] = {ColumnKind.TEXT: "text", ColumnKind.IMAGE: "image"}
_MAX_CELL_LENGTH = 50_000


class Cell(NamedTuple):
    column_name: str
    kind: CellKind
    text: str
    image_path: Path | None


class ListedRow(NamedTuple):
    row_id: RowId
    row_index: int
    row_number: int
    digest: int
    audit_priority: int
    cells: list[Cell]


@dataclass(frozen=True)
class Snapshot:
    input_state: FileState
    row_ids: frozenset[RowId]  # of all lines, also those that match no row
    rows: Mapping[str, ListedRow]  # whose label a session can set, by `get_row_key`, in the listed order
    fixed_labels: Counter[str]  # in the input, or in a line without a row_id
    owed_count: int  # rows that belong in the audit sample, but are not listed
    row_count: int
    row_noun: str
    target_name: str
    task: TaskName
    decimal_mark: str | None
    notes: list[str]

    @property
    def unlisted_count(self) -> int:
        """The number of rows that can still be selected."""
        return self.row_count - len(self.rows) - self.fixed_labels.total()


def get_row_key(row_id: RowId) -> str:
    """It stays the same when a query row becomes an audit row."""
    return str(row_id._replace(purpose=Purpose.QUERY))


def get_row_ids(annotations: Iterable[Annotation]) -> frozenset[RowId]:
    return frozenset(annotation.row_id for annotation in annotations if annotation.row_id)


def get_file_state(path: Path) -> FileState:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_snapshot(options: SessionOptions) -> Snapshot:
    input_state = get_file_state(options.path)
    with options.open_reader() as reader:
        source, matched, merged = reader.source, reader.matched, reader.merged
        assert matched is not None and merged is not None
        is_fixed = merged.column.is_labeled.copy()
        # Of several lines for one row, only the one with the label can change it without a conflict.
        matches: dict[int, Match] = {}
        for match in matched.matches:
            if match.row_index not in matches or match.annotation.label:
                matches[match.row_index] = match
        row_ids = {
            index: match.annotation.row_id
            for index, match in matches.items()
            if match.annotation.row_id and (merged.is_annotated[index] or not is_fixed[index])
        }
        is_fixed[list(row_ids)] = False
        rows = {
            get_row_key(row_id): ListedRow(
                row_id,
                index,
                int(source.row_numbers[index]),
                int(merged.identities.digests[index]),
                int(merged.audit.priorities[index]),
                cells,
            )
            for (index, row_id), cells in zip(
                row_ids.items(), _read_cells(reader, list(row_ids)), strict=True
            )
        }
        return Snapshot(
            input_state,
            get_row_ids(matched.file.annotations),
            rows,
            Counter(merged.column.cells[index] for index in np.flatnonzero(is_fixed).tolist()),
            int(merged.audit.is_owed.sum()),
            source.row_count,
            source.file.row_noun,
            reader.target_name,
            reader.task.name,
            source.file.decimal_mark,
            [*reader.notes, *source.file.notes],
        )


def _read_cells(reader: TrainingReader, row_indices: list[int]) -> list[list[Cell]]:
    """From the input, never from the annotations file: only a path in the data set is ever opened."""
    rows: list[list[Cell]] = [[] for _ in row_indices]
    if not (rows and reader.matched):
        return rows
    features = reader.read_features(reader.column.is_labeled).columns
    for column_index in reader.matched.columns.values():
        name, texts = reader.source.column_names[column_index], reader.source.read_column(column_index)
        kind = _CELL_KINDS.get(features[name].parser.kind if name in features else None, "value")
        for cells, index in zip(rows, row_indices, strict=True):
            text = texts[index][:_MAX_CELL_LENGTH] + "…" * (len(texts[index]) > _MAX_CELL_LENGTH)
            cells.append(Cell(name, kind, text, features[name].values[index] if kind == "image" else None))
    return rows
