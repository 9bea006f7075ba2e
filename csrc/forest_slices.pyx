"""Lays trees out for the bit-sliced kernel, which slices.pxd describes."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from slices cimport (
    CROWNS_A_STAGE, GENERAL, LEAVES_A_PAGE, MOST_PLANES, SHALLOW, SHALLOW_DEPTH, SPARE_MASKS, SYMMETRIC,
    Slices, Source, Stage, sliced_tree,
)
from trees cimport (
    BY_CATEGORY, MISSING_LEFT, Nodes, data_of, depth_of, find_children, reserve, sort_key, survives_rounding,
)
from walk cimport Walk, distance_to_children


cdef enum:
    # A stage ends once it has STAGE_MASKS. These limits keep the masks that its last tree adds within 16 bits.
    STAGE_MASKS = 8192
    MOST_SPLITS = 16384
    MOST_TERMS = 16384  # of one tree; walking it would be quicker than combining more
    CROWN_SHARE = 160  # a crown ends at subtrees with less than this share of the tree's nodes
    MOST_CROWN_SPLITS = 511
    LEAST_PIVOTS = 16  # a vector, so that every table is aligned

cdef enum:  # A test is a threshold or set, and a tag: the group in which it is sorted, and then MISSING_LEFT.
    FEATURE_SHIFT = 1
    OF_CODES = 1 << 30
    SET_SHIFT = 31
    STAGE_SHIFT = 32


class TooManyCategoriesError(Exception):
    pass


cdef class Tests:
    """Numbers the distinct tests of each stage in the order of their first use."""

    cdef const Nodes* nodes
    cdef int64_t[::1] tags, terms, table
    cdef double[::1] values
    cdef list first_term, first_test, first_set
    cdef Py_ssize_t count, term_count, stage, stage_start, most_terms

    def __init__(self):
        self.tags, self.values, self.terms = np.empty(2048, np.int64), np.empty(2048), np.empty(2048, np.int64)
        self.first_term, self.first_test, self.first_set = [0], [], []
        self.table = np.full(4096, -1, np.int64)
        self.stage = -1

    cdef start_stage(self):
        self.stage, self.stage_start = self.stage + 1, self.count
        self.first_test.append(self.count)
        self.first_set.append(len(self.first_term) - 1)

    cdef inline Py_ssize_t place_of(self, int64_t tag, double value) noexcept:
        """In a hash table, where the tests of earlier stages count as empty places."""
        cdef uint64_t odd = 0x9E3779B97F4A7C15ULL, mixed = sort_key(value) * odd
        cdef Py_ssize_t test, last = self.table.shape[0] - 1
        cdef Py_ssize_t place = <Py_ssize_t>(((mixed ^ mixed >> 32) + <uint64_t>tag) * odd >> 40) & last
        while True:
            test = self.table[place]
            if test < self.stage_start or (self.tags[test] == tag and self.values[test] == value):
                return place
            place = (place + 1) & last

    cdef Py_ssize_t number(self, int64_t tag, double value) except -1:
        tag |= <int64_t>self.stage << STAGE_SHIFT
        cdef Py_ssize_t test, place = self.place_of(tag, value)
        if self.table[place] >= self.stage_start:
            return self.table[place]
        if self.count == self.tags.shape[0]:
            self.tags, self.values = np.tile(self.tags, 2), np.tile(self.values, 2)
        self.tags[self.count], self.values[self.count], self.table[place] = tag, value, self.count
        self.count += 1
        if 2 * (self.count - self.stage_start) > self.table.shape[0]:
            self.table = np.full(4 * self.table.shape[0], -1, np.int64)
            for test in range(self.stage_start, self.count):
                self.table[self.place_of(self.tags[test], self.values[test])] = test
        return self.count - 1

    cdef int add_term(self, int64_t tag, double edge) except -1:
        if self.term_count == self.most_terms:
            raise TooManyCategoriesError
        if self.term_count == self.terms.shape[0]:
            self.terms = np.tile(self.terms, 2)
        cdef Py_ssize_t test = self.number(tag, edge)
        self.terms[self.term_count] = test
        self.term_count += 1
        return 0

    cdef Py_ssize_t of_split(self, Py_ssize_t node) except -1:
        cdef const Nodes* nodes = self.nodes
        cdef int64_t feature = nodes.feature[node] << FEATURE_SHIFT, tag = feature | nodes.rule[node] & MISSING_LEFT
        if not nodes.rule[node] & BY_CATEGORY:
            return self.number(tag, nodes.value[node])
        cdef Py_ssize_t known = self.count, test = self.number(tag | <int64_t>1 << SET_SHIFT, nodes.value[node])
        if test < known:
            return test
        cdef const int64_t* span = nodes.set_starts + <Py_ssize_t>nodes.value[node]
        cdef int64_t word, bit
        cdef uint32_t members, changes, last = 0
        for word in range(span[1] - span[0] + 1):
            members = nodes.set_words[span[0] + word] if span[0] + word < span[1] else 0
            changes, last, bit = members ^ (members << 1 | last), members >> 31, 0
            while changes:
                if changes & 1:
                    self.add_term(feature | OF_CODES | MISSING_LEFT, 32 * word + bit - 0.5)
                changes, bit = changes >> 1, bit + 1
        if tag & MISSING_LEFT:
            self.add_term(feature | OF_CODES, INFINITY)  # which only missing values pass
        self.first_term.append(self.term_count)
        return test


cdef bint is_symmetric(const Nodes* nodes, Py_ssize_t tree) noexcept:
    """Whether the tree is complete, and all splits of a level are the same."""
    cdef Py_ssize_t node, first = nodes.roots[tree], width = 1
    while nodes.feature[first] >= 0:
        for node in range(first + 1, first + width):
            if (
                nodes.feature[node] != nodes.feature[first] or nodes.value[node] != nodes.value[first]
                or nodes.rule[node] != nodes.rule[first]
            ):
                return False
        first, width = first + width, 2 * width
    return first + width == nodes.roots[tree + 1] and width <= 1 << MOST_PLANES


cdef class SliceLayout:
    """Beyond `crowns_above` splits on average, only the top of each tree is sliced: its crown.

    A tree's exits are the nodes at which its slicing ends, by leaf number. `mask_ns` is the cost of an operation.
    """

    cdef Slices slices
    cdef Nodes nodes
    cdef list arrays
    cdef Tests distinct
    cdef int64_t[::1] tests, exits, children, weights
    cdef uint16_t[::1] labels
    cdef Py_ssize_t test_count, exit_count
    cdef bint crowned

    def __init__(self, walk_layout, Py_ssize_t most_paged_leaves, Py_ssize_t crowns_above, double mask_ns):
        cdef const Walk* walk = <const Walk*>PyCapsule_GetPointer(walk_layout.capsule, "riskbound.Walk")
        self.arrays, self.nodes = [], walk.source
        self.distinct = Tests()
        self.distinct.nodes = &self.nodes
        # A shallow tree is filled out to at most three times its leaves. Pages that stay unused cost nothing.
        cdef Py_ssize_t most = 3 * (self.nodes.count + self.nodes.trees) // 2
        self.tests, self.exits, self.labels = np.empty(most, np.int64), np.empty(most, np.int64), np.zeros(most, "u2")
        self.children, self.weights = np.empty((2, self.nodes.most_nodes), np.int64)
        self.crowned = self.needs_crowns(crowns_above)
        first_trees = self.outline_trees()
        self.sort_tests(first_trees)
        if self.crowned:
            self.locate_exits(walk)
        else:
            self.copy_leaves(most_paged_leaves)
        self.estimate_cost(len(first_trees) - 1, mask_ns)
        if self.crowned:
            self.slices.row_ns += 0.4 * walk.row_ns
        self.distinct = self.tests = self.exits = self.labels = self.children = self.weights = None

    @property
    def capsule(self):
        return PyCapsule_New(&self.slices, "riskbound.Slices", NULL)

    cdef bint needs_crowns(self, Py_ssize_t crowns_above) noexcept:
        cdef Py_ssize_t tree, splits, total = 0
        for tree in range(self.nodes.trees):
            if is_symmetric(&self.nodes, tree):
                continue
            splits = (self.nodes.roots[tree + 1] - self.nodes.roots[tree]) // 2
            if splits > MOST_SPLITS:
                return True
            total += splits
        return total > crowns_above * self.nodes.trees

    cdef list outline_trees(self):
        """Lists each tree's tests and exits. Returns each stage's first tree, and then the number of trees."""
        cdef const Nodes* nodes = &self.nodes
        cdef sliced_tree* outlines = <sliced_tree*>reserve(nodes.trees * sizeof(sliced_tree), self.arrays)
        cdef sliced_tree* outline
        cdef Py_ssize_t member, tree, root, room, first_tree = 0, depths = 0
        first_trees = []
        for member in range(nodes.members):
            for tree in range(nodes.first_tree[member], nodes.first_tree[member + 1]):
                # Members seldom share all their thresholds, so a stage is best ended between two of them.
                room = STAGE_MASKS * 3 // 4 if tree == nodes.first_tree[member] else STAGE_MASKS
                if (
                    tree == 0 or self.distinct.count - self.distinct.stage_start >= room
                    or self.crowned and tree - first_tree == CROWNS_A_STAGE
                ):
                    self.distinct.start_stage()
                    first_tree = tree
                    first_trees.append(tree)
                self.distinct.most_terms = self.distinct.term_count + MOST_TERMS
                outline, root = outlines + tree, nodes.roots[tree]
                outline[0] = sliced_tree(
                    GENERAL, depth_of(nodes, tree, &depths), self.test_count, self.exit_count, 0, self.distinct.stage
                )
                if is_symmetric(nodes, tree):
                    outline.form = SYMMETRIC
                    self.outline_symmetric(root, outline.depth)
                elif outline.depth <= SHALLOW_DEPTH and 2 << outline.depth <= 3 * (nodes.roots[tree + 1] - root + 1):
                    outline.form = SHALLOW
                    self.outline_shallow(tree, outline.depth)
                else:
                    self.outline_general(tree)
                outline.leaves = self.exit_count - outline.first_leaf
                if outline.form == GENERAL:
                    self.slices.most_work = max(self.slices.most_work, outline.leaves + SPARE_MASKS)
        self.distinct.start_stage()
        self.slices.trees = outlines
        return [*first_trees, nodes.trees]

    cdef inline int add_test(self, Py_ssize_t node) except -1:
        self.tests[self.test_count] = self.distinct.of_split(node)
        self.test_count += 1
        return 0

    cdef int outline_symmetric(self, Py_ssize_t root, Py_ssize_t depth) except -1:
        cdef Py_ssize_t level, leaf, leaves = 1 << depth
        for level in range(depth):
            self.add_test(root + (1 << level) - 1)
        for leaf in range(leaves):
            self.exits[self.exit_count + leaf] = leaves - 1 + leaf
        self.exit_count += leaves
        return 0

    cdef int outline_shallow(self, Py_ssize_t tree, Py_ssize_t depth) except -1:
        """An early leaf stands in for both of its children, under any test."""
        cdef int64_t complete[2 << SHALLOW_DEPTH]
        cdef Py_ssize_t place, child, leaves = 1 << depth, root = self.nodes.roots[tree]
        find_children(&self.nodes, tree, &self.children[0])
        complete[1] = 0
        for place in range(1, leaves):
            child = self.children[complete[place]]
            self.add_test(root + complete[place] if child else root)
            complete[2 * place] = child if child else complete[place]
            complete[2 * place + 1] = child + 1 if child else complete[place]
        memcpy(&self.exits[self.exit_count], complete + leaves, leaves * sizeof(int64_t))
        self.exit_count += leaves
        return 0

    cdef int outline_general(self, Py_ssize_t tree) except -1:
        """Splits the exits breadth first. A crown takes the large subtrees, since most rows go there."""
        cdef Py_ssize_t root = self.nodes.roots[tree], size = self.nodes.roots[tree + 1] - root
        cdef Py_ssize_t node, child, label, least = size // 2 // CROWN_SHARE if self.crowned else 0
        cdef Py_ssize_t most = MOST_CROWN_SPLITS if self.crowned else MOST_SPLITS, count = 1
        cdef int64_t* exits = &self.exits[self.exit_count]
        cdef bint growing = True
        find_children(&self.nodes, tree, &self.children[0])
        for node in range(size - 1, -1, -1):
            child = self.children[node]
            self.weights[node] = 1 + self.weights[child] + self.weights[child + 1] if child else 0
        exits[0] = 0
        while growing:
            growing = False
            for label in range(count):
                node = exits[label]
                if self.weights[node] > least and count <= most:
                    self.labels[self.test_count] = <uint16_t>label
                    self.add_test(root + node)
                    exits[label], exits[count] = self.children[node], self.children[node] + 1
                    count, growing = count + 1, True
        self.exit_count += count
        return 0

    cdef int sort_tests(self, list first_trees) except -1:
        """Gives each test the number of its mask: by stage, with the sets last, and by source and edge."""
        cdef Tests distinct = self.distinct
        tags, values = distinct.tags.base[:distinct.count], distinct.values.base[:distinct.count]
        is_set = tags >> SET_SHIFT & 1
        groups = np.where(is_set, tags >> SET_SHIFT << SET_SHIFT, tags) >> FEATURE_SHIFT
        order = np.lexsort((np.where(is_set, 0, values), groups))  # stable, so sets keep the order of their terms
        numbers = np.empty(distinct.count, np.uint16)
        numbers[order] = np.arange(distinct.count) - np.array(distinct.first_test)[tags >> STAGE_SHIFT]
        self.slices.tests = <const uint16_t*>data_of(numbers[self.tests.base[:self.test_count]], "u2", self.arrays)
        self.slices.labels = <const uint16_t*>data_of(self.labels.base[:self.test_count].copy(), "u2", self.arrays)
        self.slices.terms = <const uint16_t*>data_of(
            numbers[distinct.terms.base[:distinct.term_count]], "u2", self.arrays
        )
        self.slices.first_term = <const int64_t*>data_of(distinct.first_term, "i8", self.arrays)
        self.slices.edges = <const double*>data_of(values[order], "f8", self.arrays)
        self.slices.missing_right = <const uint8_t*>data_of(~tags[order] & MISSING_LEFT, "u1", self.arrays)
        groups = groups[order]
        self.list_sources(groups, np.count_nonzero(np.diff(groups)) + 1, first_trees)
        return 0

    cdef int list_sources(self, const int64_t[::1] groups, Py_ssize_t most, list first_trees) except -1:
        cdef Stage* stages = <Stage*>reserve(len(first_trees) * sizeof(Stage), self.arrays)
        cdef Source* sources = <Source*>reserve(most * sizeof(Source), self.arrays)
        cdef Source* source = NULL
        cdef Py_ssize_t stage, mask, end, count = 0, pivots = 0
        cdef int64_t tag
        for stage in range(len(first_trees)):
            stages[stage] = Stage(
                first_trees[stage], count, self.distinct.first_test[stage], self.distinct.first_set[stage]
            )
            if stage + 1 == len(first_trees):
                break
            end = self.distinct.first_test[stage + 1]
            self.slices.most_masks = max(self.slices.most_masks, end - stages[stage].first_mask)
            for mask in range(stages[stage].first_mask, end):
                tag = groups[mask] << FEATURE_SHIFT
                if tag >> SET_SHIFT & 1:
                    break
                if mask == 0 or groups[mask] != groups[mask - 1]:
                    source, count = sources + count, count + 1
                    source.feature, source.first_mask = (tag & (OF_CODES - 1)) >> FEATURE_SHIFT, mask
                    source.of_codes = tag & OF_CODES != 0
                source.count += 1
                source.levels += source.count >> source.levels
                source.may_tie |= not survives_rounding(self.slices.edges[mask])
        for mask in range(count):
            sources[mask].first_pivot = pivots
            pivots += max(<int>LEAST_PIVOTS, 1 << sources[mask].levels)
        cdef float* table = <float*>reserve((pivots + LEAST_PIVOTS) * sizeof(float), self.arrays)
        for mask in range(count):
            fill_pivots(sources + mask, self.slices.edges + sources[mask].first_mask, table + sources[mask].first_pivot)
        self.slices.stages, self.slices.sources, self.slices.pivots = stages, sources, table
        return 0

    cdef int locate_exits(self, const Walk* walk) except -1:
        cdef uint32_t* exits = <uint32_t*>reserve(self.exit_count * sizeof(uint32_t), self.arrays)
        cdef int64_t* places = &self.weights[0]
        cdef const sliced_tree* crown
        cdef Py_ssize_t tree, node, child, at, way_out
        places[0] = 0
        for tree in range(self.nodes.trees):
            find_children(&self.nodes, tree, &self.children[0])
            for node in range(self.nodes.roots[tree + 1] - self.nodes.roots[tree]):
                child, at = self.children[node], walk.roots[tree] + places[node]
                if child:
                    places[child] = places[node] + distance_to_children(walk, at)
                    places[child + 1] = places[child] + 1
            crown = self.slices.trees + tree
            for way_out in range(crown.first_leaf, crown.first_leaf + crown.leaves):
                exits[way_out] = <uint32_t>places[self.exits[way_out]]
        self.slices.exits = exits
        return 0

    cdef int copy_leaves(self, Py_ssize_t most_paged) except -1:
        cdef Py_ssize_t tree, leaf, word, page, first_exit, total = 0, words = 2 if self.nodes.single else 4
        cdef sliced_tree* outline
        cdef uint16_t* table
        cdef uint16_t parts[4]
        cdef double value
        cdef float single_value
        for tree in range(self.nodes.trees):
            total += padded(self.slices.trees[tree].leaves, most_paged)
        self.slices.leaves = table = <uint16_t*>reserve(total * words * sizeof(uint16_t), self.arrays)
        total = 0
        for tree in range(self.nodes.trees):
            outline = <sliced_tree*>self.slices.trees + tree
            first_exit, outline.first_leaf = outline.first_leaf, total
            for leaf in range(outline.leaves):
                value = self.nodes.value[self.nodes.roots[tree] + self.exits[first_exit + leaf]]
                single_value = <float>value
                if self.nodes.single:
                    memcpy(parts, &single_value, sizeof(float))
                else:
                    memcpy(parts, &value, sizeof(double))
                page = LEAVES_A_PAGE if outline.leaves <= most_paged else 1
                for word in range(words):
                    table[(total + (leaf & -page)) * words + word * page + (leaf & (page - 1))] = parts[word]
            total += padded(outline.leaves, most_paged)
        return 0

    cdef void estimate_cost(self, Py_ssize_t stages, double mask_ns) noexcept:
        """The weights are operations on masks, fitted to timings of boosted trees and forests."""
        cdef const Stage* end = self.slices.stages + stages
        cdef Py_ssize_t tree
        cdef double steps = 2 * end.first_mask + self.distinct.term_count + 60 * end.first_source
        for tree in range(self.nodes.trees):
            steps += 40
            if self.slices.trees[tree].form != SYMMETRIC:
                steps += self.slices.trees[tree].leaves * (1 if self.slices.trees[tree].form == SHALLOW else 3)
        self.slices.block_ns = mask_ns * (1000 + steps)
        self.slices.row_ns = mask_ns * (0.5 * self.nodes.trees + 3 * end.first_source)


cdef inline Py_ssize_t padded(Py_ssize_t leaves, Py_ssize_t most_paged) noexcept:
    """Where any tree may be paged, all start on a page."""
    return (leaves + LEAVES_A_PAGE - 1) & -LEAVES_A_PAGE if most_paged else leaves


cdef void fill_pivots(const Source* source, const double* edges, float* pivots) noexcept:
    cdef Py_ssize_t level, place, edge
    for level in range(source.levels):
        for place in range(1 << level):
            edge = ((2 * place + 1) << (source.levels - 1 - level)) - 1
            pivots[(1 << level) + place] = <float>edges[edge] if edge < source.count else <float>INFINITY
