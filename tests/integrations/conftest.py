import gc

import pytest


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each `train()` collects garbage, which outlasts its steps unless old objects are exempt."""
    gc.freeze()
    yield
    gc.unfreeze()
