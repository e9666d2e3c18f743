"""Present the Trainer's passes to a loss, and configure the loss for one batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn


class ModelFunction(nn.Module):
    """Runs `function(model, **inputs)`. Unlike a plain function, it shows the loss the model's layers."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._function = model, function

    def forward(self, **inputs: Any) -> Any:
        return self._function(self.model, **inputs)


@contextmanager
def override_attributes(owner: object, **attributes: Any) -> Iterator[None]:
    """Change the user's own object, not a copy, so that a callback can schedule and read it."""
    originals = {name: getattr(owner, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in originals.items():
            setattr(owner, name, value)
