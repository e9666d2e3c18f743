"""Nothing that a person typed into an output is lost when a command runs again."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workflow.frame_files import edit_cells, read_frame, write_frame

from lisse.workflow import labeling

every_format = pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "parquet"])
pytestmark = pytest.mark.usefixtures("stub_estimator")
OUTPUT, SECOND_OUTPUT = "data.labeled.csv", "data.labeled.labeled.csv"


def make_frame():
    """The stub estimator predicts cat in even rows, and dog in odd ones."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=80).round(2),
            "day": pd.date_range("2024-01-01", periods=80).strftime("%Y-%m-%d"),
            "site": rng.choice(["North", "South"], 80),
            "label": ["cat", "dog"] * 4 + [None] * 72,
        }
    )


def label_once(run_cli, suffix="csv", frame=None):
    write_frame(make_frame() if frame is None else frame, f"data.{suffix}")
    assert run_cli("label", f"data.{suffix}").exit_code == 0
    return f"data.labeled.{suffix}"


def run_json(run_cli, *arguments):
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def delete_manifests(monkeypatch):
    monkeypatch.setenv("LISSE_CACHE", "off")
    for path in Path().glob(".*"):
        path.unlink()


def forbid_training(monkeypatch):
    monkeypatch.setattr(labeling, "create_estimator", lambda *_, **__: pytest.fail("training started"))


@every_format
@pytest.mark.parametrize(
    "change",
    [{"label": {20: "dog"}}, {"label_predicted": {20: "dog"}}, {"remark": {3: "ask"}}, {"x": {5: 7.5}}],
    ids=lambda change: next(iter(change)),
)
def test_edited_output_stops_the_run_before_training(run_cli, monkeypatch, suffix, change):
    output = label_once(run_cli, suffix)
    edit_cells(output, **change)
    expected = Path(output).read_bytes()
    forbid_training(monkeypatch)
    result = run_cli("label", f"data.{suffix}")
    assert result.exit_code == 1
    assert f"run `lisse label {output}`" in result.stderr
    assert Path(output).read_bytes() == expected


@every_format
def test_untouched_output_is_replaced_after_the_input_changes(run_cli, monkeypatch, suffix):
    monkeypatch.setenv("LISSE_CACHE", "off")
    output = label_once(run_cli, suffix)
    edit_cells(f"data.{suffix}", label={0: "dog", 20: "dog"}, x={30: 9.0})
    assert run_json(run_cli, "label", f"data.{suffix}")["labeled"] == 9
    assert read_frame(output)["label_predicted"][[0, 20]].tolist() == ["dog", "dog"]
    assert not list(Path().glob("*backup*"))


def test_overwrite_discards_the_edits(run_cli):
    edit_cells(label_once(run_cli), label={20: "dog"})
    assert run_json(run_cli, "label", "data.csv", "--overwrite")["labeled"] == 8
    assert read_frame(OUTPUT)["label"].count() == 8
    assert not list(Path().glob("*backup*"))


@every_format
def test_corrections_count_as_labels_in_every_later_round(run_cli, suffix):
    path = label_once(run_cli, suffix)
    edit_cells(path, label={30: "dog"}, label_predicted={20: "dog", 21: "bird"})
    for _ in range(3):
        summary = run_json(run_cli, "label", path)
        frame = read_frame(path := summary["output"])
        assert {entry["name"]: entry["labeled"] for entry in summary["classes"]} == {
            "bird": 1,
            "cat": 4,
            "dog": 6,
        }
        assert frame["label_predicted"][[20, 21, 30]].tolist() == ["dog", "bird", "dog"]
        assert frame["label_confidence"][[20, 21, 30]].isna().all()
        assert list(frame)[3:] == ["label", "label_predicted", "label_confidence"]


