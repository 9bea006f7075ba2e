"""Hashes of rows of numbers."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from matrix cimport Matrix, cell, view_matrix
from vectorised cimport vectorised_void


cdef enum:
    BLOCK_ROWS = 256


cdef inline uint64_t bits_of(double value, bint exact) noexcept nogil:
    """NaN and zero have one form each."""
    cdef float narrow = <float>value + <float>0
    cdef uint32_t narrow_bits
    cdef uint64_t bits
    value = value + 0.0
    memcpy(&narrow_bits, &narrow, sizeof(narrow))
    memcpy(&bits, &value, sizeof(value))
    if exact:
        return bits if value == value else 0x7FF8000000000000ULL
    return narrow_bits if value == value else 0x7FC00000U


cdef vectorised_void mix_block(
    const Matrix* X, Py_ssize_t first, Py_ssize_t rows, bint exact, uint64_t* hashes
) noexcept nogil:
    cdef double[BLOCK_ROWS] values
    cdef Py_ssize_t row, column
    cdef uint64_t mixed
    for column in range(X.columns):
        for row in range(rows):
            values[row] = cell(X, first + row, column)
        for row in range(rows):
            mixed = (hashes[row] ^ bits_of(values[row], exact)) * 0x9E3779B97F4A7C15ULL
            hashes[row] = mixed ^ (mixed >> 29)


def mix_columns(uint64_t[::1] hashes, X, bint exact):
    """Mix each row's values into its hash, from first to last: as float64 if `exact`, or else as float32."""
    cdef Matrix matrix = view_matrix(X, X.shape[1])
    cdef Py_ssize_t first = 0
    if hashes.shape[0] != matrix.rows:
        raise ValueError("The kernel needs a hash for each row.")
    with nogil:
        while first < matrix.rows:
            mix_block(&matrix, first, min(<Py_ssize_t>BLOCK_ROWS, matrix.rows - first), exact, &hashes[first])
            first += BLOCK_ROWS
