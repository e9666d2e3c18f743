import itertools

import numpy as np
import pytest
import torch
from loss_cases import DEVICE, device  # noqa: F401
from sklearn.neighbors import NearestNeighbors
from torch.utils.data import DataLoader, TensorDataset

from lisse import L2, Input, suggest_eps


def cloud(*shape, seed=0):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64, device="cpu"
    ).to(DEVICE)


def oracle(x, neighbour=10):
    distances, _ = (
        NearestNeighbors(n_neighbors=neighbour).fit(x.reshape(len(x), -1).numpy(force=True)).kneighbors()
    )
    return 0.4 * np.median(distances[:, -1])


@pytest.mark.parametrize("shape", [(101,), (201, 7), (51, 3, 4, 4)])
def test_it_is_a_fraction_of_the_median_distance_to_the_tenth_neighbour(shape):
    x = cloud(*shape)
    assert suggest_eps(x) == pytest.approx(oracle(x))
    assert suggest_eps(x, fraction=0.1) == pytest.approx(oracle(x) / 4)


@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e20, 1e200])
def test_it_follows_the_scale_and_ignores_the_offset(scale):
    x = cloud(101, 5)
    assert suggest_eps((x + 1e6) * scale) / scale == pytest.approx(oracle(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_any_float_dtype(dtype):
    x = (cloud(101, 50) * 1000).to(dtype)
    assert suggest_eps(x) == pytest.approx(oracle(x.double()))


def test_arrays_read_only_or_reversed():
    array = cloud(101, 5).numpy(force=True)[::-1]
    array.flags.writeable = False
    assert suggest_eps(array) == pytest.approx(oracle(cloud(101, 5)))


def test_repeated_rows_count_once():
    x = cloud(101, 5)
    assert suggest_eps(x.repeat(30, 1)) == pytest.approx(oracle(x))


def test_an_outlier_hardly_matters():
    x = cloud(200, 5)
    assert suggest_eps(torch.cat([x, torch.full((1, 5), 1e30)])) == pytest.approx(oracle(x), rel=0.02)


def test_few_rows_use_a_nearer_neighbour():
    assert suggest_eps(torch.tensor([[0.0, 0.0], [3.0, 4.0]])) == pytest.approx(2.0)
    assert suggest_eps(cloud(7, 3)) == pytest.approx(oracle(cloud(7, 3), neighbour=3))


def test_large_data_is_sampled_evenly_and_leaves_the_random_state():
    x = cloud(300_000, 8)
    x[:20_000] *= 100
    state = torch.get_rng_state()
    assert suggest_eps(x) == pytest.approx(oracle(x[::73]), rel=0.05)
    assert torch.equal(state, torch.get_rng_state())


def test_one_different_row_among_many_is_found():
    x = torch.zeros(1_000_000, 2)
    x[123_457, 0] = 5
    assert suggest_eps(x) == pytest.approx(2.0)


def test_it_measures_as_the_ball_does():
    x = cloud(21, 5, 4)
    assert suggest_eps(x, norm="linf") == pytest.approx(oracle(x) / 20**0.5)
    assert suggest_eps(x, norm=L2(per_token=True)) == pytest.approx(oracle(x.flatten(0, 1)))
    assert suggest_eps(x, norm=L2(scale=[2, 2, 2, 0])) == pytest.approx(oracle(x[..., :3] / 2))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.tensor([[1.0], [float("nan")]]), "NaN"),
        (torch.tensor([[1.0], [-float("inf")]]), "infinite"),
        (torch.arange(12).view(3, 4), "token ids"),
        (torch.ones(9000, 3), "the same"),
        (torch.ones(1, 3), "two rows"),
        (torch.ones(0, 3), "two rows"),
        ({"x": torch.ones(4, 3)}, "not a dict"),
    ],
)
def test_unusable_data_is_refused_by_name(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        suggest_eps(x)


LOADERS = {
    "pairs": lambda x: DataLoader(TensorDataset(x, x[:, 0]), batch_size=7, shuffle=True),
    "tensors": lambda x: DataLoader(x, batch_size=7),
    "mappings": lambda x: DataLoader([{"pixels": row, "labels": 1.5} for row in x], batch_size=7),
    "data set": TensorDataset,
}


@pytest.mark.parametrize("create_loader", LOADERS.values(), ids=LOADERS)
def test_a_loader_gives_the_radius_of_its_rows(create_loader):
    x = cloud(51, 4)
    state = torch.get_rng_state()
    assert suggest_eps(create_loader(x)) == pytest.approx(oracle(x))
    assert torch.equal(state, torch.get_rng_state())


def test_an_endless_sorted_loader_is_sampled_evenly():
    x = cloud(65_536, 8)
    x[:8192] *= 100
    assert suggest_eps(itertools.cycle(x.split(512))) == pytest.approx(oracle(x[::16]), rel=0.05)


def test_a_loader_of_several_inputs_needs_a_key():
    x = cloud(21, 4)
    loader = DataLoader([{"a": 5 * row, "b": row} for row in x], batch_size=7)
    with pytest.raises(ValueError, match=r"Input\(key\)"):
        suggest_eps(loader)
    assert suggest_eps(loader, at=Input("b")) == pytest.approx(oracle(x))
    with pytest.raises(ValueError, match="token ids"):
        suggest_eps(DataLoader(x.long()))
