"""`Preprocessor`: all that a model keeps of its input, from the parsing of cells to the feature matrix."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.cells.text import MISSING_MARKERS
from lisse.encoders.reference import EncoderReference
from lisse.preprocessing.dropped import DroppedColumn
from lisse.preprocessing.embedding import EmbeddingProjector
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.parsers import ColumnParser
from lisse.preprocessing.scaling import CATEGORY_DISTANCE, RobustArcsinhScaler

MISSING_CODE, UNSEEN_CODE = -1, -2
# pandas reads the category None as missing, so the two share an indicator.
_MISSING_KEYS = MISSING_MARKERS | {"none"}
_DECIMAL = re.compile(r"\d+\.\d+")
_MAX_CATEGORIES, _MAX_TOTAL_CATEGORIES = 1_000, 10_000
_INDICATOR_VALUE = CATEGORY_DISTANCE / 2**0.5  # two categories differ in two indicators


@dataclass(frozen=True)
class PlainColumn:
    """A column of numbers, dates or categories."""

    name: str
    parser: ColumnParser
    #: Hashes, so that a saved model names no customer or account. None for numbers and dates.
    category_hashes: Array | None
    has_missing: bool

    def encode_categories(self, values: pd.Categorical) -> Array:
        """Each value's index in `category_hashes`, or `MISSING_CODE` or `UNSEEN_CODE`."""
        assert self.category_hashes is not None
        used_codes, inverse = np.unique(values.codes, return_inverse=True)
        keys = values.categories[used_codes[used_codes >= 0]].tolist()
        known = {value: code for code, value in enumerate(self.category_hashes.tolist())}
        codes = [known.get(value, UNSEEN_CODE) for value in hash_categories(keys).tolist()]
        for index, key in enumerate(keys):
            if codes[index] == UNSEEN_CODE and key in _MISSING_KEYS:
                codes[index] = MISSING_CODE
            elif codes[index] == UNSEEN_CODE and (spellings := _get_other_spellings(key)):
                codes[index] = max(
                    known.get(value, UNSEEN_CODE) for value in hash_categories(spellings).tolist()
                )
        return np.array([MISSING_CODE] * (len(used_codes) - len(keys)) + codes, np.intp)[inverse]


@dataclass(frozen=True)
class EmbeddedColumn:
    """A column of texts or images."""

    name: str
    parser: ColumnParser
    encoder: EncoderReference
    projector: EmbeddingProjector


@dataclass(frozen=True)
class Preprocessor:
    """Its features are scaled numbers and dates, then category and missing indicators, then embeddings."""

    input_names: Sequence[str]
    plain_columns: Sequence[PlainColumn]
    scaler: RobustArcsinhScaler
    embedded_columns: Sequence[EmbeddedColumn]
    dropped: Mapping[str, DroppedColumn]

    @classmethod
    def fit(cls, table: FeatureTable, rows: Array, linear_range: float) -> Self:
        """On the given `rows`. Text and images are skipped unless they have been embedded."""
        categorical_count = sum(isinstance(c.values, pd.Categorical) for c in table.columns.values())
        max_categories = min(_MAX_CATEGORIES, max(2, _MAX_TOTAL_CATEGORIES // max(1, categorical_count)))
        plain_columns, embedded_columns = [], []
        for name, column in table.columns.items():
            if column.encoder and column.embeddings is not None:
                embeddings = column.embeddings[rows]
                embeddings = embeddings if pd.notna(embeddings).any() else column.embeddings
                projector = EmbeddingProjector.fit(embeddings, column.parser.kind)
                embedded_columns.append(EmbeddedColumn(name, column.parser, column.encoder, projector))
            if column.parser.kind.is_embedded:
                continue
            values = column.values[rows]
            hashes, has_missing = None, bool(pd.isna(values).any())
            if isinstance(values, pd.Categorical):
                counts = pd.Series(values).value_counts(sort=False)
                has_missing |= bool(counts.get("none"))
                counts = counts[(counts > 0) & (counts.index != "none")]
                hashes = hash_categories(counts.sort_index().nlargest(max_categories).index)
            plain_columns.append(PlainColumn(name, column.parser, hashes, has_missing))
        numbers = (
            _to_floats(table.columns[c.name].values[rows]) for c in plain_columns if c.category_hashes is None
        )
        scaler = RobustArcsinhScaler.fit(numbers, linear_range)
        return cls(list(table.input_names), plain_columns, scaler, embedded_columns, table.dropped)

    @property
    def parsers(self) -> dict[str, ColumnParser]:
        """Of the columns that the model reads, in the order of the input."""
        parsers = {c.name: c.parser for c in self.plain_columns} | {
            c.name: c.parser for c in self.embedded_columns
        }
        return {name: parsers[name] for name in self.input_names if name in parsers}

    @property
    def medians(self) -> dict[str, float]:
        """Of the columns of numbers and dates."""
        names = [column.name for column in self.plain_columns if column.category_hashes is None]
        return dict(zip(names, self.scaler.median.tolist(), strict=True))

    @property
    def feature_count(self) -> int:
        plain_count = sum(
            (1 if column.category_hashes is None else len(column.category_hashes)) + column.has_missing
            for column in self.plain_columns
        )
        return plain_count + sum(column.projector.feature_count for column in self.embedded_columns)

    def transform(self, table: FeatureTable, rows: Array) -> Array:
        """The features of the `rows` of `table`. An unseen category sets no indicator."""
        features = np.zeros((len(rows), self.feature_count), order="F")
        number_count = len(self.scaler.median)
        number_index, index = 0, number_count
        for column in self.plain_columns:
            values = table.columns[column.name].values[rows]
            if column.category_hashes is None:
                features[:, number_index] = _to_floats(values)
                is_missing = np.isnan(features[:, number_index])
                number_index += 1
            else:
                codes = column.encode_categories(values)
                known_rows, is_missing = np.flatnonzero(codes >= 0), codes == MISSING_CODE
                features[known_rows, index + codes[known_rows]] = _INDICATOR_VALUE
                index += len(column.category_hashes)
            if column.has_missing:
                features[:, index] = is_missing * _INDICATOR_VALUE
                index += 1
        for embedded in self.embedded_columns:
            embeddings, end = (
                table.columns[embedded.name].embeddings,
                index + embedded.projector.feature_count,
            )
            assert embeddings is not None
            features[:, index:end] = embedded.projector.transform(embeddings[rows])
            index = end
        features[:, :number_count] = self.scaler.transform(features[:, :number_count])
        return features


def hash_categories(keys: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<i8")


def _get_other_spellings(key: str) -> list[str]:
    """pandas reads the code 1.10 as 1.1, and writes a list as Python prints it."""
    if key.startswith("["):
        return [key.replace('"', "'").replace(",", ", ")]
    return [key + "0", key + "00"] if _DECIMAL.fullmatch(key) else []


def _to_floats(values: Any) -> Array:
    """Dates become seconds since 1970."""
    if values.dtype.kind == "M":
        return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return np.asarray(values, np.float64)
