"""The rows' terms in a linear model's normal equations."""

from libc.math cimport INFINITY, sqrt

from matrix cimport Matrix, cell, view_doubles, view_matrix
from vectorised cimport vectorised_void


cdef enum:
    LANES = 16


cdef inline double sum_of(const double* values, Py_ssize_t size, double centre, bint squared) noexcept nogil:
    cdef double[LANES] sums
    cdef double term, total = 0
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        sums[lane] = 0
    for i in range(size // LANES):
        for lane in range(LANES):
            term = values[i * LANES + lane] - centre
            sums[lane] += term * term if squared else term
    for i in range(size - size % LANES, size):
        term = values[i] - centre
        total += term * term if squared else term
    for lane in range(LANES):
        total += sums[lane]
    return total


cdef vectorised_void standardise(
    double* values, const double* errors, Py_ssize_t size, bint centred, double* centre, double* scale
) noexcept nogil:
    """Sums are taken about the first value, so that those of a constant column are exactly zero."""
    cdef Py_ssize_t i
    cdef double mean = values[0] + sum_of(values, size, values[0], False) / size
    cdef double deviation = sqrt(sum_of(values, size, mean, True) / size)
    cdef double shift = mean if centred else 0, factor = 1 / deviation if deviation > 0 else 0
    centre[0], scale[0] = shift, deviation if deviation > 0 else INFINITY
    for i in range(size):
        values[i] = (values[i] - shift) * factor * errors[i]


def standardised_scores(
    X, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, errors, bint centred, scores, centres, scales
):
    """The rows and columns must lie inside X."""
    cdef Py_ssize_t row, column, size = rows.shape[0], count = columns.shape[0]
    cdef Matrix matrix = view_matrix(X, X.shape[1])
    cdef const double* weights = view_doubles(errors, size)
    cdef double* out = view_doubles(scores, count * size)
    cdef double* centre = view_doubles(centres, count)
    cdef double* scale = view_doubles(scales, count)
    with nogil:
        for column in range(count):
            for row in range(size):
                out[column * size + row] = cell(&matrix, rows[row], columns[column])
            standardise(out + column * size, weights, size, centred, centre + column, scale + column)
