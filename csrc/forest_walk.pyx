"""Lays trees out for the walk in walk.pxd, and puts the nodes of any tree in the order of Trees."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from trees cimport (
    BY_CATEGORY, Nodes, depth_of, find_children, narrow_key, reserve, sort_key, survives_rounding, view_nodes,
)
from walk cimport KEYS_A_PROBE, NarrowNode, Node, Slot, Walk, WideNode


cdef enum:
    CACHED_BYTES = 1 << 22


cdef class WalkLayout:
    cdef Walk walk
    cdef list arrays

    def __init__(self, trees):
        cdef Nodes source
        self.arrays = []
        view_nodes(trees, &source, self.arrays)
        self.walk.source = source
        cdef const uint32_t[::1] set_places = self.pad_sets(trees)
        cdef const uint32_t[::1] slot_of = self.assign_slots(set_places)
        self.measure_depths()
        if self.walk.narrow:
            self.walk.narrow = self.place_nodes(<NarrowNode*>NULL, &slot_of[0], &set_places[0])
        if not self.walk.narrow:
            self.place_nodes(<WideNode*>NULL, &slot_of[0], &set_places[0])

    @property
    def capsule(self):
        return PyCapsule_New(&self.walk, "riskbound.Walk", NULL)

    cdef object pad_sets(self, trees):
        """Inverts the sets and pads each to a power of two, so that few slots serve all. Returns their starts."""
        cdef const Nodes* source = &self.walk.source
        cdef Py_ssize_t chosen, word, size, sets = len(trees.word_counts)
        cdef int64_t end = 0
        cdef uint32_t[::1] places = np.zeros(sets + 1, np.uint32)
        for chosen in range(sets):
            size = 1
            while size < source.set_starts[chosen + 1] - source.set_starts[chosen]:
                size *= 2
            end += size
            if end >> 31:
                raise MemoryError("The trees' sets of categories are too large.")
            places[chosen + 1] = <uint32_t>end
        cdef uint32_t* words = <uint32_t*>reserve(end * sizeof(uint32_t), self.arrays)
        memset(words, 0xFF, end * sizeof(uint32_t))
        for chosen in range(sets):
            for word in range(source.set_starts[chosen + 1] - source.set_starts[chosen]):
                words[places[chosen] + word] = ~source.set_words[source.set_starts[chosen] + word]
        self.walk.right_words = words
        return places

    cdef object assign_slots(self, const uint32_t[::1] set_places):
        """Each node's slot. A feature's slots form a chain, which is seldom longer than two."""
        cdef const Nodes* source = &self.walk.source
        cdef uint32_t[::1] slot_of = np.zeros(source.count + 1, np.uint32)
        cdef uint32_t[::1] latest = np.zeros(source.width, np.uint32)
        cdef Py_ssize_t node, chosen, capacity = 1 + min(source.count // 2, 66 * source.width)
        cdef uint32_t[::1] earlier = np.empty(capacity, np.uint32)
        cdef uint8_t[::1] room = np.empty(capacity * sizeof(Slot), np.uint8)
        cdef Slot* slots = <Slot*>&room[0]
        cdef uint32_t slot, words, count = 1
        self.walk.narrow = True
        slots[0] = Slot(0, 0, 0)
        for node in range(source.count):
            if source.feature[node] < 0:
                continue
            words = 0
            if source.rule[node] & BY_CATEGORY:
                chosen = <Py_ssize_t>source.value[node]
                words = set_places[chosen + 1] - set_places[chosen]
                self.walk.has_categories = True
            elif not survives_rounding(source.value[node]):
                self.walk.narrow = False
            slot = latest[source.feature[node]]
            while slot and (slots[slot].rule != source.rule[node] or slots[slot].words != words):
                slot = earlier[slot]
            if not slot:
                slot, count = count, count + 1
                slots[slot] = Slot(source.feature[node], source.rule[node], words)
                earlier[slot], latest[source.feature[node]] = latest[source.feature[node]], slot
            slot_of[node] = slot
        self.walk.slots = <const Slot*>memcpy(reserve(count * sizeof(Slot), self.arrays), slots, count * sizeof(Slot))
        self.walk.slot_count = count
        self.walk.keys_a_row = count * (KEYS_A_PROBE if self.walk.has_categories else 1)
        self.walk.narrow &= self.walk.keys_a_row <= UINT16_MAX
        return slot_of

    cdef void measure_depths(self) noexcept:
        cdef const Nodes* source = &self.walk.source
        cdef Py_ssize_t tree, total = 0
        for tree in range(source.trees):
            self.walk.most_depth = max(self.walk.most_depth, depth_of(source, tree, &total))
        self.walk.usual_depth = <double>total / max(<Py_ssize_t>1, (source.count + source.trees) // 2)
        cdef double step_ns = 0.9 if self.walk.has_categories else 0.6
        cdef double steps = (1 + self.walk.usual_depth) * source.trees
        cdef double keyless_steps = (1.0 + self.walk.most_depth) * source.trees
        self.walk.keyless = 2 * keyless_steps < self.walk.slot_count and not self.walk.has_categories
        self.walk.row_ns = 2 * source.members
        # A step without keys reads a wide row at random, and often waits for memory.
        self.walk.row_ns += 5 * keyless_steps if self.walk.keyless else self.walk.slot_count + step_ns * steps

    cdef bint place_nodes(self, Node* kind, const uint32_t* slot_of, const uint32_t* set_places) except -1:
        """Fails if a child would lie too far from its parent for this kind of node."""
        cdef const Nodes* source = &self.walk.source
        cdef Py_ssize_t tree, size, spacing = self.walk.keys_a_row // self.walk.slot_count, start = 0
        cdef bint leaves_apart = Node is NarrowNode and not source.single
        cdef int64_t[:, ::1] scratch = np.empty((3, source.most_nodes), np.int64)
        cdef Py_ssize_t cells = source.count + leaves_apart * (source.count + source.trees) // 2
        memory = []
        cdef Node* nodes = <Node*>reserve(cells * sizeof(Node), memory)
        cdef int64_t* roots = <int64_t*>reserve((source.trees + 1) * sizeof(int64_t), memory)
        for tree in range(source.trees):
            size = source.roots[tree + 1] - source.roots[tree]
            find_children(source, tree, &scratch[0, 0])
            if not fill_tree(
                nodes + start, source, source.roots[tree], size, &scratch[0, 0], &scratch[1, 0], &scratch[2, 0],
                slot_of, spacing, set_places,
            ):
                return False
            start += size + leaves_apart * (size + 1) // 2
            roots[tree + 1] = start
        self.walk.nodes, self.walk.roots = nodes, roots
        self.walk.uncached = cells * sizeof(Node) > CACHED_BYTES
        self.arrays += memory
        return True


cdef bint fill_tree(
    Node* nodes, const Nodes* source, Py_ssize_t root, Py_ssize_t size, const int64_t* children, int64_t* room,
    int64_t* places, const uint32_t* slot_of, Py_ssize_t spacing, const uint32_t* set_places,
) noexcept:
    """Depth first, so that a path crosses few cache lines: two siblings, what is below the smaller, and the rest.

    `room` is first how many cells lie below each node, and then where they start.
    """
    cdef Py_ssize_t node, child, smaller, below
    cdef Node* placed
    cdef double value
    cdef float single_leaf
    for node in range(size - 1, -1, -1):
        child = children[node]
        room[node] = 2 + room[child] + room[child + 1] if child else Node is NarrowNode and not source.single
    places[0], room[0] = 0, 1
    for node in range(size):
        placed, child, below, value = nodes + places[node], children[node], room[node], source.value[root + node]
        if not child:
            if source.single:
                single_leaf = <float>value
                memcpy(&placed.limit, &single_leaf, sizeof(float))
            elif Node is WideNode:
                memcpy(&placed.limit, &value, sizeof(double))
            else:
                placed.limit = <uint32_t>(below - places[node])
                memcpy(nodes + below, &value, sizeof(double))
            continue
        placed.slot, placed.left = slot_of[root + node] * spacing, below - places[node]
        if placed.left != below - places[node]:
            return False
        if source.rule[root + node] & BY_CATEGORY:
            placed.limit = set_places[<Py_ssize_t>value]
        elif Node is WideNode:
            placed.limit = sort_key(value)
        else:
            placed.limit = narrow_key(value)
        places[child], places[child + 1], smaller = below, below + 1, room[child + 1] < room[child]
        room[child + 1 - smaller] = below + 2 + room[child + smaller]
        room[child + smaller] = below + 2
    return True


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
