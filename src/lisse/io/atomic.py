"""The one atomic writer: a file appears complete or not at all."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(
    path: Path, *, permissions_from: Path | None = None, before_replace: Callable[[], object] | None = None
) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is complete. An OSError names `path`.

    Args:
        permissions_from: the result is readable by no one who cannot read this file or directory.
    """
    real_path = Path(os.path.realpath(path))  # a symbolic link stays a link
    temporary_path = get_temporary_path(real_path)
    try:
        old_mode = stat.S_IMODE(real_path.stat().st_mode) if real_path.exists() else None
        source = permissions_from.stat() if permissions_from else None
        mode = (0o666 if old_mode is None else old_mode) & _get_allowed_mode(source, None)
        anonymous = _open_anonymous_file(real_path.parent, mode)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        with os.fdopen(
            os.open(temporary_path, flags, mode) if anonymous is None else anonymous, "wb"
        ) as file:
            status = os.fstat(file.fileno())
            mode = stat.S_IMODE(status.st_mode) if old_mode is None else old_mode
            if hasattr(os, "fchmod"):
                with suppress(PermissionError):  # a file system without modes
                    os.fchmod(file.fileno(), mode & _get_allowed_mode(source, status.st_gid))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if anonymous is not None:
                # Any src_dir_fd makes Python follow the link; an absolute path ignores its value.
                os.link(f"/proc/self/fd/{anonymous}", temporary_path, src_dir_fd=anonymous)
        if before_replace:
            before_replace()
        temporary_path.replace(real_path)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, permissions_from: Path | None = None) -> None:
    with open_atomically(path, permissions_from=permissions_from) as file:
        file.write(content)


def get_temporary_path(path: Path) -> Path:
    return path.with_name(f".lisse-{secrets.token_hex(6)}.tmp")


def _get_allowed_mode(source: os.stat_result | None, group_id: int | None) -> int:
    """The permission bits allowed for a file of the group `group_id` whose content comes from `source`."""
    if source is None:
        return 0o777
    is_public = source.st_mode & stat.S_IROTH and source.st_mode & stat.S_IRGRP
    is_shared = source.st_mode & stat.S_IRGRP and group_id in (None, source.st_gid)
    return 0o777 if is_public else 0o770 if is_shared else 0o700


def _open_anonymous_file(directory: Path, mode: int) -> int | None:
    """On Linux, a file of which even a killed process leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # not every file system supports it
            return os.open(directory, os.O_TMPFILE | os.O_WRONLY, mode)
    return None
