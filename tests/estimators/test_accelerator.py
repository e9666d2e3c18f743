"""The estimators on a simulated accelerator, which raises wherever a tensor is on the wrong device."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def results():
    script = Path(__file__).with_name("fit_on_simulated_device.py")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_scores_match_those_on_the_cpu(results):
    assert results["actual"] == pytest.approx(results["expected"], abs=0.05)


def test_replayed_steps_transfer_nothing_between_host_and_device(results):
    assert results["replayed_steps"] and not any(results["replayed_steps"])
