"""The `encoder` option: "auto", None, or the names or directories of encoders."""

import os
from collections.abc import Sequence

from lisse.encoders.directory import EncoderDirectory, EncoderKind, find_encoder
from lisse.errors import InputError

type EncoderName = str | os.PathLike[str]
type EncoderSetting = EncoderName | Sequence[EncoderName] | None

AUTO = "auto"


def list_encoder_names(setting: EncoderSetting) -> list[EncoderName]:
    names = [] if setting is None else [setting] if isinstance(setting, str | os.PathLike) else setting
    if not (isinstance(names, Sequence) and all(isinstance(name, str | os.PathLike) for name in names)):
        raise InputError(f"encoder must be a name, a directory, a list of those or None, got {setting!r}.")
    return [name for name in names if name != AUTO]


def find_named_encoders(setting: EncoderSetting, verbose: bool) -> dict[EncoderKind, EncoderDirectory]:
    encoders: dict[EncoderKind, EncoderDirectory] = {}
    for name in list_encoder_names(setting):
        directory = find_encoder(name, verbose=verbose)
        if encoders.setdefault(directory.kind, directory) != directory:
            raise InputError(
                f"two encoders are named for {directory.kind.description}; name at most one of each kind"
            )
    return encoders
