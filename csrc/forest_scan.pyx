"""Evaluates small trees on byte bins, a block of rows at a time. forest_scan.h holds the inner loop.

A block's values are ranked once among the thresholds of all members. A table then turns ranks into one
member's own bins: a lane. Each lane fills two columns, one with missing values high and one with them low.
"""

import numpy as np

from cython cimport floating
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from driver cimport drive
from matrix cimport Matrix, cell, view_matrix
from trees cimport category_code, sort_key


cdef extern from "forest_scan.h" nogil:
    enum: SCAN_ROWS
    ctypedef struct scan_test:
        pass
    ctypedef struct scan_lookup:
        pass
    ctypedef struct scan_loops:
        void (*look_up)(const scan_lookup*, uint8_t*) noexcept nogil
        void (*find_leaves)(const scan_test*, int, const uint8_t*, uint8_t*) noexcept nogil
    const scan_loops portable_loops
    const scan_loops* fastest_loops()


cdef enum:
    TREES_AT_ONCE = 4  # whose leaves are added in one pass over the rows
    SEARCHES_ABREAST = 8
    LOWEST_BIN = 0x80  # as a signed byte
    OTHER_CATEGORY = 254
    MISSING_CATEGORY = 255


cdef const scan_loops* best_loops = fastest_loops()

ROWS = SCAN_ROWS
HAS_AVX2 = best_loops != &portable_loops


cdef struct Job:
    void* scanner
    const scan_loops* loops
    Matrix X
    double* out
    Py_ssize_t out_stride


cdef struct Scratch:
    uint32_t* ranks
    uint8_t* has_missing
    uint8_t* bins


