"""The directory of the user's cache."""

import os
from pathlib import Path


def get_cache_directory() -> Path | None:
    """None if the environment variable LISSE_CACHE is `off`."""
    import platformdirs

    directory = os.environ.get("LISSE_CACHE") or platformdirs.user_cache_dir("lisse", appauthor=False)
    return None if directory.lower() == "off" else Path(os.path.expanduser(directory))  # noqa: PTH111
