import random
from pathlib import Path

import pytest
from typer.testing import CliRunner
from workflow.stubs import use_short_training, use_stub_estimator

from lisse.cli.main import app


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner(**options).invoke(app, arguments, catch_exceptions=False)


@pytest.fixture
def classes():
    return ["[bold]猫[/]", "-1"]


@pytest.fixture
def data_path(run_cli, classes):
    """Below a title, two clusters that alternate row by row. Ten rows have a label, and thirty a price."""
    rng = random.Random(0)
    rows = []
    for i in range(80):
        a, b = rng.gauss(8 * (i % 2), 1), rng.gauss(8 * (i % 2), 1)
        rows.append(
            f"{i:03},{a:.2f},{b if i != 9 else 'NA'},{['north', 'south'][i % 2]},"
            f"2024-0{1 + 6 * (i % 2)}-{rng.randint(10, 28)},{f'{100 + 10 * a:.2f}' if i < 30 else ''},"
            f"{classes[i % 2] if i < 10 else ''}\n"
        )
    Path("data.csv").write_text("Survey\nid,a,b,site,day,price,label\n" + "".join(rows), encoding="utf-8")
    return Path("data.csv")


@pytest.fixture
def stub_estimator(monkeypatch):
    """Predicts the first class or 100 in even rows, and the second class or 101 in odd ones."""
    use_stub_estimator(monkeypatch, is_alternating=True)


@pytest.fixture
def short_training(monkeypatch):
    use_short_training(monkeypatch)
