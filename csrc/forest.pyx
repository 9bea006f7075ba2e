"""Evaluates trees, a block of rows at a time, by walking them or by slicing them."""

import numpy as np

from riskbound._kernels.threads import thread_count

from cpython.exc cimport PyErr_SetInterrupt
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from driver cimport drive
from matrix cimport Matrix, address, view_matrix
from routine cimport Routine, offer
from slices cimport (
    BLOCK_ROWS, CROWNS_A_STAGE, TREES_AT_ONCE, Slices, Stage, Workspace, best_instruction_set, loops_for, mask_stage,
    row_mask, slice_loops, sliced_tree,
)
from trees cimport CACHE_LINE, Nodes, on_cache_line
from walk cimport NarrowNode, Walk, WideNode, key_bytes, make_keys, walk_by_rows, walk_one_tree


cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define exchange(place, address) __atomic_exchange_n(place, address, __ATOMIC_ACQ_REL)
    #define published(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #else
    #include <intrin.h>
    #define exchange(place, address) _InterlockedExchangePointer(place, address)
    #define published(place) _InterlockedCompareExchangePointer(place, NULL, NULL)
    #endif
    """
    void* exchange(void** place, void* address)
    void* published(void** place)


cdef enum:
    FEWEST_SLICED_ROWS = 8  # so few never repay a block, and do not ask for its layout
    # Below these, a walk takes one row's trees together, and not one tree's rows.
    FEW_ROWS = 32
    FEW_ROWS_FOR_LARGE_TREES = 96
    LARGE_TREE_NODES = 4000
    KEY_BYTES = 1 << 21  # of a block that is walked; a large tree is read from memory once a block
    MOST_WALKED_ROWS = 20 * BLOCK_ROWS
    STACK_BYTES = 8192
    COLD_ROWS = 2  # fetching the trees costs a walk about as much as this many more rows
    LEAST_SHARED_NS = 50_000
    LONGEST_ITEM_NS = 50_000_000  # for which Ctrl-C may have to wait


cdef struct Forest:
    const Walk* walk
    const slice_loops* loops
    void* slices  # NULL until they are laid out
    void* claimed  # not NULL once a thread has set about that; others walk meanwhile, so none ever waits
    void* owner
    Py_ssize_t most_walked_rows


cdef struct Job:
    Forest* forest
    const Slices* slices  # or NULL
    Matrix X
    Py_ssize_t block_rows, shares
    double* out


cdef struct Block:
    Matrix X
    Py_ssize_t first_member, end_member
    double* out


cdef inline void start_totals(const Nodes* trees, Py_ssize_t member, Py_ssize_t count, void* totals) noexcept nogil:
    cdef double base = trees.base[member]
    cdef Py_ssize_t row
    for row in range(count):
        if trees.single:
            (<float*>totals)[row] = <float>base + <float>0
        else:
            (<double*>totals)[row] = base + 0.0


cdef inline void finish(const Nodes* trees, const Block* block, Py_ssize_t member, const void* totals) noexcept nogil:
    cdef double total, divisor = trees.divisor[member]
    cdef Py_ssize_t row
    for row in range(block.X.rows):
        total = (<const float*>totals)[row] if trees.single else (<const double*>totals)[row]
        block.out[row * trees.members + member] = total if divisor == 1 else total / divisor


cdef inline Matrix some_rows(const Matrix* X, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    return Matrix(address(X, first, 0), min(most, X.rows - first), X.columns, X.row_stride, X.column_stride, X.single)


cdef void read_keys(const Walk* walk, const Matrix* X, char* keys) noexcept nogil:
    if walk.narrow:
        make_keys(<const NarrowNode*>walk.nodes, walk, X, keys)
    else:
        make_keys(<const WideNode*>walk.nodes, walk, X, keys)


cdef void walk_tree(
    const Walk* walk, Py_ssize_t tree, const char* keys, Py_ssize_t rows, const uint32_t* starts,
    const uint16_t* choices, void* totals,
) noexcept nogil:
    if walk.narrow:
        walk_one_tree(<const NarrowNode*>walk.nodes, walk, tree, keys, rows, starts, choices, totals)
    else:
        walk_one_tree(<const WideNode*>walk.nodes, walk, tree, keys, rows, starts, choices, totals)


cdef void walk_few_rows(const Walk* walk, const Block* block, char* keys) noexcept nogil:
    cdef const Nodes* trees = &walk.source
    cdef Py_ssize_t row, member, first = block.first_member, end = block.end_member
    for row in range(block.X.rows):
        for member in range(first, end):
            block.out[row * trees.members + member] = (
                <double><float>trees.base[member] if trees.single else trees.base[member]
            ) + 0.0
    if walk.narrow:
        walk_by_rows(<const NarrowNode*>walk.nodes, walk, keys, &block.X, first, end, block.out)
    else:
        walk_by_rows(<const WideNode*>walk.nodes, walk, keys, &block.X, first, end, block.out)
    for row in range(block.X.rows):
        for member in range(first, end):
            block.out[row * trees.members + member] /= trees.divisor[member]


cdef void walk_block(const Walk* walk, const Block* block, char* room) noexcept nogil:
    cdef const Nodes* trees = &walk.source
    cdef char* keys = room + block.X.rows * sizeof(double)
    cdef Py_ssize_t member, tree
    if not walk.keyless:
        read_keys(walk, &block.X, keys)
    cdef Py_ssize_t few = FEW_ROWS_FOR_LARGE_TREES if trees.most_nodes > LARGE_TREE_NODES else FEW_ROWS
    if walk.keyless or block.X.rows < min(few, 2 * trees.trees):
        walk_few_rows(walk, block, keys)
        return
    for member in range(block.first_member, block.end_member):
        start_totals(trees, member, block.X.rows, room)
        for tree in range(trees.first_tree[member], trees.first_tree[member + 1]):
            walk_tree(walk, tree, keys, block.X.rows, NULL, NULL, room)
        finish(trees, block, member, room)


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t whole_blocks(Py_ssize_t rows) noexcept nogil:
    return divide_up(rows, BLOCK_ROWS)


cdef inline Py_ssize_t blocks_of(const Job* job) noexcept nogil:
    return divide_up(job.X.rows, job.block_rows)


cdef Py_ssize_t room_to_slice(const Walk* walk, const Slices* slices, Py_ssize_t rows) noexcept nogil:
    """A workspace, masks, and totals; and for crowns, each row's exit from each, and its keys."""
    cdef Py_ssize_t row_bytes = sizeof(double)
    if slices.exits != NULL:
        row_bytes += CROWNS_A_STAGE * sizeof(uint16_t) + key_bytes(walk)
    cdef Py_ssize_t masks = slices.most_masks + slices.most_work
    return sizeof(Workspace) + masks * sizeof(row_mask) + whole_blocks(rows) * BLOCK_ROWS * row_bytes


