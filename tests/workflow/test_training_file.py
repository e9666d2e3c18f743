"""Which columns of a file become the target and the features, and which files are refused."""

import datetime
import decimal
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lisse.errors import InputError
from lisse.preprocessing.conventions import AmbiguousColumnError
from tests.io.test_delimited_file import CLEAN, HEADER, ROWS, VARIANTS

MISSING_MARKERS = CLEAN.replace("Lyon,\n", "Lyon,NA\n").replace(",\n", ", ?\n")


def get_class_indices(summary):
    labels = summary.model.labels
    return np.where(labels.is_labeled, labels.y[:, 0], -1).tolist()


def get_class_names(summary):
    return [entry["name"] for entry in summary.classes]


@pytest.mark.parametrize("content", [*VARIANTS.values(), MISSING_MARKERS], ids=[*VARIANTS, "missing markers"])
def test_every_variant_has_the_same_features_and_labels(label_content, content):
    summary = label_content(content)
    assert [column.values.tolist() for column in summary.model.table.columns.values()] == [
        [1.5, 2.25, 3.5, 4.75, 5.5, 6.5],
        [20, 35, 20, 41, 35, 20],
        ["nîmes", "lyon", "nîmes", "lyon", "lyon", "nîmes"],
    ]
    assert get_class_names(summary) == ["no", "yes"]
    assert get_class_indices(summary) == [1, -1, 0, -1, -1, -1]


def test_rows_stay_aligned_across_chunks_on_disk(label_content, monkeypatch):
    monkeypatch.setattr("lisse.preprocessing.sources._MAX_BYTES_IN_MEMORY", 1000)
    rows = "".join(f"{i}.5,{'ab'[i % 2] if i % 7 == 0 else ''}\n" for i in range(60_000))
    summary = label_content("x,label\n" + rows)
    assert summary.model.table.columns["x"].values.tolist() == [i + 0.5 for i in range(60_000)]
    assert get_class_indices(summary) == [i % 2 if i % 7 == 0 else -1 for i in range(60_000)]


@pytest.mark.parametrize("target", ["Kind", " KIND ", "3", 3])
def test_target_is_found_by_name_or_number(label_content, target):
    assert label_content("a,b, kind \n1.5,,x\n2.5,1,\n3.5,2,y\n", target).target == "kind"


def test_column_named_label_takes_precedence_over_an_emptier_one(label_content):
    assert label_content("x,note,Label\n1.5,p,a\n2.5,,b\n3.5,,a\n4.5,q,\n5.5,,b\n").target == "Label"


@pytest.mark.parametrize("labeled_count", [10, 70])
def test_named_column_with_one_empty_cell_beside_a_sparse_one_is_ambiguous(label_content, labeled_count):
    rows = [f"{i}.5,{'pqr'[i % 3] * (i != 4)},{'ny'[i % 2] * (i < labeled_count)}\n" for i in range(100)]
    content = "x,category,churned\n" + "".join(rows)
    with pytest.raises(InputError, match="target= one of: 'category', 'churned'"):
        label_content(content)
    assert label_content(content, "churned").labeled == labeled_count


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        pytest.param(HEADER, None, "no rows", id="header only"),
        pytest.param("a\nb\nc\n", None, "a single column", id="one column"),
        pytest.param(CLEAN, "lable", "did you mean 'label'", id="misspelled target"),
        pytest.param(CLEAN, "zzz", "the columns are 'width', 'depth'", id="unknown target"),
        pytest.param(ROWS, "label", "number from 1 to 4", id="name without a header"),
        pytest.param(
            "x,p,q\n1.5,a,\n2.5,b,\n3.5,,c\n4.5,,d\n", None, "target= one of: 'p', 'q'", id="two candidates"
        ),
        pytest.param("x,kind\n1.5,a\n2.5,b\n3.5,a\n", None, "nothing to label", id="no empty cell"),
        pytest.param(
            "id,label\n1,a\n2,\n3,b\n", None, "no column is left.*'id': row number", id="no feature"
        ),
    ],
)
def test_error_names_the_file_and_the_cause(label_content, tmp_path, content, target, message):
    with pytest.raises(InputError, match=f"^data: .*{message}"):
        label_content(content, target)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_index_column_of_a_saved_data_frame_is_dropped(label_content):
    rows = "".join(f"{i},.{i},1.{i},2.{i},3.{i},{'78'[i : i + 1]}\n" for i in range(12))
    summary = label_content(",0,1,2,3,4\n" + rows)
    assert summary.features == ["0", "1", "2", "3"]
    assert summary.left_out == {"column 1": "row number or ID"}


