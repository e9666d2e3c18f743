import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy

import lisse

pytestmark = pytest.mark.usefixtures("short_training")
X = np.linspace(-2, 2, 40).round(3)


def test_json_equals_the_summary_of_predict_file(run_cli, data_path):
    run_cli("label", "data.csv", "--save-model", "model")
    expected = json.loads(run_cli("predict", "model", "data.csv", "--json").stdout)
    assert dict(lisse.predict_file("model", "data.csv")) == expected
    assert run_cli("predict", "model", "data.csv", "--encoder", "x").stderr.endswith("takes no --encoder\n")


def test_model_from_python_reads_a_file_in_another_dialect(run_cli):
    frame = pd.DataFrame({"x": X, "city": ["New York", "Rome"] * 20})
    model = lisse.VATClassifier(steps=10, random_state=0).fit(frame, np.where(X > 0, 2.0, 1.0))
    model.save("model")
    Path("new.csv").write_text("City;X\nNew York;-1,5\nNA;2\n")
    assert json.loads(run_cli("predict", "model", "new.csv", "--json").stdout)["notes"] == []
    probabilities = model.predict_proba(pd.DataFrame({"x": [-1.5, 2], "city": ["New York", None]}))
    first, second = (f"{confidence:.3f}".replace(".", ",") for confidence in probabilities.max(1))
    assert Path("new.labeled.csv").read_text() == (
        f"City;X;label_predicted;label_confidence\nNew York;-1,5;1;{first}\nNA;2;2;{second}\n"
    )


def test_small_numbers_from_a_python_model_keep_their_precision(run_cli):
    model = lisse.VATRegressor(steps=10, random_state=0).fit(pd.DataFrame({"x": X}), X / 1000)
    model.interval_radius_ = 0.001
    model.save("model")
    Path("new.csv").write_text("x\n1.234\n")
    run_cli("predict", "model", "new.csv")
    [value] = model.predict(pd.DataFrame({"x": [1.234]}))
    expected = f"1.234,{value:.6f},{value - 0.001:.6f},{value + 0.001:.6f}"
    assert Path("new.labeled.csv").read_text().split()[1] == expected


def test_model_without_column_names_is_an_error(run_cli, data_path):
    lisse.VATClassifier(steps=1, random_state=0).fit(X[:, None], X > 0).save("model")
    assert "no column names" in run_cli("predict", "model", "data.csv").stderr


def test_model_with_a_damaged_description_is_an_error(run_cli, data_path):
    run_cli("label", "data.csv", "--save-model", "model")
    with safetensors.safe_open("model", "numpy") as file:
        metadata = {key: text.replace('"decimals"', '"unknown"') for key, text in file.metadata().items()}
        assert metadata != file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load_file("model"), "other", metadata)
    result = run_cli("predict", "other", "data.csv")
    assert result.exit_code == 1
    assert "damaged" in result.stderr
