# The one parallel driver. A kernel is a serial function over a range of items; this decides the rest.

from cpython.exc cimport PyErr_CheckSignals


cdef extern from "threads.h" nogil:
    ctypedef int (*range_kernel)(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    int run_range(range_kernel kernel, void* job, Py_ssize_t start, Py_ssize_t stop, int threads)
    int runtime_thread_limit()


cdef inline int drive(range_kernel kernel, void* job, Py_ssize_t items, double item_ns) except -1:
    """Run kernel over [0, items) without the GIL. item_ns is the rough cost of one item."""
    cdef double thread_ns = 25e3  # the least work that pays for waking a thread
    cdef double slab_ns = 50e6  # the longest that Ctrl-C waits
    cdef Py_ssize_t start = 0, stop, slab
    cdef int failed, threads = 1
    if items > 1 and items * item_ns >= 2 * thread_ns:
        from riskbound._kernels.threads import thread_count
        threads = thread_count()
        threads = <int>min(<double>threads, items * item_ns / thread_ns)
    slab = threads * (1 + <Py_ssize_t>(slab_ns / item_ns))
    while start < items:
        stop = min(items, start + slab)
        with nogil:
            failed = run_range(kernel, job, start, stop, threads)
        if failed:
            raise MemoryError("A kernel could not allocate its scratch space.")
        PyErr_CheckSignals()
        start = stop
    return 0
