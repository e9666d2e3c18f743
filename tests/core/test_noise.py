"""Random starts on CUDA, with a stand-in for its generator: a seed and an offset that each draw advances."""

from types import SimpleNamespace

import torch

from lisse.core.noise import Noise
from lisse.core.random_state import RandomState

CUDA = torch.device("cuda", 0)


def test_starts_overlap_neither_each_other_nor_the_replayed_dropout(monkeypatch):
    state, like = torch.tensor([7, 0]), SimpleNamespace(device=CUDA, dtype=torch.float32)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda _: state.clone().view(torch.uint8))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda new, _: state.copy_(new.view(torch.int64)))

    def draw_offset(*_, **__):
        state[1] += 4
        return int(state[1])

    offsets = []
    for _ in range(3):
        noise, snapshot = Noise(None, needed=True, devices=[CUDA, CUDA]), RandomState([CUDA])
        first_mask, start, second_mask = draw_offset(), noise.draw(draw_offset, (), like), draw_offset()
        target_class = noise.draw(draw_offset, (), like)
        snapshot.restore()
        assert (draw_offset(), draw_offset()) == (first_mask, second_mask)
        offsets += [first_mask, start, second_mask, target_class]
    assert len(set(offsets)) == len(offsets) and state[0] == 7
