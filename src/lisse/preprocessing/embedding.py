"""Columns of texts and images: their embeddings, and the projection of those to features."""

__lazy_modules__ = ["lisse.geometry", "torch"]

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from lisse.arrays import Array
from lisse.encoders.directory import EncoderDirectory, EncoderKind
from lisse.encoders.encoding import encode_cells
from lisse.encoders.language import check_language
from lisse.encoders.reference import EncoderReference, create_reference, open_reference
from lisse.encoders.selection import ContentColumn, EncoderSetting, select_encoders
from lisse.errors import InputError, format_list
from lisse.geometry import compute_principal_components
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.parsers import ColumnKind

_ENCODER_KINDS = {ColumnKind.TEXT: EncoderKind.TEXT, ColumnKind.IMAGE: EncoderKind.IMAGE}
_MAX_FIT_ROWS = 20_000
_COMPONENT_COUNT = 95  # with the missing indicator, as many features as the network takes unprojected
_WEIGHT_FACTOR, _LOW_WEIGHT_COMPONENT_COUNT = 4.0, 4
_TEXT_VARIANCE_EXPONENT, _IMAGE_VARIANCE_EXPONENT, _MIN_IMAGE_COUNT = 0.4, -0.2, 1_000


@dataclass(frozen=True)
class Embedder:
    """The user's settings for running encoders."""

    setting: EncoderSetting
    device: str | None
    verbose: bool

    def embed_for_training(self, table: FeatureTable) -> FeatureTable:
        """Selects the encoders. A column that none reads is dropped."""
        contents = {
            name: ContentColumn(_ENCODER_KINDS[column.parser.kind], column.values)
            for name, column in table.columns.items()
            if column.parser.kind.is_embedded
        }
        has_others = len(contents) < len(table.columns)
        required_names = [name for name in contents if table.columns[name].is_requested or not has_others]
        encoders, skipped = select_encoders(contents, self.setting, required_names, self.verbose)
        table = table.drop(
            {name: DroppedColumn(DropReason.NOT_ENCODED, why) for name, why in skipped.items()}
        )
        for name, (kind, cells) in contents.items():
            if name not in skipped:
                table = self._embed(table, name, create_reference(encoders[kind], cells), encoders[kind])
        empty_names = [
            name
            for name, column in table.columns.items()
            if column.embeddings is not None and pd.isna(column.embeddings).all()
        ]
        if len(empty_names) == len(table.columns) and table.unreadable:
            raise InputError(f"no column is left to learn from. {describe_unreadable(table.unreadable)}")
        return table.drop(dict.fromkeys(empty_names, DroppedColumn(DropReason.EMPTY)))

    def embed(
        self, table: FeatureTable, references: Mapping[str, EncoderReference]
    ) -> tuple[FeatureTable, dict[str, int]]:
        """With a model's encoders. Also returns each column's count of texts in an unsupported language."""
        foreign_counts = {}
        for name, reference in references.items():
            cells, directory = table.columns[name].values, None
            if pd.notna(cells).any():  # otherwise no encoder is opened, as in the dry run of `load`
                if reference.kind == EncoderKind.TEXT:
                    foreign_counts[name] = check_language(
                        reference, cells[pd.notna(cells)].tolist(), self.setting
                    )
                directory = open_reference(reference, self.setting, self.verbose)
            table = self._embed(table, name, reference, directory)
        return table, foreign_counts

    def embed_names(self, table: FeatureTable, names: Sequence[str]) -> dict[str, Array]:
        """For each text column of the embedded `table`, the embeddings of `names` by its encoder."""
        texts, embeddings = np.array([name.replace("_", " ") for name in names], object), {}
        for name, column in table.columns.items():
            if column.encoder and column.parser.kind == ColumnKind.TEXT:
                directory = open_reference(column.encoder, self.setting, self.verbose)
                vectors = encode_cells(texts, directory, None, self.device).vectors
                embeddings[name] = np.stack(list(vectors)).astype(np.float32)
        return embeddings

    def _embed(
        self, table: FeatureTable, name: str, reference: EncoderReference, directory: EncoderDirectory | None
    ) -> FeatureTable:
        column = table.columns[name]
        embeddings, unreadable = column.values, dict(table.unreadable)
        if directory:
            embeddings, more = encode_cells(
                column.values, directory, reference.image_size, self.device, self.verbose
            )
            unreadable |= more
        columns = {**table.columns, name: replace(column, encoder=reference, embeddings=embeddings)}
        return replace(table, columns=columns, unreadable=unreadable)


def describe_unreadable(unreadable: Mapping[str, str]) -> str:
    listed = format_list([f"{path} ({reason})" for path, reason in unreadable.items()], 10)
    return f"Images that cannot be read count as missing: {listed}."


@dataclass(frozen=True)
class EmbeddingProjector:
    """The direction of each embedding from their mean, along their principal axes."""

    mean: Array
    axes: Array  # (embedding size, components)
    weight: float  # the length of the result, in the units in which a numeric column spans 2

    @classmethod
    def fit(cls, embeddings: Array, kind: ColumnKind) -> Self:
        """`embeddings` holds a vector or None for each row, and at least one vector."""
        rows = np.stack(list(embeddings[pd.notna(embeddings)][:_MAX_FIT_ROWS])).astype(np.float32)
        variances, axes = (
            part.numpy() for part in compute_principal_components(torch.from_numpy(rows), _COMPONENT_COUNT)
        )
        ratios = variances / max(variances[0], 1e-12)
        count = max(1, int((ratios > 1e-6).sum()))
        scales = ratios[:count] ** _get_variance_exponent(kind, len(rows))
        return cls(rows.mean(0), (axes[:, :count] * scales).astype(np.float32), 1.0)

    @property
    def feature_count(self) -> int:
        return int(self.axes.shape[1]) + 1

    def get_weight_candidates(self) -> list[Self]:
        """The low weight also has few components, as trees ignore a feature's scale."""
        low = replace(
            self, axes=self.axes[:, :_LOW_WEIGHT_COMPONENT_COUNT].copy(), weight=self.weight / _WEIGHT_FACTOR
        )
        return [self, low, replace(self, weight=self.weight * _WEIGHT_FACTOR)]

    def transform(self, embeddings: Array) -> Array:
        """The last feature is the missing indicator, as far from each embedding as unrelated ones are."""
        is_present = pd.notna(embeddings)
        features = np.zeros((len(embeddings), self.feature_count), np.float32)
        if is_present.any():
            components = (np.stack(list(embeddings[is_present])).astype(np.float32) - self.mean) @ self.axes
            features[is_present, :-1] = components / np.linalg.norm(components, axis=1, keepdims=True).clip(
                1e-12
            )
        features[~is_present, -1] = 1
        return features * self.weight


def _get_variance_exponent(kind: ColumnKind, row_count: int) -> float:
    """Each axis is scaled by its variance to this power.

    Topic and tone lie along the high-variance axes of texts, and wording along the others. The low-variance
    axes of images separate similar objects, but it takes thousands of rows to estimate them.
    """
    if kind == ColumnKind.TEXT:
        return _TEXT_VARIANCE_EXPONENT
    return _IMAGE_VARIANCE_EXPONENT * float(np.clip(np.log10(row_count / _MIN_IMAGE_COUNT), 0, 1))