@pytest.mark.parametrize("index_name", [None, "reading"])
def test_stored_pandas_index_is_kept_and_is_no_feature(label_content, index_name):
    index = pd.Index([9.5, 40.25, 2.5, 7.75], name=index_name)
    frame = pd.DataFrame({"x": [1.2, 2.5, None, 4.5], "label": pd.array([1, None, 2, None], "Int64")}, index)
    summary = label_content(frame.to_parquet())
    assert summary.features == ["x"]
    pd.testing.assert_frame_equal(pd.read_parquet(summary.output)[["x", "label"]], frame)


def test_columns_that_share_a_name_are_both_features(label_content):
    assert label_content("x,x,label\n1.5,2,a\n2.5,7,\n3.5,2,b\n").features == ["x", "x (column 2)"]


def test_column_filled_only_in_labeled_rows_is_dropped(label_content):
    summary = label_content("x,checked,label\n1.5,ok,a\n2.5,,\n3.5,ok,b\n4.5,,\n")
    assert summary.left_out == {"checked": "filled in labeled rows, but hardly any others"}


@pytest.mark.parametrize(
    ("filled_indices", "expected"),
    [
        (range(22), ["x"]),  # two rows were reviewed, but got no label
        ([*range(0, 20, 2), 20, 21], ["x", "score"]),  # it indicates a rare class
        (range(60), ["x", "score"]),
    ],
)
def test_missingness_leak_is_found_despite_a_few_other_cells(label_content, filled_indices, expected):
    rows = [f"{i}.5,{i % 7 if i in filled_indices else ''},{'ab'[i % 2] * (i < 20)}\n" for i in range(100)]
    assert label_content("x,score,label\n" + "".join(rows)).features == expected


def test_summary_has_the_notes_of_the_reader(label_content):
    notes = " ".join(label_content("Survey\n" + CLEAN + "7.5,20\nTotal,171,,\n").notes)
    assert "lines 1, 10." in notes
    assert "ending in empty cells: line 9." in notes


def test_text_in_a_code_page_is_never_read_as_mojibake(read_features):
    rows = [f"等了{i}分钟才送到，菜都凉了,{'ab'[i % 2] * (i < 4)}\n" for i in range(30)]
    content = ("x,label\n" + "".join(rows)).encode("gbk")
    for options in ({}, {"encoding": "gbk"}, {"text": "x"}):
        assert read_features(content, **options)["x"][0].startswith("等了0分钟")


def test_headerless_table_of_paths_may_start_unlabeled(label_content):
    assert label_content("".join(f"{i}.jpg,{'ab'[i % 2] * (0 < i < 9)}\n" for i in range(30)), 2).rows == 30


def test_class_is_the_same_with_and_without_the_formula_escape(label_content):
    assert len(label_content("x,label\n1.5,'+ve\n2.5,+ve\n3.5,'-ve\n4.5,-ve\n5.5,\n").classes) == 2


def test_class_names_keep_their_full_width_spelling(rewrite, rewrite_new):
    content = "x,label\n1.5,Ａ班（上午）\n2.5,\n3.5,Ｂ班（下午）\n"
    assert rewrite(content).splitlines()[2] == "2.5,,Ａ班（上午）,0.750"
    assert rewrite_new(content, "x\n9.5\n").splitlines()[1] == "9.5,Ａ班（上午）,0.750"


def test_labels_with_remarks_are_an_error_that_names_their_rows(label_content):
    labels = ["owl", "fox"] * 5 + ["owl?", "", "fox (maybe)", "", ""]
    content = "x,label\n" + "".join(f"{i}.5,{label}\n" for i, label in enumerate(labels))
    with pytest.raises(InputError, match=r"'owl\?', 'fox \(maybe\)' in lines 12, 14.*task='classify'"):
        label_content(content)
    assert len(label_content(content, task="classify").classes) == 4


