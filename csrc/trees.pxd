# What the two ways of evaluating trees share, so that they agree to the last bit.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, intptr_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef enum:  # the bits of a split's rule
    MISSING_LEFT = 1
    BY_CATEGORY = 2

cdef enum:
    CACHE_LINE = 64


cdef struct Nodes:  # the arrays of a Trees, which _kernels/trees.py describes
    const int32_t* feature
    const double* value
    const uint8_t* rule
    const int64_t* roots
    const int64_t* first_tree
    const uint32_t* set_words
    const int64_t* set_starts
    const double* base
    const double* divisor
    Py_ssize_t count, trees, members, width, most_nodes
    bint single


cdef inline const void* data_of(object array, str dtype, list kept) except NULL:
    """Where a flat array's values lie, for as long as the list is kept. They are copied only if they must be."""
    import numpy as np
    cdef const uint8_t[::1] view = np.require(array if len(array) else [0], dtype, ["C", "A"]).view("u1")
    kept.append(view)
    return &view[0]


cdef inline void* on_cache_line(void* address) noexcept nogil:
    return <char*>address + (-<intptr_t>address & (CACHE_LINE - 1))


cdef inline void* reserve(Py_ssize_t size, list kept) except NULL:
    """Zeroed memory that starts on a cache line, and lasts as long as the list."""
    import numpy as np
    cdef uint8_t[::1] room = np.zeros(size + CACHE_LINE, "u1")
    kept.append(room)
    return on_cache_line(&room[0])


cdef inline int view_nodes(object trees, Nodes* nodes, list kept) except -1:
    nodes.feature = <const int32_t*>data_of(trees.feature, "i4", kept)
    nodes.value = <const double*>data_of(trees.value, "f8", kept)
    nodes.rule = <const uint8_t*>data_of(trees.rule, "u1", kept)
    nodes.roots = <const int64_t*>data_of(trees.roots, "i8", kept)
    nodes.first_tree = <const int64_t*>data_of(trees.first_tree, "i8", kept)
    nodes.set_words = <const uint32_t*>data_of(trees.set_words, "u4", kept)
    nodes.set_starts = <const int64_t*>data_of(trees.set_starts, "i8", kept)
    nodes.base = <const double*>data_of(trees.base, "f8", kept)
    nodes.divisor = <const double*>data_of(trees.divisor, "f8", kept)
    nodes.count, nodes.trees, nodes.members = len(trees.feature), len(trees.node_counts), len(trees.base)
    nodes.width, nodes.most_nodes, nodes.single = trees.width, trees.node_counts.max(initial=1), trees.single
    return 0


cdef inline void find_children(const Nodes* nodes, Py_ssize_t tree, int64_t* children) noexcept:
    """Each split's left child, and 0 for a leaf. Nodes are numbered within their tree."""
    cdef const int32_t* feature = nodes.feature + nodes.roots[tree]
    cdef Py_ssize_t node, is_split, child = 1
    for node in range(nodes.roots[tree + 1] - nodes.roots[tree]):
        is_split = feature[node] >= 0
        children[node] = child * is_split
        child += 2 * is_split


cdef inline Py_ssize_t depth_of(const Nodes* nodes, Py_ssize_t tree, Py_ssize_t* total) noexcept:
    """That of the deepest leaf. The depths of all leaves are added to the total."""
    cdef Py_ssize_t node, splits, depth = -1, start = nodes.roots[tree], stop = start + 1
    while start < stop:
        splits, depth = 0, depth + 1
        for node in range(start, stop):
            splits += nodes.feature[node] >= 0
        total[0] += depth * (stop - start - splits)
        start, stop = stop, stop + 2 * splits
    return depth


cdef inline uint64_t sort_key(double value) noexcept nogil:
    """An integer in the same order as the number, above 0 and below the largest. Integers compare sooner."""
    cdef uint64_t bits
    value += 0.0  # -0.0 becomes 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (<uint64_t>(<int64_t>bits >> 63) | (<uint64_t>1 << 63))


cdef inline uint32_t narrow_key(double value) noexcept nogil:
    """The same for the number rounded to float32."""
    cdef uint32_t bits
    cdef float rounded = <float>value + <float>0
    memcpy(&bits, &rounded, sizeof(bits))
    return bits ^ (<uint32_t>(<int32_t>bits >> 31) | (<uint32_t>1 << 31))


cdef inline bint survives_rounding(double threshold) noexcept nogil:
    """Whether every number goes the same way when it and the threshold are both rounded to float32."""
    cdef int64_t bits
    cdef double above
    threshold += 0.0
    memcpy(&bits, &threshold, sizeof(bits))
    bits += bits >> 63 | 1
    memcpy(&above, &bits, sizeof(bits))
    return threshold == INFINITY or <float>threshold < <float>above


cdef inline int64_t category_code(double value, bint single) noexcept nogil:
    """The code that a value is cut down to, or -1. Float32 members take no negative fraction for 0."""
    if single:
        value = <float>value
        return <int64_t>value if 0 <= value < 2147483648.0 else -1
    return <int64_t>value if -1 < value < 2147483648.0 else -1
