# Searches among point masses `centre + scale * score`, where the scores of each fold form a sorted run.
#
# Every answer is settled on masses as float64 computes them. That sum never falls as the score rises, so
# binary search is exact, and counting and selecting cannot disagree about a tie.

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy


cdef enum:
    LANES = 8  # test rows whose searches advance together, to hide each other's memory latency


cdef struct Run:
    const double* scores
    const double* weights
    const int64_t* keys  # `key_of` each score
    const double* tails  # tails[i] is the weight of scores[i:]
    Py_ssize_t size
    Py_ssize_t model  # whose centre they spread around


cdef struct Side:
    const Run* runs
    Py_ssize_t folds  # those that hold a score, one for each run
    Py_ssize_t models
    Run pooled  # every fold's scores together
    const Py_ssize_t* pooled_folds


cdef struct Lanes:
    # Test rows as one side sees them. A short batch repeats its last row.
    const Side* side
    double sign  # −1 on the lower side, which is the upper side of the mirrored problem
    Py_ssize_t count
    const double* centres[LANES]  # one for each model
    double[LANES] scales


cdef inline int64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does. A step of binary search on those is three instructions."""
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ ((bits >> 63) & INT64_MAX)


cdef inline void search_lanes(
    const int64_t* keys, Py_ssize_t size, const int64_t* wanted, Py_ssize_t* counts
) noexcept nogil:
    """For each lane, how many of the ascending keys, of which there is at least one, are at most its own."""
    cdef Py_ssize_t lane, half
    cdef const int64_t* found[LANES]
    cdef const int64_t* probe
    for lane in range(LANES):
        found[lane] = keys
    while size > 1:
        half = size >> 1
        for lane in range(LANES):
            probe = found[lane] + half
            found[lane] = probe if probe[0] <= wanted[lane] else found[lane]
        size -= half
    for lane in range(LANES):
        counts[lane] = (found[lane] - keys) + (found[lane][0] <= wanted[lane])


cdef inline Py_ssize_t count_inside(const Run* run, double centre, double scale, double edge) noexcept nogil:
    """How many masses are at most the edge."""
    cdef Py_ssize_t step, found = 0, size = run.size
    while size > 0:
        step = (size + 1) >> 1
        found += step & -<Py_ssize_t>(centre + scale * run.scores[found + step - 1] <= edge)
        size -= step
    return found


cdef inline void count_inside_lanes(
    const Lanes* lanes, Py_ssize_t fold, const double* edges, Py_ssize_t* counts
) noexcept nogil:
    """The same for each lane. Solving for the score is quick, but rounds, so its answer is then checked."""
    cdef const Run* run = &lanes.side.runs[fold]
    cdef Py_ssize_t lane, last = run.size - 1
    cdef double[LANES] centres
    cdef int64_t[LANES] wanted
    cdef bint too_many, too_few
    for lane in range(LANES):
        centres[lane] = lanes.sign * lanes.centres[lane][run.model]
    if run.size < 4:
        for lane in range(LANES):
            counts[lane] = count_inside(run, centres[lane], lanes.scales[lane], edges[lane])
        return
    for lane in range(LANES):
        wanted[lane] = key_of((edges[lane] - centres[lane]) / lanes.scales[lane])
    search_lanes(run.keys, run.size, wanted, counts)
    for lane in range(LANES):
        too_many = centres[lane] + lanes.scales[lane] * run.scores[max(counts[lane] - 1, 0)] > edges[lane]
        too_few = centres[lane] + lanes.scales[lane] * run.scores[min(counts[lane], last)] <= edges[lane]
        if (too_many & (counts[lane] > 0)) | (too_few & (counts[lane] <= last)):
            counts[lane] = count_inside(run, centres[lane], lanes.scales[lane], edges[lane])


cdef inline void weigh_beyond(
    const Lanes* lanes, const double* edges, double* weights, Py_ssize_t* counts, Py_ssize_t step
) noexcept nogil:
    """The weight strictly beyond each lane's edge. Fold k leaves its counts inside at `counts + k * step`."""
    cdef Py_ssize_t lane, fold
    for lane in range(LANES):
        weights[lane] = 0
    for fold in range(lanes.side.folds):
        count_inside_lanes(lanes, fold, edges, counts + fold * step)
        for lane in range(LANES):
            weights[lane] += lanes.side.runs[fold].tails[counts[fold * step + lane]]


cdef inline double last_mass_inside(const Lanes* lanes, Py_ssize_t lane, double edge) noexcept nogil:
    cdef Py_ssize_t fold, count
    cdef double centre, last = -INFINITY
    for fold in range(lanes.side.folds):
        centre = lanes.sign * lanes.centres[lane][lanes.side.runs[fold].model]
        count = count_inside(&lanes.side.runs[fold], centre, lanes.scales[lane], edge)
        if count:
            last = max(last, centre + lanes.scales[lane] * lanes.side.runs[fold].scores[count - 1])
    return last
