# Searches among point masses `centre + scale * score`, where the scores of each fold form a sorted run.
#
# Every comparison is made on a mass as float64 computes it. That sum never falls as the score rises, so
# binary search is exact, and counting and selecting cannot disagree about a tie.

from libc.math cimport INFINITY
from selection cimport Items, select_many


cdef enum:
    LANES = 8  # searches that advance together, to hide each other's memory latency
    FEW_FOLDS = 32  # up to here, selecting across the runs beats gathering their masses


cdef struct Run:
    const double* scores
    const double* tails  # tails[i] is the weight of scores[i:]
    Py_ssize_t size


cdef struct Side:
    const Run* runs
    Py_ssize_t folds
    Run pooled  # every fold's scores together
    const double* pooled_weights
    const Py_ssize_t* pooled_folds


cdef inline void count_inside_lanes(
    const double* scores, Py_ssize_t size,
    const double* centres, const double* scales, const double* edges, Py_ssize_t* counts,
) noexcept nogil:
    """For each lane, how many masses are at most its edge."""
    cdef Py_ssize_t lane, step
    cdef Py_ssize_t[LANES] found
    cdef const double* probe
    for lane in range(LANES):
        found[lane] = 0
    while size > 0:
        step = (size + 1) >> 1
        probe = scores + step - 1
        for lane in range(LANES):
            found[lane] += step & -<Py_ssize_t>(centres[lane] + scales[lane] * probe[found[lane]] <= edges[lane])
        size -= step
    for lane in range(LANES):
        counts[lane] = found[lane]


cdef inline Py_ssize_t count_below(const Run* run, double centre, double scale, double edge) noexcept nogil:
    """How many masses are strictly less than the edge."""
    cdef Py_ssize_t step, found = 0, size = run.size
    while size > 0:
        step = (size + 1) >> 1
        found += step & -<Py_ssize_t>(centre + scale * run.scores[found + step - 1] < edge)
        size -= step
    return found


cdef inline double last_mass_below(
    const Side* side, const double* centres, double sign, double scale, double edge
) noexcept nogil:
    cdef Py_ssize_t fold, count
    cdef double last = -INFINITY
    for fold in range(side.folds):
        count = count_below(&side.runs[fold], sign * centres[fold], scale, edge)
        if count:
            last = max(last, sign * centres[fold] + scale * side.runs[fold].scores[count - 1])
    return last


cdef struct Bracket:
    double low_centre
    double high_centre
    double low  # the wanted mass lies between these two
    double high


cdef inline Bracket bracket(
    const double* centres, Py_ssize_t folds, double sign, double scale, double pooled_score
) noexcept nogil:
    """The answer if every fold had the lowest centre, and if every fold had the highest."""
    cdef Py_ssize_t batch, fold, lane, whole = folds - folds % LANES
    cdef double[LANES] least
    cdef double[LANES] most
    cdef double low = centres[0], high = centres[0]
    if whole:
        for lane in range(LANES):
            least[lane] = most[lane] = low
        for batch in range(whole // LANES):
            for lane in range(LANES):
                least[lane] = min(least[lane], centres[batch * LANES + lane])
                most[lane] = max(most[lane], centres[batch * LANES + lane])
        for lane in range(LANES):
            low, high = min(low, least[lane]), max(high, most[lane])
    for fold in range(whole, folds):
        low, high = min(low, centres[fold]), max(high, centres[fold])
    if sign < 0:
        low, high = -high, -low
    return Bracket(low, high, low + scale * pooled_score, high + scale * pooled_score)


cdef inline double select_across_runs(
    const Side* side, const double* centres, double sign, double scale, double budget,
    Py_ssize_t* low, Py_ssize_t* high,
) noexcept nogil:
    """Halve one run's window [low, high) at a time, in O(K² log n).

    If the weight from every window's middle upwards fits the budget, the highest middle is past the answer.
    If not, the lowest middle is at or before it. The answer is the highest mass dropped that way.
    """
    cdef Py_ssize_t fold, middle, highest, lowest
    cdef double weight, top, bottom, answer = -INFINITY
    cdef double[FEW_FOLDS] tails
    cdef double[FEW_FOLDS] as_top
    cdef double[FEW_FOLDS] as_bottom
    cdef Py_ssize_t changed = 0, last_changed = side.folds - 1
    while True:
        for fold in range(changed, last_changed + 1):
            middle = (low[fold] + high[fold]) >> 1
            tails[fold] = side.runs[fold].tails[middle]
            if low[fold] < high[fold]:
                as_top[fold] = as_bottom[fold] = sign * centres[fold] + scale * side.runs[fold].scores[middle]
            else:
                as_top[fold], as_bottom[fold] = -INFINITY, INFINITY
        weight, top, bottom, highest, lowest = 0, -INFINITY, INFINITY, -1, -1
        for fold in range(side.folds):
            weight += tails[fold]
            highest += (fold - highest) & -<Py_ssize_t>(as_top[fold] > top)
            lowest += (fold - lowest) & -<Py_ssize_t>(as_bottom[fold] < bottom)
            top, bottom = max(top, as_top[fold]), min(bottom, as_bottom[fold])
        if highest < 0 or lowest < 0:
            return answer
        if weight <= budget:
            changed = last_changed = highest
            high[highest] = (low[highest] + high[highest]) >> 1
        else:
            changed = last_changed = lowest
            low[lowest] = ((low[lowest] + high[lowest]) >> 1) + 1
            answer = max(answer, bottom)


cdef inline double select_in_bracket(
    const Side* side, const double* centres, double sign, double scale, double budget, Bracket known,
    Items items, Items spare,
) noexcept nogil:
    """Compute only the masses that can fall in the bracket, and select among those."""
    cdef Py_ssize_t i, size = 0
    cdef Py_ssize_t start = count_below(&side.pooled, known.high_centre, scale, known.low)
    cdef Py_ssize_t stop = start
    cdef double answer
    while stop < side.pooled.size and known.low_centre + scale * side.pooled.scores[stop] <= known.high:
        items.values[size] = sign * centres[side.pooled_folds[stop]] + scale * side.pooled.scores[stop]
        size += 1
        stop += 1
    if items.weights != NULL:
        for i in range(size):
            items.weights[i] = side.pooled_weights[start + i]
    select_many(items, spare, size, side.pooled.tails[stop], &budget, &answer, 1)
    return answer
