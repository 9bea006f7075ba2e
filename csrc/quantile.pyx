"""Quantiles of each row of a matrix."""

cimport cython
from driver cimport drive
from libc.stdlib cimport free
from selection cimport Items, allocate_items, select_many


@cython.final
cdef class RowQuantiles:
    cdef const double[:, ::1] values
    cdef const double[:, ::1] weights
    cdef const double[:, ::1] budgets
    cdef double[:, ::1] out
    cdef bint weighted

    cdef int run(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Items items, spare
        cdef Py_ssize_t row
        cdef double* block = allocate_items(self.values.shape[1], self.weighted, &items, &spare)
        if block == NULL:
            return 1
        for row in range(start, stop):
            select_many(
                items, spare, self.gather(row, items), 0,
                &self.budgets[row % self.budgets.shape[0], 0], &self.out[row, 0], self.out.shape[1],
            )
        free(block)
        return 0

    cdef Py_ssize_t gather(self, Py_ssize_t row, Items items) noexcept nogil:
        """Copy a row, less the values that weigh nothing."""
        cdef Py_ssize_t i, size = 0, shared = row % self.budgets.shape[0]
        for i in range(self.values.shape[1]):
            items.values[size] = self.values[row, i]
            if self.weighted:
                items.weights[size] = self.weights[shared, i]
            size += not self.weighted or self.weights[shared, i] > 0
        return size


cdef int run_quantiles(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<RowQuantiles>job).run(start, stop)


def row_quantiles(values, weights, budgets, out):
    """Weights and ascending budgets have one row for each row of values, or one row for all."""
    cdef RowQuantiles job = RowQuantiles()
    job.values, job.budgets, job.out = values, budgets, out
    job.weighted = weights is not None
    if job.weighted:
        job.weights = weights
    drive(run_quantiles, <void*>job, job.values.shape[0], 20 + 5.0 * job.values.shape[1])
