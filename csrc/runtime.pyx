"""What the thread runtime that the kernels were built with allows."""

from driver cimport runtime_thread_limit


def max_threads():
    return runtime_thread_limit()