cdef void search(
    const uint64_t* edges, Py_ssize_t count, const uint64_t* keys, uint32_t* ranks
) noexcept nogil:
    """For each key of a block, how many of the count - 1 edges lie below it."""
    cdef Py_ssize_t at[SEARCHES_ABREAST]
    cdef Py_ssize_t lane, half, length
    for _ in range(SCAN_ROWS // SEARCHES_ABREAST):
        for lane in range(SEARCHES_ABREAST):
            at[lane] = 0
        length = count
        while length > 1:
            half = length >> 1
            for lane in range(SEARCHES_ABREAST):
                at[lane] += half & -<Py_ssize_t>(edges[at[lane] + half - 1] < keys[lane])
            length -= half
        for lane in range(SEARCHES_ABREAST):
            ranks[lane] = <uint32_t>at[lane]
        keys += SEARCHES_ABREAST
        ranks += SEARCHES_ABREAST


cdef inline void add_leaves(
    floating* totals, const floating** leaves, const uint8_t* labels, Py_ssize_t trees
) noexcept nogil:
    cdef Py_ssize_t row, tree
    cdef floating total
    for row in range(SCAN_ROWS):
        total = totals[row]
        for tree in range(trees):
            total += leaves[tree][labels[tree * SCAN_ROWS + row]]
        totals[row] = total


cdef class Scanner:
    """A group of members that share one ranking. _kernels/forest_scan.py builds and describes the arrays."""

    cdef const int64_t[::1] source_feature, first_edge, lane_source, lane_table, first_lane
    cdef const int64_t[::1] first_tree, first_test, first_lookup
    cdef const uint64_t[::1] edges
    cdef const uint8_t[::1] tables, leaves
    cdef const uint32_t[:, ::1] tests, lookups
    cdef const double[::1] base, divisor
    cdef Py_ssize_t width, columns
    cdef bint single

    def __init__(
        self, *, source_feature, first_edge, const double[::1] edges, lane_source, lane_table, first_lane,
        tables, first_tree, first_test, tests, first_lookup, lookups, leaves, base, divisor, columns, width,
        single,
    ):
        self.source_feature, self.first_edge = source_feature, first_edge
        self.lane_source, self.lane_table, self.first_lane = lane_source, lane_table, first_lane
        self.first_tree, self.first_test, self.first_lookup = first_tree, first_test, first_lookup
        self.tables, self.tests, self.lookups, self.leaves = tables, tests, lookups, leaves.view(np.uint8)
        self.base, self.divisor = base, divisor
        self.columns, self.width, self.single = columns, width, single
        cdef uint64_t[::1] keys = np.empty(edges.shape[0], np.uint64)
        cdef Py_ssize_t i
        for i in range(edges.shape[0]):
            keys[i] = sort_key(edges[i])
        self.edges = keys

    def predict(self, X, double[:, ::1] out, Py_ssize_t first_member, bint simd):
        """Fill this group's columns of out."""
        cdef Job job
        cdef Py_ssize_t members = self.base.shape[0]
        job.scanner = <void*>self
        job.loops = best_loops if simd else &portable_loops
        job.X = view_matrix(X, self.width)
        if out.shape[0] != job.X.rows or not 0 <= first_member <= out.shape[1] - members:
            raise ValueError("The output does not fit the rows and members.")
        if job.X.rows:
            job.out, job.out_stride = &out[0, first_member], out.shape[1]
            blocks = (job.X.rows + SCAN_ROWS - 1) // SCAN_ROWS
            drive(scan_range, &job, blocks * members, 500 + 5.0 * self.tests.shape[0] / members)

    cdef void rank_block(
        self, const Matrix* X, Py_ssize_t first, Py_ssize_t rows, Scratch* scratch
    ) noexcept nogil:
        """A missing value's rank is one above all others. A source without edges holds categories."""
        cdef uint64_t keys[SCAN_ROWS]
        cdef Py_ssize_t source, row, count, feature
        cdef uint32_t* ranks
        cdef double value
        cdef int64_t code
        cdef bint has_missing
        for row in range(rows, SCAN_ROWS):
            keys[row] = 0
        for source in range(self.source_feature.shape[0]):
            feature, ranks = self.source_feature[source], scratch.ranks + source * SCAN_ROWS
            count, has_missing = self.first_edge[source + 1] - self.first_edge[source], False
            if count == 0:
                for row in range(rows):
                    value = cell(X, first + row, feature)
                    code = category_code(value, self.single)
                    code = code if 0 <= code < OTHER_CATEGORY else OTHER_CATEGORY
                    ranks[row] = MISSING_CATEGORY if isnan(value) else <uint32_t>code
                continue
            for row in range(rows):
                value = cell(X, first + row, feature)
                keys[row] = sort_key(value)
                has_missing |= value != value
            search(&self.edges[self.first_edge[source]], count + 1, keys, ranks)
            scratch.has_missing[source] = has_missing
            for row in range(rows if has_missing else 0):
                if isnan(cell(X, first + row, feature)):
                    ranks[row] = <uint32_t>count + 1

    cdef void fill_bins(self, Py_ssize_t member, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t lane, row, source
        cdef uint8_t* high = scratch.bins
        cdef uint8_t* low
        cdef const uint8_t* table
        cdef const uint32_t* ranks
        cdef uint32_t missing
        for lane in range(self.first_lane[member], self.first_lane[member + 1]):
            source, low = self.lane_source[lane], high + SCAN_ROWS
            table, ranks = &self.tables[self.lane_table[lane]], scratch.ranks + source * SCAN_ROWS
            for row in range(SCAN_ROWS):
                high[row] = table[ranks[row]]
            memcpy(low, high, SCAN_ROWS)
            if scratch.has_missing[source]:
                missing = <uint32_t>(self.first_edge[source + 1] - self.first_edge[source] + 1)
                for row in range(SCAN_ROWS):
                    low[row] = LOWEST_BIN if ranks[row] == missing else low[row]
            high += 2 * SCAN_ROWS

    cdef void sum_trees(
        self, const scan_loops* loops, Py_ssize_t member, uint8_t* bins, floating* totals
    ) noexcept nogil:
        cdef uint8_t labels[TREES_AT_ONCE * SCAN_ROWS]
        cdef const floating* leaves[TREES_AT_ONCE]
        cdef Py_ssize_t row, tree, lookup, first, waiting = 0
        for row in range(SCAN_ROWS):
            totals[row] = <floating>(self.base[member] + 0.0)
        for tree in range(self.first_tree[member], self.first_tree[member + 1]):
            for lookup in range(self.first_lookup[tree], self.first_lookup[tree + 1]):
                loops.look_up(<const scan_lookup*>&self.lookups[lookup, 0], bins)
            first = self.first_test[tree]
            loops.find_leaves(
                <const scan_test*>&self.tests[0, 0] + first, <int>(self.first_test[tree + 1] - first), bins,
                labels + waiting * SCAN_ROWS,
            )
            leaves[waiting] = <const floating*>&self.leaves[0] + first + tree  # one more leaf than tests
            waiting += 1
            if waiting == TREES_AT_ONCE:
                add_leaves(totals, leaves, labels, TREES_AT_ONCE)
                waiting = 0
        if waiting:
            add_leaves(totals, leaves, labels, waiting)

    cdef void scan_items(
        self, const Job* job, Py_ssize_t start, Py_ssize_t stop, Scratch* scratch
    ) noexcept nogil:
        """An item is one member on one block of rows."""
        cdef double totals[SCAN_ROWS]
        cdef float narrow_totals[SCAN_ROWS]
        cdef Py_ssize_t item, member, first, rows, row, members = self.base.shape[0]
        for item in range(start, stop):
            member, first = item % members, item // members * SCAN_ROWS
            rows = min(<Py_ssize_t>SCAN_ROWS, job.X.rows - first)
            if item == start or member == 0:
                self.rank_block(&job.X, first, rows, scratch)
            self.fill_bins(member, scratch)
            if self.single:
                self.sum_trees(job.loops, member, scratch.bins, &narrow_totals[0])
            else:
                self.sum_trees(job.loops, member, scratch.bins, &totals[0])
            for row in range(rows):
                job.out[(first + row) * job.out_stride + member] = (
                    (narrow_totals[row] if self.single else totals[row]) / self.divisor[member]
                )

    cdef int scan(self, const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t sources = self.source_feature.shape[0]
        cdef Py_ssize_t bin_bytes = self.columns * SCAN_ROWS
        cdef Py_ssize_t rank_bytes = sources * SCAN_ROWS * sizeof(uint32_t)
        cdef uint8_t* memory = <uint8_t*>calloc(64 + bin_bytes + rank_bytes + sources, 1)
        cdef Scratch scratch
        if memory == NULL:
            return 1
        scratch.bins = memory + (-<size_t>memory & 63)  # no vector straddles two cache lines
        scratch.ranks = <uint32_t*>(scratch.bins + bin_bytes)
        scratch.has_missing = scratch.bins + bin_bytes + rank_bytes
        self.scan_items(job, start, stop, &scratch)
        free(memory)
        return 0


cdef int scan_range(void* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return (<Scanner>(<Job*>job).scanner).scan(<const Job*>job, start, stop)


def label_nodes(const int32_t[::1] feature, const int64_t[::1] roots):
    """The label of the rows that reach each node: a left child keeps its parent's."""
    result = np.zeros(feature.shape[0], np.uint8)
    cdef uint8_t[::1] labels = result
    cdef Py_ssize_t tree, node, splits
    for tree in range(roots.shape[0] - 1):
        splits = 0
        for node in range(roots[tree], roots[tree + 1]):
            if feature[node] >= 0:
                splits += 1
                labels[roots[tree] + 2 * splits - 1] = labels[node]
                labels[roots[tree] + 2 * splits] = <uint8_t>splits
    return result
