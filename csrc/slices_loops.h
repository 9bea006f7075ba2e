/* The loops that slices.h describes, for whichever instruction set was included last. */

#define bits NAMED(bits)
#define PARTS (int)(MASK_BYTES / sizeof(bits))
#define PART(masks, index) (((bits *)((masks) + (index)))[part])
#define EACH_PART for (int part = 0; part < PARTS; part++)
#define NO_ROWS EACH_WORD(0)
#define ALL_ROWS EACH_WORD(0xFFFF)

#ifndef SELECT
FEATURES INLINE bits NAMED(select)(bits choice, bits unset, bits set) {
    return XOR(unset, AND(choice, XOR(unset, set)));
}
#define SELECT NAMED(select)
#endif

/* One step of transposing a matrix of bits: a's high fields trade places with b's low ones. */
FEATURES INLINE void NAMED(trade)(bits *a, bits *b, int width, int low_fields) {
    const bits low = EACH_WORD(low_fields), old = *a;
    *a = SELECT(low, SHIFT_UP(*b, width), old);
    *b = SELECT(low, *b, SHIFT_DOWN(old, width));
}

/* In each byte, bit j of vector i becomes bit i of vector j. */
FEATURES INLINE void NAMED(transpose_bytes)(bits *v) {
    UNROLLED for (int i = 0; i < 4; i++) NAMED(trade)(v + 2 * i, v + 2 * i + 1, 1, 0x5555);
    UNROLLED for (int i = 0; i < 4; i++) NAMED(trade)(v + i + (i & 2), v + i + (i & 2) + 2, 2, 0x3333);
    UNROLLED for (int i = 0; i < 4; i++) NAMED(trade)(v + i, v + i + 4, 4, 0x0F0F);
}

/* Plane b holds bit b of each row's number. The caller gives the low 8 planes, or all 16 if `wide`. */
FEATURES INLINE void NAMED(store_numbers)(bits *planes, int wide, int part, uint16_t *numbers) {
    NAMED(transpose_bytes)(planes);
    if (wide) NAMED(transpose_bytes)(planes + 8);
    UNROLLED for (int i = 0; i < 8; i++) {
        bits low = planes[i], high = wide ? planes[i + 8] : NO_ROWS;
        NAMED(trade)(&low, &high, 8, 0x00FF);
        PART((row_mask *)numbers, i) = low;
        PART((row_mask *)numbers, i + 8) = high;
    }
}

FEATURES INLINE void NAMED(load_planes)(const uint16_t *numbers, int wide, int part, bits *planes) {
    UNROLLED for (int i = 0; i < 8; i++) {
        planes[i] = PART((const row_mask *)numbers, i);
        planes[i + 8] = PART((const row_mask *)numbers, i + 8);
        NAMED(trade)(planes + i, planes + i + 8, 8, 0x00FF);
    }
    NAMED(transpose_bytes)(planes);
    if (wide) NAMED(transpose_bytes)(planes + 8);
}

/* Compilers vectorise a loop over numbers only where they know the stride. */
#define BY_LAYOUT(LOOP)                                                \
    if (single && stride == sizeof(float)) LOOP(float, sizeof(float)); \
    else if (single) LOOP(float, stride);                              \
    else if (stride == sizeof(double)) LOOP(double, sizeof(double));   \
    else LOOP(double, stride)

FEATURES static int NAMED(exceeds)(const char *numbers, ptrdiff_t stride, int single, ptrdiff_t count, double largest,
                                   int allow_nan) {
    const int64_t refuse_nan = !allow_nan;
    int64_t found = 0;
#define CHECK(type, step)                                                           \
    for (ptrdiff_t i = 0; i < count; i++) do {                                      \
        const double size = fabs(*(const type *)(numbers + i * (ptrdiff_t)(step))); \
        found |= (size > largest) | (refuse_nan & (size != size));                  \
    } while (0)
    BY_LAYOUT(CHECK);
#undef CHECK
    return found != 0;
}

FEATURES static int NAMED(read_column)(const char *column, ptrdiff_t stride, int single, int rows, float *values) {
    int missing = 0;
#define READ(type, step) \
    for (int row = 0; row < rows; row++) values[row] = (float)*(const type *)(column + row * (ptrdiff_t)(step))
    BY_LAYOUT(READ);
#undef READ
    for (int row = 0; row < rows; row++) missing |= values[row] != values[row];
    return missing;
}

