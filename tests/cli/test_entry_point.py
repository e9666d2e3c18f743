import subprocess
import sys
from pathlib import Path

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from lisse.cli.entry_point import run_cli
assert sys.get_lazy_imports() == "normal"
run_cli()
"""


def run_executable(*arguments):
    """The names of the modules that were imported."""
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *arguments], text=True)
    return set(output.splitlines()[-1].split())


def test_executable_defers_imports_and_writes_the_same_files(run_cli, data_path):
    options = ["data.csv", "--target", "price"]
    run_cli("label", *options, "-o", "expected.csv", "--save-model", "expected.lisse")
    run_executable("label", *options, "-o", "actual.csv", "--save-model", "actual.lisse")
    assert Path("actual.csv").read_bytes() == Path("expected.csv").read_bytes()

    run_cli("predict", "expected.lisse", "data.csv", "-o", "expected.csv")
    modules = run_executable("predict", "actual.lisse", "data.csv", "-o", "actual.csv")
    assert Path("actual.csv").read_bytes() == Path("expected.csv").read_bytes()
    assert "pandas" in modules
    assert not modules & {"torch", "scipy.stats", "scipy.optimize", "scipy.sparse"}
