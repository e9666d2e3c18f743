"""A report ends in its own checksum, so that one with a person's additions is not replaced unnoticed."""

import hashlib
from pathlib import Path

_MARKER = b"\n<!-- sha256 "


def append_checksum(page: bytes) -> bytes:
    return page + _MARKER + hashlib.sha256(page).hexdigest().encode() + b" -->\n"


def is_untouched_page(path: Path) -> bool:
    content = path.read_bytes()
    return content == append_checksum(content.rpartition(_MARKER)[0])
