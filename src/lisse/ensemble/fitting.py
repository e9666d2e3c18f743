"""From a feature table and its targets to a model. docs/estimators.md describes the method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from lisse.arrays import Array, Mask
from lisse.ensemble.cross_fitting import cross_fit
from lisse.ensemble.duplicates import are_copies_of_labels, merge_near_duplicates
from lisse.ensemble.members.base import Member, TeachingMember
from lisse.ensemble.members.forest import ForestMember
from lisse.ensemble.members.graph import GraphMember
from lisse.ensemble.members.kernel import KernelMember
from lisse.ensemble.members.linear import LinearMember
from lisse.ensemble.members.network import NetworkMember
from lisse.ensemble.members.ordinal import OrdinalMember, is_order_informative
from lisse.ensemble.model import Model, transform_rows
from lisse.ensemble.neighbor_graph import NeighborGraph
from lisse.ensemble.split import FOLD_COUNT, Targets, TrainingSplit
from lisse.ensemble.tasks import Classification, OrdinalClassification, Task
from lisse.ensemble.training_data import TrainingData, TrainingSettings
from lisse.ensemble.warm_start import WarmStart
from lisse.errors import InputError
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.preprocessor import Preprocessor
from lisse.training.loop import History

#: A member may distill those before it.
MEMBERS: list[type[Member]] = [
    LinearMember,
    ForestMember,
    KernelMember,
    GraphMember,
    OrdinalMember,
    NetworkMember,
]


@dataclass(frozen=True)
class FitResult:
    model: Model
    split: TrainingSplit
    points: Array  # the sample as the network sees it
    projection: Array | None  # from features to points
    graph: NeighborGraph  # of the teacher rows
    eps: float
    history: History
    #: (teacher rows, outputs), each by one fold's models: for a validation row, those that held it out.
    oof_predictions: Array
    supervised_oof_predictions: Array  # the same for the cross-validated labels, without unlabeled rows
    warm_start: WarmStart | None = None

    def has_labeled_copies(self, table: FeatureTable, rows: Array) -> bool:
        """Whether `rows` of `table` have more labeled duplicates than others, and so look too easy."""
        x = transform_rows(self.model.preprocessor, table, rows)
        queries = torch.from_numpy(x if self.projection is None else x @ self.projection)
        return are_copies_of_labels(self.split, torch.from_numpy(self.points), queries)


@contextmanager
def reset_torch_modes() -> Iterator[None]:
    with (
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.autocast("mps", enabled=False),
    ):
        yield


@reset_torch_modes()
def fit_model(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    settings: TrainingSettings,
    seed: int,
    warm_start: WarmStart | None = None,
) -> FitResult:
    """`table` is embedded. An ordinal `task` is treated as nominal unless its order is informative."""
    is_blank = table.find_blank_rows()
    targets = replace(targets, is_labeled=_exclude_blank_rows(task, targets, is_blank))

    def prepare(task: Task) -> tuple[Preprocessor, TrainingData]:
        rng = np.random.default_rng(seed)
        if warm_start and warm_start.applies_to(table, task, targets, settings):
            preprocessor = warm_start.preprocessor
            data = _draw_rows(preprocessor, task, targets, is_blank, settings, rng)
            data = _add_features(preprocessor, table, replace(data, previous_state=warm_start.state))
            if restored := warm_start.restore_folds(data.split):
                return preprocessor, replace(data, split=restored)
        return _prepare_data(table, task, targets, is_blank, settings, rng)

    preprocessor, data = prepare(
        Classification(task.class_count) if isinstance(task, OrdinalClassification) else task
    )
    if isinstance(task, OrdinalClassification) and is_order_informative(data, task.class_values):
        preprocessor, data = prepare(task)
    result, split = cross_fit(data, MEMBERS), data.split
    indices = np.arange(split.teacher_row_count)
    folds, label_count = np.r_[split.folds, indices[len(split.folds) :] % FOLD_COUNT], len(split.folds)
    return FitResult(
        Model(preprocessor, result.ensemble),
        split,
        data.points.cpu().numpy(),
        data.projection,
        data.manifold_graph,
        data.eps,
        result.history,
        result.fold_predictions[folds, indices].astype(np.float64),
        result.supervised_fold_predictions[split.folds, indices[:label_count]].astype(np.float64),
        WarmStart.capture(table, preprocessor, data),
    )


@reset_torch_modes()
def fit_teachers(
    table: FeatureTable, task: Task, targets: Targets, settings: TrainingSettings, seed: int
) -> tuple[TrainingData, Array]:
    """The data, and the fast members' mean prediction for its teacher rows. Nothing is cross-validated."""
    is_blank = table.find_blank_rows()
    targets = replace(targets, is_labeled=_exclude_blank_rows(task, targets, is_blank))
    _, data = _prepare_data(table, task, targets, is_blank, settings, np.random.default_rng(seed))
    return data, predict_teachers(data, [data.split.labeled_indices])[0]


