import random

import numpy as np
import pyarrow as pa
import pytest

from lisse.cells.arrow_column import ArrowColumn
from lisse.cells.numbers import parse_quantities
from lisse.errors import InputError
from lisse.io import grid_file, plain_lines
from lisse.io.delimited_file import DelimitedFile
from lisse.io.plain_lines import PlainLines, split_blocks
from lisse.io.records import QuoteError, parse_records
from lisse.io.table_file import ReadOptions

PLAIN_CELLS = ["1.5", "", "é b ", '"q"', '""', '" x"', "\t", "\x0b\u2028"]
OTHER_CELLS = [" a", '"a,;|\tb"', '"a""b"', '"a\nb"', '"a" ', 'a"b', ' "a"', "a\0", "\ufeffa", '"a\r\n\r\nb"']


def read_blocks(lines, separator):
    for block in split_blocks(lines, separator, 3, block_size=2):
        if isinstance(block, PlainLines):
            for index, cells in enumerate(zip(*block.split_columns(), strict=True)):
                yield block.first_row_number + index, list(cells), block.lines[index]
        else:
            yield from block


def collect(items):
    try:
        return list(items)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("separator", ",;|\t")
def test_blocks_equal_the_records_of_the_csv_reader(separator):
    rng, plain_count = random.Random(0), 0
    for _ in range(150):
        rows = [rng.choices(PLAIN_CELLS * 6 + OTHER_CELLS, k=rng.choice([3] * 9 + [2])) for _ in range(7)]
        text = rng.choice(["\n", "\r\n", "\r"]).join(map(separator.join, rows))
        lines = [line.decode() for line in text.encode().splitlines(keepends=True)]
        assert collect(read_blocks(lines, separator)) == collect(parse_records(lines, separator))
        plain_count += plain_lines._are_plain(lines[:2], separator, 3)
    assert plain_count > 10


def test_unclosed_quote_after_plain_lines_names_its_line():
    with pytest.raises(QuoteError, match="line 6 "):
        list(read_blocks(["1,2,3\n"] * 5 + ['1,"2,3\n'] + ["1,2,3\n"] * 5, ","))


@pytest.mark.parametrize("chunk_size", [1, 4, 100])
def test_plain_lines_keep_the_same_rows_as_records(tmp_path, monkeypatch, chunk_size):
    rows = [f"n{index},{index},{index % 3}" for index in range(12)]
    others = [",,", "name,x,y", ",,These are the rows below", ",0,1", "Max,0,2", "\t,\t,"]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["Sales,,", "name,x,y", *rows[:6], *others, *rows[6:], "Total,66,15"]))
    monkeypatch.setattr(grid_file, "get_chunk_size", lambda _: chunk_size)

    def read_rows():
        file = DelimitedFile(path, ReadOptions())
        chunks = list(file.read_chunks())
        rows = [row for c in chunks for row in zip(c.row_numbers, *c.columns, strict=True)]
        return rows, file.notes, {type(chunk.columns[0]) for chunk in chunks}

    *actual, types = read_rows()
    monkeypatch.setattr(plain_lines, "_are_plain", lambda *_: False)
    *expected, expected_types = read_rows()
    assert (types, expected_types) == ({ArrowColumn}, {tuple})
    assert actual == expected
    assert len(actual[0]) == 14


@pytest.mark.parametrize("decimal_mark", [".", ",", None])
@pytest.mark.parametrize(
    "cell",
    [
        *[
            "",
            "NA",
            "N.A.",
            "nan",
            "NAN",
            "nan(1)",
            "inf",
            "1e999",
            "-0",
            "+1",
            " 1",
            "1 ",
            "1_0",
            "0x10",
            "1f",
        ],
        *["1,5", "1.5", ".5", "5.", "1e5", "1,234", "1.234,5", "１", "0.1234567890123456789012", "-", "1e"],
    ],
)
def test_arrow_column_parses_as_a_list(cell, decimal_mark):
    cells = [*"123456789", cell, "7"]
    column = ArrowColumn(pa.array(["0.5", *cells], pa.large_string())[1:])
    np.testing.assert_equal(parse_quantities(column, decimal_mark), parse_quantities(cells, decimal_mark))
    assert list(ArrowColumn.from_bytes([column.to_bytes(), b""])) == [*cells, ""]
