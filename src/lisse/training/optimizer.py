"""The optimizer interface of the training loop, and Adam in one fused kernel."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

State = dict[str, Tensor]


class Optimizer(ABC):
    """An update rule whose whole state is tensors, so that it can be saved and captured in a CUDA graph.

    Attributes:
        state: for each parameter, the result of `create_state`. Empty until its first gradient.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._parameters = list(parameters)
        self.state: list[State] = [{} for _ in self._parameters]

    @abstractmethod
    def create_state(self, parameter: Tensor) -> State: ...

    @abstractmethod
    def update(self, parameters: list[Tensor], states: list[State], learning_rate: float | Tensor) -> None:
        """Change `parameters`, which all have a gradient, and their `states` in place."""

    def load(self, index: int, saved: State) -> None:
        # A copy, as a fused kernel requires that a moment is laid out like its parameter.
        fresh = self.create_state(self._parameters[index])
        self.state[index] = {name: fresh[name].copy_(value) for name, value in saved.items()}

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, learning_rate: float | Tensor) -> None:
        """In a CUDA graph, `learning_rate` is a scalar on the device."""
        parameters, states = [], []
        for parameter, state in zip(self._parameters, self.state, strict=True):
            if parameter.grad is not None:
                if not state:
                    state.update(self.create_state(parameter))
                parameters.append(parameter)
                states.append(state)
        self.update(parameters, states, learning_rate)


class Adam(Optimizer):
    """The steps of `torch.optim.Adam(fused=True)`, whose constructor spends a second importing dynamo."""

    def __init__(self, parameters: Iterable[Tensor], *, beta1: float = 0.9) -> None:
        super().__init__(parameters)
        self.beta1 = beta1

    def create_state(self, parameter: Tensor) -> State:
        count = torch.zeros((), dtype=torch.float32, device=parameter.device)
        return {
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
            "step": count,
        }

    def update(self, parameters: list[Tensor], states: list[State], learning_rate: float | Tensor) -> None:
        means, squares, counts = (
            [state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step")
        )
        adam(
            parameters,
            [parameter.grad for parameter in parameters if parameter.grad is not None],
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=self.beta1,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