def test_correction_survives_a_spreadsheet_and_a_move(run_cli):
    frame = read_frame(label_once(run_cli))
    frame.loc[20, "label_predicted"] = "dog"
    frame["day"] = pd.to_datetime(frame["day"]).dt.strftime("%d.%m.%Y")
    frame.insert(0, "remark", ["checked"] + [None] * 79)
    Path("inbox").mkdir()
    frame.sort_values("x")[:-3].to_csv("inbox/returned.csv", sep=";", decimal=",", index=False)
    summary = run_json(run_cli, "label", "inbox/returned.csv")
    actual = pd.read_csv(summary["output"], sep=";").set_index("day")
    assert summary["labeled"] == actual["label"].count() + 1
    assert actual.loc["21.01.2024", "label_predicted"] == "dog"
    assert "label_predicted_old" not in actual


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_corrected_rows_become_labels(run_cli, seed):
    rng = np.random.default_rng(seed)
    frame = read_frame(label_once(run_cli))
    corrected = rng.choice(np.arange(8, 80), rng.integers(1, 30), replace=False)
    frame.loc[corrected, "label_predicted"] = frame["label_predicted"].map({"cat": "Dog", "dog": "cat "})
    frame.loc[corrected[::3], "label_confidence"] = None
    frame.loc[corrected[1:2], "label_confidence"] = 1
    write_frame(frame.sample(frac=1, random_state=seed), OUTPUT)
    run_json(run_cli, "label", OUTPUT)
    actual = read_frame(SECOND_OUTPUT).sort_values("day", ignore_index=True)
    assert actual.index[actual["label_confidence"].isna()].tolist() == sorted([*range(8), *corrected])
    assert actual["label_predicted"][corrected].equals(frame["label_predicted"][corrected])


@every_format
def test_corrected_number_counts_as_a_label(run_cli, suffix):
    path = label_once(
        run_cli, suffix, make_frame().assign(label=[*np.linspace(90.5, 110.5, 12), *[None] * 68])
    )
    edit_cells(path, label_predicted={20: 123.456})
    summary = run_json(run_cli, "label", path)
    assert summary["labeled"] == 13
    assert read_frame(summary["output"])["label_predicted"][20] == 123.456


def test_changed_or_cleared_label_takes_precedence_over_its_untouched_copy(run_cli):
    edit_cells(label_once(run_cli), label={0: "dog", 1: None})
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 7
    actual = read_frame(SECOND_OUTPUT)
    assert actual["label_predicted"][0] == "dog"
    assert actual["label_confidence"][1] == 0.6
    assert "label_predicted_old" not in actual


def test_bulk_changes_do_not_turn_predictions_into_labels(run_cli):
    write_frame(read_frame(label_once(run_cli)).replace({"cat": "feline"}), OUTPUT)
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 8

    write_frame(make_frame().assign(label=[*np.linspace(90.5, 110.5, 12), *[None] * 68]), "numbers.csv")
    frame = read_frame(path := run_json(run_cli, "label", "numbers.csv")["output"])
    frame.loc[12:, "label_predicted"] = 200
    write_frame(frame, path)
    summary = run_json(run_cli, "label", path)
    assert summary["labeled"] == 12
    assert read_frame(summary["output"])["label_predicted_old"][12:].eq(200).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label_predicted": {2: "dog"}}, "corrected in line 4, but 'label' has another label"),
        ({"label_predicted": {20: "bird"}, "label": {20: "dog"}}, "corrected in line 22"),
        ({"label_confidence": {20: 1}}, "'label_confidence' was edited in line 22"),
        ({"label_predicted": {20: "dog"}, "label_confidence": {20: 0.75}}, "was edited in line 22"),
    ],
)
def test_ambiguous_edit_stops_the_run_before_training(run_cli, monkeypatch, change, message):
    edit_cells(label_once(run_cli), **change)
    forbid_training(monkeypatch)
    assert message in run_cli("label", OUTPUT).stderr


def test_remark_in_the_confidence_column_stops_the_run(run_cli):
    path = Path(label_once(run_cli))
    path.write_text(path.read_text().replace("0.600", "checked", 1))
    assert "line 10 has 'checked' in 'label_confidence'" in run_cli("label", OUTPUT).stderr


