"""Replay a training step as a CUDA graph, which replaces its hundreds of kernel launches with one."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

#: Given the progress and the scheduled factors, updates the weights and returns the values of the terms.
Step = Callable[[float, Sequence[float | Tensor]], Tensor]
# Eager steps create the optimizer's state and the libraries' workspaces, which a capture cannot.
WARMUP_STEP_COUNT = 2
CAPTURE_ADVICE = (
    "This happened while train(capture=True) captured the step in a CUDA graph. The objective and the model "
    "must not read values from the GPU or copy CPU tensors to it."
)


class CapturedStep:
    """Runs `step` eagerly at first, then replays its graph. A new `progress` starts a new capture."""

    def __init__(self, step: Step, factor_count: int, device: torch.device) -> None:
        self._step, self._device = step, device
        self._factors = [torch.zeros((), dtype=torch.float32, device=device) for _ in range(factor_count)]
        self._progress: float | None = None
        self._warmup_count = 0
        self._captured: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, progress: float, factors: Sequence[float | Tensor]) -> Tensor:
        if progress != self._progress:
            self._progress, self._warmup_count, self._captured = progress, 0, None
        for static_factor, factor in zip(self._factors, factors, strict=True):
            static_factor.fill_(factor)
        if self._warmup_count < WARMUP_STEP_COUNT:
            self._warmup_count += 1
            return self._warm_up(progress)
        if self._captured is None:
            self._captured = self._capture(progress)
        graph, values = self._captured
        graph.replay()
        return values.clone()

    def _warm_up(self, progress: float) -> Tensor:
        stream, current_stream = _get_capture_stream(self._device), torch.cuda.current_stream(self._device)
        stream.wait_stream(current_stream)
        with torch.cuda.stream(stream):
            values = self._step(progress, self._factors)
        current_stream.wait_stream(stream)
        return values

    def _capture(self, progress: float) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph, stream = torch.cuda.CUDAGraph(), _get_capture_stream(self._device)
        try:
            # The outer context restores the current stream, which the inner one does not after a failure.
            with (
                torch.cuda.stream(stream),
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                return graph, self._step(progress, self._factors)
        except RuntimeError as error:
            error.add_note(CAPTURE_ADVICE)
            raise


@cache  # cuBLAS and the allocator keep memory for each stream
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
