"""Puts back the process-wide settings that fits on several threads would otherwise leave changed."""

import functools
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_restorations = ExitStack()
_active = 0


@contextmanager
def preserving_process_state() -> Iterator[None]:
    """Restores the warnings filters and the BLAS threads once the last of all overlapping blocks has ended.

    scikit-learn changes both for a moment and then restores what it found. Where threads overlap, what one
    found is another's passing change, which then stays for good.
    """
    global _active
    with _lock:
        if not _active:
            _restorations.callback(_restore_filters, warnings.filters, list(warnings.filters))
            pools = [pool for pool in thread_pools().lib_controllers if pool.user_api == "blas"]
            _restorations.callback(_restore_threads, [(pool, pool.num_threads) for pool in pools])
        _active += 1
    try:
        yield
    finally:
        with _lock:
            _active -= 1
            if not _active:
                _restorations.close()


def thread_pools() -> ThreadpoolController:
    return _find_thread_pools(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import, which may have loaded a pool."""
    return ThreadpoolController()


def _restore_filters(filters: Any, contents: list[Any]) -> None:
    filters[:] = contents
    warnings.filters = filters


def _restore_threads(pools: list[tuple[LibController, int]]) -> None:
    for pool, threads in pools:
        pool.set_num_threads(threads)
