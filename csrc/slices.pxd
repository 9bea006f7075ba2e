# Evaluates trees on masks with one bit for each row. slices.h has the loops, and forest_slices.pyx the layout.
#
# A stage is a run of trees whose masks fit in the cache together. A source is a feature that a stage reads, as
# numbers or as category codes, and its edges are the stage's thresholds for it. Each edge has a mask: the rows that
# it sends right. The rows outside a set of categories follow from the edges at which the set starts and stops.

from libc.math cimport isnan
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from matrix cimport Matrix, address, cell
from trees cimport category_code


cdef extern from "slices.h" nogil:
    enum:
        BLOCK_ROWS
        MOST_PLANES
        SHALLOW_DEPTH
        TREES_AT_ONCE
        LEAVES_A_PAGE
        SPARE_MASKS
    enum:
        SYMMETRIC
        SHALLOW
        GENERAL
    enum:
        PORTABLE
        AVX2
        AVX512
    ctypedef struct row_mask:
        pass
    ctypedef struct sliced_tree:
        int64_t form, depth, first_test, first_leaf, leaves, stage
    ctypedef struct slice_loops:
        int most_paged_leaves
        int (*exceeds)(const char*, ptrdiff_t, int, ptrdiff_t, double, int) noexcept nogil
        int (*read_column)(const char*, ptrdiff_t, int, int, float*) noexcept nogil
        int (*rank)(const float*, int, const float*, int, int, uint16_t*) noexcept nogil
        void (*mask_ranks)(const uint16_t*, int, int, row_mask*) noexcept nogil
        void (*mask_missing)(const float*, const uint8_t*, int, row_mask*) noexcept nogil
        void (*mask_parity)(const row_mask*, const uint16_t*, ptrdiff_t, row_mask*) noexcept nogil
        void (*find_leaves)(
            const sliced_tree*, const uint16_t*, const uint16_t*, const row_mask*, row_mask*, uint16_t*
        ) noexcept nogil
        void (*add_leaves)(const sliced_tree*, int, const void*, int, const uint16_t*, int, void*) noexcept nogil
    int best_instruction_set()
    const slice_loops* loops_for(int)


cdef enum:
    CROWNS_A_STAGE = 64


cdef struct Source:
    Py_ssize_t feature, first_mask, first_pivot
    int count, levels
    bint of_codes
    bint may_tie  # whether a value that rounds to the same float32 as an edge may still lie above it


cdef struct Stage:  # Masks are numbered through all stages here, and within their stage in tests and terms.
    Py_ssize_t first_tree, first_source, first_mask, first_set


cdef struct Slices:
    const Stage* stages  # and one more, where the last ends
    const Source* sources
    const double* edges  # for each mask
    const uint8_t* missing_right  # for each mask
    const float* pivots
    const int64_t* first_term  # for each set; the sets' masks are the last of their stage
    const uint16_t* terms
    const sliced_tree* trees
    const uint16_t* tests
    const uint16_t* labels
    const void* leaves
    const uint32_t* exits  # in place of leaves, if only the trees' crowns are sliced: the nodes at which they end
    Py_ssize_t most_masks, most_work
    double block_ns  # the rough cost of a block, however few rows it has
    double row_ns  # and what each row adds


cdef struct Workspace:  # Each field's size is a multiple of a cache line.
    uint16_t numbers[TREES_AT_ONCE * BLOCK_ROWS]
    uint16_t ranks[BLOCK_ROWS]
    float values[BLOCK_ROWS]
    double codes[BLOCK_ROWS]


cdef inline void break_ties(
    const Matrix* column, const Source* source, const double* edges, uint16_t* ranks
) noexcept nogil:
    """Raises the ranks that rounding to float32 has left too low.

    In a column of timestamps that may be all of them, so the searches go abreast and without branches.
    """
    cdef double values[BLOCK_ROWS]
    cdef uint16_t rows[BLOCK_ROWS]
    cdef uint32_t found[BLOCK_ROWS]
    cdef uint32_t count = source.count, step = 1 << source.levels, rank, probe
    cdef Py_ssize_t row, i, tied = 0
    cdef double value
    for row in range(column.rows):
        value, rank = cell(column, row, 0), ranks[row]
        if edges[min(rank, count - 1)] < value and rank < count:
            values[tied], rows[tied], found[tied] = value, <uint16_t>row, rank
            tied += 1
    while step > 1:
        step >>= 1
        for i in range(tied):
            probe = min(found[i] + step, count)
            found[i] += (probe - found[i]) & -<uint32_t>(edges[probe - 1] < values[i])
    for i in range(tied):
        ranks[rows[i]] = <uint16_t>found[i]


cdef inline void mask_source(
    const Slices* slices, const slice_loops* loops, const Source* source, const Matrix* X, bint single,
    Workspace* space, row_mask* masks,
) noexcept nogil:
    cdef Matrix column = Matrix(address(X, 0, source.feature), X.rows, 1, X.row_stride, 0, X.single)
    cdef int row, rows = <int>X.rows
    cdef double value
    if source.of_codes:
        for row in range(rows):
            value = cell(&column, row, 0)
            space.codes[row] = value if isnan(value) else <double>category_code(value, single)
        column = Matrix(<const char*>space.codes, rows, 1, sizeof(double), 0, False)
    cdef bint missing = loops.read_column(column.data, column.row_stride, column.single, rows, space.values)
    cdef const float* pivots = slices.pivots + source.first_pivot
    if loops.rank(space.values, rows, pivots, source.levels, source.may_tie, space.ranks):
        break_ties(&column, source, slices.edges + source.first_mask, space.ranks)
    loops.mask_ranks(space.ranks, source.count, source.levels, masks)
    if missing:  # NaN has rank 0, and so far goes left
        loops.mask_missing(space.values, slices.missing_right + source.first_mask, source.count, masks)


cdef inline void mask_stage(
    const Slices* slices, const slice_loops* loops, const Stage* stage, const Matrix* X, bint single,
    Workspace* space, row_mask* masks,
) noexcept nogil:
    """Fills the masks for a block of rows. Those of rows beyond its end are arbitrary, which does no harm."""
    cdef const Source* source
    cdef Py_ssize_t i, sets_before = stage[1].first_mask - stage.first_mask - stage[1].first_set
    for i in range(stage.first_source, stage[1].first_source):
        source = slices.sources + i
        mask_source(slices, loops, source, X, single, space, masks + (source.first_mask - stage.first_mask))
    for i in range(stage.first_set, stage[1].first_set):
        loops.mask_parity(
            masks, slices.terms + slices.first_term[i], slices.first_term[i + 1] - slices.first_term[i],
            masks + (sets_before + i),
        )
