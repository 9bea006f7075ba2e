"""Conformal point masses: the ends of intervals (Equation 4) and the weight outside bands (Equation 9).

The lower side is the upper side of the mirrored problem, and negation is exact, so one code serves both.
"""

from numpy import empty

cimport cython
from across_folds cimport LONG_RUN, select_among_few, select_among_many
from driver cimport drive
from libc.math cimport INFINITY, NAN, nextafter
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset
from matrix cimport Matrix, view_doubles
from routine cimport Routine, offer, row_by_row
from runs cimport LANES, Lanes, Run, Side, count_inside, key_of, last_mass_inside, search_lanes, weigh_beyond
from selection cimport Items, allocate_items
from vectorised cimport vectorised_void

# A level such as 0.55 is a hair above its decimal value in binary, which must not cost a whole rank.
cdef double SLACK = 1e-13
LEVEL_SLACK = SLACK
# Past this multiple of the largest calibration weight, a row's own weight is all that counts.
cdef double OVERWHELMING = 1e200
cdef double BLOCK_NS = 20e6  # the most work in a block of rows, which Ctrl-C cannot interrupt


cpdef enum Measure:
    LARGER_TAIL  # Equation 9, with the row's own weight at infinity
    LARGER_TAIL_AS_PRINTED  # Equation 9, with the last mass inside the band in its place
    BOTH_TAILS
    BELOW_UPPER_EDGE  # with the row's own weight shared between the two infinities


cdef Run index_run(
    const double* scores, const double* weights, Py_ssize_t size, int64_t* keys, double* tails
) noexcept nogil:
    """Tail sums are compensated, so that a million equal weights still reach a whole-number rank exactly."""
    cdef Py_ssize_t i
    cdef double total = 0, lost = 0, rounded
    tails[size] = 0
    for i in range(size - 1, -1, -1):
        keys[i] = key_of(scores[i])
        rounded = total + weights[i]
        lost += (max(total, weights[i]) - rounded) + min(total, weights[i])
        total = rounded
        tails[i] = max(tails[i + 1], total + lost)
    return Run(scores, weights, keys, tails, size, 0)


@cython.final
cdef class SortedScores:
    """One side's scores and weights: sorted, and sorted again within the folds of `models`, at `starts`."""

    cdef Side side
    cdef Run* runs
    cdef double* tails
    cdef int64_t* keys
    cdef int64_t* tail_keys  # of minus the weight strictly beyond each pooled score
    cdef object borrowed

    def __cinit__(
        self,
        const double[::1] scores,
        const double[::1] weights,
        const Py_ssize_t[::1] folds,
        const double[::1] fold_scores,
        const double[::1] fold_weights,
        const Py_ssize_t[::1] starts,
        const Py_ssize_t[::1] models,
        Py_ssize_t n_models,
    ):
        cdef Py_ssize_t i, fold, start, size = scores.shape[0], count = starts.shape[0] - 1
        # NumPy asks for huge pages, without which a large index takes longer to allocate than to fill.
        cdef Py_ssize_t copies = 2 if n_models > 1 else 1, n_tails = copies * size + count + 1
        memory = empty(n_tails + (copies + 1) * size)
        self.borrowed = (scores, weights, folds, fold_scores, fold_weights, memory)
        self.tails = view_doubles(memory, len(memory))
        self.keys = <int64_t*>(self.tails + n_tails)
        self.runs = <Run*>malloc(count * sizeof(Run))
        if self.runs == NULL:
            raise MemoryError()
        self.runs[0] = index_run(&scores[0], &weights[0], size, self.keys, self.tails)
        self.side = Side(self.runs, count, n_models, self.runs[0], &folds[0])
        self.tail_keys = self.keys + size
        for i in range(size):
            self.tail_keys[i] = key_of(0.0 - self.tails[i + 1])
        for fold in range(count if n_models > 1 else 0):
            start = starts[fold]
            self.runs[fold] = index_run(
                &fold_scores[0] + start, &fold_weights[0] + start, starts[fold + 1] - start,
                self.keys + 2 * size + start, self.tails + size + 1 + start + fold,
            )
            self.runs[fold].model = models[fold]

    def __dealloc__(self):
        free(self.runs)


