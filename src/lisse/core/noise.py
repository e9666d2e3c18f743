"""The random numbers that a search draws."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from lisse.core.random_state import get_generator_state, reserve_cuda_offsets, set_generator_state


class Noise:
    """The source of one call's random starts, apart from the global stream that is replayed for dropout.

    Args:
        devices: on the CUDA devices among these, the numbers come from a reserved range of the global
            generator, since a CUDA graph cannot capture the creation of a generator.
    """

    def __init__(
        self, generator: torch.Generator | None, *, needed: bool, devices: Iterable[torch.device] = ()
    ) -> None:
        self._generator, self._seed = generator, 0
        self._reserved_states: dict[torch.device, Tensor] = {}
        if needed and generator is None:
            self._seed = int(torch.randint(2**62, (), device="cpu"))
            self._reserved_states = {
                device: reserve_cuda_offsets(device) for device in set(devices) if device.type == "cuda"
            }

    def draw(self, sample: Callable[..., Tensor], shape: Sequence[int], like: Tensor) -> Tensor:
        """Numbers from `torch.rand` or `torch.randn`, with the dtype and device of `like`."""
        if (device := like.device) in self._reserved_states:
            outer_state = get_generator_state(device)
            set_generator_state(self._reserved_states[device], device)
            values = sample(shape, device=device, dtype=like.dtype)
            self._reserved_states[device] = get_generator_state(device)
            set_generator_state(outer_state, device)
            return values
        if self._generator is None:
            self._generator = torch.Generator(device).manual_seed(self._seed)
        generator = self._generator
        values = sample(shape, generator=generator, device=generator.device, dtype=like.dtype)
        return values if values.device == device else values.to(device)
