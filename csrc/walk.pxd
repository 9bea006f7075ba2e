# Evaluates trees by walking down them, many walkers abreast and without branches. forest_walk.pyx lays them out.
#
# A row is first turned into keys, one for each slot: a feature with a rule. Key 0 goes left at every split, and the
# largest goes right.

from libc.math cimport isnan
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from matrix cimport Matrix, address
from trees cimport BY_CATEGORY, CACHE_LINE, MISSING_LEFT, Nodes, category_code, narrow_key, sort_key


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
    ABREAST = 8  # that are held in registers
    LATER_STEPS = 4  # between looks at who has arrived
    STEPS_BELOW_CROWN = 6  # before the first look

cdef enum:  # In trees with categories, three more numbers follow each key. They are 0 unless it is a known code's.
    IS_CODE = 1  # all ones
    WORD = 2
    BIT = 3
    KEYS_A_PROBE = 4


# A leaf reads slot 0, whose key is always 0, and is its own left child: a walker that has arrived stays.
cdef struct WideNode:
    uint64_t limit  # the largest key that goes left, the start of a set in right_words, or a leaf's value
    uint32_t slot
    uint32_t left  # how far on the left child is; the right one follows it


cdef struct NarrowNode:  # where float32 keys are enough; a float64 leaf has its own cell, `limit` cells on
    uint32_t limit
    uint16_t slot, left


ctypedef fused Node:
    NarrowNode
    WideNode


cdef struct Slot:
    int32_t feature
    uint32_t rule
    uint32_t words  # the size of the sets that read it


cdef struct Walk:
    Nodes source
    const void* nodes
    const int64_t* roots
    const Slot* slots
    const uint32_t* right_words  # the sets of categories that go right
    Py_ssize_t slot_count, keys_a_row, most_depth
    double usual_depth
    double row_ns  # the rough cost of a row
    bint narrow, has_categories
    bint keyless  # whether a row meets so few of the slots that each step had better make its own key
    bint uncached  # whether the nodes are too many to stay in the cache


cdef inline Py_ssize_t key_bytes(const Walk* walk) noexcept nogil:
    """For one row."""
    return walk.keys_a_row * (4 if walk.narrow else 8)


cdef inline Py_ssize_t distance_to_children(const Walk* walk, Py_ssize_t node) noexcept nogil:
    return (<const NarrowNode*>walk.nodes)[node].left if walk.narrow else (<const WideNode*>walk.nodes)[node].left


cdef inline void put_key(const Node* kind, void* keys, Py_ssize_t place, uint64_t key) noexcept nogil:
    if Node is NarrowNode:
        (<uint32_t*>keys)[place] = <uint32_t>key
    else:
        (<uint64_t*>keys)[place] = key


cdef inline uint64_t get_key(const Node* kind, const void* keys, Py_ssize_t place) noexcept nogil:
    if Node is NarrowNode:
        return (<const uint32_t*>keys)[place]
    else:
        return (<const uint64_t*>keys)[place]


cdef inline uint64_t number_key(const Node* kind, double value, uint32_t rule) noexcept nogil:
    cdef uint64_t key
    if Node is NarrowNode:
        key = narrow_key(value)
    else:
        key = sort_key(value)
    return <uint64_t>(rule & MISSING_LEFT) - 1 if isnan(value) else key


