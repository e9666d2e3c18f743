import numpy as np
import pytest

from lisse.io.output import Output, PredictionChunk
from lisse.io.registry import open_table_file, resolve_output_path, write_output
from lisse.io.table_file import ReadOptions


def _read_columns(table_file):
    """The cells by column name, and the row numbers."""
    chunks = list(table_file.read_chunks())
    columns = {
        name: [cell for chunk in chunks for cell in chunk.columns[index]]
        for index, name in enumerate(table_file.column_names)
    }
    return columns, [number for chunk in chunks for number in chunk.row_numbers]


def _build_output(table_file, target="label", *, predicted=None, is_regression=False, **fields):
    """Predicts `predicted` or the first label with confidence 0.75, or else 12.5 between 10 and 15."""
    columns, row_numbers = _read_columns(table_file)
    names = table_file.column_names
    labels = columns.get(target, [""] * len(row_numbers))
    corrected = fields.get("corrected_row_numbers", ())
    is_labeled = [label not in ("", "NA", "nan") for label in labels]
    examples = {}
    for number, label, has_label in zip(row_numbers, labels, is_labeled, strict=True):
        if has_label and not is_regression:
            examples.setdefault(label, number)
    suffixes = ("_predicted", "_low", "_high") if is_regression else ("_predicted", "_confidence")
    value, scores = (12.5, [10.0, 15.0]) if is_regression else (predicted or next(iter(examples)), [0.75])
    chunk = PredictionChunk(
        np.array(row_numbers),
        np.array(is_labeled) | np.isin(row_numbers, list(corrected)),
        np.full(len(labels), value, float if is_regression else object),
        np.tile(scores, (len(labels), 1)),
    )
    defaults = {
        "target_name": target,
        "target_index": names.index(target) if target in names else None,
        "suffixes": suffixes,
        "class_names": None if is_regression else list(dict.fromkeys([*examples, value])),
        "decimals": 1 if is_regression else 3,
        "replaced_indices": [names.index(target + s) for s in suffixes if target + s in names],
        "chunks": [chunk],
        "example_row_numbers": examples,
    }
    return Output(**defaults | fields)


@pytest.fixture
def build_output():
    return _build_output


@pytest.fixture
def open_content(tmp_path):
    """Opens a path, or text or bytes that are first saved under a name without a suffix."""

    def open_content(content, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "data"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table_file(path, ReadOptions(**{"header_names": {"label"}} | options))

    return open_content


@pytest.fixture
def read_columns(open_content):
    return lambda content, **options: _read_columns(open_content(content, **options))[0]


@pytest.fixture
def read_row_numbers(open_content):
    return lambda content, **options: _read_columns(open_content(content, **options))[1]


@pytest.fixture
def read_notes(open_content):
    def read_notes(content, **options):
        table_file = open_content(content, **options)
        _read_columns(table_file)
        return " ".join(table_file.notes)

    return read_notes


@pytest.fixture
def rewrite(open_content, tmp_path):
    """The output for a file, with the predictions of `build_output`."""

    def rewrite(content, target="label", *, output_name=None, **fields):
        table_file = open_content(content)
        output = _build_output(table_file, target, **fields)
        output_path = resolve_output_path(table_file.path, output_name and tmp_path / output_name)
        table_file.check_output(output)
        write_output(table_file, output, output_path, lambda: None)
        written = output_path.read_bytes()
        return written.decode() if isinstance(content, str) else written

    return rewrite
