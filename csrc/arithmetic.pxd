# A program's elementwise operations on a block of rows. Flags are the numbers 0 and 1, and NaN is a missing value.

from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy


cdef enum Operation:  # in the order of OPERATIONS in _programs/operations.py
    INPUT
    CALL
    TAKE
    RANK
    REQUIRE_WITHIN
    REFUSE_BEYOND
    ABSOLUTE
    NARROW
    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE
    MINIMUM
    MAXIMUM
    LESS
    LESS_EQUAL
    EQUAL
    NOT_EQUAL
    FILL
    WHERE
    FIRST_FUNCTION


cdef struct Operand:
    const double* values
    Py_ssize_t step  # 0 for a constant, and otherwise 1


cdef inline double combine(Operation operation, double a, double b) noexcept nogil:
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == MULTIPLY:
        return a * b
    if operation == DIVIDE:
        return a / b
    if operation == MINIMUM:
        return a if (a < b) | (a != a) else b
    if operation == MAXIMUM:
        return a if (a > b) | (a != a) else b
    if operation == LESS:
        return 1.0 if a < b else 0.0
    if operation == LESS_EQUAL:
        return 1.0 if a <= b else 0.0
    if operation == EQUAL:
        return 1.0 if a == b else 0.0
    if operation == NOT_EQUAL:
        return 1.0 if a != b else 0.0
    if operation == ABSOLUTE:
        return fabs(a)
    if operation == NARROW:
        return <float>a
    return b if a != a else a


cdef inline void combine_all(Operation operation, Operand a, Operand b, double* out, Py_ssize_t rows) noexcept nogil:
    """Each caller names one operation, so that the compiler makes a vector loop of each case."""
    cdef Py_ssize_t row
    cdef double first = a.values[0], second = b.values[0]
    if rows == 1 or not b.step:
        for row in range(rows):
            out[row] = combine(operation, a.values[row * a.step], second)
    elif a.step:
        for row in range(rows):
            out[row] = combine(operation, a.values[row], b.values[row])
    else:
        for row in range(rows):
            out[row] = combine(operation, first, b.values[row])


cdef inline void choose(Operand flag, Operand a, Operand b, double* out, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row
    cdef double[2] choices
    for row in range(rows):  # an index, where a branch would be mispredicted
        choices[0], choices[1] = b.values[row * b.step], a.values[row * a.step]
        out[row] = choices[flag.values[row * flag.step] != 0]


cdef inline void take(Operand index, const double* table, Py_ssize_t size, double* out, Py_ssize_t rows) noexcept nogil:
    """The last entry stands for every index that is missing or out of range."""
    cdef Py_ssize_t row
    cdef double place, last = size - 1
    for row in range(rows):
        place = index.values[row * index.step]
        place = place if place < last else last
        out[row] = table[min(<size_t><Py_ssize_t>(place if place > -1 else -1), <size_t>size - 1)]


cdef inline void rank(Operand x, const double* edges, Py_ssize_t size, double* out, Py_ssize_t rows) noexcept nogil:
    """How many of the ascending edges are at most each value. A missing value lies above them all."""
    cdef Py_ssize_t row, found, left, half
    cdef double value
    for row in range(rows):
        value, found, left = x.values[row * x.step], 0, size
        while left:
            half = (left + 1) >> 1
            found += half & (<Py_ssize_t>(value < edges[found + half - 1]) - 1)
            left -= half
        out[row] = found


cdef inline int64_t beyond(const double* value, int64_t largest, int64_t highest) noexcept nogil:
    """Negative if the magnitude is above the largest and at most the highest. Bits sort as magnitudes do, NaN last."""
    cdef int64_t bits
    memcpy(&bits, value, sizeof(bits))
    bits &= INT64_MAX
    return (largest - bits) & ~(highest - bits)


cdef inline Py_ssize_t first_refused(Operand x, double limit, bint allow_nan, Py_ssize_t rows) noexcept nogil:
    """The first row whose magnitude is above the limit, or `rows`."""
    cdef int64_t largest, highest = 0x7FF0000000000000LL if allow_nan else INT64_MAX, found = 0
    cdef Py_ssize_t row
    memcpy(&largest, &limit, sizeof(largest))
    largest &= INT64_MAX
    for row in range(rows if x.step else 1):  # with no branch, so that it becomes a vector loop
        found |= beyond(x.values + row, largest, highest)
    for row in range(rows if found < 0 else 0):
        if beyond(x.values + row, largest, highest) < 0:
            return row
    return rows
