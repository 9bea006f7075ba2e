"""Conformal point masses: the ends of intervals (Equation 4) and the weight outside bands (Equation 9).

The lower side is the upper side of the mirrored problem, and negation is exact, so one code serves both.
"""

cimport cython
from driver cimport drive
from libc.math cimport INFINITY, nextafter
from libc.stdlib cimport free, malloc
from runs cimport (
    FEW_FOLDS,
    LANES,
    Bracket,
    Run,
    Side,
    bracket,
    count_inside_lanes,
    last_mass_below,
    select_across_runs,
    select_in_bracket,
)
from selection cimport Items, allocate_items

# A level such as 0.55 is a hair above its decimal value in binary, which must not cost a whole rank.
cdef double SLACK = 1e-13
LEVEL_SLACK = SLACK
# Past this multiple of the largest calibration weight, a row's own weight is all that counts.
cdef double OVERWHELMING = 1e200


cpdef enum Measure:
    LARGER_TAIL  # Equation 9, with the row's own weight at infinity
    LARGER_TAIL_AS_PRINTED  # Equation 9, with the last mass inside the band in its place
    BOTH_TAILS
    BELOW_UPPER_EDGE  # with the row's own weight shared between the two infinities


cdef void sum_tails(const double* weights, Py_ssize_t size, double* tails) noexcept nogil:
    """Compensated, so that a million equal weights still reach a whole-number rank exactly."""
    cdef Py_ssize_t i
    cdef double total = 0, lost = 0, rounded
    tails[size] = 0
    for i in range(size - 1, -1, -1):
        rounded = total + weights[i]
        lost += (max(total, weights[i]) - rounded) + min(total, weights[i])
        total = rounded
        tails[i] = max(tails[i + 1], total + lost)


@cython.final
cdef class SortedScores:
    """One side's scores and weights: sorted, and sorted again within folds that begin at `starts`."""

    cdef Side side
    cdef Run* runs
    cdef double* tails
    cdef object borrowed

    def __cinit__(
        self,
        const double[::1] scores,
        const double[::1] weights,
        const Py_ssize_t[::1] folds,
        const double[::1] fold_scores,
        const double[::1] fold_weights,
        const Py_ssize_t[::1] starts,
    ):
        cdef Py_ssize_t fold, start, size = scores.shape[0], count = starts.shape[0] - 1
        self.borrowed = (scores, weights, folds, fold_scores)
        self.runs = <Run*>malloc(count * sizeof(Run))
        self.tails = <double*>malloc((2 * size + count + 1) * sizeof(double))
        if self.runs == NULL or self.tails == NULL:
            raise MemoryError()
        sum_tails(&weights[0], size, self.tails)
        self.side = Side(self.runs, count, Run(&scores[0], self.tails, size), &weights[0], &folds[0])
        self.runs[0] = self.side.pooled
        for fold in range(count if count > 1 else 0):
            start = starts[fold]
            self.runs[fold] = Run(
                &fold_scores[0] + start, self.tails + size + 1 + start + fold, starts[fold + 1] - start
            )
            sum_tails(&fold_weights[0] + start, self.runs[fold].size, <double*>self.runs[fold].tails)

    def __dealloc__(self):
        free(self.runs)
        free(self.tails)


cdef struct Lanes:
    # LANES test rows. A short batch repeats its last row.
    Py_ssize_t count
    Py_ssize_t[LANES] rows
    double[LANES] scales
    double[LANES] own_weights