cdef inline double read(const Matrix* X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Volatile, or GCC vectorises the loop over slots into one that is several times slower."""
    if X.single:
        return (<const volatile float*>address(X, row, column))[0]
    return (<const volatile double*>address(X, row, column))[0]


cdef inline void make_keys(const Node* kind, const Walk* walk, const Matrix* rows, char* keys) noexcept nogil:
    cdef Matrix X = rows[0]
    cdef const Slot* slots = walk.slots
    cdef Py_ssize_t row, slot, place, count = walk.slot_count
    cdef int64_t code
    cdef double value
    for row in range(X.rows):
        if not walk.has_categories:
            put_key(kind, keys, 0, 0)
            for slot in range(1, count):
                put_key(kind, keys, slot, number_key(kind, read(&X, row, slots[slot].feature), slots[slot].rule))
        else:
            memset(keys, 0, key_bytes(walk))
            for slot in range(1, count):
                value, place = read(&X, row, slots[slot].feature), slot * KEYS_A_PROBE
                if not slots[slot].rule & BY_CATEGORY or isnan(value):
                    put_key(kind, keys, place, number_key(kind, value, slots[slot].rule))
                    continue
                code = category_code(value, walk.source.single)
                if <uint64_t>code >> 5 >= slots[slot].words:
                    put_key(kind, keys, place, UINT64_MAX)
                else:
                    put_key(kind, keys, place + IS_CODE, UINT64_MAX)
                    put_key(kind, keys, place + WORD, code >> 5)
                    put_key(kind, keys, place + BIT, <uint64_t>1 << (code & 31))
        keys += key_bytes(walk)


cdef inline const Node* step(const Node* node, const char* keys, const uint32_t* right_words) noexcept nogil:
    cdef size_t slot = node.slot, ahead = node.left
    cdef uint64_t word
    if Node is NarrowNode:
        ahead += <uint32_t>get_key(node, keys, slot) > node.limit
    else:
        ahead += get_key(node, keys, slot) > node.limit
    if right_words != NULL:
        word = right_words[(node.limit & get_key(node, keys, slot + IS_CODE)) + get_key(node, keys, slot + WORD)]
        ahead += word & get_key(node, keys, slot + BIT) != 0
    return node + ahead


cdef inline void advance_by_rule(
    const Node** at, Py_ssize_t count, const char* keys, const uint32_t* offsets, Py_ssize_t steps, bint uncached,
    const uint32_t* right_words,
) noexcept nogil:
    cdef const Node* group[ABREAST]
    cdef Py_ssize_t i, first
    # Two steps at once save work, but only where the second need not wait for memory.
    for _ in range(steps if uncached else steps & 1):
        for i in range(count):
            at[i] = step(at[i], keys if offsets == NULL else keys + offsets[i], right_words)
            prefetch(at[i])
    for i in range(ABREAST):
        at[count + i] = at[count - 1]
    for _ in range(0 if uncached else steps >> 1):
        first = 0
        while first < count:
            for i in range(ABREAST):
                group[i] = step(at[first + i], keys if offsets == NULL else keys + offsets[first + i], right_words)
            for i in range(ABREAST):
                at[first + i] = step(group[i], keys if offsets == NULL else keys + offsets[first + i], right_words)
                prefetch(at[first + i])
            first += ABREAST


cdef inline void advance(
    const Walk* walk, const Node** at, Py_ssize_t count, const char* keys, const uint32_t* offsets, Py_ssize_t steps
) noexcept nogil:
    """Each walker reads the keys at its offset, if there are offsets. Both arrays have room for ABREAST more.

    The constant NULLs let the compiler make a loop for each case.
    """
    if walk.has_categories and offsets == NULL:
        advance_by_rule(at, count, keys, NULL, steps, walk.uncached, walk.right_words)
    elif walk.has_categories:
        advance_by_rule(at, count, keys, offsets, steps, walk.uncached, walk.right_words)
    elif offsets == NULL:
        advance_by_rule(at, count, keys, NULL, steps, walk.uncached, NULL)
    else:
        advance_by_rule(at, count, keys, offsets, steps, walk.uncached, NULL)


cdef inline void descend(
    const Walk* walk, const Node** at, Py_ssize_t count, const char* keys, Py_ssize_t stride, Py_ssize_t steps
) noexcept nogil:
    """Moves each walker down to its leaf. Walker i reads the keys at i * stride.

    All advance a little before any goes on, so that their waits for memory overlap. After the given number of
    steps, those that have arrived drop out.
    """
    cdef uint32_t walkers[PARTY + ABREAST]
    cdef uint32_t offsets[PARTY + ABREAST]
    cdef const Node* going[PARTY + ABREAST]
    cdef const Node* node
    cdef Py_ssize_t i, walker, left = 0
    if stride:
        for i in range(count):
            offsets[i] = <uint32_t>i * <uint32_t>stride
        memset(&offsets[count], 0, ABREAST * sizeof(uint32_t))
    advance(walk, at, count, keys, &offsets[0] if stride else NULL, steps)
    if steps >= walk.most_depth:
        return
    for i in range(count):
        node = at[i]
        walkers[left], going[left] = <uint32_t>i, node
        left += node.left != 0
    while left:
        count, left = left, 0
        if stride:
            for i in range(count):
                offsets[i] = walkers[i] * <uint32_t>stride
            memset(&offsets[count], 0, ABREAST * sizeof(uint32_t))
        advance(walk, &going[0], count, keys, &offsets[0] if stride else NULL, LATER_STEPS)
        for i in range(count):
            walker, node = walkers[i], going[i]
            at[walker] = node
            walkers[left], going[left] = <uint32_t>walker, node
            left += node.left != 0


cdef inline void descend_keyless(
    const Walk* walk, const Node** at, Py_ssize_t count, const Matrix* X, Py_ssize_t row
) noexcept nogil:
    cdef const Node* node
    cdef const Slot* slot
    cdef Py_ssize_t i
    cdef uint64_t key
    for _ in range(walk.most_depth):
        for i in range(count):
            node = at[i]
            slot = walk.slots + node.slot
            key = number_key(node, read(X, row, slot.feature), slot.rule)
            if Node is NarrowNode:
                key = <uint32_t>key
            at[i] = node + node.left + ((key > node.limit) & (node.left != 0))


cdef inline Py_ssize_t steps_from_root(const Walk* walk) noexcept nogil:
    return walk.most_depth if walk.most_depth <= walk.usual_depth + 3 else <Py_ssize_t>(walk.usual_depth + 0.5)


cdef inline float single_leaf(const Node* node) noexcept nogil:
    cdef float leaf
    memcpy(&leaf, &node.limit, sizeof(leaf))
    return leaf


cdef inline double double_leaf(const Node* node) noexcept nogil:
    cdef double leaf
    if Node is NarrowNode:
        memcpy(&leaf, node + node.limit, sizeof(leaf))
    else:
        memcpy(&leaf, &node.limit, sizeof(leaf))
    return leaf


cdef inline double add_in_order(const Walk* walk, double total, const Node** at, Py_ssize_t count) noexcept nogil:
    cdef float single_total = <float>total
    cdef Py_ssize_t i
    if walk.source.single:
        for i in range(count):
            single_total += single_leaf(at[i])
        return single_total
    for i in range(count):
        total += double_leaf(at[i])
    return total


cdef inline void walk_by_rows(
    const Node* nodes, const Walk* walk, const char* keys, const Matrix* X, Py_ssize_t first_member,
    Py_ssize_t end_member, double* out,
) noexcept nogil:
    """Adds the members' leaves to out. A party is one row's trees, of however many members."""
    cdef const int64_t* first_tree = walk.source.first_tree
    cdef const Node* at[PARTY + ABREAST]
    cdef Py_ssize_t i, row, member, start, stop, count, tree = first_tree[first_member]
    cdef double* total
    while tree < first_tree[end_member]:
        count = min(<int64_t>PARTY, first_tree[end_member] - tree)
        while first_tree[first_member + 1] <= tree:
            first_member += 1
        for row in range(X.rows):
            for i in range(count):
                at[i] = nodes + walk.roots[tree + i]
            if walk.keyless:
                descend_keyless(walk, &at[0], count, X, row)
            else:
                descend(walk, &at[0], count, keys + row * key_bytes(walk), 0, steps_from_root(walk))
            member, start = first_member, 0
            while start < count:
                stop, total = min(<int64_t>count, first_tree[member + 1] - tree), out + row * walk.source.members
                total[member] = add_in_order(walk, total[member], &at[start], stop - start)
                member, start = member + 1, stop
        tree += count


cdef inline void walk_one_tree(
    const Node* nodes, const Walk* walk, Py_ssize_t tree, const char* keys, Py_ssize_t rows, const uint32_t* starts,
    const uint16_t* choices, void* totals,
) noexcept nogil:
    """Adds a tree's leaves to the rows' totals. With starts, a row sets out from node `starts[choices[row]]`."""
    cdef const Node* at[PARTY + ABREAST]
    cdef Py_ssize_t i, count, first = 0, stride = key_bytes(walk)
    cdef Py_ssize_t steps = steps_from_root(walk) if starts == NULL else STEPS_BELOW_CROWN
    cdef const Node* root = nodes + walk.roots[tree]
    # Where the rows will visit much of the next tree, it is quicker to fetch all of it in order meanwhile.
    cdef const char* ahead = <const char*>(nodes + walk.roots[tree + 1])
    cdef Py_ssize_t lines = (<const char*>(nodes + walk.roots[min(tree + 2, walk.source.trees)]) - ahead) // CACHE_LINE
    cdef Py_ssize_t lines_a_party = lines // ((rows + PARTY - 1) // PARTY) if walk.uncached and lines < 4 * rows else 0
    while first < rows:
        for _ in range(lines_a_party):
            prefetch(ahead)
            ahead += CACHE_LINE
        count = min(<Py_ssize_t>PARTY, rows - first)
        if starts == NULL:
            for i in range(count):
                at[i] = root
        else:
            for i in range(count):
                at[i] = root + starts[choices[first + i]]
        descend(walk, &at[0], count, keys + first * stride, stride, steps)
        if walk.source.single:
            for i in range(count):
                (<float*>totals)[first + i] += single_leaf(at[i])
        else:
            for i in range(count):
                (<double*>totals)[first + i] += double_leaf(at[i])
        first += count
