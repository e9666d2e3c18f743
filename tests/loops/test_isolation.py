"""Buffers that are unusual, and those that need no copy."""

import torch
from loops.cases import Net, make_batch, make_loss, make_net, term_alone, usual
from loss_cases import device  # noqa: F401
from torch import nn


def test_frozen_batch_norm_is_not_copied():
    net, seen = make_net().eval(), []
    net.out.register_forward_hook(lambda *_: seen.append(net.block[1].running_mean))
    usual(net, make_loss("VAT"), *make_batch())
    assert [buffer is net.block[1].running_mean for buffer in seen] == [True] * 4


def test_a_lazy_layer_is_created_by_the_first_pass():
    net = Net(nn.LazyBatchNorm1d())
    term_alone(net, make_loss("VAT"), *make_batch(dtype=torch.float32))
    assert net.block[1].weight.grad.shape == net.block[1].running_mean.shape == (8,)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ones", torch.ones(1).expand(8))
        self.register_buffer("last", torch.zeros(0))

    def forward(self, h):
        self.last.resize_(len(h)).copy_(h.detach()[:, 0])
        return h * self.ones


def test_resized_and_expanded_buffers_follow_update_stats():
    net = Net(layer := Remembering())
    term_alone(net, make_loss("VAT"), *make_batch(dtype=torch.float32))
    assert layer.last.shape == (0,)
    term_alone(net, make_loss("PGD"), *make_batch(dtype=torch.float32))
    assert layer.last.shape == (8,)
