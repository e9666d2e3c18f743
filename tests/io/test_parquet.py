import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lisse import limits
from lisse.errors import InputError
from lisse.io.registry import resolve_output_path

X = [1.234, 2.5, None, 4.5]
LABELS = ["a", None, "b", None]


def build_parquet(uses_int96=False, **columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, row_group_size=3, use_deprecated_int96_timestamps=uses_int96)
    return file.getvalue()


def parse_table(content, **options):
    return pq.read_table(pa.BufferReader(content), **options)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr("lisse.io.parquet_file.get_chunk_size", lambda column_count: 2)


def test_every_type_is_read_as_text_and_is_kept(read_columns, read_notes, read_row_numbers, rewrite):
    days = [datetime.datetime(2024, 2, day, 8) for day in (1, 2, 3, 4)]
    content = build_parquet(
        x=X,
        half=np.float16([1.5, 2.5, 0, 1.5]),
        money=[decimal.Decimal(text) for text in ("1.50", "2.25", "1.50", "9.00")],
        moment=pa.array(days, pa.timestamp("ms", "Europe/Paris")),
        day=[day.date() for day in days],
        is_ok=[True, False, None, True],
        city=pa.array(["Nîmes", "lyon\0", "Lyon", "NA"]).dictionary_encode(),
        view=pa.array(list("pqrs"), pa.string_view()),
        tags=[["a"], ["a", "é"], [], None],
        codes=[[1], [2, 3], [], None],
        vector=[[1.5], [2.5], [], None],
        inner=[{"a": 1}] * 4,
        raw=[b"\xff", b"a", b"b", b"c"],
        nothing=[None] * 4,
        label=LABELS,
    )
    columns = read_columns(content)
    assert [cells[1] for cells in columns.values()] == [
        *("2.5", "2.5", "2.25", "2024-02-02 09:00:00.000+0100", "2024-02-02", "false", "lyon", "q"),
        *('["a","é"]', "[2,3]", "", "", "", "", ""),
    ]
    assert columns["tags"][2:] == ["[]", ""]
    assert "read as empty: vector, inner, raw." in read_notes(content)
    assert read_row_numbers(content) == [1, 2, 3, 4]
    assert parse_table(rewrite(content)).select(list(columns)) == parse_table(content)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_duration_is_clock_text_in_any_unit(read_columns, unit):
    seconds = [93_605, -90, None] if unit == "s" else [93_605, -90, None, 1.5]
    durations = pa.array([s and datetime.timedelta(seconds=s) for s in seconds], pa.duration(unit))
    expected = ["26:00:05", "-0:01:30", "", "0:00:01.500000"]
    assert read_columns(build_parquet(took=durations))["took"] == expected[: len(seconds)]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(9999, 12, 31), None, datetime.datetime(1, 1, 1), None]),
        pa.array([1_234_567_891, None, 5, 6], pa.timestamp("ns")),
    ],
)
def test_int96_timestamps_are_written_back_unchanged(rewrite, read_columns, times):
    content = build_parquet(uses_int96=True, time=times, label=LABELS)
    output = rewrite(content)
    assert read_columns(content)["time"][0] == times.cast(pa.string())[0].as_py()
    assert pq.ParquetFile(pa.BufferReader(output)).schema.column(0).physical_type == "INT96"
    assert parse_table(output, coerce_int96_timestamp_unit=times.type.unit)["time"].combine_chunks() == times


@pytest.mark.parametrize(
    "labels",
    [
        pa.array([" a", None, "b", None]),
        pa.array([-1, None, 2, None], pa.int8()),
        pa.array([1.0, float("nan"), 2.0, None]),
        pa.array([False, None, True, None]),
        pa.array(LABELS).dictionary_encode(),
        pa.array(LABELS, pa.string_view()),
        pa.array([["a", "b"], None, [], None]),
        pa.array([["a", "b"], None, [], None], pa.large_list(pa.string_view())),
        pa.array([[1], None, [2, 3], None], pa.large_list(pa.int16())),
    ],
    ids=lambda labels: str(labels.type),
)
def test_predictions_have_the_type_of_the_labels(rewrite, labels):
    output = rewrite(build_parquet(x=X, label=labels))
    first, _, second, _ = labels.to_pylist()
    table = parse_table(output)
    assert repr(table["label_predicted"].to_pylist()) == repr([first, first, second, first])
    assert table["label_confidence"].to_pylist() == [None, 0.75, None, 0.75]
    assert parse_table(rewrite(output)).schema == table.schema


