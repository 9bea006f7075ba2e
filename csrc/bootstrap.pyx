"""What a bootstrap ensemble says together. Predictions are (rows, members).

`absent` has a row of bits for each training row, lowest bit first: set where a member did not see that row.
"""

cimport cython
from driver cimport drive
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free, malloc
from selection cimport Items, allocate_items, select_many


cdef inline double mean_of(const double* values, Py_ssize_t size) noexcept nogil:
    """Summed as distances from the first value, which keeps the digits of labels near 1e9."""
    cdef Py_ssize_t i
    cdef double even = 0, odd = 0
    for i in range(1, size - 1, 2):
        odd += values[i] - values[0]
        even += values[i + 1] - values[0]
    if size % 2 == 0:
        odd += values[size - 1] - values[0]
    return values[0] + (even + odd) / size


cdef inline double variance_of(const double* values, Py_ssize_t size, double mean) noexcept nogil:
    cdef Py_ssize_t i
    cdef double even = 0, odd = 0
    for i in range(0, size - 1, 2):
        even += (values[i] - mean) * (values[i] - mean)
        odd += (values[i + 1] - mean) * (values[i + 1] - mean)
    if size % 2:
        even += (values[size - 1] - mean) * (values[size - 1] - mean)
    return (even + odd) / size


@cython.final
cdef class Job:
    cdef const double[:, ::1] predictions
    cdef const unsigned char[:, ::1] absent
    cdef const double[::1] counts
    cdef const double[::1] residuals
    cdef double[:, ::1] out
    cdef double tail
    cdef bint masked

    cdef int moments(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row, member, size, members = self.predictions.shape[1]
        cdef const double* values
        cdef double* kept = <double*>malloc(members * sizeof(double))
        if kept == NULL:
            return 1
        for row in range(start, stop):
            values, size = &self.predictions[row, 0], members
            if self.masked:
                size = 0
                for member in range(members):
                    kept[size] = values[member]
                    size += (self.absent[row, member >> 3] >> (member & 7)) & 1
                values = kept
            self.out[0, row] = mean_of(values, size) if size else NAN
            self.out[1, row] = variance_of(values, size, self.out[0, row]) if size else NAN
        free(kept)
        return 0

    cdef int out_of_bag_means(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Tabulate the 256 sums of each eight members; a training row then costs one look-up a byte."""
        cdef Py_ssize_t row, byte, bit, subset, i
        cdef Py_ssize_t members = self.predictions.shape[1]
        cdef Py_ssize_t size = self.absent.shape[0], width = self.absent.shape[1]
        cdef const unsigned char* absent = &self.absent[0, 0]
        cdef const double* counts = &self.counts[0]
        cdef double* out
        cdef double base, value, total
        cdef double* sums = <double*>malloc(256 * width * sizeof(double))
        if sums == NULL:
            return 1
        for row in range(start, stop):
            base, out = self.predictions[row, 0], &self.out[row, 0]
            for byte in range(width):
                sums[256 * byte] = 0
                for bit in range(8):
                    value = self.predictions[row, 8 * byte + bit] - base if 8 * byte + bit < members else 0
                    for subset in range(256 * byte, 256 * byte + (1 << bit)):
                        sums[subset + (1 << bit)] = sums[subset] + value
            for i in range(size):
                total = 0
                for byte in range(width):
                    total += sums[256 * byte + absent[i * width + byte]]
                out[i] = total
            for i in range(size):
                out[i] = base + out[i] / counts[i]
        free(sums)
        return 0

    cdef int doubt_widths(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row, i, members = self.predictions.shape[1], size = self.residuals.shape[0]
        cdef Items items, spare
        cdef double mean
        cdef double* block = allocate_items(members * size, False, &items, &spare)
        cdef double* centred = <double*>malloc((2 * members + size) * sizeof(double))
        if block == NULL or centred == NULL:
            free(block)
            free(centred)
            return 1
        # The upper quantile is the lower quantile of the mirrored set.
        cdef double* mirrored = centred + members
        cdef double* mirrored_residuals = mirrored + members
        for i in range(size):
            mirrored_residuals[i] = -self.residuals[size - 1 - i]
        for row in range(start, stop):
            mean = mean_of(&self.predictions[row, 0], members)
            for i in range(members):
                centred[i] = self.predictions[row, i] - mean
                mirrored[members - 1 - i] = -centred[i]
            self.out[0, row] = 0.0 - (
                quantile_of_sums(mirrored, members, mirrored_residuals, size, self.tail, items, spare)
                + quantile_of_sums(centred, members, &self.residuals[0], size, self.tail, items, spare)
            )
        free(block)
        free(centred)
        return 0


cdef inline double quantile_of_sums(
    const double* first, Py_ssize_t first_size, const double* second, Py_ssize_t second_size,
    double level, Items items, Items spare,
) noexcept nogil:
    """A low quantile, interpolated as NumPy's default is, of all sums from two ascending arrays."""
    cdef double position = level * (first_size * second_size - 1)
    cdef Py_ssize_t rank = <Py_ssize_t>position
    cdef Py_ssize_t needed = min(rank + 2, first_size * second_size)
    cdef Py_ssize_t i, j, reach = first_size, size = 0
    cdef double[2] budgets
    cdef double[2] found
    # Any rectangle of `needed` sums from the low corner bounds the answer by its own far corner.
    cdef double bound = INFINITY
    j = (needed + first_size - 1) // first_size
    while j <= second_size:
        bound = min(bound, first[<int>(needed + j - 1) // <int>j - 1] + second[j - 1])
        j += 1 + (j >> 2)
    for j in range(second_size):
        while reach and first[reach - 1] + second[j] > bound:
            reach -= 1
        if reach == 0:
            break
        for i in range(reach):
            items.values[size + i] = first[i] + second[j]
        size += reach
    budgets[0], budgets[1] = size - needed, size - 1 - rank
    select_many(items, spare, size, 0, budgets, found, 2)
    return found[1] + (position - rank) * (found[0] - found[1])


cdef int run_moments(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Job>job).moments(start, stop)


cdef int run_out_of_bag_means(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Job>job).out_of_bag_means(start, stop)


cdef int run_doubt_widths(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Job>job).doubt_widths(start, stop)


cdef Job prepare(predictions, out):
    cdef Job job = Job.__new__(Job)
    job.predictions, job.out = predictions, out
    return job


def moments(predictions, absent, out):
    """Mean and variance into out[0] and out[1]; with `absent`, over each row's out-of-bag members."""
    cdef Job job = prepare(predictions, out)
    job.masked = absent is not None
    if job.masked:
        job.absent = absent
    drive(run_moments, <void*>job, job.predictions.shape[0], 5.0 + job.predictions.shape[1])


def out_of_bag_means(predictions, absent, counts, out):
    """out[row, i] is the mean of the `counts[i]` members that did not see training row i."""
    cdef Job job = prepare(predictions, out)
    job.absent, job.counts = absent, counts
    drive(run_out_of_bag_means, <void*>job, job.out.shape[0], (100 + job.out.shape[1]) * job.absent.shape[1])


def doubt_widths(predictions, residuals, double tail, out):
    """Central width of each row's doubt set, into out[0]. Residuals and each row must ascend."""
    cdef Job job = prepare(predictions, out)
    job.residuals, job.tail = residuals, tail
    drive(run_doubt_widths, <void*>job, job.predictions.shape[0], 40.0 * job.predictions.shape[1])