/* Several searches go abreast, since each step of one waits for the step before. */
FEATURES INLINE int NAMED(search)(const float *values, int rows, const float *pivots, int levels, int watch,
                                  uint16_t *ranks) {
    enum { ABREAST = 8 };
    int tied = 0;
    for (int row = 0; row < rows; row += ABREAST * LANES) {
        NAMED(places) at[ABREAST];
        UNROLLED for (int v = 0; v < ABREAST; v++) at[v] = FIRST_PLACES;
#define STEP(level)                                                                 \
    UNROLLED for (int v = 0; v < ABREAST; v++) {                                    \
        const NAMED(floats) value = LOAD_FLOATS(values + row + v * LANES);          \
        const NAMED(floats) pivot = LOOK_UP(pivots + (1 << (level)), level, at[v]); \
        if (watch) tied |= ANY_EQUAL(value, pivot);                                 \
        at[v] = DESCEND(at[v], value, pivot);                                       \
    }
        UNROLLED for (int level = 0; level < 9; level++) if (level < levels) STEP(level)
        for (int level = 9; level < levels; level++) STEP(level)
#undef STEP
        UNROLLED for (int v = 0; v < ABREAST; v++) STORE_PLACES(ranks + row + v * LANES, at[v]);
    }
    return tied;
}

FEATURES static int NAMED(rank)(const float *values, int rows, const float *pivots, int levels, int watch,
                                uint16_t *ranks) {
    return watch ? NAMED(search)(values, rows, pivots, levels, 1, ranks)
                 : NAMED(search)(values, rows, pivots, levels, 0, ranks);
}

/* Each plane, from the highest, halves the ranges: a rank reaches the middle of a range if it reaches the
 * end, or if it reaches the start and has this bit. */
FEATURES static void NAMED(mask_ranks)(const uint16_t *ranks, int count, int levels, row_mask *masks) {
    bits planes[PARTS][MOST_PLANES], start[PARTS];
    EACH_PART NAMED(load_planes)(ranks, levels > 8, part, planes[part]);
    for (int level = levels - 1; level >= 0; level--) {
        const ptrdiff_t half = (ptrdiff_t)1 << level;
        ptrdiff_t middle = half - 1;
        UNROLLED EACH_PART start[part] = ALL_ROWS;
        for (; middle + half < count; middle += 2 * half) UNROLLED EACH_PART {
            const bits end = PART(masks, middle + half);
            PART(masks, middle) = OR(end, AND(start[part], planes[part][level]));
            start[part] = end;
        }
        if (middle < count) UNROLLED EACH_PART PART(masks, middle) = AND(start[part], planes[part][level]);
    }
}

FEATURES static void NAMED(mask_missing)(const float *values, const uint8_t *flags, int count, row_mask *masks) {
    row_mask found = {{0}};
    bits missing[PARTS];
    for (int bit = 0; bit < 16; bit++, values += BLOCK_ROWS / 16)
        for (int word = 0; word < BLOCK_ROWS / 16; word++)
            found.words[word] |= (uint16_t)((values[word] != values[word]) << bit);
    memcpy(missing, &found, MASK_BYTES);
    for (int k = 0; k < count; k++) {
        const bits wanted = EACH_WORD(flags[k] ? 0xFFFF : 0);
        UNROLLED EACH_PART PART(masks, k) = OR(PART(masks, k), AND(missing[part], wanted));
    }
}

FEATURES static void NAMED(mask_parity)(const row_mask *masks, const uint16_t *terms, ptrdiff_t count,
                                        row_mask *result) {
    bits even[PARTS];
    UNROLLED EACH_PART even[part] = ALL_ROWS;
    for (ptrdiff_t k = 0; k < count; k++) UNROLLED EACH_PART even[part] = XOR(even[part], PART(masks, terms[k]));
    UNROLLED EACH_PART PART(result, 0) = even[part];
}

FEATURES INLINE void NAMED(find_symmetric)(int depth, int wide, const uint16_t *tests, const row_mask *masks,
                                           uint16_t *numbers) {
    EACH_PART {
        bits planes[MOST_PLANES];
        UNROLLED for (int b = 0; b < 8 + 8 * wide; b++)
            planes[b] = b < depth ? PART(masks, tests[depth - 1 - b]) : NO_ROWS;
        NAMED(store_numbers)(planes, wide, part, numbers);
    }
}

