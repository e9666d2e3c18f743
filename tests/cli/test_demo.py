import re

from typer.testing import CliRunner

from lisse.cli.main import app


def test_the_loop_beats_random_labels_and_its_estimate_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0
    assert "1,797 rows: 75 labeled" in result.stdout
    baseline, accuracy = map(float, re.findall(r"([\d.]+)%", result.stdout.split("True accuracy")[1]))
    low, high = map(float, re.search(r"90% interval ([\d.]+)% to ([\d.]+)%", result.stdout).groups())
    assert accuracy > baseline + 5 > 80
    assert low < accuracy < high
    assert not list(tmp_path.iterdir())
