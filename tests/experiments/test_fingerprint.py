"""A fingerprint covers the code that a script can reach, and nothing else."""

from pathlib import Path

import pytest

from benchmarks import cost
from experiments import imports
from experiments.fingerprint import compute_fingerprint
from experiments.imports import find_dependencies

ROOT = Path(imports.__file__).resolve().parents[1]


def find_files(script, entry_points=()):
    paths, _ = find_dependencies(ROOT / script, entry_points)
    return {"/".join(path.parts[-2:]) for path in paths}


def fingerprint_source(directory, source, template=""):
    directory.mkdir()
    (directory / "page.html").write_text(template)
    (path := directory / "script.py").write_text(source, encoding="utf-8")
    return compute_fingerprint([path])


@pytest.mark.parametrize(
    "script", ["benchmarks/step_speed.py", "reproductions/mnist_record.py", "reproductions/robust_mnist.py"]
)
def test_loss_experiment_reaches_the_losses_but_no_reader_or_cli(script):
    files = find_files(script)
    assert {script, "lisse/losses.py", "core/engine.py", "training/loop.py"} <= files
    assert not [
        file
        for file in files
        if file.startswith(("cli/", "preprocessing/", "io/table_file", "experiments/records"))
    ]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("benchmarks/step_speed.py", {"experiments/textbook_vat.py", "experiments/timing.py"}),
        ("reproductions/mnist_record.py", {"experiments/textbook_vat.py", "experiments/images.py"}),
    ],
)
def test_script_reaches_the_shared_modules(script, expected):
    assert expected <= find_files(script)


def test_cost_reaches_the_code_of_its_subprocesses():
    assert {"cli/main.py", "lisse/losses.py"} <= find_files("benchmarks/cost.py", cost.ENTRY_POINTS)


@pytest.mark.parametrize(
    ("consumer", "producer"),
    [
        ("benchmarks/peer.py", "benchmarks/tables.py"),
        ("benchmarks/advice.py", "benchmarks/tables.py"),
        ("reproductions/attacks.py", "reproductions/robust_methods.py"),
    ],
)
def test_consumer_of_results_reaches_the_code_of_their_producer(consumer, producer):
    assert find_files(producer) <= find_files(consumer)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import lisse\nlisse.VATLoss(eps=1).eps", True),
        ("import lisse as library\nlibrary.VATLoss", True),
        ("import lisse.core\nlisse.VATLoss", True),
        ("import lisse\ngetattr(lisse, name)", True),
        ("from lisse import VATLoss", True),
        ("from lisse import losses", True),
        ("from lisse import *", True),
        ("def run():\n    import lisse.losses", True),
        ("import lisse", False),
        ("import lisse\nlisse.L2", False),
    ],
)
def test_lazy_export_is_reached_only_if_used(source, expected, tmp_path):
    (script := tmp_path / "script.py").write_text(source)
    assert ("lisse/losses.py" in find_files(script)) is expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            "def f(x): return g(x, 'a')",
            '"""A."""\ndef f(x):\n  """B."""\n  return g(\n x, "a",\n)  # C',
            True,
        ),
        ("class A: pass", 'class A:\n    """A."""', True),
        ("x = 0", "x = 0.0", False),
        ("x = None", "x = False", False),
        ("x = 'a'", "x = 'b'", False),
        ("x[a:]", "x[:a]", False),
        ("if a:\n  b()\n  c()", "if a:\n  b()\nc()", False),
    ],
)
def test_fingerprint_depends_only_on_the_syntax_tree(first, second, expected, tmp_path):
    is_equal = fingerprint_source(tmp_path / "a", first) == fingerprint_source(tmp_path / "b", second)
    assert is_equal is expected


def test_fingerprint_covers_a_template_that_the_module_names(tmp_path):
    first, second = (fingerprint_source(tmp_path / text, "load('page.html')", text) for text in "ab")
    assert first != second


def test_fingerprint_is_the_same_on_every_python_version(tmp_path):
    source = "import a\nfrom b import c\ndef f[T](x: T, *, y=None):\n    return f'ε {x!r:>{y}} {x:.{y}f}'"
    assert fingerprint_source(tmp_path / "a", source) == "426e0200ff9a6a84"  # from Python 3.12