/* The turns that a row has taken select, among the tests of the next level, the one that it meets. */
FEATURES INLINE void NAMED(find_shallow)(int depth, const uint16_t *tests, const row_mask *masks, uint16_t *numbers) {
#define AMONG_1(first) PART(masks, tests[first])
#define AMONG_2(first) SELECT(turn[1], AMONG_1(first), AMONG_1(first + 1))
#define AMONG_4(first) SELECT(turn[2], AMONG_2(first), AMONG_2(first + 2))
#define AMONG_8(first) SELECT(turn[3], AMONG_4(first), AMONG_4(first + 4))
#define AMONG_16(first) SELECT(turn[4], AMONG_8(first), AMONG_8(first + 8))
#define AMONG_32(first) SELECT(turn[5], AMONG_16(first), AMONG_16(first + 16))
#define LEVEL(level, width)                                             \
    if (level < depth) {                                                \
        UNROLLED for (int b = level; b > 0; b--) turn[b] = turn[b - 1]; \
        turn[0] = AMONG_##width(width - 1);                             \
    }
    EACH_PART {
        bits turn[MOST_PLANES]; /* the latest first */
        UNROLLED for (int b = 0; b < 8; b++) turn[b] = NO_ROWS;
        LEVEL(0, 1) LEVEL(1, 2) LEVEL(2, 4) LEVEL(3, 8) LEVEL(4, 16) LEVEL(5, 32)
        NAMED(store_numbers)(turn, 0, part, numbers);
    }
#undef AMONG_1
#undef AMONG_2
#undef AMONG_4
#undef AMONG_8
#undef AMONG_16
#undef AMONG_32
#undef LEVEL
}

/* Takes three planes from the rows at each leaf, and merges the leaves in eights for the next three. */
FEATURES INLINE void NAMED(fold)(row_mask *at, ptrdiff_t count, int part, bits *planes) {
    planes[0] = planes[1] = planes[2] = NO_ROWS;
    if (count == 1) return;
    for (ptrdiff_t k = count; k & 7; k++) PART(at, k) = NO_ROWS;
    for (ptrdiff_t k = 0; k < count; k += 8) {
        const bits odd = OR(OR(PART(at, k + 1), PART(at, k + 3)), OR(PART(at, k + 5), PART(at, k + 7)));
        const bits second = OR(PART(at, k + 2), PART(at, k + 3)), last = OR(PART(at, k + 6), PART(at, k + 7));
        const bits upper = OR(OR(PART(at, k + 4), PART(at, k + 5)), last);
        planes[0] = OR(planes[0], odd);
        planes[1] = OR(planes[1], OR(second, last));
        planes[2] = OR(planes[2], upper);
        PART(at, k >> 3) = OR(OR(PART(at, k), PART(at, k + 1)), OR(second, upper));
    }
}

FEATURES INLINE void NAMED(find_general)(ptrdiff_t leaves, int wide, const uint16_t *tests, const uint16_t *labels,
                                         const row_mask *masks, row_mask *at, uint16_t *numbers) {
    UNROLLED EACH_PART PART(at, 0) = ALL_ROWS;
    for (ptrdiff_t k = 0; k < leaves - 1; k++) {
        const row_mask *test = masks + tests[k];
        row_mask *source = at + labels[k];
        UNROLLED EACH_PART {
            const bits here = PART(source, 0), right = PART(test, 0);
            PART(source, 0) = AND_NOT(here, right);
            PART(at, k + 1) = AND(here, right);
        }
    }
    EACH_PART {
        bits planes[MOST_PLANES];
        planes[15] = NO_ROWS;
        UNROLLED for (int b = 0; b < 9 + 6 * wide; b += 3) NAMED(fold)(at, ((leaves - 1) >> b) + 1, part, planes + b);
        NAMED(store_numbers)(planes, wide, part, numbers);
    }
}