@every_format
def test_without_a_manifest_the_old_predictions_are_kept_and_are_no_feature(run_cli, monkeypatch, suffix):
    path = label_once(run_cli, suffix)
    edit_cells(path, label={30: "dog"}, label_predicted={20: "bird"})
    expected = read_frame(path)["label_predicted"].tolist()
    delete_manifests(monkeypatch)
    for _ in range(2):
        summary = run_json(run_cli, "label", path)
        actual = read_frame(path := summary["output"])
        assert (summary["labeled"], summary["features"]) == (9, ["x", "day", "site"])
        assert list(actual)[4:] == ["label_predicted", "label_confidence", "label_predicted_old"]
        assert actual["label_predicted_old"].tolist() == expected


def test_file_without_a_header_keeps_its_corrections(run_cli, monkeypatch):
    make_frame().to_csv("data.csv", header=False, index=False)
    run_cli("label", "data.csv")
    frame = pd.read_csv(OUTPUT, header=None)
    frame.loc[20:28:2, 4] = "dog"
    frame.to_csv(OUTPUT, header=False, index=False)
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 13
    summary = run_json(run_cli, "label", SECOND_OUTPUT)
    assert (summary["labeled"], len(summary["features"])) == (13, 3)
    delete_manifests(monkeypatch)
    assert "then add --overwrite" in run_cli("label", OUTPUT, "-o", "other.csv").stderr


def test_without_a_manifest_typed_labels_still_stop_the_run(run_cli, monkeypatch):
    edit_cells(label_once(run_cli), label={20: "cat"})
    delete_manifests(monkeypatch)
    assert "was edited" in run_cli("label", "data.csv").stderr


def test_output_that_cannot_be_verified_is_backed_up_once(run_cli, monkeypatch):
    edit_cells(label_once(run_cli), label_predicted={20: "dog"})
    expected = Path(OUTPUT).read_bytes()
    delete_manifests(monkeypatch)
    assert "kept as data.labeled.backup-1.csv" in run_cli("label", "data.csv").stdout
    run_cli("label", "data.csv")
    assert [path.read_bytes() for path in Path().glob("*backup*")] == [expected]


def test_damaged_manifest_counts_as_missing(run_cli):
    label_once(run_cli)
    next(Path().glob(".*")).write_bytes(b"damaged")
    assert "kept as" in run_cli("label", "data.csv").stdout


def test_later_round_moved_onto_the_first_output_is_protected(run_cli):
    edit_cells(label_once(run_cli), label={20: "dog"})
    run_cli("label", OUTPUT)
    shutil.move(SECOND_OUTPUT, OUTPUT)
    assert "was edited" in run_cli("label", "data.csv").stderr


def test_output_saved_during_training_is_backed_up(run_cli, monkeypatch):
    label_once(run_cli)
    create_estimator = labeling.create_estimator

    def edit_and_create_estimator(*arguments, **settings):
        edit_cells(OUTPUT, label={20: "dog"})
        return create_estimator(*arguments, **settings)

    monkeypatch.setattr(labeling, "create_estimator", edit_and_create_estimator)
    assert run_cli("label", "data.csv").exit_code == 0
    assert read_frame("data.labeled.backup-1.csv")["label"][20] == "dog"


def test_text_on_another_sheet_protects_a_workbook(run_cli):
    workbook = openpyxl.load_workbook(path := label_once(run_cli, "xlsx"))
    workbook.create_sheet("Remarks")["A1"] = "ask about row 7"
    workbook.save(path)
    assert "was edited" in run_cli("label", "data.xlsx").stderr


@pytest.mark.parametrize("option", ["-o", "--report"])
def test_users_own_file_is_backed_up_but_an_earlier_result_is_not(run_cli, option):
    write_frame(make_frame(), "data.csv")
    Path("notes.txt").write_text("my notes")
    for _ in range(2):
        assert run_cli("label", "data.csv", option, "notes.txt").exit_code == 0
    assert [path.read_text() for path in Path().glob("*backup*")] == ["my notes"]


def make_duplicated_frame():
    """Rows 20 and 22 have the features of row 1, a labeled dog, and row 24 those of row 0, a labeled cat."""
    frame = make_frame()
    frame.iloc[[20, 22, 24], :3] = frame.iloc[[1, 1, 0], :3]
    return frame


