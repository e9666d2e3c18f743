"""`VATClassifier`: a few labels and many rows in, all rows labeled out."""

# Prediction needs no torch.
__lazy_modules__ = ["lisse.ensemble.fitting", "lisse.ensemble.named_fitting", "lisse.ensemble.training_data"]

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from lisse.arrays import Array, Mask
from lisse.cells.dates import DateOrder
from lisse.cells.text import format_value, normalize_class
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.ensemble.fitting import FitResult, fit_teachers, sample_rows
from lisse.ensemble.named_fitting import fit_named_teachers
from lisse.ensemble.split import Targets
from lisse.ensemble.tasks import (
    Classification,
    MultiLabelClassification,
    OrdinalClassification,
    Task,
    unflatten,
)
from lisse.ensemble.training_data import TrainingData
from lisse.estimators.base import UNKNOWN_SAMPLING, RowPredictions, Sampling, VATEstimator
from lisse.estimators.class_decisions import ClassDecider, compute_margins
from lisse.estimators.class_trust import (
    assess_classes,
    choose_class_weights,
    describe_saturation,
    score_folds,
)
from lisse.estimators.targets import (
    find_labeled_rows,
    get_labels,
    read_class_labels,
    read_class_prior,
    read_indicators,
    to_label_array,
    to_tag_list,
)
from lisse.preprocessing.feature_table import FeatureTable
from lisse.preprocessing.formula_leaks import drop_formula_leaks
from lisse.preprocessing.labels import ClassLabels
from lisse.preprocessing.sources import FrameSource
from lisse.preprocessing.tags import TagStyle, split_tags
from lisse.validation.acceptance import (
    Acceptance,
    accept_predictions,
    check_min_accuracy,
    find_surplus_audit_rows,
    hold_out_audit_rows,
)
from lisse.validation.class_metrics import ScoredLabels
from lisse.validation.class_prior import ClassShift, find_class_shift
from lisse.validation.evidence import EstimateIssue, Evidence
from lisse.validation.survey import LabelSurvey, create_audit_evidence
from lisse.validation.trust import ClassTrust


class _Fit(NamedTuple):
    result: "FitResult"
    values: Array  # the label of each row
    scores: Array  # its confidence


