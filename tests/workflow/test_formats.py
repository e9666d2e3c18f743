"""Two rounds of labeling on inputs whose output has another format."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest
from workflow.frame_files import edit_cells, read_frame

import lisse
from lisse.workflow.edits.replacement import EditedOutputError
from tests.io import test_xls_ods_file as builders

ROWS = [
    ["x", "label", "site"],
    *([i + 0.5, ["cat", "dog"][i % 2] if i < 4 else None, "AB"[i // 6]] for i in range(12)),
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])


def write_input(path, monkeypatch):
    match path.suffix:
        case ".zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("data.csv", FRAME.to_csv(index=False))
        case ".ods":
            path.write_bytes(builders.build_ods(ROWS))
        case ".xls":
            # build_xls merges A2 and A3, so the first column is one that may repeat.
            monkeypatch.setattr(builders, "ROWS", [[site, x, label] for x, label, site in ROWS])
            path.write_bytes(builders.build_xls())
        case _:
            FRAME.to_parquet(path, partition_cols=["site"])


@pytest.mark.parametrize(
    ("name", "output_name"),
    [
        ("data.csv.zip", "data.labeled.csv"),
        ("data.ods", "data.labeled.xlsx"),
        ("data.xls", "data.labeled.xlsx"),
        ("data", "data.labeled.parquet"),
    ],
)
def test_edited_output_is_the_input_of_a_second_round(monkeypatch, name, output_name):
    def read_output(path):
        return read_frame(path, sheet_name="data") if path.endswith(".xlsx") else read_frame(path)

    write_input(Path(name), monkeypatch)
    summary = lisse.label_file(name)
    assert (summary.output, summary.labeled, sorted(summary.features)) == (output_name, 4, ["site", "x"])
    expected = ["cat", "dog"] * 2 + ["cat"] * 8
    assert read_output(output_name)["label_predicted"].tolist() == expected
    assert lisse.predict_file(summary.model, name).predicted == 8
    output = read_output(output_name)
    assert output["label_predicted"].tolist() == expected
    assert output["x"].equals(FRAME["x"])

    if output_name.endswith(".xlsx"):
        output.to_excel(output_name, sheet_name="data", index=False)
    edit_cells(output_name, label={6: "dog"}, label_predicted={9: "bird"})
    with pytest.raises(EditedOutputError):
        lisse.label_file(name)
    summary = lisse.label_file(output_name)
    assert (summary.labeled, sorted(summary.features)) == (6, ["site", "x"])
    assert summary.added_columns == ["label_predicted", "label_confidence"]
    assert read_frame(summary.output)["label_predicted"][[6, 9]].tolist() == ["dog", "bird"]
