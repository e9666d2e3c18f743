"""These train the real estimators."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lisse import VATClassifier


def test_saved_classifier_predicts_as_labeling_did(run_cli, data_path, classes):
    result = run_cli("label", "data.csv", "--save-model", "model", "--report", "report.html", "--json")
    summary = json.loads(result.stdout)
    assert summary["estimated_accuracy"] is None  # every labeled row has a price, but few of the others do
    assert "labeled rows differ" in summary["estimate_note"]
    assert "--count 0 --audit 50" in summary["estimate_note"]
    labeled = pd.read_csv("data.labeled.csv", skiprows=1)
    assert labeled["label_predicted"].tolist() == classes * 40

    assert (
        "70 predicted; 10 keep the label" in run_cli("predict", "model", "data.csv", "-o", "again.csv").stdout
    )
    pd.testing.assert_frame_equal(pd.read_csv("again.csv", skiprows=1), labeled, atol=0.002)

    new = labeled[["price", "day", "site", "b", "a"]].rename(columns=str.upper)
    new.loc[:1, "SITE"] = "never seen"
    new.to_parquet("new.parquet")
    assert json.loads(run_cli("predict", "model", "new.parquet", "--json").stdout)["predicted"] == 80
    assert pd.read_parquet("new.labeled.parquet")["label_predicted"].tolist() == classes * 40

    new.drop(columns="B").to_csv("short.csv")
    assert run_cli("predict", "model", "short.csv").stderr.endswith("are missing: 'b'\n")
    assert "never overwritten" in run_cli("predict", "model", "data.csv", "-o", "model").stderr
    assert not Path("short.labeled.csv").exists()


def test_saved_regressor_predicts_as_labeling_did(run_cli, data_path):
    run_cli("label", "data.csv", "--target", "price", "--save-model", "model", "--report", "report.html")
    labeled = pd.read_csv("data.labeled.csv", skiprows=1)
    unlabeled = labeled[30:]
    assert (unlabeled["price_predicted"] - (100 + 10 * unlabeled["a"])).abs().mean() < 10
    assert unlabeled["price_predicted"].between(unlabeled["price_low"], unlabeled["price_high"]).all()
    run_cli("predict", "model", "data.csv", "-o", "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv", skiprows=1), labeled, atol=0.02)


@pytest.mark.parametrize(("model", "message"), [("absent", "absent: No such file"), ("data.csv", "data.csv")])
def test_missing_or_damaged_model_gives_one_line(run_cli, data_path, model, message):
    result = run_cli("predict", model, "data.csv")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1
    assert message in line
    assert list(Path().iterdir()) == [data_path]


def test_classifier_saved_from_python_predicts_as_it_did_there(run_cli, data_path):
    frame = pd.read_csv(data_path, skiprows=1)[["a", "b", "site"]].replace({"north": "North"})
    model = VATClassifier(steps=10, random_state=0).fit(
        frame, np.where(frame.index < 10, frame.index % 2 + 7, -1)
    )
    model.save("model")
    frame.to_csv("new.csv")
    run_cli("predict", "model", "new.csv")
    output = pd.read_csv("new.labeled.csv")
    assert output["label_predicted"].tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(output["label_confidence"], model.predict_proba(frame).max(axis=1), atol=0.001)


@pytest.mark.parametrize("has_label_column", [True, False])
@pytest.mark.parametrize(("target", "correction"), [("label", "other"), ("price", 1234.5)])
@pytest.mark.usefixtures("short_training")
def test_predict_keeps_corrections(run_cli, data_path, target, correction, has_label_column):
    Path("model").write_text("my notes")
    run_cli("label", "data.csv", "--target", target, "--save-model", "model")
    assert Path("model.backup-1").read_text() == "my notes"
    frame = pd.read_csv(data_path, skiprows=1)
    frame.drop(columns=[] if has_label_column else target).to_parquet("new.parquet")
    for _ in range(2):
        assert run_cli("predict", "model", "new.parquet").exit_code == 0

    frame = pd.read_parquet(path := "new.labeled.parquet")
    frame.loc[50, f"{target}_predicted"] = correction
    frame.to_parquet(path)
    assert f"run `lisse predict model {path}`" in run_cli("predict", "model", "new.parquet").stderr
    for _ in range(2):
        path = json.loads(run_cli("predict", "model", path, "--json").stdout)["output"]
        actual = pd.read_parquet(path)
        pd.testing.assert_frame_equal(actual.drop(index=50), frame.drop(index=50))
        assert actual[f"{target}_predicted"][50] == correction


@pytest.mark.usefixtures("short_training")
def test_predict_keeps_corrections_without_a_header(run_cli, data_path):
    pd.read_csv(data_path, skiprows=1)[["a", "b", "label"]].to_csv("plain.csv", header=False, index=False)
    run_cli("label", "plain.csv", "--save-model", "model")
    frame = pd.read_csv("plain.labeled.csv", header=None)
    frame.loc[50, 3] = "other"
    frame.to_csv("plain.labeled.csv", header=False, index=False)
    assert run_cli("predict", "model", "plain.labeled.csv", "-o", "again.csv").exit_code == 0
    assert pd.read_csv("again.csv", header=None)[3].equals(frame[3])
