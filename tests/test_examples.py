"""Each example ends by asserting what it set out to show."""

import os
import runpy
from pathlib import Path
from unittest.mock import patch

import pytest
from loops.launching import torchrun

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_shows_what_it_claims(example, tmp_path, monkeypatch, capsys):
    assert "\nassert " in example.read_text()
    monkeypatch.chdir(tmp_path)
    if "torchrun" in example.stem:
        printed = torchrun(example, folder=tmp_path)
    else:
        with patch.dict(os.environ):  # Lightning keeps its seed there
            runpy.run_path(str(example), run_name="__main__")
        printed = capsys.readouterr().out
    assert printed.strip()
