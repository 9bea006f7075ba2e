"""Order statistics without a full sort, coarse ranks from them, and the ranks' autocorrelations."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from matrix cimport view_doubles
from vectorised cimport vectorised_void


cdef enum:
    MOST_BUCKETS = 2048
    MOST_PLACES = 64
    PROBES = 16  # values whose range sets that of the buckets
    LANES = 16
    UNROLLED = 4
    VECTOR = 32  # 16-bit numbers in the widest register
    LAGS_ABREAST = 4

cdef double NORM = 23170  # of ranks as 16-bit numbers: its square, which bounds every sum of products, is 2 ** 29
cdef object empty = np.empty


cdef vectorised_void find_buckets(
    const double* values, Py_ssize_t size, double low, double scale, double last, uint16_t* buckets
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double place
    for i in range(size):
        place = (values[i] - low) * scale
        place = place if place > 0 else 0
        buckets[i] = <uint16_t><int32_t>(place if place < last else last)


cdef void list_wanted(const uint16_t* buckets, Py_ssize_t size, const uint8_t* wanted, Py_ssize_t* out) noexcept nogil:
    """Without a branch, so it writes one past the end of the list."""
    cdef Py_ssize_t i, lane
    for i in range(size // UNROLLED):
        for lane in range(UNROLLED):
            out[0] = i * UNROLLED + lane
            out += wanted[buckets[i * UNROLLED + lane]]
    for i in range(size - size % UNROLLED, size):
        out[0] = i
        out += wanted[buckets[i]]


cdef void look_up(const uint16_t* buckets, Py_ssize_t size, const double* table, double* out) noexcept nogil:
    cdef Py_ssize_t i, lane
    for i in range(size // UNROLLED):
        for lane in range(UNROLLED):
            out[i * UNROLLED + lane] = table[buckets[i * UNROLLED + lane]]
    for i in range(size - size % UNROLLED, size):
        out[i] = table[buckets[i]]


@cython.final
cdef class Selection:
    """Finds the values at some places of the sorted order.

    A histogram shows which buckets hold those places, and only their values are sorted. A larger value never has a
    lower bucket, so the result is exact however badly the buckets fit. At worst, all values are sorted.
    """

    cdef const double* values
    cdef uint16_t* buckets  # of each value
    cdef Py_ssize_t* candidates  # where the values of the buckets that hold a place lie
    cdef Py_ssize_t size, n_buckets, n_candidates
    cdef double[MOST_PLACES + 1] found
    cdef Py_ssize_t[MOST_PLACES + 1] smaller  # how many values lie below each that was found
    cdef uint8_t[MOST_BUCKETS] passed  # how many places lie in lower buckets

    def __cinit__(self, values, Py_ssize_t size):
        self.values, self.size = view_doubles(values, size), size
        self.n_buckets = min(<Py_ssize_t>MOST_BUCKETS, size // 4 + 1)
        self.buckets = <uint16_t*>malloc(size * sizeof(uint16_t))
        if self.buckets == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.buckets)
        free(self.candidates)

    cdef void count(self, Py_ssize_t* counts) noexcept nogil:
        cdef Py_ssize_t i, lane, size = self.size
        cdef const uint16_t* buckets = self.buckets
        cdef double value, low = INFINITY, high = -INFINITY
        for i in range(PROBES):
            value = self.values[(2 * i + 1) * self.size // (2 * PROBES)]
            if isfinite(value):
                low, high = min(low, value), max(high, value)
        cdef double span = high - low if high > low else 1
        find_buckets(
            self.values, self.size, low - span / 4, self.n_buckets / (1.75 * span), self.n_buckets - 1, self.buckets
        )
        memset(counts, 0, self.n_buckets * sizeof(Py_ssize_t))
        for i in range(size // UNROLLED):
            for lane in range(UNROLLED):
                counts[buckets[i * UNROLLED + lane]] += 1
        for i in range(size - size % UNROLLED, size):
            counts[buckets[i]] += 1

    cdef int find(self, const Py_ssize_t* places, Py_ssize_t n_places) except -1:
        """The places must be in ascending order."""
        cdef Py_ssize_t[MOST_BUCKETS] counts
        cdef uint8_t[MOST_BUCKETS] wanted
        cdef Py_ssize_t[MOST_PLACES] skipped  # the values in lower buckets that are not sorted
        cdef Py_ssize_t i, bucket, place = 0, seen = 0, kept = 0, size = self.size
        cdef const uint16_t* buckets = self.buckets
        with nogil:
            self.count(counts)
        for bucket in range(self.n_buckets):
            self.passed[bucket], wanted[bucket] = place, False
            while place < n_places and places[place] < seen + counts[bucket]:
                skipped[place], wanted[bucket] = seen - kept, True
                place += 1
            seen += counts[bucket]
            kept += counts[bucket] * wanted[bucket]
        gathered = empty(kept)
        cdef double* ordered = view_doubles(gathered, kept)
        cdef Py_ssize_t* candidate = <Py_ssize_t*>malloc((kept + 1) * sizeof(Py_ssize_t))
        if candidate == NULL:
            raise MemoryError()
        self.candidates, self.n_candidates = candidate, kept
        with nogil:
            list_wanted(buckets, size, wanted, candidate)
            for i in range(kept):
                ordered[i] = self.values[self.candidates[i]]
        gathered.sort()
        i = 0
        for place in range(n_places):
            self.found[place] = ordered[places[place] - skipped[place]]
            while ordered[i] < self.found[place]:
                i += 1
            self.smaller[place] = skipped[place] + i
        self.found[n_places], self.smaller[n_places] = NAN, size
        return 0


def order_statistic(values, Py_ssize_t place):
    """As `np.sort(values)[place]`."""
    if not 0 <= place < len(values):
        raise ValueError("The place lies outside the values.")
    cdef Selection selection = Selection(values, len(values))
    selection.find(&place, 1)
    return selection.found[0]


def centred_ranks(values, Py_ssize_t grades):
    """Cut the values at their quantiles into grades, and give each the mean rank of its grade, less that of all."""
    if not 1 < grades <= MOST_PLACES:
        raise ValueError(f"The kernel needs 2 to {MOST_PLACES} grades.")
    cdef Py_ssize_t i, grade, candidate, size = values.size
    cdef Py_ssize_t[MOST_PLACES] places
    cdef double[MOST_PLACES + 1] rank_of
    cdef double[MOST_BUCKETS] of_bucket
    cdef Selection selection = Selection(values, size)
    cdef const uint16_t* buckets = selection.buckets
    for grade in range(1, grades):
        places[grade - 1] = grade * size // grades
    selection.find(places, grades - 1)
    for grade in range(grades):
        rank_of[grade] = ((selection.smaller[grade - 1] if grade else 0) + selection.smaller[grade] - size) / 2.0
    ranks = empty(values.shape)
    cdef double* out = view_doubles(ranks, size)
    with nogil:
        for i in range(selection.n_buckets):
            of_bucket[i] = rank_of[selection.passed[i]]
        look_up(buckets, size, of_bucket, out)
        for candidate in range(selection.n_candidates):  # only their buckets can hold several grades
            i = selection.candidates[candidate]
            grade = selection.passed[buckets[i]]
            while selection.found[grade] <= selection.values[i]:
                grade += 1
            out[i] = rank_of[grade]
    return ranks


cdef vectorised_void add_products(
    const double* first, const double* second, Py_ssize_t size, double* total
) noexcept nogil:
    cdef double[LANES] sums
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        sums[lane] = 0
    for i in range(size // LANES):
        for lane in range(LANES):
            sums[lane] += first[i * LANES + lane] * second[i * LANES + lane]
    for i in range(size - size % LANES, size):
        total[0] += first[i] * second[i]
    for lane in range(LANES):
        total[0] += sums[lane]


def lag_one(series):
    """The autocorrelation of neighbours, pooled over the rows of a centred matrix."""
    cdef Py_ssize_t row, rows, length
    cdef double products = 0, squares = 0
    rows, length = series.shape
    if rows * length == 0:
        return 0.0
    cdef const double* values = view_doubles(series, rows * length)
    with nogil:
        add_products(values, values, rows * length, &squares)
        for row in range(rows):
            add_products(values + row * length, values + row * length + 1, length - 1, &products)
    return products / (squares or 1)


cdef vectorised_void truncate(const double* values, Py_ssize_t size, double scale, int16_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = <int16_t><int32_t>(values[i] * scale)


cdef vectorised_void add_lagged(const int16_t* row, Py_ssize_t size, Py_ssize_t lag, int32_t* sums) noexcept nogil:
    """For four lags that are a register apart, so that they share the one load that is not aligned."""
    cdef Py_ssize_t i
    cdef int32_t first = 0, second = 0, third = 0, fourth = 0
    for i in range(size):
        first += row[i + lag] * row[i]
        second += row[i + lag] * row[i - VECTOR]
        third += row[i + lag] * row[i - 2 * VECTOR]
        fourth += row[i + lag] * row[i - 3 * VECTOR]
    sums[0] += first
    sums[VECTOR] += second
    sums[2 * VECTOR] += third
    sums[3 * VECTOR] += fourth


def autocorrelation_ceiling(series, Py_ssize_t lags):
    """A number that no pooled autocorrelation at the lags 1 to `lags` exceeds, and that is close to the highest.

    It comes from 16-bit products. Truncation moves each value by less than 1, and so by the Cauchy-Schwarz
    inequality moves a correlation by less than twice the root of the size over the norm.
    """
    cdef Py_ssize_t row, rows, length, group, lag, span = LAGS_ABREAST * VECTOR
    cdef double squares = 0
    cdef int32_t highest = 0
    rows, length = series.shape
    cdef const double* values = view_doubles(series, rows * length)
    add_products(values, values, rows * length, &squares)
    if not (0 < squares < INFINITY and lags > 0):
        return 0.0 if squares == 0 else INFINITY
    cdef Py_ssize_t groups = (lags + span - 1) // span, padded = (length + VECTOR - 1) // VECTOR * VECTOR
    # Zeros on both sides stand for the partners that the first and last values lack.
    cdef int16_t* memory = <int16_t*>calloc(padded + (groups + 2) * span, sizeof(int16_t))
    cdef int32_t* sums = <int32_t*>calloc(groups * span, sizeof(int32_t))
    try:
        if memory == NULL or sums == NULL:
            raise MemoryError()
        with nogil:
            for row in range(rows):
                truncate(values + row * length, length, NORM / sqrt(squares), aligned(memory + span))
                for group in range(groups):
                    for lag in range(group * span, min(group * span + VECTOR, lags)):
                        add_lagged(aligned(memory + span), padded, lag + 1, sums + lag)
            for lag in range(lags):
                highest = max(highest, sums[lag])
    finally:
        free(memory)
        free(sums)
    return highest / (NORM * NORM) + 2 * sqrt(<double>(rows * length)) / NORM


cdef inline int16_t* aligned(int16_t* address) noexcept nogil:
    """The start of the register's worth of memory that holds the address."""
    return <int16_t*>(<uintptr_t>address & ~<uintptr_t>(VECTOR * sizeof(int16_t) - 1))
