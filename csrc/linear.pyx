"""Linear members as one product. Every path adds a row's terms from first to last, then the intercept."""

import numpy as np

from cython cimport floating
from libc.float cimport DBL_MAX
from libc.math cimport fabs

from driver cimport drive
from matrix cimport Matrix, address, cell, view_matrix
from routine cimport Routine, offer
from vectorised cimport prefetch, vectorised_void


cdef enum:
    BLOCK_ROWS = 2048
    COLUMNS_ABREAST = 4
    ROWS_ABREAST = 8
    PREFETCH_BYTES = 4096
    MEMBERS_ABREAST = 16


cdef struct Job:
    Matrix X
    const double* weights  # (columns, members)
    const double* intercepts
    Py_ssize_t members, block_rows
    double* out
    bint all_finite  # threads only ever clear it


cdef vectorised_void sum_down_columns(
    const Job* job, const floating* corner, Py_ssize_t rows, Py_ssize_t member, double* totals
) noexcept nogil:
    """For a matrix whose columns are contiguous."""
    cdef Py_ssize_t row, column, first = 0
    cdef const floating* values[COLUMNS_ABREAST]
    cdef double weights[COLUMNS_ABREAST]
    cdef double total
    for row in range(rows):
        totals[row] = 0
    for _ in range(job.X.columns // COLUMNS_ABREAST):  # several streams keep the memory busy
        for column in range(COLUMNS_ABREAST):
            values[column] = <const floating*>(<const char*>corner + (first + column) * job.X.column_stride)
            weights[column] = job.weights[(first + column) * job.members + member]
        for row in range(rows):
            total = totals[row]
            for column in range(COLUMNS_ABREAST):
                total += values[column][row] * weights[column]
            totals[row] = total
        first += COLUMNS_ABREAST
    for column in range(first, job.X.columns):
        values[0] = <const floating*>(<const char*>corner + column * job.X.column_stride)
        weights[0] = job.weights[column * job.members + member]
        for row in range(rows):
            totals[row] += values[0][row] * weights[0]


cdef inline void sum_abreast(
    const Job* job, const floating* corner, Py_ssize_t rows, Py_ssize_t member, double* totals
) noexcept nogil:
    cdef double held[ROWS_ABREAST]
    cdef Py_ssize_t row, column
    cdef const char* values = <const char*>corner
    cdef double weight
    cdef Py_ssize_t ahead = max(<Py_ssize_t>PREFETCH_BYTES, ROWS_ABREAST * job.X.row_stride)
    for row in range(rows):
        held[row] = 0
    for column in range(job.X.columns):
        weight = job.weights[column * job.members + member]
        # The processor does not foresee reads that hop between rows. Each column asks for its share of later ones.
        prefetch(corner, ahead + column * ROWS_ABREAST * sizeof(floating))
        for row in range(rows):
            held[row] += (<const floating*>(values + row * job.X.row_stride))[0] * weight
        values += job.X.column_stride
    for row in range(rows):
        totals[row] = held[row]


cdef void sum_block(
    const Job* job, const floating* corner, Py_ssize_t rows, Py_ssize_t member, double* totals
) noexcept nogil:
    if job.X.row_stride == sizeof(floating):
        sum_down_columns(job, corner, rows, member, totals)
        return
    while rows >= ROWS_ABREAST:
        sum_abreast(job, corner, ROWS_ABREAST, member, totals)
        rows, totals = rows - ROWS_ABREAST, totals + ROWS_ABREAST
        if rows:
            corner = <const floating*>(<const char*>corner + ROWS_ABREAST * job.X.row_stride)
    sum_abreast(job, corner, rows, member, totals)


cdef vectorised_void add_intercept(
    const double* totals, Py_ssize_t rows, double intercept, double* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows):
        out[row * step] = totals[row] + intercept


cdef vectorised_void check_finite(const double* values, Py_ssize_t rows, Py_ssize_t step, bint* finite) noexcept nogil:
    cdef Py_ssize_t row, count = 0
    for row in range(rows):
        count += fabs(values[row * step]) <= DBL_MAX
    finite[0] &= count == rows


cdef void predict_one_member(
    const Job* job, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t member
) noexcept nogil:
    cdef double totals[BLOCK_ROWS]
    if job.X.single:
        sum_block(job, <const float*>address(&job.X, first, 0), rows, member, totals)
    else:
        sum_block(job, <const double*>address(&job.X, first, 0), rows, member, totals)
    add_intercept(totals, rows, job.intercepts[member], job.out + first * job.members + member, job.members)


cdef void predict_members_abreast(const Job* job, Py_ssize_t row, Py_ssize_t member) noexcept nogil:
    cdef double held[MEMBERS_ABREAST]
    cdef const double* weights = job.weights + member
    cdef Py_ssize_t lane, column
    cdef double value
    for lane in range(MEMBERS_ABREAST):
        held[lane] = 0
    for column in range(job.X.columns):
        value = cell(&job.X, row, column)
        for lane in range(MEMBERS_ABREAST):
            held[lane] += value * weights[column * job.members + lane]
    for lane in range(MEMBERS_ABREAST):
        held[lane] += job.intercepts[member + lane]
    for lane in range(MEMBERS_ABREAST):
        job.out[row * job.members + member + lane] = held[lane]


cdef int multiply_range(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """An item is a block of rows."""
    cdef Job* job = <Job*>shared
    cdef Py_ssize_t block, first, rows, row, member, group, groups = job.members // MEMBERS_ABREAST
    cdef bint all_finite = True
    for block in range(start, stop):
        first = block * job.block_rows
        rows = min(job.block_rows, job.X.rows - first)
        for group in range(groups):
            for row in range(first, first + rows):
                predict_members_abreast(job, row, group * MEMBERS_ABREAST)
        for member in range(groups * MEMBERS_ABREAST, job.members):
            predict_one_member(job, first, rows, member)
        # A NaN or an infinity in a row spoils every member's sum, even under a zero weight.
        check_finite(job.out + first * job.members, rows, job.members, &all_finite)
    if not all_finite:
        job.all_finite = False
    return 0


cdef int multiply_block(void* blank, const Matrix* X, double* out) noexcept nogil:
    cdef Job job = (<const Job*>blank)[0]
    job.X, job.out = X[0], out
    return multiply_range(&job, 0, (X.rows + job.block_rows - 1) // job.block_rows)


cdef object empty = np.empty


cdef class Product:
    cdef Job blank
    cdef Routine serial
    cdef object kept

    def __init__(self, const double[:, ::1] weights, const double[::1] intercepts):
        if weights.shape[1] != intercepts.shape[0] or weights.size == 0:
            raise ValueError("A product needs weights, and an intercept for each of their columns.")
        cdef Py_ssize_t width = weights.shape[0], members = weights.shape[1]
        self.kept = weights, intercepts
        self.blank.weights, self.blank.intercepts = &weights[0, 0], &intercepts[0]
        self.blank.members, self.blank.all_finite = members, True
        self.blank.block_rows = BLOCK_ROWS if members < MEMBERS_ABREAST else ROWS_ABREAST
        self.serial = Routine(multiply_block, &self.blank, width, members, ROWS_ABREAST, 0.3 * members * (width + 2))

    @property
    def routine(self):
        return offer(&self.serial)

    def predict(self, X):
        """The (rows, members) predictions, and whether the first member's are all finite."""
        cdef Job job = self.blank
        job.X = view_matrix(X, self.serial.inputs)
        result = empty((job.X.rows, job.members))
        job.out = <double*>view_matrix(result, job.members).data
        blocks = (job.X.rows + job.block_rows - 1) // job.block_rows
        drive(multiply_range, &job, blocks, job.block_rows * self.serial.row_ns)
        return result, job.all_finite
