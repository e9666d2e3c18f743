"""Process-wide settings of torch that a pass overrides, safely for concurrent threads."""

import threading
from collections.abc import Callable
from functools import partial

import torch

Restore = Callable[[], object]


class SharedOverride:
    """A reference-counted context manager: the first entry calls `apply`, and the last exit undoes it.

    If each thread saved and restored the setting itself, one could save another's override.
    """

    def __init__(self, apply: Callable[[], Restore]) -> None:
        self._apply, self._lock, self._entry_count = apply, threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._restore = self._apply()
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._restore()


def _force_eager() -> Restore:
    stance = torch.compiler.set_stance("force_eager")
    stance.__enter__()
    return partial(stance.__exit__, None, None, None)


def _disable_attention_fast_path() -> Restore:
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    return partial(torch.backends.mha.set_fastpath_enabled, was_enabled)


def _disable_cudnn() -> Restore:
    was_enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    return partial(setattr, torch.backends.cudnn, "enabled", was_enabled)


EAGER_EXECUTION = SharedOverride(_force_eager)
#: Without gradients, nn.TransformerEncoder takes a fast path that gives other outputs at the padding.
NO_ATTENTION_FAST_PATH = SharedOverride(_disable_attention_fast_path)
#: cuDNN's recurrent layers have no backward in eval mode.
NO_CUDNN = SharedOverride(_disable_cudnn)
