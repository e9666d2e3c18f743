"""Several runs of the paper's perceptron as the members of one batched network, which keeps a GPU busy."""

from contextlib import contextmanager

import torch

from lisse.training.batches import draw_rows
from lisse.training.networks import BatchedMLPEnsemble
from reproductions.networks import PAPER_SIZES
from reproductions.runs import percent

STATISTICS_ROW_COUNT = 10_000


def create_network(data, member_count, noise=0.0, width_factor=1.0):
    sizes = [data.x.shape[1], *(round(width_factor * size) for size in PAPER_SIZES[1:-1])]
    network = BatchedMLPEnsemble(member_count, sizes, PAPER_SIZES[-1:], noise=noise, normalize_output=True)
    return network.to(data.x.device)


def create_loss(loss_type, ball_type, radii, batch_size, device, **settings):
    """Return a loss that gives the `batch_size` rows of member k the radius `radii[k]`."""
    scale = torch.tensor(radii, dtype=torch.float32, device=device).repeat_interleave(batch_size)
    return loss_type(eps=1.0, norm=ball_type(scale=scale[:, None]), **settings)


def compute_errors(network, data, row_indices=None):
    """Return each member's error on `data.test_x` in percent.

    Batch norm takes its statistics from the training rows at `row_indices`, (members, any), by default
    random ones. They include the noise if `network` is in training mode.
    """
    if row_indices is None:
        row_indices = draw_rows(data.x, network.member_count, STATISTICS_ROW_COUNT)
    *hidden_layers, (weight, bias) = network.fold_normalization(data.x[row_indices.flatten()])
    hidden = data.test_x
    for hidden_weight, hidden_bias in hidden_layers:
        hidden = (hidden @ hidden_weight + hidden_bias).relu()
    is_wrong = (hidden @ weight + bias).argmax(2) != data.test_y
    return [percent(rate) for rate in is_wrong.cpu().double().mean(1)]


@contextmanager
def allow_tf32(is_allowed):
    previous, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, is_allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = previous
