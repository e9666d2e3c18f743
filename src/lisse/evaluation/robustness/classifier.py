"""A model with one prediction per row, seen as a function from rows to one score per class."""

import torch
from torch import Tensor

from lisse.core.diagnostics import are_probabilities
from lisse.core.grad_mode import set_grad_mode
from lisse.core.heads import Bernoulli, Categorical, Head
from lisse.evaluation.robustness.row_model import DRAW_COUNT, RowModel

#: The label of a position that does not count, and the prediction for one whose output is NaN.
NO_CLASS = -1


class Classifier:
    """Scores any of the rows, with the attacked input replaced.

    Attributes:
        labels: each row's class, on the device that holds the data.
        clean: the scores of the rows as they are, on that device too.
    """

    def __init__(self, model: RowModel) -> None:
        self.model = model
        output = self._compute_all_outputs(model.rows.x)
        check_no_nan(output)
        self._head = _choose_head(output, model.head)
        self._gives_probabilities = output.ndim == 2 and are_probabilities(output)
        self.clean = convert_to_scores(output, self._head, self._gives_probabilities)
        self.labels = read_labels(model.rows.labels, output, self._head)
        self.is_random, self.has_gradient = model.is_random(), model.has_gradient()

    def compute_scores(self, indices: Tensor, x: Tensor) -> Tensor:
        """Return the scores at `x`, which replaces the rows at `indices`."""
        draws = [
            convert_to_scores(self._compute_output(indices, x), self._head, self._gives_probabilities)
            for _ in range(DRAW_COUNT if self.is_random else 1)
        ]
        return torch.stack(draws).mean(0) if self.is_random else draws[0]

    def predict(self, x: Tensor) -> Tensor:
        """Make one pass over all the rows, as the user would."""
        output = self._compute_all_outputs(x)
        return predict_classes(convert_to_scores(output, self._head, self._gives_probabilities))

    def _compute_all_outputs(self, x: Tensor) -> Tensor:
        with set_grad_mode(False):
            return torch.cat(
                [
                    self._compute_output(indices, x[indices].to(self.model.device)).to(x.device)
                    for indices in self.model.split_indices()
                ]
            )

    def _compute_output(self, indices: Tensor, x: Tensor) -> Tensor:
        output = self.model.compute_output(indices, x)
        if output.ndim > 2:
            raise ValueError(
                f"The model returns the shape {tuple(output.shape)}, but there is one label per row. Return "
                "one prediction per row, (rows, classes) or one logit, or pass a label for each position."
            )
        return output[:, 0] if output.shape[1:] == (1,) else output


def predict_classes(scores: Tensor) -> Tensor:
    return scores.argmax(-1).masked_fill(scores.isnan().any(-1), NO_CLASS)


def convert_to_scores(output: Tensor, head: Head, is_probability: bool) -> Tensor:
    # The logarithms of probabilities differ as the logits did.
    return head.scores(output.clamp_min(torch.finfo(output.dtype).tiny).log() if is_probability else output)


def check_no_nan(output: Tensor) -> None:
    if count := int(output.isnan().reshape(len(output), -1).any(1).sum()):
        raise ValueError(
            f"The model returns NaN for {count} of the {len(output)} rows before any attack. Fill in "
            "missing inputs, and check the weights."
        )


def check_single_logit(output: Tensor) -> None:
    if are_probabilities(output.reshape(-1, 1)):
        raise ValueError(
            "The model returns one number in [0, 1] for each prediction, which may be a probability. Remove "
            "the last sigmoid, or pass head=lisse.Bernoulli() if it is a logit."
        )


def read_labels(target: Tensor, output: Tensor, head: Head) -> Tensor:
    """Return the class at each position of `output`, on its device. Only the shape of `output` is used."""
    target = target.cpu()  # the range of labels is checked on the CPU
    is_index = target.numel() == head.positions(output).numel()
    if is_index and target.is_floating_point() and torch.equal(target, target.round()):
        target = target.long()
    labels, is_counted = head.labels(target, torch.zeros((), device="cpu").expand(output.shape))
    assert is_counted is not None
    if not is_counted.any():
        raise ValueError("Every label is -100, which is ignored. Pass rows that have labels.")
    if labels.is_floating_point():
        if not ((labels.amax(-1) == 1) & (labels.sum(-1) == 1))[is_counted].all():
            raise ValueError("Accuracy needs one class per row, not shares or several. Pass class indices.")
        labels = labels.argmax(-1, keepdim=True)
    return labels[..., 0].where(is_counted, NO_CLASS).to(output.device)


def _choose_head(output: Tensor, requested: Head | None) -> Categorical:
    if output.ndim == 1 and requested is None:
        check_single_logit(output)
    head = Bernoulli() if output.ndim == 1 else Categorical()
    if requested is not None and type(requested) is not type(head):
        raise ValueError(
            f"head={requested!r} does not give one class per row from an output of shape "
            f"{tuple(output.shape)}. Use lisse.{type(head).__name__}(), or leave head out."
        )
    return head
