"""Fit each kind of task on the simulated accelerator. `test_accelerator.py` runs this in a subprocess."""

import json
import sys

import numpy as np
from simulated_device import DEVICE_TYPE, host_transfers
from sklearn.datasets import load_digits

import lisse
from lisse.training import loop
from lisse.training.capture import WARMUP_STEP_COUNT
from lisse.training.networks import BatchedMLPEnsemble

create_step, replayed_steps = loop._create_step, []


def create_recorded_step(model, *arguments):
    run_step, phases = create_step(model, *arguments), []

    def run_recorded_step(progress, factors):
        host_transfers.clear()
        values = run_step(progress, factors)
        # Without capture, `progress` differs at each step.
        if isinstance(model, BatchedMLPEnsemble) and phases.count(progress) >= WARMUP_STEP_COUNT:
            replayed_steps.append(list(map(str, host_transfers)))
        phases.append(progress)
        return values

    return run_recorded_step


def fit_tasks(device):
    """Yield the name of each task and the score on its unlabeled rows."""
    X, digits = (part[:400] for part in load_digits(return_X_y=True))
    ink = X[:, :32].sum(1)
    tasks = {
        "classes": (lisse.VATClassifier, digits),
        "ratings": (lisse.VATClassifier, np.digitize(ink, np.quantile(ink, [0.2, 0.4, 0.6, 0.8]))),
        "tags": (lisse.VATClassifier, np.stack([digits % 2, digits < 5], 1)),
        "values": (lisse.VATRegressor, ink),
    }
    for name, (estimator_type, y) in tasks.items():
        labels = y.astype(float)
        labels[100:] = np.nan
        weights = 1 + np.arange(400) % 2 if name == "values" else None
        model = estimator_type(steps=12, device=device, random_state=0).fit(X, labels, sample_weight=weights)
        yield name, model.score(X[100:], y[100:])


if __name__ == "__main__":
    expected = dict(fit_tasks("cpu"))
    loop._create_step = create_recorded_step
    actual = dict(fit_tasks(DEVICE_TYPE))
    json.dump({"expected": expected, "actual": actual, "replayed_steps": replayed_steps}, sys.stdout)
