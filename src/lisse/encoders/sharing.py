"""Encoding shared by the processes of `torchrun`, which claim shards in its key-value store.

There is no collective operation, so a process may also encode alone, or other cells than the rest.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import batched
from typing import Any

import numpy as np

from lisse.arrays import Array
from lisse.encoders.cache import STORED_DTYPE

_SHARDS_PER_PROCESS, _MIN_SHARD_SIZE, _MAX_SHARD_SIZE = 8, 16, 4096
_SHARD_TIMEOUT = timedelta(hours=1)
_visit_counts = Counter[str]()  # by shard, so that a later call does not look for deleted entries


def get_process_count() -> int:
    """1 unless torchrun started this process, and hosts the store."""
    has_store = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    return int(os.environ.get("WORLD_SIZE", "1")) if has_store else 1


def share_encoding(vectors: dict[bytes, Array | None], encode: Callable[[Sequence[bytes]], None]) -> None:
    """Fill in the `vectors` that are None, from other processes or by `encode`, which does so for its keys.

    Those that another process failed to encode stay None.
    """
    store, process_count = _connect_store(), get_process_count()
    size = min(max(len(vectors) // (_SHARDS_PER_PROCESS * process_count), _MIN_SHARD_SIZE), _MAX_SHARD_SIZE)
    # Of all keys, as the processes may have found different ones in the cache.
    shards = {_name_shard(keys): keys for keys in batched(vectors, size)}
    claimed_by_others = set()
    for name, keys in shards.items():
        if all(vectors[key] is not None for key in keys):
            continue
        if store.add(f"{name}/claims", 1) > 1:
            claimed_by_others.add(name)
            continue
        try:
            encode(keys)
        finally:  # after an error too, so that no process waits
            blobs = [b"" if (vector := vectors[key]) is None else vector.tobytes() for key in keys]
            store.multi_set(_name_entries(name, keys), blobs)
    for name, keys in shards.items():
        entries = _name_entries(name, keys)
        if name in claimed_by_others:
            with suppress(RuntimeError):  # the timeout, or a lost connection
                for key, blob in zip(keys, store.multi_get(entries), strict=True):
                    if blob:
                        vectors[key] = np.frombuffer(blob, STORED_DTYPE)
        if store.add(f"{name}/readers", 1) == process_count:
            for entry in entries:
                store.delete_key(entry)


def select_local_device(name: str | None) -> str | None:
    """By default, each process of torchrun takes its own GPU."""
    import torch

    if name is None and get_process_count() > 1 and torch.cuda.is_available():
        return f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % torch.cuda.device_count()}"
    return name


def _name_shard(keys: Sequence[bytes]) -> str:
    digest = hashlib.sha256(b"".join(keys)).hexdigest()[:32]
    _visit_counts[digest] += 1
    return f"lisse/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{digest}/{_visit_counts[digest]}"


def _name_entries(shard_name: str, keys: Sequence[bytes]) -> list[str]:
    return [f"{shard_name}/{index}" for index in range(len(keys))]


@cache
def _connect_store() -> Any:
    from torch.distributed import TCPStore  # type: ignore[attr-defined]

    store = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), is_master=False)
    store.set_timeout(_SHARD_TIMEOUT)
    return store
