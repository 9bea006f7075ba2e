"""Evaluates trees of any size by walking down them, many walkers abreast and without branches."""

import numpy as np

from libc.math cimport fabs, isnan
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc

from driver cimport drive
from matrix cimport Matrix, cell, view_matrix
from routine cimport Routine, offer
from trees cimport BY_CATEGORY, MISSING_LEFT, category_code, sort_key


cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address) ((void)0)
    #endif
    """
    void prefetch(const void* address)


cdef enum:
    PARTY = 256  # walkers that set out together
    LATER_STEPS = 3  # between looks at who has arrived
    FEW_ROWS = 16  # below this, a party is one row's trees, and not one tree's rows
    KEY_BYTES = 1 << 20  # a block's keys; a large tree is read from memory once a block


cdef struct Span:
    uint32_t start, size


cdef union Content:
    uint64_t limit  # the largest key that goes left
    Span words  # of the bit set of categories that go left
    double leaf


# A leaf reads slot 0, whose key is always 0, and is its own left child: a walker that has arrived stays.
cdef struct Node:
    Content content
    uint32_t slot
    uint32_t left  # the right child follows it


cdef struct Forest:
    const Node* nodes
    const uint32_t* roots
    const int64_t* first_tree
    const int32_t* first_steps
    const double* base
    const double* divisor
    const uint32_t* set_words
    const int32_t* slot_feature
    const uint8_t* slot_rule
    Py_ssize_t members, slots
    uint32_t first_category_slot
    bint single


cdef struct Job:
    const Forest* forest
    Matrix X
    Py_ssize_t block_rows
    double* out


cdef inline uint64_t make_key(double value, uint8_t rule, bint single) noexcept nogil:
    """Key 0 goes left at every split and the largest goes right. A category's key is its code plus 1."""
    cdef int64_t code
    if isnan(value):
        return 0 if rule & MISSING_LEFT else UINT64_MAX
    if rule & BY_CATEGORY:
        code = category_code(value, single)
        return <uint64_t>code + 1 if code >= 0 else UINT64_MAX
    return sort_key(value)


cdef void make_keys(const Job* job, Py_ssize_t first, Py_ssize_t rows, uint64_t* keys) noexcept nogil:
    cdef const Forest* forest = job.forest
    cdef Py_ssize_t row, slot
    for row in range(first, first + rows):
        keys[0] = 0
        for slot in range(1, forest.slots):
            keys[slot] = make_key(
                cell(&job.X, row, forest.slot_feature[slot]), forest.slot_rule[slot], forest.single
            )
        keys += forest.slots


cdef inline bint outside_set(const Forest* forest, Span words, uint64_t key) noexcept nogil:
    cdef uint64_t code = key - 1
    if code >> 5 >= words.size:
        return key != 0
    return not (forest.set_words[words.start + (code >> 5)] >> (code & 31)) & 1


cdef inline uint32_t step(const Node* node, const uint64_t* keys) noexcept nogil:
    return node.left + (keys[node.slot] > node.content.limit)


cdef inline uint32_t step_by_any_rule(
    const Forest* forest, const Node* node, const uint64_t* keys
) noexcept nogil:
    if node.slot >= forest.first_category_slot:
        return node.left + outside_set(forest, node.content.words, keys[node.slot])
    return step(node, keys)


cdef inline void descend(
    const Forest* forest, const uint64_t* keys, Py_ssize_t stride, uint32_t* at, Py_ssize_t count, int steps,
    double* leaves,
) noexcept nogil:
    """Find the leaves below count nodes. Walker i starts from at[i], and reads the keys at i * stride.

    All take one step before any takes the next, so that their waits for memory overlap.
    """
    cdef const Node* nodes = forest.nodes
    cdef const Node* node
    cdef uint32_t walkers[PARTY]
    cdef uint32_t staying[PARTY]
    cdef Py_ssize_t i, walking
    for i in range(count):
        walkers[i] = <uint32_t>i
    while count:
        for _ in range(steps):
            if forest.first_category_slot < forest.slots:
                for i in range(count):
                    at[i] = step_by_any_rule(forest, nodes + at[i], keys + walkers[i] * stride)
                    prefetch(nodes + at[i])
            else:
                for i in range(count):
                    at[i] = step(nodes + at[i], keys + walkers[i] * stride)
                    prefetch(nodes + at[i])
        walking = 0
        for i in range(count):
            node = nodes + at[i]
            leaves[walkers[i]] = node.content.leaf
            staying[walking] = <uint32_t>i
            walking += node.slot != 0
        for i in range(walking):  # in the loop above, each load would wait to learn where the last store went
            at[i], walkers[i] = at[staying[i]], walkers[staying[i]]
        count, steps = walking, LATER_STEPS


