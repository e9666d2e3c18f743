"""Let several passes share one look-up of the word vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn


@contextmanager
def shared_lookup(table: nn.Module | None, ids: Tensor | None) -> Iterator[None]:
    """Passes that end in one backward reuse the first one's vectors for `ids`.

    Each look-up's gradient is as large as the whole table, which may be half of the model.
    """
    if type(table) is not nn.Embedding or ids is None:
        yield
        return
    first: list[Tensor] = []

    def reuse(_: nn.Module, arguments: tuple[Any, ...], vectors: Tensor) -> Tensor | None:
        if not (arguments and arguments[0].data_ptr() == ids.data_ptr() and arguments[0].shape == ids.shape):
            return None
        if (
            not first and vectors.grad_fn is not None
        ):  # checkpointing makes even a no_grad pass's require grad
            first.append(vectors)
        return first[0].clone() if first else None  # a model may add to it in place

    with table.register_forward_hook(reuse):
        yield