def test_typed_and_text_cells_of_a_workbook_are_parsed_alike(read_features):
    workbook = openpyxl.Workbook()
    for row in [
        ["x", "day", "time", "took", "label"],
        [1.234, datetime.date(2024, 2, 1), datetime.time(8, 15), datetime.timedelta(hours=26), 1],
        ["2,5", "25/03/2024", "09:00", "1:00:00", None],
        ["1.000,5", datetime.datetime(2024, 4, 5), "#N/A", None, "2"],
    ]:
        workbook.active.append(row)
    workbook.save(file := io.BytesIO())
    features = read_features(file.getvalue())
    assert features["x"].tolist() == pytest.approx([1.234, 2.5, 1000.5])
    assert features["day"].dt.month.tolist() == [2, 3, 4]
    assert features[["time", "took"]][:2].to_numpy().tolist() == [[29700, 93600], [32400, 3600]]


def test_every_parquet_type_is_parsed_like_its_text(label_content, read_features):
    days = [datetime.datetime(2024, 2, day, 8) for day in (1, 2, 3, 4)]
    columns = {
        "x": [1.234, 2.5, None, 4.5],
        "half": np.float16([1.5, 2.5, np.nan, 1.5]),
        "money": [decimal.Decimal(text) for text in ("1.50", "2.25", "1.50", "9.00")],
        "moment": pa.array(days, pa.timestamp("ns", "Europe/Paris")),
        "day": [day.date() for day in days],
        "wait": [day - days[0] for day in days],
        "is_ok": [True, False, None, True],
        "city": pa.array(["Nîmes", "lyon\0", "Lyon", "NA"]).dictionary_encode(),
        "typed": ["1,5", "2,5", "", "1,5"],
        "nested": [[1.5], [2.5], [], None],
        "raw": [b"\xff", b"a", b"b", b"c"],
        "nothing": [None] * 4,
        "label": ["a", None, "b", ""],
    }
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=3)
    features = read_features(file.getvalue())
    np.testing.assert_array_equal(features["x"], [1.234, 2.5, np.nan, 4.5])
    assert features["moment"].tolist() == days
    assert features["day"].dt.day.tolist() == [1, 2, 3, 4]
    assert features["wait"].is_monotonic_increasing
    actual = features.loc[1, ["half", "money", "is_ok", "city", "typed"]].tolist()
    assert actual == [2.5, 2.25, "false", "lyon", 2.5]
    assert list(label_content(file.getvalue()).left_out) == ["nested", "raw", "nothing"]


@pytest.mark.parametrize(("shown_date", "expected"), [("03/25/2024", [1, 3, 5]), ("25/03/2024", [2, 4, 6])])
def test_date_order_of_one_column_decides_that_of_another(read_features, shown_date, expected):
    content = f"paid,sent,label\n01/02/2024,01/01/2024,a\n03/04/2024,{shown_date},\n05/06/2024,02/02/2024,b\n"
    assert read_features(content)["paid"].dt.month.tolist() == expected


@pytest.mark.parametrize(("decimal_mark", "expected"), [(".", [1250, 7, 3500]), (",", [1.25, 7, 3.5])])
def test_ambiguous_decimal_mark_needs_the_option(read_features, decimal_mark, expected):
    content = "x\tlabel\n1,250\ta\n7\t\n3,500\tb\n"
    with pytest.raises(AmbiguousColumnError, match=r"decimal_mark='\.' or decimal_mark=','"):
        read_features(content)
    assert read_features(content, decimal_mark=decimal_mark)["x"].tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_target_and_classes_with_accents_among_many_numbers(label_content, encoding):
    rng = random.Random(0)
    labels = ["été", "", "", "forêt", "", ""] * 500
    rows = "".join(f"{rng.random():.3f};{rng.randint(0, 5)};{label}\r\n" for label in labels)
    summary = label_content(f"a;b;catégorie\r\n{rows}".encode(encoding))
    assert (summary.target, get_class_names(summary)) == ("catégorie", ["forêt", "été"])


def test_named_column_with_one_empty_cell_beside_one_with_a_few_more_is_ambiguous(label_content):
    rows = [f"{i}.5,{'pqr'[i % 3] * (i != 4)},{'ny'[i % 2] * (i < 95)}\n" for i in range(100)]
    with pytest.raises(InputError, match="one of: 'category', 'churned'"):
        label_content("x,category,churned\n" + "".join(rows))


def test_a_sparse_column_of_notes_is_not_the_target(label_content):
    rows = [f"{i}.5,{'pq'[i % 2] * (i > 90)},{i % 2 if i < 20 else -1}\n" for i in range(100)]
    summary = label_content("x,notes,target\n" + "".join(rows))
    assert (summary.target, summary.labeled) == ("target", 20)