cdef struct Calibration:
    # One segment's scores. A test row's own weight is `own_factor * weight / unit`.
    const Side* sides[2]
    const int64_t* tail_keys[2]
    double unit, own_factor, total
    bint weighted, long_runs


cdef struct Batch:
    # Test rows that share a calibration.
    const Calibration* scores
    const Py_ssize_t* rows  # NULL where they follow each other


cdef inline Py_ssize_t row_at(Batch batch, Py_ssize_t place) noexcept nogil:
    return place if batch.rows == NULL else batch.rows[place]


cdef struct Job:
    # Test rows set against the masses. Index 0 is the lower side and 1 the upper.
    const Calibration* calibrations
    const Py_ssize_t* segments  # each row's place among the calibrations, or NULL if all rows have the first
    Py_ssize_t n_segments, rows, block
    const double* centres[2]
    const double* edges[2]
    const double* scales
    const double* weights
    Py_ssize_t models, columns
    Measure measure
    const double* levels
    const double* margins  # of `shift_pairs`: both sides' for each segment, and then for rows that have none
    double* out


cdef inline void load(
    const Job* job, Batch batch, Lanes* lanes, int upper, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t lane, row
    lanes.side, lanes.sign = batch.scores.sides[upper], 1 if upper else -1
    lanes.count = min(<Py_ssize_t>LANES, stop - start)
    for lane in range(LANES):
        row = row_at(batch, min(start + lane, stop - 1))
        lanes.centres[lane] = job.centres[upper] + row * job.models
        lanes.scales[lane] = job.scales[row] if job.scales != NULL else 1.0


cdef inline double own_weight(const Job* job, Batch batch, Py_ssize_t row) noexcept nogil:
    if job.weights == NULL:
        return batch.scores.own_factor
    return batch.scores.own_factor * min(job.weights[row] / batch.scores.unit, OVERWHELMING)


cdef inline void weigh_outside(
    const Job* job, Batch batch, int upper, Py_ssize_t start, Py_ssize_t stop, double* weights
) noexcept nogil:
    cdef Lanes lanes
    cdef Py_ssize_t lane
    cdef double[LANES] edges
    cdef Py_ssize_t[LANES] counts
    load(job, batch, &lanes, upper, start, stop)
    for lane in range(LANES):
        edges[lane] = lanes.sign * job.edges[upper][row_at(batch, min(start + lane, stop - 1))]
    if job.measure == LARGER_TAIL_AS_PRINTED:
        for lane in range(LANES):
            edges[lane] = last_mass_inside(&lanes, lane, nextafter(edges[lane], -INFINITY))
            edges[lane] = nextafter(edges[lane], -INFINITY)
    weigh_beyond(&lanes, edges, weights, counts, 0)


cdef inline void weigh_outside_nearer(
    const Job* job, Batch batch, Py_ssize_t start, Py_ssize_t stop, double* weights
) noexcept nogil:
    """The larger tail in one search, where both sides have the same single run: it is the nearer edge's."""
    cdef const Run* run = batch.scores.sides[1].runs
    cdef Lanes lanes
    cdef Py_ssize_t lane, row
    cdef int upper
    cdef double[2] centres, edges
    cdef double[LANES] near_centres, near_edges, far_centres, far_edges
    cdef Py_ssize_t[LANES] counts
    load(job, batch, &lanes, 1, start, stop)
    for lane in range(LANES):
        row = row_at(batch, min(start + lane, stop - 1))
        centres[0], centres[1] = -job.centres[0][row], job.centres[1][row]
        edges[0], edges[1] = -job.edges[0][row], job.edges[1][row]
        upper = edges[1] - centres[1] < edges[0] - centres[0]
        near_centres[lane], near_edges[lane] = centres[upper], edges[upper]
        far_centres[lane], far_edges[lane] = centres[1 - upper], edges[1 - upper]
        lanes.centres[lane] = &near_centres[lane]
    weigh_beyond(&lanes, near_edges, weights, counts, 0)
    for lane in range(LANES):  # rounding can put a mass beyond the far edge only
        if far_centres[lane] + lanes.scales[lane] * run.scores[max(counts[lane] - 1, 0)] > far_edges[lane]:
            if counts[lane]:
                counts[lane] = count_inside(run, far_centres[lane], lanes.scales[lane], far_edges[lane])
                weights[lane] = run.tails[counts[lane]]


cdef int measure_rows(const Job* job, Batch batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t lane, row
    cdef double own, weight
    cdef double[LANES] below, above
    cdef bint symmetric = batch.scores.sides[0] == batch.scores.sides[1]
    cdef bint mirrored = job.measure == LARGER_TAIL and job.models == 1 and symmetric
    for lane in range(LANES):
        below[lane] = 0
    while start < stop:
        if mirrored:
            weigh_outside_nearer(job, batch, start, stop, above)
        else:
            weigh_outside(job, batch, 1, start, stop, above)
            if job.measure != BELOW_UPPER_EDGE:
                weigh_outside(job, batch, 0, start, stop, below)
        for lane in range(min(<Py_ssize_t>LANES, stop - start)):
            row = row_at(batch, start + lane)
            own = own_weight(job, batch, row)
            if job.measure == BELOW_UPPER_EDGE:
                weight = max(batch.scores.total - above[lane], 0.0) + own / 2
            else:
                if job.measure == BOTH_TAILS:
                    weight = below[lane] + above[lane]
                else:
                    weight = max(below[lane], above[lane])
                if job.measure != LARGER_TAIL_AS_PRINTED and (
                    (job.edges[0][row] > -INFINITY) | (job.edges[1][row] < INFINITY)
                ):
                    weight += own
            weight /= batch.scores.total + own
            job.out[row] = weight + (1 - weight) * (weight >= 1 - SLACK)  # folds' sums round on their own
        start += LANES
    return 0


cdef inline void find_pooled(
    const Job* job, Batch batch, int upper, double level, Py_ssize_t start, Py_ssize_t stop,
    double* budgets, double* scores
) noexcept nogil:
    """The weight that may lie beyond each lane's end, and the score that leaves so much, or inf."""
    cdef const Run* pooled = &batch.scores.sides[upper].pooled
    cdef Py_ssize_t lane
    cdef double own, share = min(1 - level + SLACK, 1 - SLACK)
    cdef int64_t[LANES] wanted
    cdef Py_ssize_t[LANES] ranks
    for lane in range(LANES):
        own = own_weight(job, batch, row_at(batch, min(start + lane, stop - 1)))
        budgets[lane] = share * (batch.scores.total + own) - own
        wanted[lane] = key_of(0.0 - budgets[lane]) - 1
    search_lanes(batch.scores.tail_keys[upper], pooled.size, wanted, ranks)
    for lane in range(LANES):
        scores[lane] = pooled.scores[ranks[lane]] if ranks[lane] < pooled.size else INFINITY


cdef int find_ends(const Job* job, Batch batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Side* side = batch.scores.sides[0]
    cdef Items items = Items(NULL, NULL), spare = items
    cdef double* block = NULL
    cdef Py_ssize_t* counts = NULL
    cdef Py_ssize_t column
    cdef bint failed = False
    if job.models > 1:
        block = allocate_items(side.pooled.size, batch.scores.weighted or batch.scores.long_runs, &items, &spare)
        counts = <Py_ssize_t*>malloc((1 + batch.scores.long_runs * 3 * LANES * side.folds) * sizeof(Py_ssize_t))
        failed = block == NULL or counts == NULL
    for column in range(0 if failed else job.columns):
        find_column(job, batch, column, start, stop, counts, items, spare)
    free(block)
    free(counts)
    return failed


cdef void find_column(
    const Job* job, Batch batch, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* counts,
    Items items, Items spare
) noexcept nogil:
    cdef int upper = job.levels[column] > 0
    cdef double level = abs(job.levels[column])
    cdef Py_ssize_t lane
    cdef Lanes lanes
    cdef double[LANES] budgets
    cdef double[LANES] scores
    cdef double[LANES] ends
    find_pooled(job, batch, upper, level, start, stop, budgets, scores)
    if job.models == 1 and job.weights == NULL:
        shift_column(job, batch, column, start, stop, scores[0] if upper else -scores[0])
        return
    while start < stop:
        load(job, batch, &lanes, upper, start, stop)
        if job.models == 1:
            for lane in range(LANES):
                ends[lane] = lanes.sign * lanes.centres[lane][0] + lanes.scales[lane] * scores[lane]
        elif batch.scores.long_runs:
            select_among_few(&lanes, budgets, scores, ends, counts, items, spare)
        else:
            for lane in range(lanes.count):
                ends[lane] = select_among_many(&lanes, lane, budgets[lane], scores[lane], items, spare)
        for lane in range(lanes.count):
            ends[lane] = lanes.sign * ends[lane] + 0.0  # never −0.0
            job.out[row_at(batch, start + lane) * job.columns + column] = ends[lane]
        start += LANES
        if job.weights != NULL:
            find_pooled(job, batch, upper, level, start, stop, budgets, scores)


cdef inline void shift_column(
    const Job* job, Batch batch, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop, double margin
) noexcept nogil:
    """Unweighted split conformal: one score serves every row."""
    cdef const double* centres = job.centres[job.levels[column] > 0]
    cdef const double* scales = job.scales
    cdef double* out = job.out + column
    cdef Py_ssize_t place, row, step = job.columns
    for place in range(start, stop):
        row = row_at(batch, place)
        out[row * step] = centres[row] + (scales[row] * margin if scales != NULL else margin)


cdef int answer(const Job* job, Batch batch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Rows without a calibration get the widest ends, a certain miss and no distribution function."""
    cdef Py_ssize_t place, column, row
    if batch.scores != NULL:
        return find_ends(job, batch, start, stop) if job.levels != NULL else measure_rows(job, batch, start, stop)
    for place in range(start, stop):
        row = row_at(batch, place)
        if job.levels == NULL:
            job.out[row] = NAN if job.measure == BELOW_UPPER_EDGE else 1
        for column in range(job.columns):
            job.out[row * job.columns + column] = INFINITY if job.levels[column] > 0 else -INFINITY
    return 0


cdef int answer_by_segment(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """A counting sort brings each segment's rows together. It visits only the segments that occur."""
    cdef Py_ssize_t* ends = <Py_ssize_t*>calloc(job.n_segments + 1 + 2 * (stop - start), sizeof(Py_ssize_t))
    if ends == NULL:
        return 1
    cdef Py_ssize_t* present = ends + job.n_segments + 1
    cdef Py_ssize_t* rows = present + (stop - start)
    cdef Py_ssize_t row, place, segment, count = 0, filled = 0
    cdef int failed = 0
    cdef Batch batch
    for row in range(start, stop):
        segment = segment_of(job, row)
        present[count] = segment
        count += ends[segment] == 0
        ends[segment] += 1
    for place in range(count):
        filled, ends[present[place]] = filled + ends[present[place]], filled
    for row in range(start, stop):
        segment = segment_of(job, row)
        rows[ends[segment]] = row
        ends[segment] += 1
    filled = 0
    for place in range(count):
        segment = present[place]
        batch = Batch(NULL, rows)
        if segment < job.n_segments:
            batch.scores = job.calibrations + segment
        failed |= answer(job, batch, filled, ends[segment])
        filled = ends[segment]
    free(ends)
    return failed


cdef inline Py_ssize_t segment_of(const Job* job, Py_ssize_t row) noexcept nogil:
    """Any place that does not exist, such as −1, becomes the one after the last."""
    return min(<size_t>job.segments[row], <size_t>job.n_segments)


cdef int run_rows(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return answer(<Job*>job, Batch((<Job*>job).calibrations, NULL), start, stop)


cdef int run_blocks(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Job* job = <Job*>shared
    return answer_by_segment(job, start * job.block, min(stop * job.block, job.rows))


cdef int run(Job* job, Py_ssize_t rows, double row_ns) except -1:
    """With segments, threads share out blocks that are long enough for each segment to fill its lanes."""
    if job.segments == NULL:
        return drive(run_rows, job, rows, row_ns)
    job.rows, job.block = rows, min(LANES * job.n_segments, rows // 2 + 1, 1 + <Py_ssize_t>(BLOCK_NS / row_ns))
    return drive(run_blocks, job, (rows + job.block - 1) // job.block, row_ns * job.block)


cdef vectorised_void shift_pairs(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Job own = job[0]
    cdef Py_ssize_t row, segment
    cdef double scale, below = own.margins[0], above = own.margins[1]
    for row in range(start, stop):
        if own.segments != NULL:
            segment = segment_of(&own, row)
            below, above = own.margins[2 * segment], own.margins[2 * segment + 1]
        scale = own.scales[row] if own.scales != NULL else 1.0
        own.out[2 * row] = own.centres[0][row] - scale * below
        own.out[2 * row + 1] = own.centres[1][row] + scale * above


cdef int run_pairs(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    shift_pairs(<const Job*>job, start, stop)
    return 0


cdef int run_plain_intervals(Job* job, Py_ssize_t rows) except -1:
    """Unweighted split conformal at one level. The margins are found first, so rows need not be sorted by segment."""
    cdef double[LANES] budgets, scores
    cdef Py_ssize_t segment, side
    cdef Batch batch
    cdef double* margins = <double*>malloc(2 * (job.n_segments + 1) * sizeof(double))
    if margins == NULL:
        raise MemoryError()
    for side in range(2):
        for segment in range(job.n_segments):
            batch = Batch(job.calibrations + segment, NULL)
            find_pooled(job, batch, side, abs(job.levels[side]), 0, 1, budgets, scores)
            margins[2 * segment + side] = scores[0]
        margins[2 * job.n_segments + side] = INFINITY
    job.margins = margins
    try:
        return drive(run_pairs, job, rows, 0.6)
    finally:
        free(margins)


@cython.final
cdef class Masses:
    """The calibrations of one or more segments, each as (lower side, upper side, weighted, unit, own_factor)."""

    cdef Calibration* calibrations
    cdef tuple segments

    def __cinit__(self, tuple segments):
        cdef SortedScores lower, upper
        cdef Calibration* each
        self.segments = segments
        each = self.calibrations = <Calibration*>malloc(len(segments) * sizeof(Calibration))
        if each == NULL:
            raise MemoryError()
        for lower, upper, weighted, unit, own_factor in segments:
            each.sides[0], each.sides[1] = &lower.side, &upper.side
            each.tail_keys[0], each.tail_keys[1] = lower.tail_keys, upper.tail_keys
            each.weighted, each.unit, each.own_factor = weighted, unit, own_factor
            each.total = upper.side.pooled.tails[0]
            each.long_runs = lower.side.pooled.size >= LONG_RUN * lower.side.folds
            each += 1

    def __dealloc__(self):
        free(self.calibrations)

    cdef Job blank_job(self):
        cdef Job job
        memset(&job, 0, sizeof(job))
        job.calibrations, job.n_segments = self.calibrations, len(self.segments)
        job.models = self.calibrations.sides[1].models
        return job

    cdef Job prepare(self, Py_ssize_t rows, lower_centres, upper_centres, scales, weights, segments) except *:
        cdef Job job = self.blank_job()
        cdef const Py_ssize_t[::1] places
        job.centres[0] = job.centres[1] = view_doubles(lower_centres, rows * job.models)
        if upper_centres is not lower_centres:
            job.centres[1] = view_doubles(upper_centres, rows * job.models)
        if scales is not None:
            job.scales = view_doubles(scales, rows)
        if weights is not None:
            job.weights = view_doubles(weights, rows)
        if segments is not None:
            places = segments
            if places.shape[0] != rows:
                raise ValueError(f"The kernel needs {rows} segments.")
            job.segments = &places[0]
        return job

    def ends(self, lower_centres, upper_centres, scales, weights, segments, levels, out):
        """One column for each level: an upper end, or for a negated level a lower one."""
        cdef Py_ssize_t rows = len(out), columns = len(levels)
        cdef const Calibration* first = self.calibrations
        cdef double end_ns
        if rows == 0 or columns == 0:
            return
        cdef Job job = self.prepare(rows, lower_centres, upper_centres, scales, weights, segments)
        job.columns, job.levels, job.out = columns, view_doubles(levels, columns), view_doubles(out, rows * columns)
        if job.models == 1 and weights is None and rows > LANES * job.n_segments:
            if columns == 2 and job.levels[0] < 0 < job.levels[1]:
                run_plain_intervals(&job, rows)
                return
        if job.models == 1:
            end_ns = 10 if first.weighted else 1 if segments is None else 3
        else:
            end_ns = 50.0 * job.models if first.long_runs else 500 + first.sides[0].pooled.size
        run(&job, rows, end_ns * job.columns)

    def measure(self, lower_centres, upper_centres, scales, weights, segments, lower, upper, int measure, out):
        """The share of all weight, the row's own included, that `measure` names."""
        cdef Py_ssize_t rows = len(out)
        if rows == 0:
            return
        cdef Job job = self.prepare(rows, lower_centres, upper_centres, scales, weights, segments)
        job.edges[0], job.edges[1] = view_doubles(lower, rows), view_doubles(upper, rows)
        job.measure, job.out = <Measure>measure, view_doubles(out, rows)
        run(&job, rows, 20.0 * self.calibrations.sides[0].folds)


@cython.final
cdef class Question:
    """`Masses.ends` at some levels, or else `Masses.measure`, as a routine.

    Its inputs are the lower centres, the upper ones, the scale, the weight, the segment and the band's two edges.
    """

    cdef Job job
    cdef Routine serial
    cdef bint weighted
    cdef object kept

    def __init__(self, Masses masses, bint weighted, levels, int measure=0):
        self.job, self.weighted, self.kept = masses.blank_job(), weighted, (masses, levels)
        self.job.measure = <Measure>measure
        if levels is not None:
            self.job.columns, self.job.levels = len(levels), view_doubles(levels, len(levels))
        cdef Py_ssize_t models = self.job.models
        self.serial = Routine(answer_each, <void*>self, 2 * models + 5, max(self.job.columns, 1), 1, 20.0 * models)

    @property
    def routine(self):
        return offer(&self.serial)


cdef int answer_row(void* question, const double* inputs, double* out) noexcept nogil:
    cdef Job job = (<Question>question).job
    cdef const double* others = inputs + 2 * job.models
    cdef Batch batch = Batch(NULL, NULL)
    job.centres[0], job.centres[1], job.scales = inputs, inputs + job.models, others
    job.edges[0], job.edges[1], job.out = others + 3, others + 4, out
    if (<Question>question).weighted:
        job.weights = others + 1
    if 0 <= others[2] < job.n_segments:
        batch.scores = job.calibrations + <Py_ssize_t>others[2]
    return answer(&job, batch, 0, 1)


cdef int answer_each(void* question, const Matrix* X, double* out) noexcept nogil:
    return row_by_row(answer_row, question, X, out, (<Question>question).serial.outputs)
