"""Conformity scores, and the rows whose score falls short of their label by rounding."""

import numpy as np

from libc.math cimport copysign
from libc.stdint cimport uint8_t

from matrix cimport view_doubles
from vectorised cimport vectorised_void


cdef enum:
    BLOCK_ROWS = 1024

cdef object empty = np.empty


cdef struct Rows:
    const double* y
    const double* centres
    const double* scales
    double side
    double* scores


cdef vectorised_void score_block(Rows rows, Py_ssize_t size, double* keys, uint8_t* falls_short) noexcept nogil:
    cdef Py_ssize_t row
    cdef double sign, y, centre, score, reach
    for row in range(size):
        sign = rows.side if rows.side != 0 else copysign(1.0, rows.y[row] - rows.centres[row])
        y, centre = sign * rows.y[row], sign * rows.centres[row]
        score = reach = y - centre
        if rows.scales != NULL:
            score = score / rows.scales[row]
            reach = rows.scales[row] * score
        rows.scores[row], keys[row], falls_short[row] = score, sign * score, centre + reach < y


cdef Py_ssize_t score_rows(Rows rows, Py_ssize_t size, double* short_keys) noexcept nogil:
    cdef double[BLOCK_ROWS] keys
    cdef uint8_t[BLOCK_ROWS] falls_short
    cdef Py_ssize_t row, block, count = 0
    while size > 0:
        block = min(size, <Py_ssize_t>BLOCK_ROWS)
        score_block(rows, block, keys, falls_short)
        for row in range(block):
            short_keys[count] = keys[row]
            count += falls_short[row]
        rows.y, rows.centres, rows.scores = rows.y + block, rows.centres + block, rows.scores + block
        if rows.scales != NULL:
            rows.scales += block
        size -= block
    return count


def signed_scores(y, centres, scales, int side):
    """How far each label lies above its centre (side 1), below it (−1), or on whichever side it does (0).

    The second result holds the scores that fall short and equal another that does, times their side.
    """
    cdef Py_ssize_t i, count, tied = 0, size = len(y)
    scores, short = empty(size), empty(size)
    if size == 0:
        return scores, short
    cdef Rows rows = Rows(view_doubles(y, size), view_doubles(centres, size), NULL, side, view_doubles(scores, size))
    cdef double* keys = view_doubles(short, size)
    if scales is not None:
        rows.scales = view_doubles(scales, size)
    with nogil:
        count = score_rows(rows, size, keys)
    if count > 1:
        short[:count].sort()
    for i in range(1, count):
        if keys[i] == keys[i - 1]:
            keys[tied] = keys[i]
            tied += 1
    return scores, short[:tied]