class VATClassifier(ClassifierMixin, VATEstimator):  # type: ignore[misc]
    """Semi-supervised: an ensemble of a network trained with Fast VAT, a forest and a linear model.

    X is an array or a data frame of numbers, dates, categories, free text and image paths, with missing
    values and in any units; or a list of texts or of paths. In y, NaN, None and "" mark the unlabeled rows,
    and so does -1 if none of those occurs. For multi-label classification, y holds lists of tags, tags in one
    string such as "a; b", or an indicator matrix, and predictions come back in the same form.

    >>> from sklearn.datasets import make_blobs
    >>> X, truth = make_blobs(300, centers=[[0, 0], [9, 9]], random_state=0)
    >>> y = np.where(np.arange(300) < 10, truth, -1)
    >>> bool((VATClassifier(steps=50, random_state=0).fit(X, y).transduction_ == truth).all())
    True

    Args:
        eps: VAT's radius, in scaled units, where a column spans 2. By default it follows the spacing
            of the rows. A second step, along the data's tangents, is at most twice as long.
        alpha: the weight of the VAT term. 0 leaves it out.
        steps: of each network's training. By default they grow with the data.
        classes: the names of the classes, as y spells them. Free text is then classified from their meaning
            too, so a class needs no label, and y may be None. A label with another name is a further class.
        class_prior: the class proportions among the rows to predict, as a mapping or in the order of
            `classes_`; or "balanced", or "labeled" for those of the labels. By default they are estimated.
        min_accuracy: marks in `accepted_` the predictions that can go unchecked. It needs audit rows.
        multilabel: whether strings in y are sets of tags. By default they are if their parts recur.
        encoder: the pretrained model that reads text or images: a name on the Hugging Face hub, a directory,
            or a list with one for each. "auto" chooses by the data. None drops such columns.
        text_columns: columns to read as free text, besides those that evidently are.
        date_order: "dmy", "mdy" or "ymd", for dates in text that do not show their order.
        device: where the networks train and the encoders run. By default CUDA or MPS if present.
        verbose: show progress on standard error.
        warm_start: if `fit` gets the same X again with more labels, continue from the previous fit.

    Attributes:
        classes_: the classes, or the tags.
        transduction_: each training row's label: the given one, or else the predicted one.
        label_distributions_: each training row's probabilities, in the order of `classes_`.
        accepted_: with 90% probability, at least `min_accuracy` of these rows' predictions are right.
        trust_: the estimated accuracy, and what to label or check next. See `ClassTrust`.
        dropped_columns_: the columns that are not features, each with its reason.
    """

    classes_: Array
    #: The factors that take the class proportions of the labels to those of the rows to predict.
    class_weights_: Array
    tag_style_: TagStyle | None
    trust_: ClassTrust

    def __init__(
        self,
        *,
        eps: float | None = None,
        alpha: float = 1.0,
        steps: int | None = None,
        classes: Sequence[Any] | None = None,
        class_prior: Any = None,
        min_accuracy: float | None = None,
        multilabel: bool | None = None,
        encoder: EncoderSetting = AUTO,
        text_columns: Sequence[Any] | None = None,
        date_order: DateOrder | None = None,
        device: str | None = None,
        random_state: Any = None,
        verbose: bool = False,
        warm_start: bool = False,
    ) -> None:
        super().__init__(
            eps=eps,
            alpha=alpha,
            steps=steps,
            encoder=encoder,
            text_columns=text_columns,
            date_order=date_order,
            device=device,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
        )
        self.classes = classes
        self.class_prior = class_prior
        self.min_accuracy = min_accuracy
        self.multilabel = multilabel

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, audit: Any = None, sample_weight: Any = None
    ) -> Self:
        """
        Args:
            groups: a value per row. Rows with the same one share a fold, and count once in the estimate.
            audit: a mask of rows that were drawn uniformly at random. One with no label was skipped.
            sample_weight: the labels' relative weights. A row of weight 0 counts as unlabeled.
        """
        if y is None and self.classes is not None:
            y = np.full(FrameSource(X).row_count, np.nan)
        source, array, weights = self._read_arguments(X, y, sample_weight)
        labels = read_class_labels(y, array, weights is None or weights > 0, self.multilabel, self.classes)
        self._fit_source(source, labels, labels.is_labeled, weights, groups, audit)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, in the order of `classes_`. A frame's columns are matched by name."""
        outputs, novelty = self._predict_outputs(self._read_table(X))
        return self._decider.to_public(self._decider.to_probabilities(outputs, novelty))

    def predict(self, X: Any) -> Array:
        values = self.predict_table(self._read_table(X)).values
        return self._decider.to_labels(values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. With tags, all of a row's must be right."""
        if isinstance(y, pd.DataFrame) and set(y.columns) == set(self.classes_.tolist()):
            y = y[self.classes_.tolist()]
        predicted, y = self.predict_table(self._read_table(X)).values, to_label_array(y)
        if y.ndim == 2:
            expected, is_labeled = read_indicators(y)
            expected, actual = expected[is_labeled], predicted[is_labeled]
        else:
            is_labeled = find_labeled_rows(y, minus_one_is_class=-1 in self.classes_.tolist())
            expected, actual = get_labels(y, is_labeled), self._decider.to_labels(predicted[is_labeled])
            if self.tag_style_:
                actual = self.tag_style_.to_lists(predicted[is_labeled], self.classes_)
                # The set of all tags shows the separator, which the labels may not.
                all_tags = self.tag_style_.to_texts(np.ones((1, len(self.classes_))), self.classes_)
                keys = _to_tag_keys([*expected, *actual, *all_tags])[:-1]
                expected, actual = keys[: len(expected)], keys[len(expected) :]
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labeled]
        return float(accuracy_score(expected, actual, sample_weight=weights))

    def fit_table(
        self,
        table: FeatureTable,
        labels: ClassLabels,
        sampling: Sampling = UNKNOWN_SAMPLING,
        weights: Array | None = None,
    ) -> RowPredictions:
        task, prior = _create_task(labels), read_class_prior(self.class_prior, labels)
        check_min_accuracy(self.min_accuracy)
        table, targets = self._prepare_labels(table, task, labels, sampling, weights)
        self.classes_, self.tag_style_ = labels.classes, labels.tag_style
        names = _get_class_names(labels)

        def fit(is_held_out: Mask) -> _Fit:
            return self._fit_and_predict(table, task, targets, prior, sampling, is_held_out, names)

        self.accepted_ = no_rows = np.zeros(table.row_count, bool)
        _, values, scores = (
            self._fit_and_accept(fit, table, targets, self.min_accuracy)
            if self.min_accuracy
            else fit(no_rows)
        )

        given = labels.y[labels.is_labeled]
        values[labels.is_labeled], scores[labels.is_labeled] = given, 1
        self.label_distributions_[labels.is_labeled] = self._decider.to_public(
            unflatten(task, task.encode(given))
        )
        self.transduction_ = self._decider.to_labels(values)
        return RowPredictions(table, values, scores)

    def predict_table(self, table: FeatureTable) -> RowPredictions:
        return RowPredictions(table, *self._decider.decide(*self._predict_outputs(table)))

    def sketch_table(
        self, table: FeatureTable, labels: ClassLabels, sampling: Sampling
    ) -> tuple["TrainingData", Array, Array]:
        """A sample, and the fast members' outputs and uncertainty in its teacher rows. It stays unfitted."""
        task = _create_task(labels)
        table, targets = self._prepare_labels(table, task, labels, sampling, None)
        fit: Callable[..., tuple[TrainingData, Array]] = fit_teachers
        if names := _get_class_names(labels):
            fit = partial(fit_named_teachers, name_embeddings=self._embedder.embed_names(table, names))
        data, outputs = self._run_fitting(fit, table, task, targets)
        return data, outputs, 1 - compute_margins(unflatten(task, outputs))

    def sample_table(self, table: FeatureTable, is_labeled: Mask) -> "TrainingData":
        """The sample of `sketch_table`, where there are no classes to learn."""
        targets = Targets(np.zeros((table.row_count, 1), np.intp), is_labeled)
        return self._run_fitting(
            sample_rows, self._embedder.embed_for_training(table), Classification(1), targets
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _decider(self) -> ClassDecider:
        return ClassDecider(self.model_.ensemble, self.classes_, self.class_weights_, self.tag_style_)

    def _prepare_labels(
        self, table: FeatureTable, task: Task, labels: ClassLabels, sampling: Sampling, weights: Array | None
    ) -> tuple[FeatureTable, Targets]:
        table = drop_formula_leaks(table, labels.is_labeled, lambda rows: task.encode(labels.y[rows]))
        return self._prepare_table(table, Targets(labels.y, labels.is_labeled, weights), sampling)

    def _compute_uncertainty(self) -> Array:
        """For each training row, 1 minus the lead of its best class or its least certain tag."""
        probabilities = self.label_distributions_
        if self.tag_style_:
            return np.asarray(1 - np.abs(2 * probabilities - 1).min(1))
        return 1 - compute_margins(probabilities[:, None])

    def _fit_and_accept(
        self, fit: Callable[[Mask], _Fit], table: FeatureTable, targets: Targets, min_accuracy: float
    ) -> _Fit:
        """`fit` takes the rows to hold out."""
        is_audit, is_labeled = np.asarray(targets.is_audit), targets.is_labeled
        is_held_out = hold_out_audit_rows(
            is_audit, is_labeled & ~targets.find_audit_relatives(), min_accuracy
        )
        fitted, tested_count = fit(is_held_out), int((is_audit & is_labeled).sum())
        if is_held_out.any() and not fitted.result.has_labeled_copies(table, np.flatnonzero(is_held_out)):
            confidences, is_wrong = fitted.scores[:, 0], (fitted.values != targets.y).any(1) | ~is_labeled
            rows = np.flatnonzero((is_held_out | ~is_labeled) & ~table.find_blank_rows())
            rows = rows[~(find_surplus_audit_rows(confidences[rows], is_held_out[rows]) & is_labeled[rows])]
            self.accepted_[rows] = accept_predictions(
                confidences[rows], is_held_out[rows], is_wrong[rows], min_accuracy
            )
            tested_count = int(is_labeled[rows].sum())
        # With no guarantee to protect, all labels can train the model.
        if is_held_out.any() and not self.accepted_.any():
            fitted = fit(np.zeros(table.row_count, bool))
        confidences, is_accepted = fitted.scores[~is_labeled, 0], self.accepted_[~is_labeled]
        acceptance = Acceptance.summarize(
            min_accuracy, confidences, is_accepted, tested_count, self.trust_.accuracy.value
        )
        self.trust_ = replace(self.trust_, acceptance=acceptance)
        return fitted

    def _fit_and_predict(
        self,
        table: FeatureTable,
        task: Task,
        targets: Targets,
        given_prior: Array | None,
        sampling: Sampling,
        is_held_out: Mask,
        class_names: Sequence[str],
    ) -> _Fit:
        """The audit rows that `is_held_out` are predicted too."""
        is_trained = targets.is_labeled & ~is_held_out
        if is_held_out.any():
            is_trained &= ~replace(targets, is_audit=is_held_out).find_audit_relatives()
        result = self._fit_model(table, task, replace(targets, is_labeled=is_trained), class_names)
        oof_outputs = result.oof_predictions
        margins = compute_margins(unflatten(task, oof_outputs))
        survey = LabelSurvey(result.split, result.points, oof_outputs, margins, sampling.queried)
        shift = None if given_prior is None else ClassShift(given_prior, is_by_design=True)
        if not (shift or self.tag_style_):
            shift = find_class_shift(survey, oof_outputs)
        self.class_weights_, prior_source = choose_class_weights(
            self.class_prior, self.model_, table, survey, shift
        )
        proportions = shift.proportions if shift and shift.is_by_design else None
        self.novelty_detector_ = survey.fit_novelty(result.projection, proportions)

        values, scores = targets.y.copy(), np.ones((table.row_count, 1), np.float32)
        novelty = np.zeros(table.row_count, np.float32)
        self.label_distributions_ = np.zeros((table.row_count, len(self.classes_)), np.float32)
        for rows, outputs, row_novelty in self._predict_chunks(table, np.flatnonzero(~is_trained)):
            self.label_distributions_[rows] = self._decider.to_public(
                self._decider.to_probabilities(outputs, row_novelty)
            )
            values[rows], scores[rows] = self._decider.decide(outputs, row_novelty)
            novelty[rows] = row_novelty

        is_predicted = ~(targets.is_labeled | table.find_blank_rows())
        evidence = survey.select_evidence(targets.skipped_count, novelty[is_predicted], proportions)
        if shift and not shift.is_by_design and evidence.issue == EstimateIssue.SHIFT:
            evidence = Evidence(None, EstimateIssue.CLASS_SHIFT)
        scored, gain = score_folds(self._decider, result, survey, evidence)
        confidences = scores[is_predicted, 0]
        if len(rows := np.flatnonzero(is_held_out & targets.is_labeled)):
            skipped_count = int(np.count_nonzero(is_held_out)) - len(rows)
            evidence = create_audit_evidence(rows, skipped_count, len(confidences))
            rows = evidence.indices
            scored = ScoredLabels(
                evidence, targets.y[rows], values[rows], scores[rows, 0], rows >= 0, confidences
            )
        uncertainty = self._compute_uncertainty() * is_predicted
        advice = self._get_advice(result, targets, sampling, evidence, uncertainty, novelty * is_predicted)
        advice |= {"prior_source": prior_source}
        advice |= describe_saturation(self._decider, result, evidence, values, novelty[is_predicted])
        self.trust_ = assess_classes(self._decider, result, scored, gain, confidences, advice)
        if shift and not evidence.method:
            self.trust_ = replace(self.trust_, majority_accuracy=float(shift.proportions.max()))
        return _Fit(result, values, scores)


def _create_task(labels: ClassLabels) -> Task:
    if labels.tag_style:
        return MultiLabelClassification(len(labels.classes))
    if labels.class_values is not None:
        return OrdinalClassification(len(labels.classes), labels.class_values)
    return Classification(len(labels.classes))


def _get_class_names(labels: ClassLabels) -> list[str]:
    """Those that the model learns from."""
    return [format_value(name) for name in labels.classes.tolist()] if labels.uses_names else []


def _to_tag_keys(labels: Sequence[Any]) -> Array:
    """Equal for equal sets of tags."""
    tags_by_text = split_tags({label for label in labels if isinstance(label, str)})
    tag_sets = (tags_by_text[label] if isinstance(label, str) else to_tag_list(label) for label in labels)
    return np.array([repr(sorted({normalize_class(format_value(tag)) for tag in tags})) for tags in tag_sets])
