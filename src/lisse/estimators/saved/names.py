"""The names that a saved model stores. Python names may change freely; these may not.

Each table maps a stored name to its present Python name. A change of the stored names or of their meaning
needs a new `files.VERSION` and a migration.
"""

from enum import Enum
from typing import Any, NamedTuple

from lisse.encoders.reference import EncoderReference
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.model import Model
from lisse.ensemble.predictors import MLP, CalibratedEnsemble, Forest, OrderedProbit, OrdinalPredictor
from lisse.ensemble.tasks import Classification, MultiLabelClassification, OrdinalClassification, Regression
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.regressor import TargetScale, VATRegressor
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.embedding import EmbeddingProjector
from lisse.preprocessing.labels import TargetFormat
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.preprocessor import EmbeddedColumn, PlainColumn, Preprocessor
from lisse.preprocessing.scaling import RobustArcsinhScaler
from lisse.preprocessing.tags import TagContainer, TagStyle
from lisse.validation.acceptance import Acceptance
from lisse.validation.class_metrics import Confusion, CurvePoint
from lisse.validation.estimates import Estimate
from lisse.validation.evidence import EstimateIssue, EstimateMethod
from lisse.validation.novelty import NoveltyDetector
from lisse.validation.trust import ClassTrust, PriorSource, ValueTrust


class Record(NamedTuple):
    python_type: Any
    attributes: dict[str, str]  # stored field: attribute


def _define(python_type: Any, same_names: str = "", **attributes: str) -> Record:
    """`same_names` lists the stored fields whose attributes have the same name."""
    return Record(python_type, {name: name for name in same_names.split()} | attributes)


_TRUST = (
    "gain unlabeled_helped weights label_next suspect_rows suspect_suggestions estimate_method "
    "estimate_issue estimate_label_count skipped_audit_count group_count novel_rows"
)
RECORDS = {
    "model": _define(Model, "preprocessor ensemble"),
    "preprocessor": _define(Preprocessor, "input_names plain_columns scaler embedded_columns dropped"),
    "plain_column": _define(PlainColumn, "name parser category_hashes has_missing"),
    "embedded_column": _define(EmbeddedColumn, "name parser encoder projector"),
    "dropped_column": _define(DroppedColumn, "reason"),
    "parser": _define(ColumnParser, "kind decimal_mark unit unit_factors date_order latest_year"),
    "scaler": _define(RobustArcsinhScaler, "median spread low high mean scale"),
    "encoder": _define(EncoderReference, "name revision fingerprint image_size"),
    "projector": _define(EmbeddingProjector, "mean axes weight"),
    "ensemble": _define(CalibratedEnsemble, "task members calibration"),
    "classification": _define(Classification, "class_count"),
    "ordinal_classification": _define(OrdinalClassification, "class_count class_values"),
    "multilabel_classification": _define(MultiLabelClassification, "tag_count"),
    "regression": _define(Regression),
    "mlp": _define(MLP, "weights biases projection"),
    "forest": _define(Forest, "roots features thresholds children leaf_indices leaf_predictions"),
    "ordinal": _define(OrdinalPredictor, "regression link"),
    "ordered_probit": _define(OrderedProbit, "class_values slope deviation"),
    "calibration": _define(Calibration, "weights inverse_temperatures final_inverse_temperature smoothing"),
    "target_format": _define(
        TargetFormat, "name class_names parser decimals positional_names unlabeled_marker"
    ),
    "target_scale": _define(TargetScale, "mean deviation minimum"),
    "tag_style": _define(TagStyle, "container separator empty_text"),
    "estimate": _define(Estimate, "value low high"),
    "novelty_detector": _define(
        NoveltyDetector, "projection anchors cluster_novelty label_distances outlier_range"
    ),
    "confusion": _define(Confusion, "actual predicted label_count fraction"),
    "curve_point": _define(CurvePoint, "fraction min_confidence accuracy"),
    "acceptance": _define(Acceptance, "min_accuracy count min_confidence audit_count more_audit_count"),
    "class_trust": _define(
        ClassTrust,
        f"{_TRUST} accuracy supervised_accuracy recall majority_accuracy recall_intervals precision "
        "precision_intervals confusions accuracy_curve prior_source acceptance prediction_change "
        "is_saturated",
    ),
    "value_trust": _define(ValueTrust, f"{_TRUST} error supervised_error baseline_error"),
}

CONSTANTS: dict[str, Enum] = {
    "kind.number": ColumnKind.NUMBER,
    "kind.date": ColumnKind.DATE,
    "kind.category": ColumnKind.CATEGORY,
    "kind.exact_category": ColumnKind.EXACT_CATEGORY,
    "kind.text": ColumnKind.TEXT,
    "kind.image": ColumnKind.IMAGE,
    "dropped.empty": DropReason.EMPTY,
    "dropped.constant": DropReason.CONSTANT,
    "dropped.row_id": DropReason.ROW_ID,
    "dropped.group": DropReason.GROUP,
    "dropped.high_cardinality": DropReason.HIGH_CARDINALITY,
    "dropped.email_address": DropReason.EMAIL_ADDRESS,
    "dropped.missingness_leak": DropReason.MISSINGNESS_LEAK,
    "dropped.derived_from_label": DropReason.DERIVED_FROM_LABEL,
    "dropped.disjoint_categories": DropReason.DISJOINT_CATEGORIES,
    "dropped.formula_over_label": DropReason.FORMULA_OVER_LABEL,
    "dropped.not_encoded": DropReason.NOT_ENCODED,
    "dropped.previous_output": DropReason.PREVIOUS_OUTPUT,
    "dropped.unrecorded": DropReason.UNRECORDED,
    "method.audit": EstimateMethod.AUDIT,
    "method.cross_validation": EstimateMethod.CROSS_VALIDATION,
    "issue.no_labels": EstimateIssue.NO_LABELS,
    "issue.too_few_labels": EstimateIssue.TOO_FEW_LABELS,
    "issue.too_few_groups": EstimateIssue.TOO_FEW_GROUPS,
    "issue.shift": EstimateIssue.SHIFT,
    "issue.class_shift": EstimateIssue.CLASS_SHIFT,
    "issue.novel_rows": EstimateIssue.NOVEL_ROWS,
    "issue.queries": EstimateIssue.QUERIES,
    "issue.incomplete_audit": EstimateIssue.INCOMPLETE_AUDIT,
    "prior.labeled": PriorSource.LABELED,
    "prior.estimated": PriorSource.ESTIMATED,
    "prior.given": PriorSource.GIVEN,
    "tags.text": TagContainer.TEXT,
    "tags.list": TagContainer.LIST,
    "tags.indicators": TagContainer.INDICATORS,
}

# None of these attributes holds a row of the training data.
_LEARNED = {
    "model": "model_",
    "has_column_names": "has_column_names_",
    "feature_names": "feature_names_in_",
    "target_format": "target_format_",
    "eps": "eps_",
    "history": "history_",
    "trust": "trust_",
    "novelty_detector": "novelty_detector_",
}
ESTIMATORS = {
    "classifier": _define(
        VATClassifier, **_LEARNED, classes="classes_", class_weights="class_weights_", tag_style="tag_style_"
    ),
    "regressor": _define(
        VATRegressor, **_LEARNED, target_scale="target_scale_", interval_radius="interval_radius_"
    ),
}