@reset_torch_modes()
def predict_teachers(data: TrainingData, train_indices: Sequence[Array]) -> Array:
    """(models, teacher rows, outputs), with one model for each entry of `train_indices`."""
    kinds = [kind for kind in MEMBERS if issubclass(kind, TeachingMember) and kind.supports(data.task)]
    return np.asarray(np.mean([kind(data).predict_teacher_rows(train_indices) for kind in kinds], 0))


@reset_torch_modes()
def sample_rows(
    table: FeatureTable, task: Task, targets: Targets, settings: TrainingSettings, seed: int
) -> TrainingData:
    """The teacher rows and their features, for any number of labels. Nothing is fitted to those."""
    is_blank, rng = table.find_blank_rows(), np.random.default_rng(seed)
    targets = replace(targets, is_labeled=targets.is_labeled & ~is_blank)
    preprocessor, data = _draw_sample(table, task, targets, is_blank, settings, rng)
    return replace(
        data, x=transform_rows(preprocessor, table, data.split.rows[: data.split.teacher_row_count])
    )


def _exclude_blank_rows(task: Task, targets: Targets, is_blank: Mask) -> Mask:
    """The labels to train and validate on. A class with no other keeps one, which is never validated."""
    is_usable = targets.is_labeled & ~is_blank
    if is_usable.sum() < 2:
        raise InputError("Fewer than two labeled rows have a text or an image that can be read.")
    strata = task.get_strata(targets.y)
    lost_rows = np.flatnonzero(targets.is_labeled & ~np.isin(strata, strata[is_usable]))
    is_usable[lost_rows[np.unique(strata[lost_rows], return_index=True)[1]]] = True
    return is_usable


def _prepare_data(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    is_blank: Mask,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> tuple[Preprocessor, TrainingData]:
    preprocessor, data = _draw_sample(table, task, targets, is_blank, settings, rng)
    preprocessor = _select_embedding_weights(preprocessor, table, data)
    return preprocessor, _add_features(preprocessor, table, data)


def _draw_sample(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    is_blank: Mask,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> tuple[Preprocessor, TrainingData]:
    """The data has no features yet."""
    split = TrainingSplit.draw(task, targets, is_blank, len(table.columns), rng)
    preprocessor = Preprocessor.fit(table, split.rows, task.linear_range)
    # Drawn again, as categories may have added features.
    return preprocessor, _draw_rows(preprocessor, task, targets, is_blank, settings, rng)


def _draw_rows(
    preprocessor: Preprocessor,
    task: Task,
    targets: Targets,
    is_blank: Mask,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> TrainingData:
    split = TrainingSplit.draw(task, targets, is_blank, preprocessor.feature_count, rng)
    return TrainingData(task, np.zeros(0), split, settings, rng, bool(preprocessor.embedded_columns))


def _add_features(preprocessor: Preprocessor, table: FeatureTable, data: TrainingData) -> TrainingData:
    x = transform_rows(preprocessor, table, data.split.rows)
    if (x.min(0) == x.max(0)).all():
        raise InputError("All rows are the same, so there is nothing to learn from.")
    data = replace(data, x=x)
    merged = merge_near_duplicates(data.task, data.split, data.points.cpu())
    return data if merged is data.split else replace(data, split=merged)


def _select_embedding_weights(
    preprocessor: Preprocessor, table: FeatureTable, data: TrainingData
) -> Preprocessor:
    """`preprocessor` with the weight per embedded column that minimizes a linear out-of-fold error."""
    if len(preprocessor.parsers) < 2:
        return preprocessor
    split, count = data.split, len(data.split.folds)
    train_indices = [indices[indices < count] for indices in split.train_indices]

    def compute_squared_error(candidate: Preprocessor) -> float:
        x = candidate.transform(table, split.rows[:count])
        predictions = LinearMember(replace(data, x=x)).fit_models(train_indices).predict(data.task, x)
        errors = (
            split.get_oof_predictions(predictions)
            - data.task.encode(split.y[:count])[split.validation_indices]
        )
        return float(split.weights[split.validation_indices] @ np.square(errors).sum(1))

    for index, column in enumerate(preprocessor.embedded_columns):
        before, after = preprocessor.embedded_columns[:index], preprocessor.embedded_columns[index + 1 :]
        candidates = (
            replace(preprocessor, embedded_columns=[*before, replace(column, projector=projector), *after])
            for projector in column.projector.get_weight_candidates()
        )
        preprocessor = min(candidates, key=compute_squared_error)
    return preprocessor
