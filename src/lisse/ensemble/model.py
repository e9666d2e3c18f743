"""A fitted model: all that prediction needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lisse.arrays import Array
from lisse.ensemble.predictors import CalibratedEnsemble
from lisse.ensemble.tasks import get_output_count
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.preprocessor import Preprocessor

_MAX_CHUNK_CELLS, _MAX_CHUNK_SIZE = 8_000_000, 16_384


@dataclass(frozen=True)
class Model:
    preprocessor: Preprocessor
    ensemble: CalibratedEnsemble

    def predict_chunks(self, table: FeatureTable, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Chunks of `rows`, each with its features, and its predictions as (rows, outputs)."""
        size = max(self.preprocessor.feature_count, 5 * get_output_count(self.ensemble.task))
        for chunk in generate_chunks(len(rows), size):
            x = self.preprocessor.transform(table, rows[chunk])
            yield rows[chunk], x, self.ensemble.predict(x)


def transform_rows(preprocessor: Preprocessor, table: FeatureTable, rows: Array) -> Array:
    """The features in float32, with no larger copy of them all."""
    x = np.empty((len(rows), preprocessor.feature_count), np.float32)
    for chunk in generate_chunks(*x.shape):
        x[chunk] = preprocessor.transform(table, rows[chunk])
    return x


def generate_chunks(row_count: int, row_size: int) -> Iterator[slice]:
    """Few enough rows at a time to bound the memory."""
    chunk_size = max(1, min(_MAX_CHUNK_SIZE, _MAX_CHUNK_CELLS // row_size))
    return (slice(start, start + chunk_size) for start in range(0, row_count, chunk_size))
