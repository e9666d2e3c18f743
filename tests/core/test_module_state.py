from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from lisse.core.module_state import register_call_hook, temporary_eval_mode


class MergingLayer(nn.Module):
    """Overrides `train`, as a LoRA layer does to merge its weights."""

    is_merged = False

    def train(self, mode=True):
        self.is_merged = not mode
        return super().train(mode)


def test_mixed_modes_are_restored_through_train_also_after_an_exception():
    model = nn.Sequential(MergingLayer(), MergingLayer().eval())
    with pytest.raises(InterruptedError), temporary_eval_mode(model):
        assert not any(module.training for module in model.modules())
        raise InterruptedError
    assert [module.training for module in model.modules()] == [True, True, False]
    assert [layer.is_merged for layer in model] == [False, True]


def test_nested_blocks_restore_a_shared_submodule():
    model = nn.Sequential(layer := MergingLayer())
    with temporary_eval_mode(layer), temporary_eval_mode(model):
        assert layer.is_merged
    assert (model.training, layer.training, layer.is_merged) == (True, True, False)


def test_call_hook_ignores_other_threads_and_later_calls():
    called, layer, x = [], nn.Identity(), torch.ones(1)
    with register_call_hook(called.append), ThreadPoolExecutor(1) as pool:
        pool.submit(nn.ReLU(), x).result()
        layer(x)
    layer(x)
    assert called == [layer]
