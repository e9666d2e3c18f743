"""The prediction columns of an earlier run are replaced and are no features. Other columns are kept."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from workflow.frame_files import read_frame, write_frame

import lisse
from lisse.workflow.edits.replacement import EditedOutputError


@pytest.mark.parametrize("header", ["x,kind\n", ""])
def test_second_run_replaces_the_predicted_classes(label_content, rewrite, header):
    output = rewrite(header + "1.5,a\n2.5,\n3.5,b\n4.5,\n5.5,\n6.5,\n7.5,\n")
    assert rewrite(output) == output
    edited = output.replace("2.5,,", "2.5,b,")
    summary = label_content(edited)
    assert (summary.rows, len(summary.features)) == (7, 1)
    assert "2.5,b,b,\n" in rewrite(edited)


@pytest.mark.parametrize("header", ["x,y\n", ""])
def test_second_run_replaces_the_predicted_numbers(label_content, rewrite, header):
    output = rewrite(header + "1.5,0.5\n2.5,\n3.5,7.25\n4.5,\n5.5,\n6.5,\n7.5,\n")
    assert rewrite(output) == output
    summary = label_content(output)
    assert (summary.task, summary.rows, len(summary.features)) == ("regress", 7, 1)


def test_interval_has_the_decimal_mark_of_the_file(rewrite):
    assert rewrite("x;y\n1;1,50\n5;\n2;7,25\n") == (
        "x;y;y_predicted;y_low;y_high\n1;1,50;1,50;;\n5;;12,5;10,0;15,0\n2;7,25;7,25;;\n"
    )


@pytest.mark.parametrize(
    ("existing_names", "labels", "added_names"),
    [
        ("y_low,y_high", ("1.25", "2.75"), "y_predicted_2,y_low_2,y_high_2"),
        ("x,Y_Confidence", "ab", "y_predicted_2,y_confidence_2"),
        ("x,y_predicted", "ab", "y_predicted_2,y_confidence_2"),
    ],
)
def test_columns_of_the_user_are_never_replaced(label_content, rewrite, existing_names, labels, added_names):
    content = f"{existing_names},y\n0.1,0.9,{labels[0]}\n0.2,0.7,\n0.4,0.8,{labels[1]}\n0.3,0.5,\n"
    output = rewrite(content)
    assert [line.split(",")[:3] for line in output.split()] == [line.split(",") for line in content.split()]
    assert output.split()[0].endswith(added_names)
    assert rewrite(output) == output
    assert label_content(output).features == [n for n in existing_names.split(",") if n != "y_predicted"]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_second_run_on_a_binary_format_gives_the_same_table(suffix):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], "label": [7, None, 8, None]})
    output_path = lisse.label_file(write_frame(frame, f"data.{suffix}")).output
    first, second = read_frame(output_path), read_frame(lisse.label_file(output_path).output)
    assert first["label_predicted"].tolist() == [7, 7, 8, 7]
    pd.testing.assert_frame_equal(second, first)


def test_headerless_output_with_an_unpredicted_row_is_no_feature(label_content):
    rows = [f"{i}.jpg,{c},{c}," if i < 6 else f"{i}.jpg,,{c},0.9" for i, c in enumerate("ab" * 15)]
    assert label_content("\n".join([*rows, "missing.jpg,,,"]), 2).features == ["column 1"]


#: An output and its manifest, as version 0.4.0 wrote them.
LEGACY_OUTPUT = """x,day,site,label,label_predicted,label_confidence
1.5,01/25/2024,North,cat,cat,
2.5,02/03/2024,South,dog,dog,
3.5,03/04/2024,North,,cat,0.517
4.5,04/05/2024,South,,dog,0.914
5.5,05/06/2024,North,,dog,0.779
6.5,06/07/2024,South,,dog,0.949
"""
LEGACY_ROW_DIGESTS = [
    (17757680263604679378, 0, 2656977833),
    (8533137179721004491, 0, 2167159166),
    (190291589922991927, 937847983172066256, 2656977833),
    (8270685735299099405, 17629036688458946402, 2167159166),
    (6966559462079838425, 15711688174340234547, 2167159166),
    (13717780107323940982, 4074490026925294338, 2167159166),
]


@pytest.fixture
def legacy_output():
    Path("data.csv").write_text("".join(f"{line.rsplit(',', 2)[0]}\n" for line in LEGACY_OUTPUT.split()))
    (path := Path("data.labeled.csv")).write_bytes(LEGACY_OUTPUT.encode())
    columns = [
        [name, {"kind": kind, "decimal_mark": ".", "unit": "", "day_first": name != "day"}]
        for name, kind in [("x", "numbers"), ("day", "dates"), ("site", "categories")]
    ]
    file_digest = hashlib.sha256(path.read_bytes()).hexdigest()
    safetensors.numpy.save_file(
        {"rows": np.array(LEGACY_ROW_DIGESTS, np.uint64).T.copy()},
        ".data.labeled.csv.lisse-manifest",
        {"file_digest": file_digest, "target": "label", "columns": json.dumps(columns)},
    )
    return path


def test_legacy_manifest_verifies_an_untouched_output(legacy_output):
    lisse.label_file("data.csv")
    assert legacy_output.read_text().endswith("cat,0.750\n")
    assert not list(Path().glob("*backup*"))


def test_legacy_manifest_identifies_a_correction(legacy_output):
    legacy_output.write_text(LEGACY_OUTPUT.replace("dog,0.779", "cat,0.779"))
    with pytest.raises(EditedOutputError, match="overwrite=True"):
        lisse.label_file("data.csv")
    summary = lisse.label_file(legacy_output)
    assert (summary.labeled, summary.added_columns) == (3, ["label_predicted", "label_confidence"])
    assert Path(summary.output).read_text().splitlines()[5] == "5.5,05/06/2024,North,,cat,"
