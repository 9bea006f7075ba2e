"""What a bootstrap ensemble says together. Predictions are (rows, members).

`absent` has a row of bits for each training row, lowest bit first: set where a member did not see that row.
"""

cimport cython
from driver cimport drive, range_kernel
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy
from matrix cimport Matrix, view_doubles
from routine cimport Routine, offer, row_by_row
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


cdef struct Job:
    const double* predictions
    const unsigned char* absent  # or NULL
    const double* operands  # each training row's count of members, or the residuals
    Py_ssize_t members, size, absent_width  # size counts the operands
    double tail
    double* out
    Py_ssize_t variances  # how far they lie from the means


cdef int find_moments(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Py_ssize_t row, member, size, members = job.members
    cdef const double* values
    cdef double* kept = <double*>malloc(members * sizeof(double))
    if kept == NULL:
        return 1
    for row in range(start, stop):
        values, size = job.predictions + row * members, members
        if job.absent != NULL:
            size = 0
            for member in range(members):
                kept[size] = values[member]
                size += (job.absent[row * job.absent_width + (member >> 3)] >> (member & 7)) & 1
            values = kept
        job.out[row] = mean_of(values, size) if size else NAN
        job.out[job.variances + row] = variance_of(values, size, job.out[row]) if size else NAN
    free(kept)
    return 0


cdef int find_out_of_bag_means(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Tabulate the 256 sums of each eight members; a training row then costs one look-up a byte."""
    cdef const Job* job = <const Job*>shared
    cdef Py_ssize_t row, byte, bit, subset, i, members = job.members, size = job.size, width = job.absent_width
    cdef const unsigned char* absent = job.absent
    cdef const double* counts = job.operands
    cdef const double* predictions
    cdef double* out
    cdef double value, total
    cdef double* sums = <double*>malloc(256 * width * sizeof(double))
    if sums == NULL:
        return 1
    for row in range(start, stop):
        predictions, out = job.predictions + row * members, job.out + row * size
        for byte in range(width):
            sums[256 * byte] = 0
            for bit in range(8):
                value = predictions[8 * byte + bit] - predictions[0] if 8 * byte + bit < members else 0
                for subset in range(256 * byte, 256 * byte + (1 << bit)):
                    sums[subset + (1 << bit)] = sums[subset] + value
        for i in range(size):
            total = 0
            for byte in range(width):
                total += sums[256 * byte + absent[i * width + byte]]
            out[i] = total
        value = predictions[0]
        for i in range(size):
            out[i] = value + out[i] / counts[i]
    free(sums)
    return 0


cdef int find_doubt_widths(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Py_ssize_t row, i, members = job.members, size = job.size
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
        mirrored_residuals[i] = -job.operands[size - 1 - i]
    for row in range(start, stop):
        mean = mean_of(job.predictions + row * members, members)
        for i in range(members):
            centred[i] = job.predictions[row * members + i] - mean
            mirrored[members - 1 - i] = -centred[i]
        job.out[row] = 0.0 - (
            quantile_of_sums(mirrored, members, mirrored_residuals, size, job.tail, items, spare)
            + quantile_of_sums(centred, members, job.operands, size, job.tail, items, spare)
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


cpdef enum Kind:
    MOMENTS  # the means and then the variances; with `absent`, over each row's own out-of-bag members
    OUT_OF_BAG_MEANS  # for each training row i, the mean of the `operands[i]` members that did not see it
    DOUBT_WIDTHS  # the central width of each row's doubt set. The operands, and the rows given to `run`, must ascend.


cdef int ascending(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)


@cython.final
cdef class Aggregate:
    cdef Job job
    cdef range_kernel kernel
    cdef Routine serial
    cdef object kept

    def __init__(self, Kind kind, Py_ssize_t members, absent=None, operands=None, double tail=0):
        cdef const unsigned char[:, ::1] bits
        self.kept, self.job.members, self.job.tail, self.job.variances = (absent, operands), members, tail, 1
        if absent is not None and len(absent):
            bits = absent
            self.job.absent, self.job.absent_width = &bits[0, 0], bits.shape[1]
        if operands is not None:
            self.job.size, self.job.operands = len(operands), view_doubles(operands, len(operands))
        self.serial = Routine(aggregate_each, <void*>self, members, 1, 1, 40.0 * members)
        if kind == MOMENTS:
            self.kernel, self.serial.outputs, self.serial.row_ns = find_moments, 2, 5.0 + members
        elif kind == OUT_OF_BAG_MEANS:
            self.kernel, self.serial.outputs = find_out_of_bag_means, self.job.size
            self.serial.row_ns = (100 + self.job.size) * self.job.absent_width
        else:
            self.kernel = find_doubt_widths

    @property
    def routine(self):
        return offer(&self.serial)

    def run(self, predictions, out):
        cdef Job job = self.job
        cdef Py_ssize_t rows = len(predictions)
        if rows:
            job.predictions, job.variances = view_doubles(predictions, rows * job.members), rows
            job.out = view_doubles(out, rows * self.serial.outputs)
            drive(self.kernel, &job, rows, self.serial.row_ns)


cdef int aggregate_row(void* aggregate, const double* predictions, double* out) noexcept nogil:
    cdef Job job = (<Aggregate>aggregate).job
    job.predictions, job.out = predictions, out
    if (<Aggregate>aggregate).kernel != find_doubt_widths:
        return (<Aggregate>aggregate).kernel(&job, 0, 1)
    cdef double* ordered = <double*>malloc(job.members * sizeof(double))
    if ordered == NULL:
        return 1
    job.predictions = <double*>memcpy(ordered, predictions, job.members * sizeof(double))
    qsort(ordered, job.members, sizeof(double), ascending)
    cdef int failed = find_doubt_widths(&job, 0, 1)
    free(ordered)
    return failed


cdef int aggregate_each(void* aggregate, const Matrix* X, double* out) noexcept nogil:
    return row_by_row(aggregate_row, aggregate, X, out, (<Aggregate>aggregate).serial.outputs)
