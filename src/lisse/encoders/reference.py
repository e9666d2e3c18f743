"""What a trained model stores of an encoder: enough to find it again and to verify its files."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath

import pandas as pd

from lisse.arrays import Array
from lisse.encoders.defaults import PINNED_COMMITS
from lisse.encoders.directory import (
    EncoderDirectory,
    EncoderKind,
    IncompleteSnapshotError,
    UnavailableError,
    check_installed,
    find_encoder,
)
from lisse.encoders.image_size import select_image_size
from lisse.encoders.setting import EncoderSetting, find_named_encoders, list_encoder_names
from lisse.errors import InputError, format_option

_MAX_IMAGE_SIZE = 2048


@dataclass(frozen=True)
class EncoderReference:
    name: str  # on the hub, or else the absolute path
    revision: str | None  # None for a local directory
    fingerprint: str
    image_size: int | None  # pixels per side; None for text

    def __post_init__(self) -> None:
        if self.image_size is not None and not 0 < self.image_size <= _MAX_IMAGE_SIZE:
            raise InputError(f"image_size must be from 1 to {_MAX_IMAGE_SIZE} pixels, got {self.image_size}.")
        if self.revision is not None and not re.fullmatch(r"[0-9a-f]{40}", self.revision):
            raise InputError(f"revision must be a 40-character commit hash, got {self.revision!r}.")

    @property
    def kind(self) -> EncoderKind:
        return EncoderKind.TEXT if self.image_size is None else EncoderKind.IMAGE


def create_reference(directory: EncoderDirectory, cells: Array) -> EncoderReference:
    """`cells` are the training cells, which determine the image size."""
    image_size = None
    if directory.kind is EncoderKind.IMAGE:
        image_size = select_image_size(directory, list(map(str, pd.factorize(cells)[1])))
    return EncoderReference(directory.name, directory.revision, directory.fingerprint, image_size)


def open_reference(
    reference: EncoderReference, setting: EncoderSetting, verbose: bool = False
) -> EncoderDirectory:
    """The encoder that `setting` names for this kind, or else the referenced one. Its files must match."""
    check_installed()
    names = list_encoder_names(setting)
    # The model's own hub name stands for the model's revision, so no other revision is fetched.
    is_named = (
        reference.revision is not None and reference.name in names and not Path(reference.name).is_dir()
    )
    other_names = [name for name in names if not (is_named and name == reference.name)]
    directory = find_named_encoders(other_names, verbose).get(reference.kind)
    directory = directory or _find_referenced_encoder(reference, is_named, verbose)
    if directory.fingerprint != reference.fingerprint:
        raise InputError(
            f"the encoder {directory.name} differs from the one that read the {reference.kind.description} "
            f"in training ({reference.name}); name a copy of that one with {format_option('encoder')}, "
            "or train again"
        )
    return directory


def _find_referenced_encoder(reference: EncoderReference, is_named: bool, verbose: bool) -> EncoderDirectory:
    """A model file may be untrusted, so only a default encoder or one that the user named is downloaded."""
    name, is_local, option = reference.name, reference.revision is None, format_option("encoder")
    if is_local and (not PurePath(name).is_absolute() or PureWindowsPath(name).drive.startswith("\\\\")):
        raise InputError(f"the model's encoder {name} is not on this computer; name it with {option}")
    download = is_named or name in PINNED_COMMITS
    try:
        return find_encoder(
            name,
            reference.revision,
            download=download,
            verbose=verbose,
            expected_fingerprint=reference.fingerprint,
        )
    except UnavailableError as error:
        if download or isinstance(error, IncompleteSnapshotError):
            raise
        target = "its new directory" if is_local else "it, if you trust it,"
        raise InputError(f"the model's encoder {name} was not found; name {target} with {option}") from error
