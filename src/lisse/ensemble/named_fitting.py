"""Fitting with class names: their classifier joins the ensemble as far as the labels support it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from lisse.arrays import Array
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.fitting import FitResult, fit_model, fit_teachers, reset_torch_modes
from lisse.ensemble.model import Model, transform_rows
from lisse.ensemble.name_mixture import fit_name_mixture
from lisse.ensemble.predictors import MLP, CalibratedEnsemble
from lisse.ensemble.split import Targets, TrainingSplit
from lisse.ensemble.tasks import Classification, Task, get_output_count
from lisse.ensemble.training_data import TrainingData, TrainingSettings
from lisse.ensemble.warm_start import WarmStart
from lisse.preprocessing.class_names import NAMES_MEMBER, NoTextError
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.preprocessor import Preprocessor

_SMOOTHING = 0.02
_WEIGHT_GRID = np.linspace(0.025, 0.975, 20)
_WEIGHT_PRIOR = (4.0, 1.5)  # a beta distribution, given that the names are informative


def fit_named_model(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    settings: TrainingSettings,
    seed: int,
    name_embeddings: Mapping[str, Array],
    warm_start: WarmStart | None = None,
) -> FitResult:
    """`fit_model` for any number of labels. `name_embeddings` is (classes, size) by text column."""
    if _lacks_labels(table, targets):
        return _fit_names_alone(table, task, targets, settings, seed, name_embeddings)[1]
    result = fit_model(table, task, targets, settings, seed, warm_start)
    return _add_names(result, table, name_embeddings) if name_embeddings else result


def fit_named_teachers(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    settings: TrainingSettings,
    seed: int,
    name_embeddings: Mapping[str, Array],
) -> tuple[TrainingData, Array]:
    """`fit_teachers` for any number of labels. The names stand in until two classes have labels."""
    if not _lacks_labels(table, targets):
        return fit_teachers(table, task, targets, settings, seed)
    data, result = _fit_names_alone(table, task, targets, settings, seed, name_embeddings)
    return data, result.oof_predictions


def estimate_name_weight(name_likelihoods: Array, other_likelihoods: Array, row_weights: Array) -> float:
    """The posterior mean of the names' mixture weight, or 0 if the labels are likelier without the names.

    Each likelihood is the probability of a label, by a model that did not train on it.
    """
    grid = _WEIGHT_GRID
    log_prior = log_softmax((_WEIGHT_PRIOR[0] - 1) * np.log(grid) + (_WEIGHT_PRIOR[1] - 1) * np.log1p(-grid))
    ratios = name_likelihoods / other_likelihoods.clip(min=1e-12)
    log_joint = log_prior + np.log1p(grid[:, None] * (ratios - 1)) @ row_weights
    return float(softmax(log_joint) @ grid) if logsumexp(log_joint) > 0 else 0.0


def _lacks_labels(table: FeatureTable, targets: Targets) -> bool:
    return len(np.unique(targets.y[targets.is_labeled & ~table.find_blank_rows()])) < 2


@reset_torch_modes()
def _fit_names_alone(
    table: FeatureTable,
    task: Task,
    targets: Targets,
    settings: TrainingSettings,
    seed: int,
    name_embeddings: Mapping[str, Array],
) -> tuple[TrainingData, FitResult]:
    if not name_embeddings:
        raise NoTextError
    rng, is_blank = np.random.default_rng(seed), table.find_blank_rows()
    task = Classification(get_output_count(task))  # no label shows whether an order is informative
    targets = replace(targets, is_labeled=targets.is_labeled & ~is_blank)
    preprocessor = Preprocessor.fit(table, rng.permutation(np.flatnonzero(~is_blank)), task.linear_range)
    split = TrainingSplit.draw(task, targets, is_blank, preprocessor.feature_count, rng)
    x = transform_rows(preprocessor, table, split.rows)
    calibration = Calibration({NAMES_MEMBER: 1.0}, {NAMES_MEMBER: 1.0}, 1.0, _SMOOTHING)
    predictor = _fit_predictor(preprocessor, x[: split.teacher_row_count], name_embeddings)
    ensemble = CalibratedEnsemble(task, {NAMES_MEMBER: predictor}, calibration)
    data = TrainingData(task, x, split, settings, rng, has_embeddings=True)
    return data, FitResult(
        model=Model(preprocessor, ensemble),
        split=split,
        points=data.points.cpu().numpy(),
        projection=data.projection,
        graph=data.graph,
        eps=0.0,
        history={},
        oof_predictions=ensemble.predict(x[: split.teacher_row_count]).astype(np.float64),
        # From labels of one class, a supervised model learns to answer that class.
        supervised_oof_predictions=task.scale_temperature(
            task.encode(split.y[: len(split.folds)]).astype(np.float64), 1, _SMOOTHING
        ),
    )


@reset_torch_modes()
def _add_names(result: FitResult, table: FeatureTable, name_embeddings: Mapping[str, Array]) -> FitResult:
    split, preprocessor, ensemble = result.split, result.model.preprocessor, result.model.ensemble
    task, calibration, count = ensemble.task, ensemble.calibration, len(split.folds)
    x = transform_rows(preprocessor, table, split.rows[: split.teacher_row_count])
    predictor = _fit_predictor(preprocessor, x, name_embeddings)
    by_names = task.scale_temperature(predictor.predict(task, x)[0], 1, calibration.smoothing)
    # The members are mixed before the final temperature.
    by_others = task.scale_temperature(result.oof_predictions, 1 / calibration.final_inverse_temperature)
    name_likelihoods, other_likelihoods = (
        task.compare(predictions[:count], split.y[:count])[:, 0] for predictions in (by_names, by_others)
    )
    # Every fold trained on a class's only label, so there the names must only beat chance.
    other_likelihoods[split.folds < 0] = 1 / get_output_count(task)
    if not (weight := estimate_name_weight(name_likelihoods, other_likelihoods, split.validation_weights)):
        return result
    calibration = replace(
        calibration,
        weights={NAMES_MEMBER: weight} | {name: (1 - weight) * w for name, w in calibration.weights.items()},
        inverse_temperatures={NAMES_MEMBER: 1.0, **calibration.inverse_temperatures},
    )
    ensemble = replace(
        ensemble, members={NAMES_MEMBER: predictor, **ensemble.members}, calibration=calibration
    )
    mixed = weight * by_names + (1 - weight) * by_others
    return replace(
        result,
        model=replace(result.model, ensemble=ensemble),
        oof_predictions=task.scale_temperature(mixed, calibration.final_inverse_temperature),
    )


def _fit_predictor(preprocessor: Preprocessor, x: Array, name_embeddings: Mapping[str, Array]) -> MLP:
    """It reads only the features of the text columns, each at unit length."""
    indices, indicator_indices, scales, directions = list[int](), [], [], []
    end = preprocessor.feature_count - sum(c.projector.feature_count for c in preprocessor.embedded_columns)
    for column in preprocessor.embedded_columns:
        start, end = end, end + column.projector.feature_count
        if (embeddings := name_embeddings.get(column.name)) is not None:
            indices += range(start, end - 1)
            indicator_indices.append(end - 1)
            scales += [column.projector.weight] * (end - 1 - start)
            directions.append((embeddings - embeddings.mean(0)) @ column.projector.axes)
    has_text = (x[:, indicator_indices] == 0).any(1)
    texts = x[np.ix_(has_text if has_text.any() else ~has_text, indices)] / scales
    weights, biases = fit_name_mixture(texts, np.hstack(directions))
    all_weights = np.zeros((x.shape[1], len(biases)), np.float32)
    all_weights[indices] = weights / np.array(scales)[:, None]
    return MLP([all_weights[None]], [biases[None, None]])
