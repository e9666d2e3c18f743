"""An encoder's files: their directory, on disk or from the Hugging Face hub, and their fingerprint."""

import hashlib
import json
import os
import re
import sys
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatch
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lisse.encoders.defaults import PINNED_COMMITS
from lisse.errors import InputError, format_option

INSTALL_COMMAND = "pip install '.[transformers]'"
_LIBRARIES = ("transformers", "huggingface_hub")
_WEIGHT_PATTERNS = ("model.safetensors", "model-*.safetensors")
_LEGACY_TOKENIZER_PATTERNS = (
    *("special_tokens_map.json", "added_tokens.json"),
    *("vocab.*", "merges.txt", "*.model"),
)
# All that is downloaded, and all that determines the vectors. None of it is code or a pickle.
_FILE_PATTERNS = (
    *_WEIGHT_PATTERNS,
    *("config.json", "model.safetensors.index.json", "preprocessor_config.json"),
    "tokenizer*.json",
    *_LEGACY_TOKENIZER_PATTERNS,
    *("sentence_bert_config.json", "config_sentence_transformers.json", "*Pooling/config.json"),
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_HUB_TIMEOUT_SECONDS = 10


class EncoderKind(StrEnum):
    TEXT = "text"
    IMAGE = "image"

    @property
    def description(self) -> str:
        """What a column of this kind holds, for messages."""
        return "free text" if self is EncoderKind.TEXT else "image paths"


class UnavailableError(InputError):
    """The encoder may be valid, but it is not installed, not downloaded or too costly to run by default."""


class IncompleteSnapshotError(UnavailableError):
    """The Hugging Face cache has the weights, but it may lack other files of the commit."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True)
class EncoderDirectory:
    name: str  # on the hub, or else the absolute path
    revision: str | None  # the commit hash on the hub
    path: Path
    fingerprint: str

    @property
    def kind(self) -> EncoderKind:
        return EncoderKind.IMAGE if (self.path / "preprocessor_config.json").is_file() else EncoderKind.TEXT

    def read_config(self, pattern: str) -> dict[str, Any]:
        """The content of the first JSON file that matches `pattern`; empty if there is none."""
        for file in sorted(self.path.glob(pattern)):
            with suppress(ValueError):
                if isinstance(content := json.loads(file.read_bytes()), dict):
                    return content
            raise InputError(f"the encoder {self.name} has a damaged {file.name}")
        return {}


def find_encoder(
    name: str | os.PathLike[str],
    revision: str | None = None,
    *,
    download: bool = True,
    verbose: bool = False,
    expected_fingerprint: str | None = None,
) -> EncoderDirectory:
    """A directory, or else a model on the Hugging Face hub, which is downloaded once.

    If the hub cannot confirm that a cached snapshot is complete, a match with `expected_fingerprint` does.
    """
    check_installed()
    path = Path(os.path.expanduser(name))  # noqa: PTH111  # `Path.expanduser` raises for an unknown user
    if revision is None and path.is_dir():
        name = str(path := path.resolve())
    elif isinstance(name, str) and _HUB_NAME.fullmatch(name):
        if revision is None and name in PINNED_COMMITS:
            revision, expected_fingerprint = PINNED_COMMITS[name]
        try:
            path = _fetch_from_hub(name, revision, download, verbose)
        except IncompleteSnapshotError as error:
            if not (error.path and _compute_fingerprint(error.path) == expected_fingerprint):
                raise
            path = error.path
        revision = path.name
    else:
        raise UnavailableError(
            f"the encoder {name} is neither a directory nor a name on the Hugging Face hub"
        )
    if not (path / "config.json").is_file():
        raise InputError(f"{name} is not an encoder: it has no config.json, which `save_pretrained` writes")
    if not _has_file(path, *_WEIGHT_PATTERNS):
        raise InputError(f"the encoder {name} has no model.safetensors; other weight formats could run code")
    if _has_file(path, "adapter_config.json"):
        raise InputError(f"the encoder {name} has an adapter; merge that into its weights first")
    return EncoderDirectory(name, revision, path, _compute_fingerprint(path))


def check_installed() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise UnavailableError(f"the encoders are not installed; run {INSTALL_COMMAND} in lisse's directory")


def _has_file(directory: Path, *patterns: str) -> bool:
    return any(file.is_file() for pattern in patterns for file in directory.glob(pattern))


def _compute_fingerprint(directory: Path) -> str:
    # tokenizer.json supersedes the legacy files, so one download has them and another does not.
    superseded = _LEGACY_TOKENIZER_PATTERNS if _has_file(directory, "tokenizer.json") else ()
    patterns = set(_FILE_PATTERNS) - set(superseded)
    files = sorted({file for pattern in patterns for file in directory.glob(pattern) if file.is_file()})
    states = tuple((file, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
    return _hash_files(directory, states)


@lru_cache(16)
def _hash_files(directory: Path, states: tuple[tuple[Path, int, int], ...]) -> str:
    """Each file's size and change time are in `states` only to invalidate the memoized result."""
    digest = hashlib.sha256()
    for path, _, _ in states:
        with path.open("rb") as file:
            digest.update(path.relative_to(directory).as_posix().encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _fetch_from_hub(name: str, revision: str | None, download: bool, verbose: bool) -> Path:
    """A snapshot directory with every file of its commit that matches `_FILE_PATTERNS`.

    `AutoModel` fills the same cache, but omits the pooling and sentence-transformers configs.
    """
    import huggingface_hub as hub
    from huggingface_hub import errors
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    patterns, snapshot = list(_FILE_PATTERNS), None
    try:
        snapshot = Path(
            hub.snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True)
        )
        # The call above checks for missing files only if the commit's file list is cached too.
        hub.get_cached_repo_tree(name, revision=snapshot.name)
    except errors.IncompleteSnapshotError as error:
        snapshot = Path(error.snapshot_path)
    except (OSError, errors.CachedRepoTreeNotFoundError):
        pass
    else:
        return snapshot

    if snapshot and not _has_file(snapshot, *_WEIGHT_PATTERNS):
        snapshot = None
    incomplete = f"the Hugging Face cache has the weights of the encoder {name}, but other files are missing"
    if not download:
        if snapshot:
            remedy = f"give {format_option('encoder', name)} to download them"
            raise IncompleteSnapshotError(f"{incomplete} or unverified; {remedy}", snapshot)
        raise UnavailableError(f"the encoder {name} has not been downloaded")
    revision = snapshot.name if snapshot else revision
    try:
        # Unlike the download, this request has a timeout.
        info = hub.model_info(name, revision=revision, timeout=_HUB_TIMEOUT_SECONDS)
        files = [file.rfilename for file in info.siblings or ()]
        if not snapshot:
            print(f"Downloading the encoder {name}; this happens once.", file=sys.stderr)
        elif any(
            any(fnmatch(file, p) for p in patterns) and not (snapshot / file).exists() for file in files
        ):
            print(f"Downloading the missing files of the encoder {name}; this happens once.", file=sys.stderr)
        with nullcontext() if verbose and not snapshot and sys.stderr.isatty() else disable_progress_bars():
            path = Path(hub.snapshot_download(name, revision=revision, allow_patterns=patterns))
        hub.get_cached_repo_tree(name, revision=path.name)  # a lost connection returns the cached files
    except Exception as error:  # the hub's HTTP library, and so its errors, differ between its releases
        cause = type(error).__name__
        if snapshot:
            raise IncompleteSnapshotError(
                f"{incomplete} or unverified, and they could not be downloaded ({cause}); "
                "go online once, or name a directory that has the whole encoder",
                snapshot,
            ) from error
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            reason = "is not a local directory, and the Hugging Face hub does not offer it"
        else:
            reason = f"could not be downloaded ({cause}); go online, or name a directory that has it"
        raise UnavailableError(f"the encoder {name} {reason}") from error
    return path
