"""The whole state of a training run in one safetensors file, so that a killed run resumes exactly."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from lisse.core.random_state import get_generator_state, list_generator_devices, set_generator_state
from lisse.io.atomic import write_atomically
from lisse.training.optimizer import Optimizer

ADVICE = "Delete it to start afresh, or give another path."


class Checkpoint:
    """`settings` identify the run. `copies` are further sets of weights, restored in place."""

    def __init__(
        self,
        path: Path,
        settings: dict[str, Any],
        model: nn.Module,
        optimizer: Optimizer,
        copies: dict[str, dict[str, Tensor]],
    ) -> None:
        self._path, self._settings, self._optimizer = path, json.dumps(settings), optimizer
        self._model, self._copies = model, copies
        self._devices = list_generator_devices([next(model.parameters()).device])

    def save(self, history: dict[str, list[float]]) -> None:
        random = {device.type: get_generator_state(device) for device in self._devices}
        moments = {f"optimizer{index}": part for index, part in enumerate(self._optimizer.state)}
        tensors = {
            f"{group}/{name}": value.clone(memory_format=torch.contiguous_format)
            for group, part in (self._get_weights() | moments | {"random": random}).items()
            for name, value in part.items()
        }
        self._path.parent.mkdir(parents=True, exist_ok=True)
        metadata = {"settings": self._settings, "history": json.dumps(history)}
        write_atomically(self._path, save(tensors, metadata))

    def restore(self) -> dict[str, list[float]]:
        """Restore the saved state and return its history, which is empty if the file does not exist."""
        if not self._path.exists():
            return {}
        groups: dict[str, dict[str, Tensor]] = {}
        with safe_open(self._path, "pt") as file:
            saved = file.metadata() or {}
            if saved.get("settings") != self._settings:
                raise ValueError(
                    f"{self._path} is from a run with {saved.get('settings')}, not {self._settings}. {ADVICE}"
                )
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key)
        if _get_shapes(groups["model"]) != _get_shapes(self._model.state_dict()):
            raise ValueError(f"{self._path} holds the weights of another network. {ADVICE}")
        for group, part in self._get_weights().items():
            for name, value in part.items():
                value.copy_(groups[group][name])
        for index in range(len(self._optimizer.state)):
            self._optimizer.load(index, groups.get(f"optimizer{index}", {}))
        for device in self._devices:
            if device.type in groups["random"]:  # the run may have started on another device type
                set_generator_state(groups["random"][device.type], device)
        history: dict[str, list[float]] = json.loads(saved["history"])
        return history

    def _get_weights(self) -> dict[str, dict[str, Tensor]]:
        # Not cached: a module may replace a buffer.
        return {"model": self._model.state_dict(), **self._copies}


def _get_shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items()}
