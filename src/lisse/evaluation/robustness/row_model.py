"""A user's model, called on any of the rows with the attacked inputs replaced."""

from typing import Any

import torch
from torch import Tensor

from lisse.core.forward_runner import Model
from lisse.core.grad_mode import check_inference_tensors, set_grad_mode
from lisse.core.graphs import NoGradientError, compute_vjp
from lisse.core.heads import Head
from lisse.core.outputs import read_output
from lisse.core.shapes import as_setting
from lisse.evaluation.robustness.progress import ProgressBar
from lisse.evaluation.robustness.rows import Rows

#: A random model is searched through the mean of this many passes.
DRAW_COUNT = 8
MAX_PROBE_ROWS = 16


class RowModel:
    """Its methods take `indices` of rows, on the device of the data. A graph takes all its rows at once."""

    def __init__(
        self,
        model: Model,
        rows: Rows,
        head: Head | None,
        device: torch.device,
        batch_size: int,
        progress: ProgressBar,
    ) -> None:
        self._model, self.rows, self.head = model, rows, head
        self.device, self._batch_size, self.progress = device, batch_size, progress

    @property
    def batch_size(self) -> int:
        return len(self.rows.x) if self.rows.is_graph else self._batch_size

    def split_indices(self) -> tuple[Tensor, ...]:
        return tuple(torch.arange(len(self.rows.x), device=self.rows.x.device).split(self.batch_size))

    def get_probe_indices(self) -> Tensor:
        return self.split_indices()[0][: None if self.rows.is_graph else MAX_PROBE_ROWS]

    def compute_output(self, indices: Tensor, x: Tensor) -> Tensor:
        """Return the output at `x`, which replaces the attacked inputs of these rows."""
        rows = self.rows
        others = {
            key: (values if rows.is_graph else values[indices.to(values.device)]).to(self.device)
            for key, values in rows.inputs.get_tensors().items()
            if key not in rows.keys
        }
        self.progress.count_pass()
        # The copy is for a model that works in place.
        inputs = rows.inputs.replace(others | dict(zip(rows.keys, rows.unpack(x.clone()), strict=True)))
        output = self._read(inputs.call(self._model)).to(self.device)
        if len(indices) == 1 == output.ndim:
            output = output[None]  # the model may have squeezed its batch axis away
        if len(output) != len(indices):
            raise ValueError(
                f"The model returns the shape {tuple(output.shape)} for {len(indices)} rows. evaluate needs "
                "an output whose first axis runs over the rows."
            )
        return output

    def compute_clean_output(self, indices: Tensor) -> Tensor:
        with set_grad_mode(False):
            return self.compute_output(indices, self.rows.x[indices].to(self.device))

    def needs_all_rows(self) -> bool:
        """Whether the model fails on a part of a table, as a graph network that holds its edges does."""
        indices = self.get_probe_indices()[: len(self.rows.x) // 2]
        if self.rows.x.ndim != 2 or not len(indices):
            return False
        try:
            self.compute_clean_output(indices)
        except (RuntimeError, IndexError):  # any other cause shows again on all the rows
            return True
        return False

    def is_random(self) -> bool:
        first, *others = (self.compute_clean_output(self.get_probe_indices()) for _ in range(DRAW_COUNT))
        tolerance = 1e-4 * float(first.abs().median())  # some devices add up in a new order each time
        return not all(torch.allclose(first, other, rtol=1e-4, atol=tolerance) for other in others)

    def has_gradient(self) -> bool:
        """Whether the model, which runs without gradients, can be differentiated for its input."""
        indices = self.get_probe_indices()

        def differentiate() -> None:
            x = self.rows.x[indices].to(self.device).requires_grad_()
            output = self.compute_output(indices, x)
            compute_vjp([output], [torch.ones_like(output)], [x], retain_graph=False)

        try:
            differentiate()
        except NoGradientError:
            return False
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # from .numpy(), or an operation without a derivative
            check_inference_tensors(differentiate)
            return False
        return True

    def _read(self, output: Any) -> Tensor:
        """Beside all that a loss reads, an array, as from `predict_proba`, and the scalar of a squeeze."""
        if hasattr(output, "__array__"):
            output = torch.atleast_1d(output if isinstance(output, Tensor) else as_setting(output))
        return read_output(output, None if self.head is None else self.head.key)
