"""Terms on the clean predictions that are often added beside VAT."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lisse.core.comparison import Comparison
from lisse.core.heads import Bernoulli, Categorical, Head
from lisse.core.outputs import read_output
from lisse.core.shapes import as_setting, send_setting


def entropy(output: Any, *, head: Head | None = None, weight: Tensor | None = None) -> Tensor:
    """The mean entropy of the predictions, in nats. Added to VAT, it gives the paper's VAT+EntMin.

    >>> entropy(torch.zeros(3, 2))
    tensor(0.6931)
    """
    comparison, log_p = _predictions(output, head, weight)
    return comparison.reduce(-(log_p.exp() * log_p).sum(-1), "mean")


def class_balance(
    output: Any,
    prior: Tensor | Sequence[float] | None = None,
    *,
    head: Head | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """KL(prior ‖ the batch's mean prediction), which grows without limit as a class is abandoned.

    `prior` holds the classes' shares or counts, and is uniform by default. A wrong prior does harm:
    it forces rows into classes where they do not belong. With the shape of an output's last axes, such as
    (tasks, classes), it holds one prior per position, and the result is the mean over those.

    >>> class_balance(torch.tensor([[9.0, 0.0], [0.0, 9.0]])).round(decimals=4)
    tensor(0.)
    """
    comparison, log_p = _predictions(output, head, weight)
    class_count = log_p.shape[-1]
    proportions = log_p.new_ones(class_count) if prior is None else as_setting(prior, log_p.dtype)
    if (
        isinstance(comparison.head, Bernoulli)
        and log_p[..., 0].shape[1:].numel() > 1
        and proportions.ndim == 1
    ):
        raise ValueError("class_balance needs classes that exclude each other, not several labels per row.")
    is_valid = proportions.ndim > 0 and proportions.shape == log_p.shape[-proportions.ndim :]
    # Only a prior on the CPU can be read without waiting for the device.
    if is_valid and proportions.is_cpu:
        totals = proportions.sum(-1)
        is_valid = bool(proportions.min() >= 0 and totals.min() > 0 and totals.max() < math.inf)
    if not is_valid:
        raise ValueError(f"prior must hold {class_count} proportions that are not negative and not all 0.")
    proportions = send_setting(proportions / proportions.sum(-1, keepdim=True), log_p)
    if not log_p.numel():
        return log_p.sum()
    if comparison.weight is not None:
        log_p = log_p + comparison.weight.log().clamp_min(-1e30).unsqueeze(-1)
    log_mean = log_p.reshape(-1, *proportions.shape).logsumexp(0).log_softmax(-1)
    divergence = (torch.xlogy(proportions, proportions) - proportions * log_mean).sum(-1).mean().clamp_min(0)
    return divergence if comparison.weight is None else divergence * comparison.weight.any()


def _predictions(output: Any, head: Head | None, weight: Tensor | None) -> tuple[Comparison, Tensor]:
    logits = read_output(output, None if head is None else head.key)
    comparison = Comparison(logits, head=head, weight=weight)
    if not isinstance(comparison.head, Categorical):
        raise ValueError("This term needs class probabilities: a Categorical or a Bernoulli head.")
    return comparison, comparison.head.scores(logits).log_softmax(-1)
