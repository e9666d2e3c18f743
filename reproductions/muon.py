"""Muon (Jordan et al., 2024) for convolutions that batch norm follows, and Adam for the other parameters."""

import torch

from lisse.training.optimizer import Adam

# Of the quintic Newton-Schulz iteration, which takes all singular values to about 1.
COEFFICIENTS, ITERATION_COUNT = (3.4445, -4.7750, 2.0315), 4


def orthogonalize(matrix):
    """Return approximately U Vᵀ, for the singular value decomposition U S Vᵀ of `matrix`."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = COEFFICIENTS
    x = (matrix / matrix.norm().clamp_min(1e-12)).to(torch.bfloat16 if matrix.is_cuda else matrix.dtype)
    for _ in range(ITERATION_COUNT):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(Adam):
    """Each kernel is rescaled to the norm of an orthogonal matrix, so the learning rate is a relative step.

    Args:
        adam_factor: Adam's learning rate, as a multiple of Muon's.
    """

    def __init__(self, parameters, *, momentum=0.85, adam_factor=0.1):
        super().__init__(parameters)
        self._momentum, self._adam_factor = momentum, adam_factor

    def create_state(self, parameter):
        if parameter.ndim == 4:
            return {"velocity": torch.zeros_like(parameter)}
        return super().create_state(parameter)

    def update(self, parameters, states, learning_rate):
        adam_parameters, adam_states = [], []
        for parameter, state in zip(parameters, states, strict=True):
            if parameter.ndim != 4:
                adam_parameters.append(parameter)
                adam_states.append(state)
                continue
            state["velocity"].lerp_(parameter.grad, 1 - self._momentum)
            nesterov = parameter.grad.lerp(state["velocity"], self._momentum)
            # In channels-last layout, this order of the axes flattens without a copy.
            kernel, nesterov = parameter.movedim(1, -1), nesterov.movedim(1, -1)
            direction = orthogonalize(nesterov.flatten(1)).reshape(kernel.shape)
            kernel.mul_(len(kernel) ** 0.5 / kernel.norm()).sub_(direction * learning_rate)
        super().update(adam_parameters, adam_states, self._adam_factor * learning_rate)
