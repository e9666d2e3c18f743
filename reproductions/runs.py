"""What the experiments share: their checkpoints and the test error."""

from functools import partial
from pathlib import Path

import torch

from experiments.fingerprint import hash_text
from experiments.records import Records

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
SEEDS = [0, 1, 2]
TRIAL_SEEDS = [1000]  # no scored run draws the same labels
CHECKPOINT_INTERVAL = 60  # seconds
MAX_FILE_STEM_LENGTH = 120


class Runs(Records):
    def checkpoint(self, **key):
        """Training from a finished checkpoint takes no step, so this also gives a trained network back."""
        name = ",".join(f"{field}={value}" for field, value in sorted(key.items()))
        stem = name if len(name) <= MAX_FILE_STEM_LENGTH else hash_text(name)
        return self.cache_directory / f"{stem}.safetensors"

    def measure(self, function, *inputs, **key):
        """The function is also given `checkpoint=`."""
        return super().measure(partial(function, checkpoint=self.checkpoint(**key)), *inputs, **key)


@torch.no_grad()
def accuracy(model, x, y, attack=None):
    """In percent, at the perturbation that the loss `attack` finds."""
    hits = [
        model(x + attack.perturbation(model, x, y) if attack else x).argmax(1) == y
        for x, y in zip(x.split(250), y.split(250), strict=True)
    ]
    return percent(torch.cat(hits).cpu().double().mean())


def percent(share):
    return round(100 * float(share), 2)


def error(model, data):
    """On the test rows, in percent."""
    return round(100 - accuracy(model, data.test_x, data.test_y), 2)


def outcome(model, data, history):
    return {"error": error(model, data), "cpu_seconds": round(history["cpu_seconds"][-1], 1)}
