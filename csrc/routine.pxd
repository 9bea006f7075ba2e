# How one extension offers a serial kernel to another. The capsule is valid while its owner is alive.

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdlib cimport free, malloc

from matrix cimport Matrix, cell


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


ctypedef int (*row_kernel)(void* state, const double* inputs, double* out) noexcept nogil


cdef inline int row_by_row(
    row_kernel kernel, void* state, const Matrix* X, double* out, Py_ssize_t outputs
) noexcept nogil:
    """For a kernel that takes each row's inputs side by side."""
    if X.rows == 1 and X.column_stride == sizeof(double) and not X.single:
        return kernel(state, <const double*>X.data, out)
    cdef double* inputs = <double*>malloc(X.columns * sizeof(double))
    cdef Py_ssize_t row, column
    cdef int failed = inputs == NULL
    for row in range(0 if failed else X.rows):
        for column in range(X.columns):
            inputs[column] = cell(X, row, column)
        failed |= kernel(state, inputs, out + row * outputs)
    free(inputs)
    return failed
