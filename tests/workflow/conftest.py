from pathlib import Path

import pandas as pd
import pytest
from workflow.stubs import use_short_training, use_stub_estimator

import lisse


def _write_content(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def _read_output(summary, input_content):
    content = Path(summary.output).read_bytes()
    return content.decode() if isinstance(input_content, str) else content


def _to_frame(table):
    return pd.DataFrame({name: column.values for name, column in table.columns.items()})


@pytest.fixture(autouse=True)
def _isolate_directory_and_estimator(tmp_path, monkeypatch):
    """The stub predicts the first class with confidence 0.75, or else 12.5 between 10 and 15."""
    monkeypatch.chdir(tmp_path)
    use_stub_estimator(monkeypatch, is_alternating=False)


@pytest.fixture
def real_estimator(monkeypatch, _isolate_directory_and_estimator):
    use_short_training(monkeypatch)


@pytest.fixture
def label_content():
    """Calls `label_file` on text or bytes, saved under a name without a suffix."""
    return lambda content, target=None, **options: lisse.label_file(
        _write_content("data", content), target, **{"overwrite": True} | options
    )


@pytest.fixture
def read_features(label_content):
    """The parsed columns that the estimator is fitted on."""
    return lambda *arguments, **options: _to_frame(label_content(*arguments, **options).model.table)


@pytest.fixture
def rewrite(label_content):
    """The content of the output."""
    return lambda content, **options: _read_output(label_content(content, **options), content)


@pytest.fixture
def predict_content(label_content):
    """Calls `predict_file` with a model fitted on `training`. Returns the summary and the parsed chunks."""

    def predict_content(training, content, **options):
        model = label_content(training).model
        summary = lisse.predict_file(model, _write_content("new", content), overwrite=True, **options)
        return summary, [_to_frame(table) for table in model.predicted_tables]

    return predict_content


@pytest.fixture
def read_new_features(predict_content):
    return lambda *arguments, **options: pd.concat(predict_content(*arguments, **options)[1])


@pytest.fixture
def rewrite_new(predict_content):
    return lambda training, content: _read_output(predict_content(training, content)[0], content)