cdef void slice_block(const Forest* forest, const Slices* slices, const Block* block, char* room) noexcept nogil:
    cdef const Nodes* trees = &forest.walk.source
    cdef const slice_loops* loops = forest.loops
    cdef Workspace* space = <Workspace*>room
    cdef row_mask* masks = <row_mask*>(space + 1)
    cdef row_mask* work = masks + slices.most_masks
    cdef void* totals = work + slices.most_work
    cdef const Stage* stage = NULL
    cdef Py_ssize_t member, tree, count, i
    for member in range(block.first_member, block.end_member):
        start_totals(trees, member, BLOCK_ROWS, totals)
        tree = trees.first_tree[member]
        while tree < trees.first_tree[member + 1]:
            if stage != slices.stages + slices.trees[tree].stage:
                stage = slices.stages + slices.trees[tree].stage
                mask_stage(slices, loops, stage, &block.X, trees.single, space, masks)
            count = min(<Py_ssize_t>TREES_AT_ONCE, trees.first_tree[member + 1] - tree, stage[1].first_tree - tree)
            for i in range(count):
                loops.find_leaves(
                    slices.trees + tree + i, slices.tests, slices.labels, masks, work, space.numbers + i * BLOCK_ROWS
                )
            loops.add_leaves(
                slices.trees + tree, <int>count, slices.leaves, trees.single, space.numbers, <int>block.X.rows, totals
            )
            tree += count
        finish(trees, block, member, totals)


