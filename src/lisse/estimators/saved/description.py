"""Values to JSON and back. JSON's own values stand for themselves; every object has one key, its type."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from lisse.arrays import Array
from lisse.estimators.saved.names import CONSTANTS, RECORDS

_RECORD_NAMES = {record.python_type: name for name, record in RECORDS.items()}
_CONSTANT_NAMES = {constant: name for name, constant in CONSTANTS.items()}


def encode_value(value: Any, arrays: dict[str, Array]) -> Any:
    """Numeric arrays are added to `arrays`."""
    if name := _RECORD_NAMES.get(type(value)):
        attributes = RECORDS[name].attributes
        return {name: {key: encode_value(getattr(value, attributes[key]), arrays) for key in attributes}}
    if isinstance(value, Enum) and value in _CONSTANT_NAMES:
        return {"constant": _CONSTANT_NAMES[value]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"objects" if value.dtype == object else "texts": encode_value(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {"array": name}
    if isinstance(value, Mapping | pd.Series):
        return {"dict": [encode_value(list(item), arrays) for item in value.items()]}
    if isinstance(value, list | tuple | set | pd.Index):
        return [encode_value(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def build_record(name: str, fields: dict[str, Any]) -> Any:
    """A field that an earlier format lacks takes its default."""
    python_type, attributes = RECORDS[name]
    return python_type(**{attribute: fields[key] for key, attribute in attributes.items() if key in fields})


def decode_value(
    value: Any, arrays: Mapping[str, Array], build: Callable[[str, dict[str, Any]], Any] = build_record
) -> Any:
    """`build` makes a record from its stored name and its decoded fields."""

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        [(name, content)] = value.items()
        match name:
            case "array":
                return arrays[content]
            case "objects":
                return np.fromiter(decode(content), object, len(content))
            case "texts":
                return np.array(decode(content), str)
            case "dict":
                return dict(decode(content))
            case "float":
                return float(content)
            case "constant":
                return CONSTANTS[content]
        return build(name, {key: decode(field) for key, field in content.items()})

    return decode(value)
