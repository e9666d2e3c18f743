"""The device on which networks run."""

import torch

from lisse.errors import InputError


def default_device() -> torch.device:
    """The current CUDA device if there is one, else Apple's MPS if present, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.mps.is_available() else "cpu")


def select_device(name: str | None) -> torch.device:
    device = default_device() if name is None else torch.device(name)
    if device.type in ("cuda", "mps") and not torch.get_device_module(device).is_available():
        raise InputError(
            f"device is {name!r}, but torch finds no {device.type.upper()} device. Leave it out."
        )
    return device
