"""Single passes over a sequence."""

from matrix cimport view_doubles


def all_finite(array, Py_ssize_t size):
    if size == 0:
        return True
    cdef const double* values = view_doubles(array, size)
    cdef Py_ssize_t i, lane, whole = size - size % 8
    cdef double[8] zeros = [0, 0, 0, 0, 0, 0, 0, 0]  # a finite value times zero is zero; any other is NaN
    with nogil:
        for i in range(0, whole, 8):
            for lane in range(8):
                zeros[lane] += values[i + lane] * 0.0
        for i in range(whole, size):
            zeros[0] += values[i] * 0.0
        for lane in range(1, 8):
            zeros[0] += zeros[lane]
    return zeros[0] == 0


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
