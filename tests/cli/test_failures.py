import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from lisse.preprocessing.scaling import RobustArcsinhScaler


@pytest.fixture
def fail_with(run_cli, data_path, monkeypatch):
    def fail_with(error):
        def raise_error(*_, **__):
            raise error

        monkeypatch.setattr("lisse.workflow.labeling.create_estimator", raise_error)
        return run_cli("label", "data.csv")

    return fail_with


@pytest.mark.parametrize("error", [ValueError("shapes differ"), KeyError("x"), OSError("no errno")], ids=repr)
def test_unexpected_exception_is_reported_as_a_bug(fail_with, error):
    result = fail_with(error)
    assert result.exit_code == 70
    assert result.stderr.startswith(
        f"internal error: {type(error).__name__}: {error}\nThis is a bug in lisse"
    )
    assert "LISSE_TRACEBACK" in result.stderr
    assert "data.csv" not in result.stderr
    assert "raise_error" not in result.stderr


def test_traceback_is_printed_on_request(fail_with, monkeypatch):
    monkeypatch.setenv("LISSE_TRACEBACK", "1")
    stderr = fail_with(ValueError("shapes differ")).stderr
    assert "in raise_error" in stderr
    assert f"torch {torch.__version__.partition('+')[0]}" in stderr


@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError()], ids=repr)
def test_exhausted_memory_is_not_a_bug(fail_with, error):
    result = fail_with(error)
    assert (result.exit_code, result.stderr) == (1, "error: out of memory; try fewer rows or columns\n")


@pytest.mark.parametrize(
    ("arguments", "function"),
    [(["demo"], "cli.demo.label_file"), (["predict", "data.csv", "data.csv"], "workflow.predicting.load")],
)
def test_every_command_reports_bugs(run_cli, data_path, monkeypatch, arguments, function):
    monkeypatch.setattr(f"lisse.{function}", lambda *_, **__: int("x"))
    assert run_cli(*arguments).exit_code == 70


def test_unknown_home_directory_is_not_a_bug(run_cli, data_path, short_training, monkeypatch):
    assert run_cli("label", "data.csv", "--encoder", "~no-such-user/encoder").exit_code == 1
    monkeypatch.setenv("LISSE_CACHE", "~no-such-user/cache")
    assert run_cli("label", "data.csv").exit_code == 0


@pytest.mark.parametrize(
    "column",
    [pa.array([b"\xff"] * 3).view(pa.string()), pa.array(range(3), pa.timestamp("s", "No/Zone"))],
    ids=["invalid UTF-8", "unknown time zone"],
)
def test_invalid_parquet_column_is_not_a_bug(run_cli, column):
    pq.write_table(pa.table({"x": column, "label": ["cat", "dog", None]}), "data.parquet")
    result = run_cli("label", "data.parquet")
    assert result.exit_code == 1
    assert "column 'x' cannot be read" in result.stderr


def test_largest_float_as_a_missing_marker_scales_to_a_finite_value():
    values = np.r_[np.arange(30.0), [np.finfo(np.float64).min] * 5]
    assert np.isfinite(RobustArcsinhScaler.fit([values], linear_range=3).transform(values[:, None])).all()
