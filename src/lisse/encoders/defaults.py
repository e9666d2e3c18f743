"""The default encoders, each pinned to one commit on the Hugging Face hub."""

from typing import NamedTuple

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGES = "facebook/dinov2-small"


class PinnedCommit(NamedTuple):
    revision: str
    fingerprint: str  # identifies a complete snapshot offline, whichever program downloaded it


PINNED_COMMITS = {
    ENGLISH: PinnedCommit(
        "ffb93f3bd4047442299a41ebb6fa998a38507c52",
        "ed70ecb7f1770c4bda435341e0f80a38091aaabcf9a46c8b00bb2a237cdf5e23",
    ),
    MULTILINGUAL: PinnedCommit(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        "7f5666d6ca0c9d1562f73f7a93128143dbb0d6c9a0fed32a4396f184183e28a4",
    ),
    IMAGES: PinnedCommit(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "0ac2da8776eef25c4e89aebd01c7be98e4fae338c4cee4e641afd175097323a4",
    ),
}
