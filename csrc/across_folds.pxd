# The smallest mass with at most a budget of weight beyond it, where each fold has a centre of its own.
#
# It lies between the answers that the lowest and the highest centre would give if all folds shared them.

from libc.math cimport INFINITY, nextafter
from runs cimport LANES, Lanes, Run, count_inside, weigh_beyond
from selection cimport Items, select_many


cdef enum:
    LONG_RUN = 32  # from this mean length on, searching the runs beats gathering their masses
    WORTH_A_ROUND = 3  # masses in a run's window
    MOST_ROUNDS = 24


cdef struct Bracket:
    double low_centre
    double high_centre
    double low
    double high


cdef inline Bracket bracket(const Lanes* lanes, Py_ssize_t lane, double pooled_score) noexcept nogil:
    cdef const double* centres = lanes.centres[lane]
    cdef Py_ssize_t batch, fold, batches = lanes.side.models // 8
    cdef double[8] least
    cdef double[8] most
    cdef double low = centres[0], high = centres[0], margin = lanes.scales[lane] * pooled_score
    if batches:
        for fold in range(8):
            least[fold] = most[fold] = low
        for batch in range(batches):
            for fold in range(8):
                least[fold] = min(least[fold], centres[8 * batch + fold])
                most[fold] = max(most[fold], centres[8 * batch + fold])
        for fold in range(8):
            low, high = min(low, least[fold]), max(high, most[fold])
    for fold in range(8 * batches, lanes.side.models):
        low, high = min(low, centres[fold]), max(high, centres[fold])
    if lanes.sign < 0:
        low, high = -high, -low
    return Bracket(low, high, low + margin, high + margin)


cdef inline double select_among_many(
    const Lanes* lanes, Py_ssize_t lane, double budget, double pooled_score, Items items, Items spare
) noexcept nogil:
    """Compute only the masses that can fall in the bracket, and select among those."""
    cdef Bracket known = bracket(lanes, lane, pooled_score)
    if known.low == known.high:
        return known.low
    cdef const Run* pooled = &lanes.side.pooled
    cdef const Py_ssize_t* folds = lanes.side.pooled_folds
    cdef const double* centres = lanes.centres[lane]
    cdef double answer, sign = lanes.sign, scale = lanes.scales[lane]
    cdef Py_ssize_t start = count_inside(pooled, known.high_centre, scale, nextafter(known.low, -INFINITY))
    cdef Py_ssize_t i, stop = count_inside(pooled, known.low_centre, scale, known.high)
    for i in range(start, stop):
        items.values[i - start] = sign * centres[folds[i]] + scale * pooled.scores[i]
    if items.weights != NULL:
        for i in range(start, stop):
            items.weights[i - start] = pooled.weights[i]
    select_many(items, spare, stop - start, pooled.tails[stop], &budget, &answer, 1)
    return answer


cdef struct Cuts:
    # For each lane a value, the weight beyond it, and how many masses of each fold are inside it.
    double[LANES] values
    double[LANES] weights
    Py_ssize_t* counts


cdef inline void select_among_few(
    const Lanes* lanes, const double* budgets, const double* pooled_scores, double* ends,
    Py_ssize_t* counts, Items items, Items spare,
) noexcept nogil:
    """Narrow a window in each run by K searches a round, then select among the few masses left in them.

    `counts` is scratch space for three times LANES numbers a fold.
    """
    cdef Cuts[3] cuts  # the windows' low ends, their high ends, and a trial cut
    cdef Bracket known
    cdef Py_ssize_t lane, end
    for lane in range(LANES):
        known = bracket(lanes, lane, pooled_scores[lane])
        ends[lane] = known.low
        cuts[0].values[lane], cuts[1].values[lane] = nextafter(known.low, -INFINITY), known.high
    for end in range(3):
        cuts[end].counts = counts + end * LANES * lanes.side.folds
    for end in range(2):
        weigh_beyond(lanes, cuts[end].values, cuts[end].weights, cuts[end].counts, LANES)
    for _ in range(MOST_ROUNDS):
        if not narrow(lanes, budgets, cuts):
            break
    for lane in range(lanes.count):
        if ends[lane] < cuts[1].values[lane]:
            select_many(items, spare, gather(lanes, lane, cuts, items), cuts[1].weights[lane], &budgets[lane],
                        &ends[lane], 1)


cdef inline bint narrow(const Lanes* lanes, const double* budgets, Cuts* cuts) noexcept nogil:
    """Cut each window just past where interpolation expects the answer. False if they are small already."""
    cdef Py_ssize_t lane, fold, end, masses = 0, folds = lanes.side.folds
    cdef double share, low, high, value
    for fold in range(folds * LANES):
        masses += cuts[1].counts[fold] - cuts[0].counts[fold]
    if masses <= WORTH_A_ROUND * folds * LANES:
        return False
    for lane in range(LANES):
        low, high = cuts[0].values[lane], cuts[1].values[lane]
        share = (cuts[0].weights[lane] - budgets[lane]) / (cuts[0].weights[lane] - cuts[1].weights[lane])
        value = low + (0.5 + 0.8 * (share - 0.5)) * (high - low)
        cuts[2].values[lane] = value if low < value < high else high
    weigh_beyond(lanes, cuts[2].values, cuts[2].weights, cuts[2].counts, LANES)
    for lane in range(LANES):
        end = cuts[2].weights[lane] <= budgets[lane] or cuts[2].values[lane] == cuts[1].values[lane]
        cuts[end].values[lane], cuts[end].weights[lane] = cuts[2].values[lane], cuts[2].weights[lane]
        for fold in range(folds):
            cuts[end].counts[fold * LANES + lane] = cuts[2].counts[fold * LANES + lane]
    return True


cdef inline Py_ssize_t gather(const Lanes* lanes, Py_ssize_t lane, const Cuts* cuts, Items items) noexcept nogil:
    cdef Py_ssize_t fold, i, size = 0
    cdef const Run* run
    cdef double centre
    for fold in range(lanes.side.folds):
        run = &lanes.side.runs[fold]
        centre = lanes.sign * lanes.centres[lane][run.model]
        for i in range(cuts[0].counts[fold * LANES + lane], cuts[1].counts[fold * LANES + lane]):
            items.values[size] = centre + lanes.scales[lane] * run.scores[i]
            items.weights[size] = run.weights[i]
            size += 1
    return size
