# What the two ways of evaluating trees share, so that they agree to the last bit.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef enum:  # the bits of a split's rule
    MISSING_LEFT = 1
    BY_CATEGORY = 2


cdef inline uint64_t sort_key(double value) noexcept nogil:
    """An integer in the same order as the number, above 0 and below the largest. Integers compare sooner."""
    cdef uint64_t bits
    value += 0.0  # -0.0 becomes 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (<uint64_t>(<int64_t>bits >> 63) | (<uint64_t>1 << 63))


cdef inline int64_t category_code(double value, bint single) noexcept nogil:
    """The code that a value is cut down to, or -1. Float32 members take no negative fraction for 0."""
    if single:
        value = <float>value
        return <int64_t>value if 0 <= value < 2147483648.0 else -1
    return <int64_t>value if -1 < value < 2147483648.0 else -1
