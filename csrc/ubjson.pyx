"""The part of Universal Binary JSON that XGBoost writes. Its typed arrays need no parsing, unlike text."""

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t


cdef object ndarray = np.ndarray
cdef dict TYPES = {ord(marker): np.dtype(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd")}
cdef dict CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


@cython.final
cdef class Reader:
    cdef bytes data
    cdef const unsigned char* start
    cdef Py_ssize_t at, size

    def __init__(self, bytes data not None):
        self.data, self.start, self.at, self.size = data, data, 0, len(data)

    cdef const unsigned char* take(self, int64_t count, Py_ssize_t width=1) except NULL:
        if not 0 <= count <= (self.size - self.at) // width:
            raise ValueError("the binary JSON ends too early")
        self.at += count * width
        return self.start + self.at - count * width

    cdef bint skip(self, unsigned char marker) noexcept:
        """Passes the next byte if it is this one."""
        cdef bint found = self.at < self.size and self.start[self.at] == marker
        self.at += found
        return found

    cdef uint64_t word(self, Py_ssize_t width) except? 0:
        cdef const unsigned char* first = self.take(width)
        cdef uint64_t word = 0
        cdef Py_ssize_t at
        for at in range(width):
            word = word << 8 | first[at]
        return word

    cdef int64_t integer(self) except? -1:
        if self.skip(b"L"):
            return <int64_t>self.word(8)
        if self.skip(b"l"):
            return <int32_t>self.word(4)
        if self.skip(b"I"):
            return <int16_t>self.word(2)
        if self.skip(b"i"):
            return <int8_t>self.word(1)
        if self.skip(b"U"):
            return self.word(1)
        raise ValueError("the binary JSON has an unknown marker")

    cdef str text(self):
        cdef int64_t count = self.integer()
        return (<const char*>self.take(count))[:count].decode("utf-8")

    cdef object numbers(self, dtype, int64_t count):
        cdef Py_ssize_t first = self.take(count, dtype.itemsize) - self.start
        return ndarray(count, dtype, self.data, first)

    cdef object array(self):
        """XGBoost always gives the length, after a "#"."""
        dtype = TYPES[self.take(1)[0]] if self.skip(b"$") else None
        if not self.skip(b"#"):
            raise ValueError("an array of the binary JSON has no length")
        cdef int64_t count = self.integer()
        return [self.value() for _ in range(count)] if dtype is None else self.numbers(dtype, count)

    cpdef object value(self):
        cdef dict members
        if self.skip(b"["):
            return self.array()
        if self.skip(b"S"):
            return self.text()
        if self.skip(b"{"):
            members = {}
            while not self.skip(b"}"):
                key = self.text()
                members[key] = self.value()
            return members
        cdef unsigned char marker = self.take(1)[0]
        if marker in b"ZTF":
            return CONSTANTS[marker]
        if marker in b"dD":
            return self.numbers(TYPES[marker], 1).item()
        self.at -= 1
        return self.integer()
