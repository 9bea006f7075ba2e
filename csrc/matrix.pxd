# NumPy arrays, read where they lie.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer


cdef struct Matrix:
    # float32 or float64, with any strides
    const char* data
    Py_ssize_t rows, columns, row_stride, column_stride
    bint single


cdef inline Matrix view_matrix(object array, Py_ssize_t columns) except *:
    """The view is valid while the caller holds the NumPy array. It costs a fraction of a memoryview."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        # Unaligned and byte-swapped arrays have a prefix to their format.
        if buffer.ndim != 2 or buffer.shape[1] != columns or buffer.format[0] not in b"fd":
            raise ValueError(f"The kernel needs an aligned float matrix of {columns} columns.")
        return Matrix(
            <const char*>buffer.buf, buffer.shape[0], columns, buffer.strides[0], buffer.strides[1],
            buffer.format[0] == b"f",
        )
    finally:
        PyBuffer_Release(&buffer)


cdef inline double* view_doubles(object array, Py_ssize_t count) except NULL:
    """The same for a C-ordered float64 array of any shape, with that many numbers in all, and at least one."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    try:
        if buffer.format[0] != b"d" or buffer.len != count * <Py_ssize_t>sizeof(double):
            raise ValueError(f"The kernel needs {count} aligned float64 numbers.")
        return <double*>buffer.buf
    finally:
        PyBuffer_Release(&buffer)


cdef inline const char* address(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return X.data + row * X.row_stride + column * X.column_stride


cdef inline double cell(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    if X.single:
        return (<const float*>address(X, row, column))[0]
    return (<const double*>address(X, row, column))[0]
