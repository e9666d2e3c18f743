"""What the timed CIFAR-10 recipes share: bfloat16, channels-last, Muon and CUDA graphs."""

import torch

from experiments.timing import measure_time
from lisse.training.loop import train
from lisse.training.schedules import linear_decay
from reproductions.muon import Muon

SHORT_RUN, LONG_RUN = 10, 90  # steps


def autocast(device):
    # A weight that is cast and cached under no_grad would get no gradient from later passes.
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda", cache_enabled=False)


def train_network(model, objective, steps, rate, seed, **settings):
    """Return the seconds of training, which include the graph capture and exclude loading the data."""
    optimizer = Muon(model.to(memory_format=torch.channels_last).parameters())
    settings |= {"steps": steps, "learning_rate": rate, "schedule": linear_decay(0.2), "seed": seed}
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        _, seconds = measure_time(
            lambda: train(model, objective, optimizer=optimizer, capture=True, **settings)
        )
    return round(seconds, 2)


def fit_step_count(paces, run, seconds, **key):
    """Return how many steps of `run(**key, steps=...)` take `seconds`. The records `paces` keep its speed."""

    def measure_pace(**key):
        _, short, long = (run(**key, steps=steps)["seconds"] for steps in (SHORT_RUN, SHORT_RUN, LONG_RUN))
        return {"seconds per step": (long - short) / (LONG_RUN - SHORT_RUN), "short run": short}

    pace = paces.measure(measure_pace, **key)
    return max(1, SHORT_RUN + round((seconds - pace["short run"]) / pace["seconds per step"]))