@pytest.mark.parametrize("confidence", [0.6, 1, None])
def test_correction_in_a_duplicate_of_a_labeled_row_survives_every_round(run_cli, confidence):
    path = label_once(run_cli, frame=make_duplicated_frame())
    edit_cells(path, label_predicted={20: "dog"}, label_confidence={20: confidence})
    for _ in range(2):
        summary = run_json(run_cli, "label", path)
        assert summary["labeled"] == 9
        path = summary["output"]
        assert read_frame(path)["label_predicted"][20] == "dog"


def test_correction_with_confidence_1_may_repeat_that_of_a_duplicate_row(run_cli):
    path = label_once(run_cli, frame=make_duplicated_frame())
    for index, expected_count in ((20, 9), (22, 10)):
        edit_cells(path, label_predicted={index: "dog"}, label_confidence={index: 1})
        summary = run_json(run_cli, "label", path)
        assert summary["labeled"] == expected_count
        path = summary["output"]


def test_emptied_confidence_in_a_duplicate_of_a_labeled_row_makes_no_label(run_cli):
    edit_cells(label_once(run_cli, frame=make_duplicated_frame()), label_confidence={22: None, 24: None})
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 8


@pytest.mark.parametrize("other_index", [0, 1, 21], ids=["same label", "other label", "other prediction"])
def test_features_edited_to_equal_another_rows_make_no_label(run_cli, other_index):
    frame = read_frame(label_once(run_cli))
    frame.iloc[20, :3] = frame.iloc[other_index, :3]
    write_frame(frame, OUTPUT)
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 8
    assert read_frame(SECOND_OUTPUT)["label_predicted_old"][20] == "cat"


def test_correction_among_rows_with_equal_digests_is_kept(run_cli):
    frame = make_frame()
    frame.iloc[20, :3] = frame.iloc[21, :3]
    edit_cells(label_once(run_cli, frame=frame), label_predicted={20: "dog"})
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 8
    assert read_frame(SECOND_OUTPUT)["label_predicted_old"][20] == "dog"


def test_missing_marker_typed_over_a_prediction_is_kept(run_cli):
    edit_cells(label_once(run_cli), label_predicted={20: "?"})
    assert run_json(run_cli, "label", OUTPUT)["labeled"] == 8
    assert read_frame(SECOND_OUTPUT)["label_predicted_old"][20] == "?"


def test_remarks_column_is_not_taken_for_the_target(run_cli):
    path = label_once(run_cli, frame=make_frame().rename(columns={"label": "kind"}))
    edit_cells(path, kind=dict.fromkeys(range(8, 50), "dog"), remark={3: "ask", 4: "checked"})
    assert run_json(run_cli, "label", path)["target"] == "kind"


def test_printed_command_repeats_the_options_that_select_features(run_cli):
    edit_cells(label_once(run_cli), label={20: "dog"})
    options = ["--text", "site", "--text", "day", "--encoder", "mine"]
    assert f"`lisse label {OUTPUT} {' '.join(options)}`" in run_cli("label", "data.csv", *options).stderr


def test_incomplete_earlier_output_is_reported_as_unused(run_cli):
    edit_cells(label_once(run_cli), label_predicted={20: "dog"})
    write_frame(read_frame(OUTPUT).drop(columns="label_confidence"), OUTPUT)
    assert "are not used as labels" in run_cli("label", OUTPUT).stdout.replace("\n", " ")
    assert read_frame(SECOND_OUTPUT)["label_predicted"][20] == "dog"


def test_parquet_string_view_column_is_labeled_and_corrected(run_cli):
    def cast_to_views(path):
        table = pq.read_table(path)
        fields = [f.with_type(pa.string_view()) if "string" in str(f.type) else f for f in table.schema]
        pq.write_table(table.cast(pa.schema(fields)), path)

    write_frame(make_frame(), "data.parquet")
    cast_to_views("data.parquet")
    edit_cells(path := run_json(run_cli, "label", "data.parquet")["output"], label_predicted={20: "dog"})
    cast_to_views(path)
    assert read_frame(run_json(run_cli, "label", path)["output"])["label_predicted"][20] == "dog"
