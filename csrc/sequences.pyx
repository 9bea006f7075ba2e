"""Single passes over a sequence."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from matrix cimport view_doubles
from vectorised cimport vectorised_void


cdef vectorised_void count_within(const double* values, Py_ssize_t size, double limit, int64_t* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t count = 0
    for i in range(size):
        count += fabs(values[i]) <= limit
    out[0] = count


def all_within(array, Py_ssize_t size, double limit):
    """Whether no value is NaN, or larger in size than the limit."""
    if size == 0:
        return True
    cdef const double* values = view_doubles(array, size)
    cdef int64_t count
    with nogil:
        count_within(values, size, limit, &count)
    return count == size


def bet_on_change(
    const unsigned char[::1] missed,
    const double[:, ::1] payoffs,
    double[::1] wealth,
    long long seen,
    double horizon,
    double goal,
):
    """Carry bets on a raised miss rate through a batch; return the first row that reaches goal, or -1.

    Before label t, the share `horizon / (horizon + t)` of a unit stake is still unplaced. What falls due is
    spread over the bets, and bet j is then multiplied by `payoffs[missed, j]`.
    """
    cdef Py_ssize_t row, bet, reached = -1, bets = wealth.shape[0]
    cdef double stake, total, unplaced = horizon / (horizon + seen)
    with nogil:
        for row in range(missed.shape[0]):
            stake = unplaced / (horizon + (seen + row + 1)) / bets
            total = unplaced = horizon / (horizon + (seen + row + 1))
            for bet in range(bets):
                wealth[bet] = (wealth[bet] + stake) * payoffs[missed[row], bet]
                total += wealth[bet]
            if total >= goal:
                reached = row
                break
    return reached