cdef double sum_for_row(const Forest* forest, Py_ssize_t member, const uint64_t* keys) noexcept nogil:
    cdef uint32_t places[PARTY]
    cdef double leaves[PARTY]
    cdef Py_ssize_t i, count, tree = forest.first_tree[member]
    cdef double total = forest.base[member] + 0.0
    cdef float narrow_total = <float>total
    while tree < forest.first_tree[member + 1]:
        count = min(<Py_ssize_t>PARTY, forest.first_tree[member + 1] - tree)
        for i in range(count):
            places[i] = forest.roots[tree + i]
        descend(forest, keys, 0, places, count, forest.first_steps[member], leaves)
        for i in range(count):
            total += leaves[i]
            narrow_total += <float>leaves[i]
        tree += count
    return narrow_total if forest.single else total


cdef void sum_for_block(
    const Forest* forest, Py_ssize_t member, const uint64_t* keys, Py_ssize_t rows, double* totals
) noexcept nogil:
    cdef uint32_t places[PARTY]
    cdef double leaves[PARTY]
    cdef Py_ssize_t i, tree, first, count
    cdef int steps = forest.first_steps[member]
    for i in range(rows):
        totals[i] = (<double><float>forest.base[member] if forest.single else forest.base[member]) + 0.0
    for tree in range(forest.first_tree[member], forest.first_tree[member + 1]):
        first = 0
        while first < rows:
            count = min(<Py_ssize_t>PARTY, rows - first)
            for i in range(count):
                places[i] = forest.roots[tree]
            descend(forest, keys + first * forest.slots, forest.slots, places, count, steps, leaves)
            for i in range(count):
                if forest.single:
                    totals[first + i] = <float>totals[first + i] + <float>leaves[i]
                else:
                    totals[first + i] += leaves[i]
            first += count


