"""A stored result is reused only with the code, the library versions and the device that measured it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from benchmarks import tables
from experiments import environment, records
from experiments.records import Records
from reproductions.runs import Runs


@pytest.fixture
def open_records(tmp_path):
    """Return a function that opens the same results file for a script with the given source."""

    def open_records(source="eps = 1", kind=Records, **options):
        directory = tmp_path / f"copy-{len(list(tmp_path.glob('copy-*')))}"
        directory.mkdir()
        (script := directory / "script.py").write_text(source)
        return kind(tmp_path, "runs", script, **{"device": "cpu"} | options)

    return open_records


def measure(store, error, **key):
    return store.measure(lambda **_: {"error": error}, **key)["error"]


def read_errors(store):
    return [json.loads(line)["error"] for line in store.path.read_text().splitlines()]


def test_code_change_remeasures_and_replaces_the_record(open_records, capsys):
    for seed in (0, 1):
        measure(open_records(), 10 + seed, seed=seed)
    assert measure(open_records("eps = 1  # comment"), 20, seed=0) == 10
    assert not capsys.readouterr().err
    store = open_records("eps = 2")
    assert store.rows() == []
    assert measure(store, 20, seed=0) == 20
    assert "remeasuring because the code changed" in capsys.readouterr().err
    assert store.frame().to_dict("records") == [{"seed": 0, "error": 20}]
    assert read_errors(store) == [11, 20]


def test_library_upgrade_remeasures_and_replaces_the_record(open_records, monkeypatch, capsys):
    measure(open_records("import sklearn"), 10, seed=0)
    get_version = environment._get_version
    monkeypatch.setattr(
        environment, "_get_version", lambda name: "99" if name == "scikit-learn" else get_version(name)
    )
    assert measure(store := open_records("import sklearn"), 20, seed=0) == 20
    assert f"scikit-learn {get_version('scikit-learn')} -> 99" in capsys.readouterr().err
    assert read_errors(store) == [20]


def test_cpu_and_cuda_records_coexist(open_records, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    measure(open_records(), 10, seed=0)
    assert measure(open_records(device="cuda"), 20, seed=0) == 20
    assert measure(store := open_records("eps = 2", device="cuda"), 30, seed=0) == 30
    assert read_errors(store) == [10, 30]


def test_reuse_on_other_hardware_is_reported(open_records, monkeypatch, capsys):
    measure(open_records(), 10, seed=0)
    monkeypatch.setattr(records, "describe_hardware", lambda _: "another CPU")
    assert measure(open_records(), 20, seed=0) == 10
    assert "this run is on another CPU" in capsys.readouterr().err


def test_record_without_fingerprint_is_stale_and_only_a_cpu_run_replaces_it(open_records, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GPU")
    (store := open_records()).path.write_text(
        '{"seed": 0, "error": 10, "device": "cpu", "hardware": "CPU"}\n'
    )
    measure(open_records(device="cuda"), 20, seed=0)
    assert read_errors(store) == [10, 20]
    measure(store, 30, seed=0)
    assert read_errors(store) == [20, 30]


def test_record_replaces_stale_records_with_other_tuned_values(open_records):
    measure(open_records(), 10, seed=0, eps=1)
    store = open_records("eps = 2", tuned_fields=["eps"])
    measure(store, 20, seed=0, eps=2)
    measure(store, 30, seed=0, eps=3)
    assert read_errors(store) == [20, 30]


def test_failed_measurement_keeps_the_stale_record(open_records):
    measure(open_records(), 10, seed=0)
    with pytest.raises(ZeroDivisionError):
        (store := open_records("eps = 2")).measure(lambda seed: 1 / seed, seed=0)
    assert read_errors(store) == [10]


def test_key_with_a_metadata_field_is_rejected(open_records):
    with pytest.raises(ValueError, match="device"):
        measure(open_records(), 10, device="cuda")


def test_concurrent_writers_lose_and_duplicate_nothing(open_records):
    def write(store, start):
        for seed in range(start, start + 20):
            measure(store, seed, seed=seed)

    # Each write opens the lock file anew, so threads contend for it as processes do.
    stores = [open_records() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, stores, range(0, 40, 10)))
    assert sorted(read_errors(stores[0])) == list(range(50))


def test_checkpoint_is_keyed_by_code_and_device(open_records):
    (path := open_records(kind=Runs).checkpoint(seed=0)).parent.mkdir(parents=True)
    path.touch()
    assert open_records(kind=Runs).checkpoint(seed=0) == path
    assert open_records(kind=Runs, device="cuda").checkpoint(seed=0) != path
    runs = open_records("eps = 2", kind=Runs)
    assert not runs.measure(lambda checkpoint, seed: {"resumed": checkpoint.exists()}, seed=0)["resumed"]
    assert not path.exists()


def test_results_default_to_the_directory_beside_the_script():
    options = records.create_parser("", tables.__file__).parse_args([])
    assert options.results == Path(tables.__file__).parent / "results"


def test_image_loaders_import_without_pooch():
    code = "import sys; sys.modules['pooch'] = None; import experiments.images"
    root = Path(records.__file__).parents[1]
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)
