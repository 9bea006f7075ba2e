# How one extension offers a serial kernel to another. The capsule is valid while its owner is alive.

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New

from matrix cimport Matrix


cdef struct Routine:
    # Fills the C-ordered (rows, outputs) results for one row or more. Non-zero means that it ran out of memory.
    int (*run)(void* state, const Matrix* X, double* out) noexcept nogil
    void* state
    Py_ssize_t inputs, outputs
    Py_ssize_t block_rows  # how many rows it is best given at once
    double row_ns  # the rough cost of a row in such a block


cdef inline object offer(Routine* routine):
    return PyCapsule_New(routine, "riskbound.Routine", NULL)


cdef inline const Routine* accept(object capsule) except NULL:
    return <const Routine*>PyCapsule_GetPointer(capsule, "riskbound.Routine")
