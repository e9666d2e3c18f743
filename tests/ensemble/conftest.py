import numpy as np
import pytest

from lisse.ensemble.split import TrainingSplit
from lisse.ensemble.training_data import TrainingData, TrainingSettings


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_data(rng):
    """Returns a function that builds `TrainingData` with the rows in their order, and all of them labeled."""

    def build_data(task, x, y, weights=None):
        indices = np.arange(len(y))
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        split = TrainingSplit(
            indices, y.reshape(len(y), -1), weights, indices, indices % 5, len(y), indices, indices < 0
        )
        return TrainingData(task, x, split, TrainingSettings(None, 1.0, 5, "cpu", False), rng)

    return build_data
