import random

import numpy as np
import pytest
import torch

from lisse.core.random_state import RandomState, seeded


def draw_from_each_generator():
    return torch.rand(()).item(), random.random(), np.random.random()


def test_exit_restores_every_generator_also_after_an_exception():
    with pytest.raises(InterruptedError), RandomState():
        expected = draw_from_each_generator()
        raise InterruptedError
    assert draw_from_each_generator() == expected


@pytest.mark.parametrize("device", ["cpu", "cpu:0", "meta"])
def test_seeded_matches_manual_seed_and_restores_the_outer_state(device):
    torch.manual_seed(7)
    expected, outer_state = torch.randn(5), torch.get_rng_state()
    with seeded(7, torch.device(device)):
        assert torch.equal(torch.randn(5), expected)
        torch.randn(5)
    assert torch.equal(torch.get_rng_state(), outer_state)