cdef void slice_and_walk(const Forest* forest, const Slices* slices, const Block* block, char* room) noexcept nogil:
    """Slices a stage's crowns for several blocks of rows, so that the rest of each tree is read once for all."""
    cdef const Nodes* trees = &forest.walk.source
    cdef Py_ssize_t member, tree, other, part, span = whole_blocks(block.X.rows) * BLOCK_ROWS
    cdef Workspace* space = <Workspace*>room
    cdef row_mask* masks = <row_mask*>(space + 1)
    cdef row_mask* work = masks + slices.most_masks
    cdef double* totals = <double*>(work + slices.most_work)
    cdef uint16_t* choices = <uint16_t*>(totals + span)
    cdef char* keys = <char*>(choices + CROWNS_A_STAGE * span)
    cdef const Stage* stage = NULL
    cdef const sliced_tree* crown
    cdef Matrix rows
    read_keys(forest.walk, &block.X, keys)
    for member in range(block.first_member, block.end_member):
        start_totals(trees, member, block.X.rows, totals)
        for tree in range(trees.first_tree[member], trees.first_tree[member + 1]):
            crown = slices.trees + tree
            if stage != slices.stages + crown.stage:
                stage = slices.stages + crown.stage
                for part in range(span // BLOCK_ROWS):
                    rows = some_rows(&block.X, part * BLOCK_ROWS, BLOCK_ROWS)
                    mask_stage(slices, forest.loops, stage, &rows, trees.single, space, masks)
                    for other in range(tree, min(stage[1].first_tree, trees.first_tree[block.end_member])):
                        forest.loops.find_leaves(
                            slices.trees + other, slices.tests, slices.labels, masks, work,
                            choices + (other - stage.first_tree) * span + part * BLOCK_ROWS,
                        )
            walk_tree(
                forest.walk, tree, keys, block.X.rows, slices.exits + crown.first_leaf,
                choices + (tree - stage.first_tree) * span, totals,
            )
        finish(trees, block, member, totals)


cdef inline double slicing_ns(const Slices* slices, Py_ssize_t rows) noexcept nogil:
    return whole_blocks(rows) * slices.block_ns + rows * slices.row_ns


cdef inline bint slicing_pays(const Forest* forest, const Slices* slices, Py_ssize_t rows) noexcept nogil:
    if slices == NULL or slices.exits != NULL and (forest.walk.keyless or forest.most_walked_rows < BLOCK_ROWS):
        return False
    return slicing_ns(slices, rows) < rows * forest.walk.row_ns


cdef int score_block(const Job* job, const Block* block) noexcept nogil:
    cdef const Walk* walk = job.forest.walk
    cdef uint64_t stack[STACK_BYTES >> 3]
    cdef bint sliced = block.X.rows > job.forest.most_walked_rows or slicing_pays(job.forest, job.slices, block.X.rows)
    cdef Py_ssize_t size = 0 if walk.keyless else block.X.rows * (sizeof(double) + key_bytes(walk))
    if not sliced and size <= STACK_BYTES:
        walk_block(walk, block, <char*>stack)
        return 0
    cdef void* memory = malloc(CACHE_LINE + (room_to_slice(walk, job.slices, block.X.rows) if sliced else size))
    if memory == NULL:
        return 1
    cdef char* room = <char*>on_cache_line(memory)
    if not sliced:
        walk_block(walk, block, room)
    else:
        memset((<Workspace*>room).ranks, 0, sizeof((<Workspace*>room).ranks) + sizeof((<Workspace*>room).values))
        if job.slices.exits == NULL:
            slice_block(job.forest, job.slices, block, room)
        else:
            slice_and_walk(job.forest, job.slices, block, room)
    free(memory)
    return 0


cdef int score_range(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """An item is one share of the members on one block of rows."""
    cdef const Job* job = <const Job*>shared
    cdef Py_ssize_t members = job.forest.walk.source.members, shares = job.shares
    cdef Py_ssize_t first_row = start // shares * job.block_rows, share = start % shares, end_share
    cdef Block block
    while start < stop:
        end_share = min(shares, share + stop - start)
        block.X, block.out = some_rows(&job.X, first_row, job.block_rows), job.out + first_row * members
        block.first_member, block.end_member = members * share // shares, members * end_share // shares
        if score_block(job, &block):
            return 1
        start, first_row, share = start + end_share - share, first_row + job.block_rows, 0
    return 0


cdef inline bint claims_layout(Forest* forest, Py_ssize_t rows) noexcept nogil:
    return rows >= FEWEST_SLICED_ROWS and published(&forest.claimed) == NULL and not exchange(&forest.claimed, forest)


cdef inline Job plan(Forest* forest, const Matrix* X, double* out) noexcept nogil:
    cdef Job job
    job.forest, job.slices, job.X, job.block_rows, job.out = forest, NULL, X[0], forest.most_walked_rows, out
    job.shares = 1
    if X.rows >= FEWEST_SLICED_ROWS:
        job.slices = <const Slices*>published(&forest.slices)
        if not slicing_pays(forest, job.slices, min(X.rows, <Py_ssize_t>BLOCK_ROWS)):
            job.slices = NULL
        elif job.slices.exits == NULL:
            job.block_rows = BLOCK_ROWS
    return job


cdef void lay_out_for_routine(Forest* forest) noexcept with gil:
    """A routine cannot raise. After a failure it walks, and the next call tries again."""
    try:
        (<Scorer>forest.owner).lay_out_slices()
    except KeyboardInterrupt:
        PyErr_SetInterrupt()  # for the driver, which can


cdef int score_serially(void* forest, const Matrix* X, double* out) noexcept nogil:
    if claims_layout(<Forest*>forest, X.rows):
        lay_out_for_routine(<Forest*>forest)
    cdef Job job = plan(<Forest*>forest, X, out)
    cdef Block block
    if job.slices == NULL and X.rows <= job.block_rows:  # spares one row the divisions
        block.X, block.first_member, block.end_member, block.out = X[0], 0, job.forest.walk.source.members, out
        return score_block(&job, &block)
    return score_range(&job, 0, blocks_of(&job))


cdef int score_in_parallel(Job* job) except -1:
    """Blocks and shares are as large as the threads allow, since each reads the trees or the rows again."""
    cdef Py_ssize_t pieces = 1, rows = job.X.rows
    cdef double walking_ns = (rows + COLD_ROWS) * job.forest.walk.row_ns
    cdef double total_ns = walking_ns if job.slices == NULL else slicing_ns(job.slices, rows)
    if total_ns > LEAST_SHARED_NS:
        pieces = max(2 * <Py_ssize_t>thread_count(), <Py_ssize_t>(total_ns / LONGEST_ITEM_NS))
        job.block_rows = min(job.block_rows, whole_blocks(divide_up(rows, pieces)) * BLOCK_ROWS)
    job.shares = min(job.forest.walk.source.members, divide_up(pieces, blocks_of(job)))
    return drive(score_range, job, blocks_of(job) * job.shares, total_ns / (blocks_of(job) * job.shares))


cdef object empty = np.empty

cdef const slice_loops* best_loops = loops_for(best_instruction_set())

BEST_INSTRUCTION_SET = best_instruction_set()


cdef class Scorer:
    """`slice_trees(most_paged_leaves)` gives the layout for slicing, or None. It is called on first need."""

    cdef Forest forest
    cdef Routine serial
    cdef object walk_layout, slice_layout, slice_trees

    def __init__(self, walk_layout, slice_trees, int instruction_set):
        cdef const Walk* walk = <const Walk*>PyCapsule_GetPointer(walk_layout.capsule, "riskbound.Walk")
        cdef Py_ssize_t rows = max(<Py_ssize_t>1, min(<Py_ssize_t>MOST_WALKED_ROWS, KEY_BYTES // key_bytes(walk)))
        self.walk_layout, self.slice_trees = walk_layout, slice_trees
        self.forest.walk, self.forest.owner = walk, <void*>self
        self.forest.loops = loops_for(min(instruction_set, BEST_INSTRUCTION_SET))
        self.forest.most_walked_rows = rows - rows % BLOCK_ROWS if rows > BLOCK_ROWS else rows
        # The layout for slicing would give better figures, but it does not exist yet.
        cdef double sliced_ns = 0.002 * walk.source.count + 0.1 * walk.source.trees + 0.5 * walk.slot_count
        rows = BLOCK_ROWS if sliced_ns < walk.row_ns / 2 else min(self.forest.most_walked_rows, 5 * BLOCK_ROWS)
        self.serial = Routine(
            score_serially, &self.forest, walk.source.width, walk.source.members, rows, min(sliced_ns, walk.row_ns)
        )

    cdef int lay_out_slices(self) except -1:
        try:
            self.slice_layout = self.slice_trees(self.forest.loops.most_paged_leaves)
        except BaseException:
            exchange(&self.forest.claimed, NULL)
            raise
        if self.slice_layout is not None:
            exchange(&self.forest.slices, PyCapsule_GetPointer(self.slice_layout.capsule, "riskbound.Slices"))
        return 0

    @property
    def routine(self):
        return offer(&self.serial)

    def predict(self, X):
        cdef const Nodes* trees = &self.forest.walk.source
        cdef Matrix matrix = view_matrix(X, trees.width)
        result = empty((matrix.rows, trees.members))
        if matrix.rows == 0:
            return result
        if claims_layout(&self.forest, matrix.rows):
            self.lay_out_slices()
        cdef Job job = plan(&self.forest, &matrix, <double*>view_matrix(result, trees.members).data)
        score_in_parallel(&job)
        return result


def all_within(X, double largest, bint allow_nan):
    """Whether no magnitude exceeds the largest. It is quicker than NumPy, and for one row far quicker."""
    cdef Matrix matrix = view_matrix(X, X.shape[1])
    cdef Py_ssize_t line, lines = matrix.rows, between = matrix.row_stride
    cdef Py_ssize_t count = matrix.columns, stride = matrix.column_stride
    if count == 1 or lines > 1 and abs(between) < abs(stride):
        lines, between, count, stride = count, stride, lines, between
    if between == count * stride:
        lines, count = 1, lines * count
    for line in range(lines):
        if best_loops.exceeds(matrix.data + line * between, stride, matrix.single, count, largest, allow_nan):
            return False
    return True
