"""The arguments and the results of `label_file` and `predict_file`."""

import ast
import json
import os
import re
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lisse
from lisse.errors import InputError

CONTENT = "x,label\n1.5,a\n2.5,\n3.5,b\n4.5,\n"


@pytest.fixture
def path():
    Path("data.csv").write_text(CONTENT)
    return Path("data.csv")


@pytest.mark.parametrize("path_type", [str, Path])
def test_paths_are_strings_or_path_objects(path, real_estimator, path_type):
    output, report, model, new_output = map(path_type, ["out.csv", "report.html", "model", "new.csv"])
    summary = lisse.label_file(path_type(path), output=output, report=report, save_model=model)
    assert (summary.input, summary.output) == ("data.csv", "out.csv")
    assert Path(report).read_text("utf-8").startswith("<!doctype html>")
    assert lisse.predict_file(model, path_type(path), output=new_output).output == "new.csv"
    assert Path(new_output).read_text() == Path(output).read_text()


def test_keys_are_attributes_and_plain_data(path):
    labeled = lisse.label_file(path)
    for summary in (labeled, lisse.predict_file(labeled.model, path)):
        assert (summary.rows, summary["labeled"], summary.predicted) == (4, 2, 2)
        assert json.loads(json.dumps(dict(summary))) == {key: getattr(summary, key) for key in summary}
        assert len(summary) == len(dict(summary))
        assert "model" not in summary


def test_only_the_keys_of_the_task_are_present(path):
    summary = lisse.label_file(path)
    assert summary.estimated_error is None
    with pytest.raises(KeyError):
        summary["estimated_error"]
    path.write_text(CONTENT.replace(",a", ",0.5").replace(",b", ",7.25"))
    summary = lisse.label_file(path)
    assert summary.keys() & {"estimated_error", "estimated_accuracy", "classes"} == {"estimated_error"}


def test_repr_is_the_text_summary_with_keywords(path):
    summary = lisse.label_file(path)
    assert "4 rows: 2 labeled in 'label', 2 predicted from 1 column." in repr(summary).splitlines()
    assert "target= overrides that" in repr(summary)
    assert repr(summary).endswith("\nWrote data.labeled.csv")
    assert repr(lisse.predict_file(summary.model, path)) == (
        "4 rows: 2 predicted; 2 keep the label that they have in 'label'.\nWrote data.labeled.csv"
    )


def test_notebook_html_escapes_the_text_of_the_user():
    Path("a&b.csv").write_text("<i>x,<s>same,<u>y\n1.5,k,<script>\n2.5,k,\n3.5,k,<img src=x>\n4.5,k,\n")
    summary = lisse.label_file("a&b.csv")
    label_html = summary._repr_html_()
    predict_html = lisse.predict_file(summary.model, "a&b.csv")._repr_html_()
    for text in ("&lt;i&gt;x", "&lt;s&gt;same", "&lt;script&gt;", "&lt;img src=x&gt;"):
        assert text in label_html
    for html in (label_html, predict_html):
        assert "&lt;u&gt;y" in html
        assert "a&amp;b.csv" in html
        assert not re.search("<(i|s|u|script|img)[ >]|a&b", html)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "cluster"}, "task must be one of"),
        ({"date_order": "dym"}, "date_order must be"),
        ({"decimal_mark": ";"}, "decimal_mark must be"),
        ({"task": "regress"}, "give task='classify'"),
        ({"text": "label"}, "text= names 'label'"),
        ({"text": "x", "encoder": None}, "text= needs an encoder"),
        ({"encoder": ["none", "other"]}, "encoder='none' turns encoding off"),
        ({"target": "x"}, "save_model= or report="),
    ],
)
def test_error_names_the_keyword(path, options, message):
    with pytest.raises(InputError, match=message):
        lisse.label_file(path, **options)
    assert list(Path().iterdir()) == [path]


def test_prediction_error_names_the_keyword(path):
    with pytest.raises(InputError, match="takes no encoder="):
        lisse.predict_file(lisse.label_file(path).model, path, encoder="other")


def test_only_the_cli_spells_flags():
    root = Path(lisse.__file__).parent
    texts = [
        (path.name, node.value)
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "cli")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    texts += [(path.name, path.read_text("utf-8")) for path in root.rglob("*.html")]
    assert texts
    assert [(name, text) for name, text in texts if re.search(r"(?<![\w-])--(?!help)[a-z]{2}", text)] == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes")
def test_outputs_are_no_more_readable_than_the_input(path, real_estimator):
    path.chmod(0o600)
    lisse.label_file(path, report="report.html", save_model="model")
    lisse.predict_file("model", path, output="new.csv")
    cached_manifests = list(Path(os.environ["LISSE_CACHE"], "manifests").iterdir())
    assert cached_manifests
    assert sorted(output.name for output in Path().iterdir()) == [
        ".data.labeled.csv.lisse-manifest",
        ".new.csv.lisse-manifest",
        "data.csv",
        "data.labeled.csv",
        "model",
        "new.csv",
        "report.html",
    ]
    assert {stat.S_IMODE(file.stat().st_mode) for file in [*Path().iterdir(), *cached_manifests]} == {0o600}


def test_corrections_do_not_count_in_the_estimate(real_estimator):
    x = np.random.default_rng(0).normal(size=(300, 2)).round(3)
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(label=np.where(x[:, 0] > 0, "east", "west"))
    frame.assign(label=frame["label"][:41]).to_csv("data.csv", index=False)
    output = pd.read_csv(lisse.label_file("data.csv").output)
    output.loc[297:, "label_predicted"] = output["label_predicted"].map({"east": "west", "west": "east"})
    output.to_csv("data.labeled.csv", index=False)
    summary = lisse.label_file("data.labeled.csv")
    assert (summary.labeled, summary.estimate_labels) == (44, 41)
