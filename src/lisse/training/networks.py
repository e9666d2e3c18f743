"""The default network: several small perceptrons that train side by side."""

import math
from collections.abc import Sequence
from itertools import pairwise, zip_longest

import torch
from torch import Tensor, nn

NORM_EPS = 1e-5


class BatchedMLPEnsemble(nn.Module):
    """Independent perceptrons with batch norm, run as one batched product per layer.

    It maps (members × rows, features) to (members × rows, *output_shape), and member k gets the k-th block of
    rows. So to a loss it is one ordinary model, and the cost of a Python call is paid once for all members.

    Args:
        sizes: of the input and of each hidden layer.
        noise: the standard deviation of Gaussian noise that is added after each ReLU in training mode.
        normalize_output: put batch norm on the output layer too.
    """

    def __init__(
        self,
        member_count: int,
        sizes: Sequence[int],
        output_shape: Sequence[int],
        *,
        noise: float = 0.0,
        normalize_output: bool = False,
    ) -> None:
        super().__init__()
        self.noise = noise
        self.member_count, self.output_shape = member_count, output_shape
        sizes = [*sizes, math.prod(output_shape)]
        self.weights = nn.ParameterList(
            torch.empty(member_count, after, before).uniform_(-1, 1) * before**-0.5
            for before, after in pairwise(sizes)
        )
        normalized_sizes = sizes[1:] if normalize_output else sizes[1:-1]
        self.gains = nn.ParameterList(torch.ones(member_count * size) for size in normalized_sizes)
        self.biases = nn.ParameterList(torch.zeros(member_count * size) for size in sizes[1:])

    def forward(self, x: Tensor) -> Tensor:
        # Units come before rows, so that one norm serves all members.
        hidden: Tensor = x.unflatten(0, (self.member_count, -1)).mT
        hidden_layer_count = len(self.weights) - 1
        for index, (weight, gain, bias) in enumerate(zip_longest(self.weights, self.gains, self.biases)):
            if gain is None:
                hidden = torch.baddbmm(bias.view(self.member_count, -1, 1), weight, hidden)
                break
            hidden = torch.bmm(weight, hidden)
            # With a group per unit this is batch norm, whose own kernel is three times slower here.
            units = torch.group_norm(hidden.view(1, len(gain), -1), len(gain), gain, bias, NORM_EPS)
            hidden = (self._activate(units) if index < hidden_layer_count else units).view_as(hidden)
        return hidden.mT.contiguous().view(-1, *self.output_shape)

    @torch.no_grad()
    def fold_normalization(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Plain layers, with the statistics of the batch `x` folded in. A ReLU goes between them.

        Each is a weight (members, inputs, outputs) and a bias (members, 1, outputs). In training mode, the
        statistics include the noise.
        """
        hidden, layers = x.unflatten(0, (self.member_count, -1)), []
        for weight, gain, bias in zip_longest(self.weights, self.gains, self.biases):
            if gain is None:
                layers.append((weight.mT.clone(), bias.view(self.member_count, 1, -1).clone()))
                break
            variance, mean = torch.var_mean(hidden @ weight.mT, 1, correction=0, keepdim=True)
            scale = gain.view_as(mean) * (variance + NORM_EPS).rsqrt()
            layers.append((weight.mT * scale, bias.view_as(mean) - mean * scale))
            hidden = self._activate(torch.baddbmm(layers[-1][1], hidden, layers[-1][0]))
        return layers

    def _activate(self, hidden: Tensor) -> Tensor:
        hidden = hidden.relu_()
        return (
            hidden.add(torch.randn_like(hidden), alpha=self.noise) if self.noise and self.training else hidden
        )