cdef int walk_range(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """An item is one member on one block of rows."""
    cdef const Job* job = <const Job*>shared
    cdef const Forest* forest = job.forest
    cdef Py_ssize_t item, member, first, rows, row
    cdef uint64_t* keys = <uint64_t*>malloc(job.block_rows * forest.slots * sizeof(uint64_t))
    cdef double* totals = <double*>malloc(job.block_rows * sizeof(double))
    cdef bint failed = keys == NULL or totals == NULL
    for item in range(start, start if failed else stop):
        member, first = item % forest.members, item // forest.members * job.block_rows
        rows = min(job.block_rows, job.X.rows - first)
        if item == start or member == 0:
            make_keys(job, first, rows, keys)
        if rows < FEW_ROWS:
            for row in range(rows):
                totals[row] = sum_for_row(forest, member, keys + row * forest.slots)
        else:
            sum_for_block(forest, member, keys, rows, totals)
        for row in range(rows):
            job.out[(first + row) * forest.members + member] = totals[row] / forest.divisor[member]
    free(keys)
    free(totals)
    return failed


cdef int walk_block(void* forest, const Matrix* X, double* out) noexcept nogil:
    cdef Job job = Job(<const Forest*>forest, X[0], X.rows, out)
    return walk_range(&job, 0, job.forest.members)


cdef object empty = np.empty


cdef class Walker:
    """The trees of all members, laid out for walking. _kernels/trees.py describes the arguments."""

    cdef Forest forest
    cdef Py_ssize_t width
    cdef double member_ns
    cdef list arrays
    cdef Routine serial

    def __init__(self, trees, slot_of, slot_feature, slot_rule, Py_ssize_t width, bint single):
        self.arrays = []
        self.width = width
        self.forest.roots = <const uint32_t*>self.keep(laid_out_roots(trees), np.uint32)
        self.forest.first_tree = <const int64_t*>self.keep(trees.first_tree, np.int64)
        self.forest.base = <const double*>self.keep(trees.base, np.float64)
        self.forest.divisor = <const double*>self.keep(trees.divisor, np.float64)
        self.forest.set_words = <const uint32_t*>self.keep(trees.set_words, np.uint32)
        self.forest.slot_feature = <const int32_t*>self.keep(slot_feature, np.int32)
        self.forest.slot_rule = <const uint8_t*>self.keep(slot_rule, np.uint8)
        self.forest.members, self.forest.slots = len(trees.base), len(slot_rule)
        self.forest.first_category_slot = np.count_nonzero(slot_rule < BY_CATEGORY)
        self.forest.single = single
        self.forest.nodes = <const Node*>self.keep(lay_out(trees, slot_of), np.uint64)
        steps = usual_depths(trees)
        self.forest.first_steps = <const int32_t*>self.keep(steps, np.int32)
        self.member_ns = 2 + np.mean(steps * trees.tree_counts)
        self.serial = Routine(
            walk_block, &self.forest, width, self.forest.members, PARTY, self.member_ns * self.forest.members
        )

    @property
    def routine(self):
        return offer(&self.serial)

    cdef const void* keep(self, values, dtype) except NULL:
        cdef const uint8_t[::1] view = np.require(values if len(values) else [0], dtype, ["C", "A"]).view(np.uint8)
        self.arrays.append(view)
        return &view[0]

    def predict(self, X):
        cdef Job job
        job.forest = &self.forest
        job.X = view_matrix(X, self.width)
        result = empty((job.X.rows, self.forest.members))
        if job.X.rows == 0:
            return result
        job.out = <double*>view_matrix(result, self.forest.members).data
        cdef Py_ssize_t most_rows = max(<Py_ssize_t>FEW_ROWS, KEY_BYTES // (8 * self.forest.slots))
        if self.forest.members < 8:  # too few to give each thread an item
            most_rows = min(most_rows, max(<Py_ssize_t>PARTY, job.X.rows // 8))
        cdef Py_ssize_t blocks = (job.X.rows + most_rows - 1) // most_rows
        job.block_rows = (job.X.rows + blocks - 1) // blocks
        drive(walk_range, &job, blocks * self.forest.members, self.member_ns * job.block_rows)
        return result


cdef object lay_out(trees, const uint32_t[:, ::1] slot_of):
    """Each member's nodes level by level across all of its trees, so that one row reads memory in order."""
    cdef const int32_t[::1] feature = trees.feature
    cdef const double[::1] value = trees.value
    cdef const uint8_t[::1] rule = trees.rule
    cdef const int64_t[::1] roots = trees.roots, first_tree = trees.first_tree, set_starts = trees.set_starts
    cdef int64_t[::1] next_child = trees.roots + 1
    cdef Py_ssize_t member, tree, source, chosen, place = 0, end = 0
    result = np.zeros(feature.shape[0] * 2 + 2, np.uint64)
    cdef uint64_t[::1] words = result
    cdef Node* nodes = <Node*>&words[0]
    # The nodes are their own queue: one that waits holds its tree in slot and its source in left.
    for member in range(first_tree.shape[0] - 1):
        for tree in range(first_tree[member], first_tree[member + 1]):
            nodes[end].slot, nodes[end].left = <uint32_t>tree, <uint32_t>roots[tree]
            end += 1
        while place < end:
            tree, source = nodes[place].slot, nodes[place].left
            if feature[source] < 0:
                nodes[place].slot, nodes[place].left = 0, <uint32_t>place
                nodes[place].content.leaf = value[source]
            else:
                nodes[place].slot, nodes[place].left = slot_of[rule[source], feature[source]], <uint32_t>end
                nodes[place].content.limit = sort_key(value[source])
                if rule[source] & BY_CATEGORY:
                    chosen = <Py_ssize_t>value[source]
                    nodes[place].content.words.start = <uint32_t>set_starts[chosen]
                    nodes[place].content.words.size = <uint32_t>(set_starts[chosen + 1] - set_starts[chosen])
                for _ in range(2):
                    nodes[end].slot, nodes[end].left = <uint32_t>tree, <uint32_t>next_child[tree]
                    next_child[tree] += 1
                    end += 1
            place += 1
    return result


cdef object laid_out_roots(trees):
    first_tree = np.repeat(trees.first_tree[:len(trees.base)], trees.tree_counts)
    return trees.roots[first_tree] + np.arange(len(first_tree)) - first_tree


cdef object usual_depths(trees):
    """For each member, the depth of a balanced tree of its usual size: the steps taken before looking."""
    nodes = np.diff(trees.roots[trees.first_tree]) / np.maximum(trees.tree_counts, 1)
    return np.ceil(np.log2(nodes / 2 + 1)).clip(1)


def breadth_first(const int32_t[::1] left, const int32_t[::1] right, const int64_t[::1] sizes):
    """The nodes that each tree's root reaches, level by level, and how many each tree has.

    Children are numbered within their tree, and a leaf's are negative.
    """
    order_array, counts_array = np.empty(left.shape[0], np.int64), np.empty(sizes.shape[0], np.int64)
    cdef int64_t[::1] order = order_array, counts = counts_array
    cdef Py_ssize_t tree, node, start, root = 0, visited = 0, queued = 0
    for tree in range(sizes.shape[0]):
        start = queued
        order[queued] = root
        queued += 1
        while visited < queued:
            node = order[visited]
            visited += 1
            if left[node] < 0:
                continue
            if right[node] < 0 or max(left[node], right[node], queued + 1 - start) >= sizes[tree]:
                raise ValueError(f"Tree {tree} has a cycle, or a child that does not exist.")
            order[queued], order[queued + 1] = root + left[node], root + right[node]
            queued += 2
        counts[tree] = queued - start
        root += sizes[tree]
    return order_array[:queued], counts_array


def all_within(X, double largest, bint allow_nan):
    """Whether no magnitude exceeds the largest. For one row this is far quicker than NumPy."""
    cdef Matrix matrix = view_matrix(X, X.shape[1])
    cdef Py_ssize_t row, column
    cdef double value
    for row in range(matrix.rows):
        for column in range(matrix.columns):
            value = fabs(cell(&matrix, row, column))
            if not value <= largest and not (allow_nan and isnan(value)):
                return False
    return True
