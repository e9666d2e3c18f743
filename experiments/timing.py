"""Wall-clock time and peak memory of a function, alone or interleaved with others."""

import re
import time
from itertools import accumulate, cycle, permutations
from pathlib import Path

import pandas as pd
import torch


def measure_time(function, *inputs):
    """Return the result of `function(*inputs)` and the seconds until the device has finished too."""
    start = time.perf_counter()
    result = function(*inputs)
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return result, time.perf_counter() - start


def time_interleaved(functions, round_count, warmup_count=1, setup=lambda: None):
    """Return seconds, with a column per entry of `functions` and a row per round. `setup` is not timed.

    The rounds cycle through every order, so that neither drift nor allocator state favors one function.
    """
    seconds = [{} for _ in range(warmup_count + round_count)]
    for row, order in zip(seconds, cycle(permutations(functions))):
        for name in order:
            setup()
            row[name] = measure_time(functions[name])[1]
    return pd.DataFrame(seconds[warmup_count:])


def measure_peak_tensor_bytes(function):
    """Return the peak size of the tensors that a short-running `function` allocates."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        function()
    changes = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))


def measure_time_and_memory(function, *inputs):
    """Return the result, the seconds, and the process's peak resident memory in GB. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    result, seconds = measure_time(function, *inputs)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return result, seconds, round(int(peak) * 1024 / 1e9, 2)