@cython.final
cdef class Job:
    """Test rows set against the masses. Index 0 is the lower side and 1 the upper."""

    cdef const Side* sides[2]
    cdef const double* centres[2]
    cdef const double* edges[2]
    cdef const double* scales
    cdef const double* weights
    cdef double unit, own_factor, total
    cdef Py_ssize_t folds, columns
    cdef bint weighted
    cdef Measure measure
    cdef const double* levels
    cdef double* out

    cdef inline void load(self, Lanes* lanes, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t lane, row
        lanes.count = min(<Py_ssize_t>LANES, stop - start)
        for lane in range(LANES):
            row = lanes.rows[lane] = min(start + lane, stop - 1)
            lanes.scales[lane] = self.scales[row] if self.scales != NULL else 1.0
            lanes.own_weights[lane] = self.own_factor * (
                min(self.weights[row] / self.unit, OVERWHELMING) if self.weights != NULL else 1.0
            )

    cdef inline void weigh_beyond(self, int upper, const Lanes* lanes, double* weights) noexcept nogil:
        """The weight of the masses strictly beyond each lane's edge on one side."""
        cdef const Side* side = self.sides[upper]
        cdef const double* centres = self.centres[upper]
        cdef double sign = 1 if upper else -1
        cdef Py_ssize_t lane, fold, folds = self.folds
        cdef double[LANES] edges
        cdef double[LANES] fold_centres
        cdef Py_ssize_t[LANES] inside
        for lane in range(LANES):
            weights[lane] = 0
            edges[lane] = sign * self.edges[upper][lanes.rows[lane]]
        if self.measure == LARGER_TAIL_AS_PRINTED:
            for lane in range(LANES):
                edges[lane] = nextafter(
                    last_mass_below(
                        side, centres + lanes.rows[lane] * folds, sign, lanes.scales[lane], edges[lane]
                    ),
                    -INFINITY,
                )
        for fold in range(folds):
            for lane in range(LANES):
                fold_centres[lane] = sign * centres[lanes.rows[lane] * folds + fold]
            count_inside_lanes(
                side.runs[fold].scores, side.runs[fold].size, fold_centres, lanes.scales, edges, inside
            )
            for lane in range(LANES):
                weights[lane] += side.runs[fold].tails[inside[lane]]

    cdef int measure_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Lanes lanes
        cdef Py_ssize_t lane, row
        cdef double own, weight
        cdef double[LANES] below
        cdef double[LANES] above
        while start < stop:
            self.load(&lanes, start, stop)
            self.weigh_beyond(1, &lanes, above)
            if self.measure != BELOW_UPPER_EDGE:
                self.weigh_beyond(0, &lanes, below)
            for lane in range(lanes.count):
                row, own = start + lane, lanes.own_weights[lane]
                if self.measure == BELOW_UPPER_EDGE:
                    weight = max(self.total - above[lane], 0.0) + own / 2
                else:
                    if self.measure == BOTH_TAILS:
                        weight = below[lane] + above[lane]
                    else:
                        weight = max(below[lane], above[lane])
                    if self.measure != LARGER_TAIL_AS_PRINTED and (
                        self.edges[0][row] > -INFINITY or self.edges[1][row] < INFINITY
                    ):
                        weight += own
                self.out[row] = min(weight / (self.total + own), 1.0)
            start += LANES
        return 0

    cdef inline void find_pooled(
        self, const Side* side, double level, const Lanes* lanes, double* budgets, double* scores
    ) noexcept nogil:
        """The weight that may lie beyond each lane's end, and the score that leaves so much, or inf."""
        cdef Py_ssize_t lane
        cdef double own
        cdef double[LANES] zeros
        cdef double[LANES] minus_ones
        cdef double[LANES] edges
        cdef Py_ssize_t[LANES] ranks
        for lane in range(LANES):
            own = lanes.own_weights[lane]
            budgets[lane] = min(1 - level + SLACK, 1 - SLACK) * (self.total + own) - own
            zeros[lane], minus_ones[lane], edges[lane] = 0, -1, -budgets[lane]
        count_inside_lanes(side.pooled.tails + 1, side.pooled.size - 1, zeros, minus_ones, edges, ranks)
        for lane in range(LANES):
            scores[lane] = side.pooled.scores[ranks[lane]] if budgets[lane] >= 0 else INFINITY

    cdef inline void select_across_folds(
        self, int upper, const Lanes* lanes, const double* budgets, double* ends, Items items, Items spare
    ) noexcept nogil:
        """Turn each lane's pooled score into its end, where the folds have centres of their own."""
        cdef const Side* side = self.sides[upper]
        cdef double sign = 1 if upper else -1
        cdef Py_ssize_t lane, fold, folds = self.folds
        cdef const double* centres[LANES]
        cdef Bracket[LANES] known
        cdef double[LANES] fold_centres
        cdef double[2][LANES] edges
        cdef Py_ssize_t[2][LANES] counts
        cdef Py_ssize_t[LANES][FEW_FOLDS] low
        cdef Py_ssize_t[LANES][FEW_FOLDS] high
        for lane in range(LANES):
            centres[lane] = self.centres[upper] + lanes.rows[lane] * folds
            if lane < lanes.count:
                known[lane] = bracket(centres[lane], folds, sign, lanes.scales[lane], ends[lane])
            else:
                known[lane] = known[0]
            edges[0][lane], edges[1][lane] = nextafter(known[lane].low, -INFINITY), known[lane].high
        for fold in range(folds if folds <= FEW_FOLDS else 0):
            for lane in range(LANES):
                fold_centres[lane] = sign * centres[lane][fold]
            count_inside_lanes(
                side.runs[fold].scores, side.runs[fold].size, fold_centres, lanes.scales, edges[0], counts[0]
            )
            count_inside_lanes(
                side.runs[fold].scores, side.runs[fold].size, fold_centres, lanes.scales, edges[1], counts[1]
            )
            for lane in range(LANES):
                low[lane][fold], high[lane][fold] = counts[0][lane], counts[1][lane]
        for lane in range(lanes.count):
            if known[lane].low == known[lane].high:
                ends[lane] = known[lane].low
            elif folds <= FEW_FOLDS:
                ends[lane] = max(
                    known[lane].low,
                    select_across_runs(
                        side, centres[lane], sign, lanes.scales[lane], budgets[lane], low[lane], high[lane]
                    ),
                )
            else:
                ends[lane] = select_in_bracket(
                    side, centres[lane], sign, lanes.scales[lane], budgets[lane], known[lane], items, spare
                )

    cdef int find_ends(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Items items = Items(NULL, NULL), spare = items
        cdef double* block = NULL
        cdef Py_ssize_t column
        if self.folds > FEW_FOLDS:
            block = allocate_items(self.sides[0].pooled.size, self.weighted, &items, &spare)
            if block == NULL:
                return 1
        for column in range(self.columns):
            self.find_column(column, start, stop, items, spare)
        free(block)
        return 0

    cdef void find_column(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop, Items items, Items spare
    ) noexcept nogil:
        cdef int upper = self.levels[column] > 0
        cdef double sign = 1 if upper else -1, level = sign * self.levels[column]
        cdef const double* centres = self.centres[upper]
        cdef Py_ssize_t lane, row = start
        cdef Lanes lanes
        cdef double[LANES] budgets
        cdef double[LANES] scores
        cdef double[LANES] ends
        self.load(&lanes, row, stop)
        self.find_pooled(self.sides[upper], level, &lanes, budgets, scores)
        while row < stop:
            self.load(&lanes, row, stop)
            if self.weights != NULL:
                self.find_pooled(self.sides[upper], level, &lanes, budgets, scores)
            if self.folds == 1:
                for lane in range(LANES):
                    ends[lane] = sign * centres[lanes.rows[lane]] + lanes.scales[lane] * scores[lane]
            else:
                for lane in range(LANES):
                    ends[lane] = scores[lane]
                self.select_across_folds(upper, &lanes, budgets, ends, items, spare)
            for lane in range(lanes.count):
                self.out[(row + lane) * self.columns + column] = sign * ends[lane] + 0.0  # never -0.0
            row += LANES


cdef int run_measure(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Job>job).measure_rows(start, stop)


cdef int run_ends(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Job>job).find_ends(start, stop)


cdef const double* per_row(const double[::1] values, Py_ssize_t rows) except NULL:
    if values.shape[0] != rows:
        raise ValueError(f"Expected {rows} values, not {values.shape[0]}.")
    return &values[0]


cdef const double* per_fold(const double[:, ::1] centres, Py_ssize_t rows, Py_ssize_t folds) except NULL:
    if centres.shape[0] != rows or centres.shape[1] != folds:
        raise ValueError(f"Expected predictions for {rows} rows from {folds} models.")
    return &centres[0, 0]


@cython.final
cdef class Masses:
    """Both sides of a calibration. A test row's own weight is `own_factor * weight / unit`."""

    cdef SortedScores lower, upper
    cdef double unit, own_factor
    cdef bint weighted

    def __cinit__(self, SortedScores lower, SortedScores upper, bint weighted, double unit, double own_factor):
        self.lower, self.upper = lower, upper
        self.weighted, self.unit, self.own_factor = weighted, unit, own_factor

    cdef Job prepare(self, Py_ssize_t rows, lower_centres, upper_centres, scales, weights):
        cdef Job job = Job.__new__(Job)
        job.sides[0], job.sides[1] = &self.lower.side, &self.upper.side
        job.folds, job.total = self.upper.side.folds, self.upper.side.pooled.tails[0]
        job.weighted, job.unit, job.own_factor = self.weighted, self.unit, self.own_factor
        job.centres[0] = job.centres[1] = per_fold(lower_centres, rows, job.folds)
        if upper_centres is not lower_centres:
            job.centres[1] = per_fold(upper_centres, rows, job.folds)
        if scales is not None:
            job.scales = per_row(scales, rows)
        if weights is not None:
            job.weights = per_row(weights, rows)
        return job

    def ends(self, lower_centres, upper_centres, scales, weights, levels, double[:, ::1] out):
        """One column for each level: an upper end, or for a negated level a lower one."""
        cdef Py_ssize_t rows = out.shape[0]
        cdef double end_ns
        if rows == 0 or out.shape[1] == 0:
            return
        cdef Job job = self.prepare(rows, lower_centres, upper_centres, scales, weights)
        job.columns, job.levels, job.out = out.shape[1], per_row(levels, out.shape[1]), &out[0, 0]
        if job.folds == 1:
            end_ns = 12 if self.weighted else 1.5
        else:
            end_ns = 50.0 * job.folds if job.folds <= FEW_FOLDS else 500 + job.sides[0].pooled.size
        drive(run_ends, <void*>job, rows, end_ns * job.columns)

    def measure(
        self, lower_centres, upper_centres, scales, weights, lower, upper, Measure measure, double[::1] out
    ):
        """The share of all weight, the row's own included, that `measure` names."""
        cdef Py_ssize_t rows = out.shape[0]
        if rows == 0:
            return
        cdef Job job = self.prepare(rows, lower_centres, upper_centres, scales, weights)
        job.edges[0], job.edges[1] = per_row(lower, rows), per_row(upper, rows)
        job.measure, job.out = measure, &out[0]
        drive(run_measure, <void*>job, rows, 20.0 * job.folds)