@pytest.mark.parametrize(("tags", "name", "expected"), [(["a"], '["a","b"]', ["a", "b"]), ([1], "[]", [])])
def test_unlisted_set_of_tags_is_written_as_a_list(rewrite, tags, name, expected):
    output = rewrite(build_parquet(label=[tags, None]), predicted=name, class_names=[])
    assert parse_table(output)["label_predicted"].to_pylist() == [tags, expected]


@pytest.mark.parametrize(
    ("name", "expected"), [("1", 1), ("007", "007"), ("False", False), ('["1"]', ["1"]), ("[1]", [1])]
)
def test_class_from_another_file_gets_the_type_with_its_spelling(rewrite, name, expected):
    output = parse_table(rewrite(build_parquet(x=X), predicted=name))
    assert repr(output["label_predicted"].to_pylist()) == repr([expected] * 4)


@pytest.mark.parametrize("labels", [[0.123456, None, 7.5, None], ["0,123456", "", "7,5", None]])
def test_regression_writes_an_interval(rewrite, labels):
    output = parse_table(rewrite(build_parquet(x=X, y=labels), "y", is_regression=True)).to_pydict()
    assert output["y_predicted"] == [0.123456, 12.5, 7.5, 12.5]
    assert (output["y_low"], output["y_high"]) == ([None, 10, None, 10], [None, 15, None, 15])


def test_correction_need_not_fit_the_type_of_the_labels(rewrite):
    old = ["1", "other", "2"]
    content = build_parquet(label=[1, None, None], label_predicted=old, label_confidence=[None, 0.5, 0.5])
    output = parse_table(rewrite(content, corrected_row_numbers={2}, backup_suffix="_old")).to_pydict()
    assert (output["label_predicted"], output["label_old"]) == (["1", "other", "1"], old)


@pytest.mark.parametrize("name", [None, "key"])
def test_pandas_index_is_reported_and_kept(open_content, rewrite, name):
    index = pd.Index([9, 40, 2, 7], name=name)
    frame = pd.DataFrame({"x": X, "label": pd.array([1, None, 2, None], "Int64")}, index=index)
    assert open_content(frame.to_parquet()).index_columns == [2]
    assert open_content(frame.reset_index(drop=True).to_parquet()).index_columns == []
    actual = pd.read_parquet(io.BytesIO(rewrite(frame.to_parquet())))
    pd.testing.assert_frame_equal(actual[["x", "label"]], frame)


@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b[:4] + b"\x15" + bytes(60) + b[65:]])
def test_damaged_file_is_an_error(read_columns, damage):
    with pytest.raises(InputError, match="damaged"):
        read_columns(damage(build_parquet(x=X, label=LABELS)))


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(read_columns, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(limits.LimitError):
        read_columns(build_parquet(x=X, label=LABELS))


@pytest.fixture
def dataset(tmp_path):
    files = {
        "year=2023/zip=007/part-0.parquet": build_parquet(x=X[:2], label=[None, None]),
        "year=2024/zip=a%2Fb/000000_0": build_parquet(label=["a"], x=[3], extra=[True]),
        "year=2024/zip=__HIVE_DEFAULT_PARTITION__/part-0.parquet": build_parquet(x=[4.5], label=["b"]),
        "year=2023/zip=007/.part-0.parquet.crc": b"crc",
        "_temporary/part-0.parquet": build_parquet(x=[9.5]),
        "_SUCCESS": b"",
    }
    for name, content in files.items():
        path = tmp_path / "sales.parquet" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "sales.parquet"


def test_partitioned_directory_becomes_one_file(dataset, rewrite):
    assert resolve_output_path(dataset, None) == dataset.with_name("sales.labeled.parquet")
    assert parse_table(rewrite(dataset)).drop_columns("label_confidence").to_pydict() == {
        "x": [1.234, 2.5, 4.5, 3],
        "label": [None, None, "b", "a"],
        "extra": [None, None, None, True],
        "year": [2023, 2023, 2024, 2024],
        "zip": ["007", "007", None, "a/b"],
        "label_predicted": ["b", "b", "b", "a"],
    }


def test_directory_that_pandas_partitioned(tmp_path, rewrite):
    frame = pd.DataFrame({"x": X, "site": list("ppqq"), "label": LABELS})
    frame.to_parquet(tmp_path / "rows", partition_cols=["site"])
    actual = pd.read_parquet(io.BytesIO(rewrite(tmp_path / "rows")))
    pd.testing.assert_frame_equal(actual[list(frame)], frame)


def test_output_inside_the_dataset_fails_the_check(dataset, open_content, build_output):
    table_file = open_content(dataset, output_path=dataset / "out.parquet")
    with pytest.raises(InputError, match="part of the input"):
        table_file.check_output(build_output(table_file))


def test_delta_table_is_an_error(dataset, open_content):
    (dataset / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        open_content(dataset)
