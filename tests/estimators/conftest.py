import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed_frame():
    """A frame with every kind of column, and the class, 0 or 1, on which they depend."""
    rng = np.random.default_rng(0)
    classes = np.arange(200) % 2
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(200) < 0.1, np.nan, rng.normal(6 * classes)),
            "count": pd.array(rng.poisson(2 + 20 * classes), dtype="Int64"),
            "site": np.array(["north", "south"])[classes],
            "grade": pd.Categorical(classes + 2 * rng.integers(2, size=200)),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(200 * classes + rng.integers(30, size=200), "D"),
            "open": rng.random(200) < 0.2 + 0.6 * classes,
            "same": 1.0,
        }
    )
    return frame, classes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_forest(monkeypatch):
    """For tests that fit many models, most of whose time the trees would take."""
    monkeypatch.setattr("lisse.ensemble.members.forest._TREE_COUNT", 40)
