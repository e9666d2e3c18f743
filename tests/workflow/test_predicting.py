"""How `predict_file` reads new rows and writes their predictions."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from workflow.frame_files import read_frame, write_frame

import lisse
from lisse import limits
from lisse.errors import InputError
from lisse.estimators.base import RowPredictions

TRAINING = """id,size,zip,day,weight,kind
1,1.5,02134,01/25/2024,5 kg,a
2,2.5,10001,02/03/2024,7 kg,
3,3.5,02134,03/04/2024,6 kg,b
4,4.5,10001,04/05/2024,5 kg,
"""
HEADER = "size,zip,day,weight\n"
HEADERLESS = "1.5,a,red\n2.5,,blue\n3.5,b,red\n4.5,,blue\n5.5,,red\n"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("lisse.io.grid_file.get_chunk_size", lambda column_count: 2)


@pytest.fixture
def threshold_model(label_content):
    """Predicts the second class, `low`, where x is positive."""
    model = label_content("x,city,kind\n-1.5,Rome,low\n2.5,Oslo,\n3.5,Rome,high\n4.5,Oslo,\n").model

    def predict_table(table):
        model.predicted_tables.append(table)
        is_positive = table.columns["x"].values[:, None] > 0
        return RowPredictions(table, is_positive.astype(int), np.where(is_positive, 0.8, 0.9))

    model.predict_table = predict_table
    return model


def test_training_file_is_parsed_as_in_training(read_features, read_new_features):
    pd.testing.assert_frame_equal(read_new_features(TRAINING, TRAINING), read_features(TRAINING))


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "1.25,02134,01/02/2024,8 kg\n",
        " WEIGHT ,extra,Day,Zip,SIZE\n8,x,2024-01-02,2134.0,1.25\n",
        "Title\nsize;zip;day;weight;kind\n1,25;2134;1/2/24;8kg;\n",
    ],
)
def test_single_row_is_parsed_as_in_training(read_new_features, content):
    [row] = read_new_features(TRAINING, content).to_dict("records")
    assert row == {"size": 1.25, "zip": "2134", "day": pd.Timestamp("2024-01-02"), "weight": 8}


def test_date_order_of_the_file_takes_precedence_even_in_its_last_chunk(read_new_features, small_chunks):
    rows = "1,1,01/01/2024,1\n" * 2 + "1,1,01/02/2024,1\n" * 4 + "1,1,25/02/2024,1\n"
    assert read_new_features(TRAINING, HEADER + rows)["day"].dt.month.tolist() == [1, 1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;n\n1,234;1\n", {}, 1.234),
        ("x;n\n1,234;1.5\n", {}, 1234),
        ('x,n\n"1,234",1\n', {}, 1.234),
        ("x,n\n1.234,1\n", {}, 1.234),
        ("x;n\n1,234;1\n", {"decimal_mark": "."}, 1234),
    ],
)
def test_decimal_mark_from_training_is_the_fallback(read_new_features, content, options, expected):
    training = "x;n;label\n1,5;1;a\n2,5;1;\n3,5;2;b\n"
    assert read_new_features(training, content, **options)["x"].tolist() == [expected]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_file_is_streamed_without_a_row_limit(threshold_model, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_ROWS", 9)
    x = np.random.default_rng(0).normal(size=45_000).round(3)
    path = write_frame(pd.DataFrame({"CITY": "Lima", "X": x}), f"new.{suffix}")
    assert lisse.predict_file(threshold_model, path).predicted == 45_000
    row_counts = [table.row_count for table in threshold_model.predicted_tables]
    assert (len(row_counts), max(row_counts), sum(row_counts)) == (3, 20_000, 45_000)
    output = read_frame(f"new.labeled.{suffix}")
    assert output["kind_predicted"].tolist() == np.where(x > 0, "low", "high").tolist()
    assert output["kind_confidence"].tolist() == np.where(x > 0, 0.8, 0.9).tolist()


def test_error_in_the_last_chunk_leaves_the_old_output(threshold_model):
    Path("new.csv").write_text("x,city\n" + "1.5,Rome\n" * 45_000 + "1.5,Rome,Italy\n")
    Path("out.csv").write_text("old")
    with pytest.raises(InputError, match="line 45002 has 3 cells"):
        lisse.predict_file(threshold_model, "new.csv", output="out.csv")
    assert threshold_model.predicted_tables
    assert Path("out.csv").read_text() == "old"


def test_unparsable_cells_and_empty_columns_get_notes(predict_content):
    summary, [chunk] = predict_content(TRAINING, HEADER + "1,2134,,1 kg\n1,2134,,2 kg\n1,2134,,300 m\n")
    np.testing.assert_array_equal(chunk["weight"], [1, 2, np.nan])
    unparsable_note, empty_note = summary.notes
    assert "'300 m'" in unparsable_note
    assert "'day' is empty" in empty_note


def test_each_column_with_unseen_categories_gets_a_note(predict_content, small_chunks):
    training = "city,size,color,label\nRome,S,red,a\nOslo,L,blue,\nRome,L,red,b\nOslo,S,blue,\n"
    summary, _ = predict_content(training, "city,size,color\nLima,s,red\nLima,XL,RED\nQuito,l,\n")
    city_note, size_note = summary.notes
    assert city_note.startswith("Column 'city': 3 of its 3 values are categories that the model has not seen")
    assert size_note.startswith("Column 'size': 1 of its 3 values")


@pytest.mark.parametrize(
    ("training", "content", "message"),
    [
        (TRAINING, "size,day\n1.5,2024-01-02\n", "are missing: 'zip', 'weight'"),
        (TRAINING, "1.5,1,2024-01-02,1\n" * 3, "has no header"),
        (TRAINING, HEADER, "no rows"),
        (TRAINING, HEADER + "large,1,2024-01-02,1\n", "'size' held numbers in training.*'large'"),
        (HEADERLESS, "1.5,a,red,7\n", "same 3 columns"),
    ],
    ids=["missing columns", "no header", "no rows", "other kind", "other column count"],
)
def test_file_that_does_not_match_the_model_is_an_error(predict_content, training, content, message):
    with pytest.raises(InputError, match=message):
        predict_content(training, content)
    assert not list(Path().glob("new.labeled*"))


@pytest.mark.parametrize("content", ["9.5,,blue\n", "9.5,blue\n"])
def test_headerless_columns_are_matched_by_index(read_new_features, content):
    assert read_new_features(HEADERLESS, content).to_numpy().tolist() == [[9.5, "blue"]]


def test_labels_are_kept_and_rows_stay_aligned_across_chunks(rewrite_new, small_chunks):
    training = "x,kind\n1.5,a\n2.5,\n3.5,b\n4.5,\n"
    output = rewrite_new(training, "Kind,x\nb,1\n,2\n\nNA,3\nnew,4\n,5\n")
    assert output == (
        "Kind,x,Kind_predicted,Kind_confidence\nb,1,b,\n,2,a,0.750\n\nNA,3,a,0.750\nnew,4,new,\n,5,a,0.750\n"
    )
    assert rewrite_new(training, output) == output
    assert rewrite_new(training, "x\n1.5\n") == "x,kind_predicted,kind_confidence\n1.5,a,0.750\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("1", "2", 1), ("007", "8", "007"), ("False", "True", False)]
)
def test_classes_from_a_text_file_are_typed_in_parquet(rewrite_new, first, second, expected):
    content = pd.DataFrame({"X": [1.5]}).to_parquet()
    output = pd.read_parquet(io.BytesIO(rewrite_new(f"x,label\n1.5,{first}\n2.5,\n3.5,{second}\n", content)))
    [actual] = output["label_predicted"].tolist()
    assert (type(actual), actual) == (type(expected), expected)


def test_class_outside_the_encoding_of_the_file_is_an_error(rewrite_new):
    with pytest.raises(InputError, match=r"cannot hold .*'狗'"):
        rewrite_new("x,label\n1.5,狗\n2.5,\n3.5,猫\n", "é,x\n1,2.5\n".encode("cp1252"))