FEATURES static void NAMED(find_leaves)(const sliced_tree *tree, const uint16_t *tests, const uint16_t *labels,
                                        const row_mask *masks, row_mask *work, uint16_t *numbers) {
    const int depth = (int)tree->depth, wide = tree->leaves > 256;
    tests += tree->first_test;
    labels += tree->first_test;
    if (tree->form == SHALLOW) NAMED(find_shallow)(depth, tests, masks, numbers);
    else if (tree->form == SYMMETRIC && wide) NAMED(find_symmetric)(depth, 1, tests, masks, numbers);
    else if (tree->form == SYMMETRIC) NAMED(find_symmetric)(depth, 0, tests, masks, numbers);
    else if (wide) NAMED(find_general)(tree->leaves, 1, tests, labels, masks, work, numbers);
    else NAMED(find_general)(tree->leaves, 0, tests, labels, masks, work, numbers);
}

/* The i-th of four 16-bit numbers that were loaded together, in either byte order. */
FEATURES INLINE uint16_t NAMED(number_among)(uint64_t four, int i) {
    const union {
        uint16_t each[4];
        uint64_t all;
    } shifts = {{0, 16, 32, 48}};
    return (uint16_t)(four >> (uint16_t)(shifts.all >> 16 * i));
}

/* With a constant count, the loop over trees unrolls and the totals stay in registers.
 * Loads set the pace, so one load brings the leaf numbers of four rows. */
FEATURES INLINE void NAMED(add_plain_leaves)(const sliced_tree *trees, int count, const void *leaves, int single,
                                             const uint16_t *numbers, int rows, void *totals) {
#define ADD(type)                                                                                                   \
    const type *tables[TREES_AT_ONCE];                                                                              \
    UNROLLED for (int tree = 0; tree < count; tree++) tables[tree] = (const type *)leaves + trees[tree].first_leaf; \
    for (ptrdiff_t row = 0; row < rows; row += 4) {                                                                 \
        type sums[4];                                                                                               \
        UNROLLED for (int i = 0; i < 4; i++) sums[i] = ((type *)totals)[row + i];                                   \
        UNROLLED for (int tree = 0; tree < count; tree++) {                                                         \
            uint64_t four;                                                                                          \
            memcpy(&four, numbers + tree * BLOCK_ROWS + row, sizeof(four));                                         \
            UNROLLED for (int i = 0; i < 4; i++) sums[i] += tables[tree][NAMED(number_among)(four, i)];             \
        }                                                                                                           \
        UNROLLED for (int i = 0; i < 4; i++) ((type *)totals)[row + i] = sums[i];                                   \
    }
    if (single) {
        ADD(float)
    } else {
        ADD(double)
    }
#undef ADD
}

FEATURES static void NAMED(add_leaves)(const sliced_tree *trees, int count, const void *leaves, int single,
                                       const uint16_t *numbers, int rows, void *totals) {
    while (count) {
        const int paged = trees->leaves <= MOST_PAGED_LEAVES;
        int alike = 1;
        while (alike < count && (trees[alike].leaves <= MOST_PAGED_LEAVES) == paged) alike++;
#if MOST_PAGED_LEAVES
        if (paged && single) add_paged_leaves(trees, alike, leaves, 2, numbers, rows, (bits *)totals);
        else if (paged) add_paged_leaves(trees, alike, leaves, 4, numbers, rows, (bits *)totals);
        else
#endif
        if (alike >= 4) NAMED(add_plain_leaves)(trees, alike = 4, leaves, single, numbers, rows, totals);
        else NAMED(add_plain_leaves)(trees, alike = 1, leaves, single, numbers, rows, totals);
        trees += alike;
        numbers += alike * BLOCK_ROWS;
        count -= alike;
    }
}

static const slice_loops NAMED(loops) = {
    MOST_PAGED_LEAVES,   NAMED(exceeds),     NAMED(read_column), NAMED(rank),       NAMED(mask_ranks),
    NAMED(mask_missing), NAMED(mask_parity), NAMED(find_leaves), NAMED(add_leaves),
};

#undef bits
#undef BY_LAYOUT
#undef PARTS
#undef PART
#undef EACH_PART
#undef NO_ROWS
#undef ALL_ROWS
#undef NAMED
#undef FEATURES
#undef MOST_PAGED_LEAVES
#undef EACH_WORD
#undef AND
#undef OR
#undef XOR
#undef AND_NOT
#undef SELECT
#undef SHIFT_UP
#undef SHIFT_DOWN
#undef LANES
#undef LOAD_FLOATS
#undef FIRST_PLACES
#undef LOOK_UP
#undef DESCEND
#undef ANY_EQUAL
#undef STORE_PLACES
