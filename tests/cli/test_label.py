import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from workflow.frame_files import read_frame

import lisse

pytestmark = pytest.mark.usefixtures("stub_estimator")


def test_file_is_labeled_without_options(run_cli, data_path, classes):
    input_text = data_path.read_text("utf-8")
    result = run_cli("label", "data.csv")
    assert result.exit_code == 0
    assert data_path.read_text("utf-8") == input_text

    title, header, *rows = csv.reader(Path("data.labeled.csv").read_text("utf-8").splitlines())
    assert [title] + [row[:-2] for row in [header, *rows]] == list(csv.reader(input_text.splitlines()))
    assert header[-2:] == ["label_predicted", "label_confidence"]
    assert [row[-2] for row in rows] == classes * 5 + classes[::-1] * 35
    assert [row[-1] for row in rows] == [""] * 10 + ["0.600"] * 70
    for expected in (
        "80 rows: 10 labeled in 'label', 70 predicted",
        "Task: classify",
        "Left out (row number or ID): id.",
        "Estimated accuracy: 81.2% (90% interval 70.0% to 90.0%).",
        "representative",
        "The unlabeled rows helped: without them the estimate is 75.0%.",
        "Most worth labeling next: lines 73, 44.",
        f"Labels that look wrong: line 5 ({classes[0]!r}, perhaps '-1').",
    ):
        assert expected in result.stdout


def test_json_is_alone_on_standard_output(run_cli, data_path, classes):
    summary = json.loads(
        run_cli("label", "data.csv", "--target", "LABEL", "-o", "out.csv.gz", "--json").stdout
    )
    assert summary["estimated_accuracy"] == {"value": 0.8125, "low": 0.7, "high": 0.9}
    assert summary["unlabeled_helped"] is True
    counts = {"labeled": 5, "predicted": 35}
    rates = {
        "recall": 0.5,
        "recall_interval": {"value": 0.5, "low": 0.3, "high": 0.5},
        "precision": 0.4,
        "precision_interval": {"value": 0.4, "low": 0.2, "high": 0.5},
    }
    assert summary["classes"] == [
        {"name": classes[1]} | counts | dict.fromkeys(rates),
        {"name": classes[0]} | counts | rates,
    ]
    assert summary["label_next"][0] == {"row": 73, "predicted": "-1", "confidence": 0.6}
    assert summary["suspect_labels"] == [{"row": 5, "given": classes[0], "suggested": "-1"}]
    assert summary["features"] == ["a", "b", "site", "day", "price"]
    assert gzip.decompress(Path(summary["output"]).read_bytes()).startswith(b"Survey\nid,a,")


def test_numbers_are_regressed_unless_the_task_is_given(run_cli, data_path):
    stdout = run_cli("label", "data.csv", "--target", "price", "--report", "report.html").stdout
    assert "Task: regress (predict numbers), because 'price' is a name for a quantity" in stdout
    assert "Estimated mean absolute error: 0.812" in stdout
    output = pd.read_csv("data.labeled.csv", skiprows=1)
    assert output.iloc[-1, -3:].to_dict() == {"price_predicted": 101, "price_low": 96, "price_high": 106}
    assert output["price_predicted"][:30].equals(output["price"][:30])
    assert "95 to 105" in Path("report.html").read_text("utf-8")

    stdout = run_cli("label", "data.csv", "--target", "price", "--task", "classify").stdout
    assert "because of --task" in stdout
    assert "and 25 more" in stdout
    assert "price_confidence" in pd.read_csv("data.labeled.csv", skiprows=1)


@pytest.mark.parametrize(
    ("file_format", "suffix", "first_row"), [("excel", "xlsx", 2), ("parquet", "parquet", 1)]
)
def test_other_formats_are_labeled_alike(run_cli, data_path, file_format, suffix, first_row):
    getattr(pd.read_csv(data_path, skiprows=1), f"to_{file_format}")(f"data.{suffix}", index=False)
    run_cli("label", "data.csv")
    assert f"next: rows {70 + first_row}, {41 + first_row}." in run_cli("label", f"data.{suffix}").stdout
    output = read_frame(f"data.labeled.{suffix}")
    pd.testing.assert_frame_equal(output, pd.read_csv("data.labeled.csv", skiprows=1))


def test_fully_labeled_file_needs_a_model_or_a_report(run_cli, data_path):
    assert "'north' counts as a class" in run_cli("label", "data.csv", "--target", "site").stderr
    result = run_cli("label", "data.csv", "--target", "site", "--report", "report.html", "--json")
    assert json.loads(result.stdout)["predicted"] == 0
    assert "Labels that look wrong" in Path("report.html").read_text("utf-8")


def test_terminal_that_lacks_a_character_gets_an_escape_sequence(run_cli, data_path):
    assert "[bold]\\u732b[/]" in run_cli("label", "data.csv", charset="cp1252").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["."], "holds no images"),
        (["data.csv", "--target", "[/red]\x1b[2J\n"], "no column '[/red]"),
        (["data.csv", "--task", "regress", "--json"], "in lines 3, 5, 7, 9, 11, which is not a number"),
        (["data.csv", "-o", "./data.csv"], "never overwritten"),
        (["data.csv", "--report", "data.csv"], "never overwritten"),
        (["data.csv", "--save-model", "data.labeled.csv"], "two outputs"),
        (["data.csv", "-o", "absent/out.csv"], "directory does not exist"),
        (["data.csv", "-o", "out.xlsx"], "name it .csv"),
        (["data.csv", "--encoding", "klingon"], "unknown encoding"),
        (["data.csv", "--sheet", "one"], "--sheet was given, but this is not a workbook"),
    ],
)
def test_invalid_input_gives_one_line_and_writes_nothing(run_cli, data_path, arguments, message):
    result = run_cli("label", *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert message in line
    assert line.isprintable()
    assert list(Path().iterdir()) == [data_path]


@pytest.mark.parametrize("arguments", [["--help"], ["predict", "--help"], ["label", "x", "--task", "y"]])
def test_help_and_usage_errors_import_no_numeric_library(arguments):
    command = [sys.executable, "-X", "importtime", "-c", "from lisse.cli.main import app; app()", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage" in result.stdout + result.stderr
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "sklearn", "numpy"}


def test_json_equals_the_summary_of_label_file(run_cli, data_path):
    expected = json.loads(run_cli("label", "data.csv", "--target", "price", "--json").stdout)
    assert dict(lisse.label_file("data.csv", "price")) == expected


def test_error_names_flags_only_on_the_command_line(run_cli, data_path):
    assert "give --task classify" in run_cli("label", "data.csv", "--task", "regress").stderr
    with pytest.raises(ValueError, match="give task='classify'"):
        lisse.label_file(data_path, task="regress")


def test_ambiguous_target_error_names_the_flag(run_cli):
    Path("data.csv").write_text("x,p,q\n1.5,a,\n2.5,b,\n3.5,,c\n4.5,,d\n")
    assert "--target one of: 'p', 'q'" in run_cli("label", "data.csv").stderr
