"""How many threads the kernels use, and what keeps them working across a fork."""

import functools
import numbers
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from threadpoolctl import LibController, ThreadpoolController

from riskbound._kernels._runtime import max_threads

_OMP_PAUSE_SOFT = 1
_UNCHANGED = nullcontext()
_requested: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_unreleased: list[LibController] = []


def use_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Run the kernels called in this block on n_jobs threads, counted as scikit-learn counts them."""
    if n_jobs is None:
        return _UNCHANGED
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}. Give a number of cores, or None for all that are allowed.")
    return _requesting(int(n_jobs))


@contextmanager
def _requesting(n_jobs: int) -> Iterator[None]:
    token = _requested.set(n_jobs)
    try:
        yield
    finally:
        _requested.reset(token)


def thread_count() -> int:
    """The threads asked for, or else as many as OMP_NUM_THREADS, threadpoolctl and CPU quotas allow."""
    n_jobs = _requested.get() or -1
    return n_jobs if n_jobs > 0 else max(1, min(max_threads(), _usable_cores()) + 1 + n_jobs)


@functools.cache
def _usable_cores() -> int:
    from joblib import cpu_count  # slow to import, and small jobs never ask

    return cpu_count()


def _release_thread_pools() -> None:
    """A forked child inherits libgomp's pool without its threads, and would wait for them for ever.

    Each wheel brings its own copy of libgomp, and the user's model may run on any of them.
    """
    _unreleased.clear()
    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(runtime.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_SOFT)
        else:
            _unreleased.append(runtime)


def _avoid_unreleased_pools() -> None:
    """A libgomp from before GCC 9 cannot release its pool. On one thread it never turns to it."""
    for runtime in _unreleased:
        runtime.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_release_thread_pools, after_in_child=_avoid_unreleased_pools)
