"""Refuses a fit whose models would not fit in memory, as soon as the first of them shows its size."""

import pickle
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import psutil

from riskbound._types import Model

_FUSED_SHARE = 0.5  # of a model's size, which its fused form takes on top
# A container's own limit, under cgroups v2 and v1. psutil reports the host's memory.
_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def free_memory() -> int:
    """The bytes that this process may still take."""
    free, memory = psutil.virtual_memory().available, psutil.Process().memory_info()
    # Pages of mapped files, such as a memory-mapped X, are given back on demand. Only Linux tells them apart.
    held = memory.rss - getattr(memory, "shared", 0)
    for path in _LIMIT_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            free = min(free, int(path.read_text()) - held)
    return max(free, 0)


def require_room(size: int, count: int, free: int) -> None:
    """For `count` models of `size` bytes each."""
    if (needed := count * size * (1 + _FUSED_SHARE)) > free:
        raise MemoryError(
            f"The first model takes {size / 1e6:,.1f} MB, so all {count:,} and their fused form would need about "
            f"{needed / 1e6:,.0f} MB. Only {free / 1e6:,.0f} MB are free, which is enough for "
            f"{int(count * free / needed):,}. Train fewer models (n_bootstraps, cv, a forest's n_estimators) or "
            "smaller ones (min_samples_leaf, max_depth), or fit one model yourself and call calibrate."
        )


def size_of(model: Model) -> int:
    """The bytes of its pickle, which reaches into the libraries' own memory. The pickle is never held."""
    counter = _ByteCounter()
    with suppress(Exception):  # a user's model may refuse in any way, and then counts as far as it got
        _StatePickler(counter, protocol=5).dump(model)
    return counter.total


class _ByteCounter:
    total = 0

    def write(self, data: Any) -> None:
        self.total += memoryview(data).nbytes


class _StatePickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        """Lambdas and local classes cannot be pickled, and take no room."""
        return "code" if isinstance(obj, FunctionType | type) else None
