"""A file with two interpretations stops the command, and the error names the flag that selects one."""

import json
from pathlib import Path

import pandas as pd
import pytest
from workflow.frame_files import edit_cells

pytestmark = pytest.mark.usefixtures("short_training")


def write_dates(path, date_format, labeled_count=20):
    """Even rows are on 2 to 6 January, and odd rows on 1 to 5 December."""
    days = [f"2024-12-0{1 + i % 5}" if i % 2 else f"2024-01-0{2 + i % 5}" for i in range(40)]
    labels = (["early", "late"] * 20)[:labeled_count] + [None] * (40 - labeled_count)
    pd.DataFrame({"day": pd.to_datetime(days).strftime(date_format), "label": labels}).to_csv(
        path, index=False
    )


def read_predictions(path):
    return pd.read_csv(path, sep=None, engine="python")["label_predicted"].tolist()


@pytest.mark.parametrize(("order", "date_format"), [("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y")])
def test_date_order_in_label(run_cli, order, date_format):
    write_dates("data.csv", date_format)
    result = run_cli("label", "data.csv", "--save-model", "model")
    assert result.exit_code == 1
    assert "--date-order dmy or --date-order mdy" in result.stderr
    assert list(Path().iterdir()) == [Path("data.csv")]
    assert run_cli("label", "data.csv", "--save-model", "model", "--date-order", order).exit_code == 0

    write_dates("iso.csv", "%Y-%m-%d", labeled_count=0)
    write_dates("same.csv", date_format, labeled_count=0)
    for name in ("iso", "same"):
        assert run_cli("predict", "model", f"{name}.csv").exit_code == 0
        assert read_predictions(f"{name}.labeled.csv") == ["early", "late"] * 20

    edit_cells("data.labeled.csv", label_predicted={30: "late"})
    stderr = run_cli("label", "data.csv", "--date-order", order).stderr
    assert f"`lisse label data.labeled.csv --date-order {order}`" in stderr
    assert "21 labeled" in run_cli("label", "data.labeled.csv", "--date-order", order).stdout


def test_date_order_in_predict(run_cli):
    write_dates("data.csv", "%Y-%m-%d")
    run_cli("label", "data.csv", "--save-model", "model")
    Path("new.csv").write_text("day\n01/12/2024\n")
    result = run_cli("predict", "model", "new.csv")
    assert result.exit_code == 1
    assert "--date-order dmy or --date-order mdy" in result.stderr
    assert not Path("new.labeled.csv").exists()
    for order, expected in [("dmy", "late"), ("mdy", "early")]:
        run_cli("predict", "model", "new.csv", "--date-order", order)
        assert read_predictions("new.labeled.csv") == [expected]


def test_decimal_mark(run_cli):
    rows = [f"{i}\tsmall\n{1 + i % 5},{i:03}\tlarge\n" for i in range(1, 13)]
    Path("data.tsv").write_text("x\tlabel\n" + "".join(rows) + "3\t\n")
    assert "--decimal-mark . or --decimal-mark ," in run_cli("label", "data.tsv").stderr
    assert run_cli("label", "data.tsv", "--decimal-mark", ".", "--save-model", "model").exit_code == 0
    Path("new.tsv").write_text("x\tn\n3,005\t1\n")
    for options, expected in [([], "large"), (["--decimal-mark", ","], "small")]:
        run_cli("predict", "model", "new.tsv", *options)
        assert read_predictions("new.labeled.tsv") == [expected]


def write_minus_ones(count):
    labels = [i % 2 if i < 40 - count else -1 for i in range(40)]
    x = [10 * (i % 2) + i / 100 for i in range(40)]
    pd.DataFrame({"x": x, "label": labels}).to_csv("data.csv", index=False)


def test_minus_one_in_most_rows_marks_them_as_unlabeled(run_cli):
    write_minus_ones(30)
    stdout = run_cli("label", "data.csv", "--save-model", "model").stdout
    assert "10 labeled in 'label', 30 predicted" in stdout
    assert "--unlabeled='' makes it a label" in stdout
    assert read_predictions("data.labeled.csv") == [0, 1] * 20

    assert "30 predicted; 10 keep" in run_cli("predict", "model", "data.csv", "-o", "new.csv").stdout
    assert read_predictions("new.csv") == [0, 1] * 20

    edit_cells("data.labeled.csv", label={20: 0}, label_predicted={21: 0})
    for arguments in (["label"], ["predict", "model"]):
        summary = json.loads(run_cli(*arguments, "data.labeled.csv", "--json").stdout)
        assert (summary["labeled"], summary["predicted"]) == (12, 28)
        assert read_predictions(summary["output"])[20:22] == [0, 0]


def test_minus_one_in_few_rows_needs_the_flag(run_cli):
    write_minus_ones(8)
    result = run_cli("label", "data.csv", "--report", "report.html")
    assert result.exit_code == 1
    assert "--unlabeled=-1 if that marks unlabeled rows, or --unlabeled=''" in result.stderr
    assert "32 labeled in 'label', 8 predicted" in run_cli("label", "data.csv", "--unlabeled=-1").stdout
    result = run_cli("label", "data.csv", "--unlabeled=", "--save-model", "model", "--json")
    assert [entry["name"] for entry in json.loads(result.stdout)["classes"]] == ["-1", "0", "1"]
