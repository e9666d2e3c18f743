import numpy as np
import pandas as pd
import pytest

from lisse.preprocessing.conventions import Conventions
from lisse.preprocessing.feature_table import infer_table
from lisse.preprocessing.sources import FrameSource


@pytest.fixture
def infer():
    """Infers a table from lists of cells. The column `other` keeps it from being empty."""

    def infer(columns, is_labeled=None, **conventions):
        frame = pd.DataFrame(columns)
        source = FrameSource(frame.assign(other=np.arange(len(frame)) + 0.5))
        return infer_table(
            source,
            range(len(source.column_names)),
            np.ones(len(frame), bool) if is_labeled is None else is_labeled,
            Conventions(**conventions),
            kinds={},
            dropped={},
        )

    return infer
