"""Save, restore and seed the global random generators."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

CPU = torch.device("cpu")
# A CUDA kernel advances the Philox offset by the count of numbers per thread, some thousands at most.
RESERVED_OFFSET_COUNT = 2**24


class RandomState:
    """A snapshot of the global generators, which replays dropout. As a context manager, it restores on exit.

    Args:
        devices: accelerators whose generators are included besides the CPU's.
        torch_only: skip the generators of Python and NumPy, which are slower to read.
    """

    def __init__(self, devices: Iterable[torch.device] = (), *, torch_only: bool = False) -> None:
        self._setters: list[Callable[[], Any]] = []
        for device in list_generator_devices(devices):
            self._setters.append(partial(set_generator_state, get_generator_state(device), device))
            if device != CPU:
                self._setters[-1]()  # this reseeds cuDNN's recurrent dropout, so the first pass needs it too
        if torch_only:
            return
        self._setters.append(partial(random.setstate, random.getstate()))
        if (numpy_random := sys.modules.get("numpy.random")) is not None:
            state = numpy_random.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":  # NumPy reads a list 15 times faster than its own array
                state["state"]["key"] = state["state"]["key"].tolist()
            self._setters.append(partial(numpy_random.set_state, state))

    def restore(self) -> None:
        for setter in self._setters:
            setter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device` inside the block, and restore them after it."""
    with RandomState([device], torch_only=True):
        for generator_device in list_generator_devices([device]):
            state = torch.Generator(generator_device).manual_seed(seed).get_state()
            set_generator_state(state, generator_device)
        yield


def reserve_cuda_offsets(device: torch.device) -> Tensor:
    """Advance the generator of `device` past a range of offsets, and return the state at its start."""
    start = get_generator_state(device)
    end = start.clone()
    # The state is an int64 seed and an int64 offset. `Generator.set_offset` raises during graph capture.
    end.view(torch.int64)[1] += RESERVED_OFFSET_COUNT
    set_generator_state(end, device)
    return start


def list_generator_devices(devices: Iterable[torch.device]) -> list[torch.device]:
    """Return the CPU and the accelerators among `devices`. Each has a global generator."""
    return [CPU, *(device for device in devices if device.type not in ("cpu", "meta"))]


def get_generator_state(device: torch.device = CPU) -> Tensor:
    return torch.get_rng_state() if device == CPU else torch.get_device_module(device).get_rng_state(device)


def set_generator_state(state: Tensor, device: torch.device = CPU) -> None:
    if device == CPU:
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)
