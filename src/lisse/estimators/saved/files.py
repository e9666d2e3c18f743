"""Writing and reading the file of a saved model."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from lisse.arrays import Array
from lisse.encoders.selection import AUTO
from lisse.errors import InputError
from lisse.estimators.base import VATEstimator
from lisse.estimators.saved.description import decode_value, encode_value
from lisse.estimators.saved.migrations import migrate_learned
from lisse.estimators.saved.names import ESTIMATORS
from lisse.io.atomic import open_atomically

VERSION = 5


def save_estimator(
    estimator: VATEstimator,
    path: Path,
    metadata: dict[str, Any] | None = None,
    *,
    permissions_from: Path | None = None,
    before_replace: Callable[[], object] | None = None,
) -> None:
    # The settings are stored under their public keyword names.
    settings = _without_encoder(estimator.get_params())
    settings["device"] = None  # the next machine may lack it
    if not isinstance(settings["random_state"], Integral):
        settings["random_state"] = None
    name, record = next(item for item in ESTIMATORS.items() if isinstance(estimator, item[1].python_type))
    learned = {
        key: getattr(estimator, attribute)
        for key, attribute in record.attributes.items()
        if hasattr(estimator, attribute)
    }
    arrays: dict[str, Array] = {}
    description = json.dumps(
        {
            "estimator": name,
            "settings": encode_value(settings, arrays),
            "learned": encode_value(learned, arrays),
            "metadata": encode_value(
                getattr(estimator, "metadata_", {}) if metadata is None else metadata, arrays
            ),
        }
    )
    header = {
        "lisse_format": str(VERSION),
        "description": description,
        "sha256": compute_checksum(description, arrays),
    }
    with open_atomically(path, permissions_from=permissions_from, before_replace=before_replace) as file:
        file.write(safetensors.numpy.save(arrays, header))


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator of a saved model. No code in the file is run."""
    Path(path).open("rb").close()  # for the usual error if it is missing or a directory
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys() if "lisse_format" in header}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is not a lisse model, or it is damaged: {error}") from error
    version = header.get("lisse_format", "")
    if not version.isdecimal():
        raise InputError(f"{path} is not a lisse model, or it is damaged: it names no format version")
    if not 1 <= int(version) <= VERSION:
        raise InputError(
            f"{path} has format version {version}, but this lisse reads up to {VERSION}; upgrade lisse"
        )
    if header.get("sha256") != compute_checksum(header.get("description", ""), arrays):
        raise InputError(f"{path} is damaged: its checksum does not match")
    try:
        return _build_estimator(int(version), json.loads(header["description"]), arrays)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together ({error})") from error


def is_saved_model(path: Path) -> bool:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return "lisse_format" in (file.metadata() or {})
    return False


def compute_checksum(description: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _build_estimator(version: int, description: dict[str, Any], arrays: dict[str, Array]) -> Any:
    estimator_type, attributes = ESTIMATORS[description["estimator"]]
    estimator = estimator_type(**_without_encoder(decode_value(description["settings"], arrays)))
    estimator.metadata_ = decode_value(description["metadata"], arrays)
    if version < 3:
        learned = migrate_learned(description["learned"], arrays, estimator.metadata_)
    else:
        learned = decode_value(description["learned"], arrays)
    for key, value in learned.items():
        setattr(estimator, attributes[key], value)
    # Fail now, not in the middle of a file. An array would import scikit-learn's validation, and SciPy.
    estimator.predict(pd.DataFrame(np.nan, [0], estimator.model_.preprocessor.input_names))
    return estimator


def _without_encoder(settings: dict[str, Any]) -> dict[str, Any]:
    """That setting is the user's consent to download, which no file can give. A model names its own."""
    return settings | {"encoder": None if settings.get("encoder", AUTO) is None else AUTO}
