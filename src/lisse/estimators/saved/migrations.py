"""Formats 1 and 2, whose records are named here and nowhere else. Format 1 lacks only texts and images."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from lisse.arrays import Array
from lisse.cells.numbers import CLOCK, PERCENT, SHORT_CLOCK
from lisse.encoders.reference import EncoderReference
from lisse.ensemble.calibration import Calibration
from lisse.ensemble.model import Model
from lisse.ensemble.predictors import MLP, CalibratedEnsemble, Forest
from lisse.ensemble.tasks import Classification, Regression, Task
from lisse.estimators.regressor import TargetScale
from lisse.estimators.saved.description import build_record, decode_value
from lisse.preprocessing.dropped import DroppedColumn, DropReason
from lisse.preprocessing.embedding import EmbeddingProjector
from lisse.preprocessing.label_cells import CLASS_PARSER
from lisse.preprocessing.labels import TargetFormat, to_typed_classes
from lisse.preprocessing.parsers import ColumnKind, ColumnParser
from lisse.preprocessing.preprocessor import EmbeddedColumn, PlainColumn, Preprocessor, hash_categories
from lisse.preprocessing.scaling import RobustArcsinhScaler

type Fields = Mapping[str, Any]

_KINDS = {
    "numbers": ColumnKind.NUMBER,
    "dates": ColumnKind.DATE,
    "categories": ColumnKind.CATEGORY,
    "text": ColumnKind.EXACT_CATEGORY,
    "prose": ColumnKind.TEXT,
    "images": ColumnKind.IMAGE,
}
_SCHEMA_KEYS = {"target", "columns", "classes", "target_reading", "decimals", "positions"}
_MEMBERS = ("linear", "forest", "network")


def migrate_learned(description: Any, arrays: Mapping[str, Array], metadata: Any) -> dict[str, Any]:
    """The learned attributes under their stored names of format 3."""
    old = decode_value(description, arrays, lambda name, fields: fields)
    # The command line kept its own parsers and the class names in the metadata.
    schema = metadata.get("schema") if isinstance(metadata, dict) else None
    schema = schema if isinstance(schema, dict) and schema.keys() == _SCHEMA_KEYS else None
    names = old["columns_"] or [str(index) for index in range(old["n_features_in_"])]
    trust = old["trust_"] | {
        key: build_record("estimate", old["trust_"][key])
        for key in ("gain", "accuracy", "error")
        if key in old["trust_"]
    }
    learned = {
        "has_column_names": bool(old["columns_"]),
        "target_format": schema and _migrate_schema(schema),
        "eps": old["eps_"],
        "history": old["history_"],
    }
    if "feature_names_in_" in old:
        learned["feature_names"] = old["feature_names_in_"]
    task: Task
    if "classes_" in old:
        classes, task = old["classes_"], Classification(len(old["classes_"]))
        if schema:
            typed_classes = to_typed_classes(schema["classes"])
            classes, trust["suspect_suggestions"] = (
                typed_classes[classes],
                typed_classes[trust["suspect_suggestions"]],
            )
        learned |= {"classes": classes, "class_weights": old["class_weights_"], "tag_style": None}
    else:
        task, scale = Regression(), TargetScale(old["centre_"], old["unit_"], old["floor_"])
        learned |= {"target_scale": scale, "interval_radius": old["radius_"]}
    preprocessor = _migrate_preprocessor(old["model_"], names, schema["columns"] if schema else {})
    return learned | {
        "model": Model(preprocessor, _migrate_ensemble(old["model_"], task)),
        "trust": build_record("class_trust" if task.has_classes else "value_trust", trust),
    }


def migrate_parser(reading: Fields) -> ColumnParser:
    unit = reading["unit"]
    spellings = {"": [], CLOCK.key: [unit, SHORT_CLOCK.key], PERCENT.key: [unit, ""]}.get(unit, [unit])
    return ColumnParser(
        _KINDS[reading["kind"]],
        reading["decimal_mark"],
        unit,
        dict.fromkeys(spellings, 1.0),
        # Day first was also stored if nothing showed the order.
        date_order=None if reading["day_first"] else "mdy",
        latest_year=datetime.date.today().year + 49,
    )


def _migrate_schema(schema: Fields) -> TargetFormat:
    parser = migrate_parser(schema["target_reading"]) if schema["target_reading"] else CLASS_PARSER
    return TargetFormat(schema["target"], schema["classes"], parser, schema["decimals"], schema["positions"])


def _migrate_preprocessor(model: Fields, names: list[str], file_readings: Fields) -> Preprocessor:
    features = model["features"]
    plain_columns = [
        PlainColumn(
            name := names[column["position"]],
            migrate_parser(file_readings.get(name, column["reading"])),
            None if column["levels"] is None else hash_categories(column["levels"]),
            column["has_gaps"],
        )
        for column in features["columns"]
    ]
    encoders = {encoded["position"]: encoded for encoded in model.get("encoded", [])}
    embedded_columns = []
    for vectors in features.get("vectors", []):
        encoded = encoders[vectors["position"]]
        embedded_columns.append(
            EmbeddedColumn(
                names[vectors["position"]],
                ColumnParser(ColumnKind.TEXT if encoded["side"] is None else ColumnKind.IMAGE),
                EncoderReference(
                    encoded["encoder"], encoded["revision"], encoded["fingerprint"], encoded["side"]
                ),
                EmbeddingProjector(vectors["mean"], vectors["axes"], vectors["length"]),
            )
        )
    scaler = RobustArcsinhScaler(
        *(features["scaling"][key] for key in ("median", "spread", "low", "high", "mean", "unit"))
    )
    used_names = {column.name for column in plain_columns} | {column.name for column in embedded_columns}
    dropped = {name: DroppedColumn(DropReason.UNRECORDED) for name in names if name not in used_names}
    return Preprocessor(names, plain_columns, scaler, embedded_columns, dropped)


def _migrate_ensemble(model: Fields, task: Task) -> CalibratedEnsemble:
    forest, blend = model["forest"], model["blend"]
    values, leaf_indices = np.unique(forest["value"], return_inverse=True)
    roots, features, thresholds, children = (
        forest[key] for key in ("roots", "column", "threshold", "children")
    )
    linear, network = (
        MLP(model[key]["weights"], model[key]["biases"], model[key]["projection"])
        for key in ("linear", "network")
    )
    trees = Forest(
        roots, features, thresholds, children, leaf_indices.astype(np.int32), task.encode(values[:, None])
    )
    weights, powers = (dict(zip(_MEMBERS, blend[key].tolist(), strict=True)) for key in ("weights", "powers"))
    calibration = Calibration(weights, powers, blend["last_power"], blend["doubt"])
    return CalibratedEnsemble(task, {"linear": linear, "forest": trees, "network": network}, calibration)
