/* Compares each loop of csrc/slices.h with a plain twin, without Python, so that it can run under an emulator. */
#include <stdio.h>
#include <stdlib.h>

#include "slices.h"

#define MOST_EDGES 3000
#define MOST_LEAVES 2048
#define ALIGNED _Alignas(MASK_BYTES)
#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "Line %d: %s is false.\n", __LINE__, #condition), exit(1)

static ALIGNED row_mask masks[MOST_EDGES + 1], work[MOST_LEAVES + SPARE_MASKS];

static int below(int limit) { return rand() % limit; }

static int has_row(const row_mask *mask, int row) { return mask->words[row % 32] >> row / 32 & 1; }

/* From a column of numbers to the masks of its edges 0, 1, 2 and so on, and to that of a set. */
static void check_masks(const slice_loops *loops) {
    static double doubles[3 * BLOCK_ROWS];
    static float floats[3 * BLOCK_ROWS], values[BLOCK_ROWS], pivots[2 * MOST_EDGES];
    static ALIGNED uint16_t ranks[BLOCK_ROWS];
    static uint8_t missing_right[MOST_EDGES];
    const int count = 1 + below(1 + (MOST_EDGES - 1) / (1 << below(12))), rows = 1 + below(BLOCK_ROWS);
    const int single = below(2), step = 1 + 2 * below(2), gaps = below(2), ties = below(2);
    const char *column = single ? (const char *)floats : (const char *)doubles;
    const ptrdiff_t stride = step * (single ? sizeof(float) : sizeof(double));
    int levels = 0, missing = 0, tied = 0, large = 0;
    uint16_t terms[5];
    while (count >> levels) levels++;
    for (int level = 0; level < levels; level++)
        for (int place = 0; place < 1 << level; place++) {
            const int edge = ((2 * place + 1) << (levels - 1 - level)) - 1;
            pivots[(1 << level) + place] = edge < count ? edge : INFINITY;
        }
    for (int edge = 0; edge < count; edge++) missing_right[edge] = below(2);
    for (int term = 0; term < 5; term++) terms[term] = below(count);
    for (int row = 0; row < rows; row++) {
        const double value = gaps && !below(9) ? NAN : below(count + 2) - (ties ? 1 : 0.5);
        floats[row * step] = doubles[row * step] = value;
        missing |= isnan(value) != 0;
        tied |= ties && value >= 0 && value < count;
        large |= fabs(value) > count - 1;
    }

    CHECK(loops->exceeds(column, stride, single, rows, count - 1, 1) == large);
    CHECK(loops->exceeds(column, stride, single, rows, count - 1, 0) == (large | missing));
    CHECK(loops->read_column(column, stride, single, rows, values) == missing);
    CHECK(loops->rank(values, rows, pivots, levels, ties, ranks) || !tied);
    loops->mask_ranks(ranks, count, levels, masks);
    loops->mask_missing(values, missing_right, count, masks);
    loops->mask_parity(masks, terms, 5, masks + count);
    for (int row = 0; row < rows; row++) {
        const double value = doubles[row * step];
        int even = 1;
        for (int edge = 0; edge < count; edge++)
            CHECK(has_row(masks + edge, row) == (isnan(value) ? missing_right[edge] : value > edge));
        for (int term = 0; term < 5; term++) even ^= has_row(masks + terms[term], row);
        CHECK(has_row(masks + count, row) == even);
    }
}

static int leaf_of(const sliced_tree *tree, const uint16_t *tests, const uint16_t *labels, int row) {
    int leaf = 0;
    if (tree->form == GENERAL) {
        for (int k = 0; k < tree->leaves - 1; k++)
            if (labels[k] == leaf && has_row(masks + tests[k], row)) leaf = k + 1;
        return leaf;
    }
    for (int level = 0; level < tree->depth; level++)
        leaf = 2 * leaf + has_row(masks + tests[tree->form == SYMMETRIC ? level : (1 << level) - 1 + leaf], row);
    return leaf;
}

/* From random masks through random trees to totals. */
static void check_trees(const slice_loops *loops) {
    static ALIGNED uint16_t numbers[TREES_AT_ONCE * BLOCK_ROWS], leaves[TREES_AT_ONCE * MOST_LEAVES * 4];
    static ALIGNED union {
        float floats[BLOCK_ROWS];
        double doubles[BLOCK_ROWS];
    } totals;
    static uint16_t tests[MOST_LEAVES], labels[MOST_LEAVES];
    static double values[MOST_LEAVES];
    const int count = 1 + below(TREES_AT_ONCE), rows = 1 + below(BLOCK_ROWS), single = below(2), words = 4 - 2 * single;
    sliced_tree trees[TREES_AT_ONCE];
    double expected[BLOCK_ROWS] = {0};
    memset(&totals, 0, sizeof(totals));
    for (int k = 0; k < MOST_EDGES; k++)
        for (int word = 0; word < BLOCK_ROWS / 16; word++) masks[k].words[word] = (uint16_t)rand();
    for (int t = 0; t < count; t++) {
        const int form = below(3), depth = below(form == SHALLOW ? SHALLOW_DEPTH + 1 : 12);
        const int size = form == GENERAL ? 1 + below(1 << depth) : 1 << depth;
        const int page = size <= loops->most_paged_leaves ? LEAVES_A_PAGE : 1;
        trees[t] = (sliced_tree){form, depth, 0, t * MOST_LEAVES, size, 0};
        for (int leaf = 0; leaf < size; leaf++) {
            const float narrow = values[leaf] = rand() / 7e8 - 1;
            uint16_t parts[4];
            memcpy(parts, single ? (const void *)&narrow : values + leaf, 2 * words);
            for (int word = 0; word < words; word++)
                leaves[(t * MOST_LEAVES + leaf / page * page) * words + word * page + leaf % page] = parts[word];
            tests[leaf] = below(MOST_EDGES);
            labels[leaf] = below(leaf + 1);
        }
        loops->find_leaves(trees + t, tests, labels, masks, work, numbers + t * BLOCK_ROWS);
        for (int row = 0; row < rows; row++) {
            const int leaf = leaf_of(trees + t, tests, labels, row);
            CHECK(numbers[t * BLOCK_ROWS + row] == leaf);
            expected[row] = single ? (float)expected[row] + (float)values[leaf] : expected[row] + values[leaf];
        }
    }
    loops->add_leaves(trees, count, leaves, single, numbers, rows, &totals);
    for (int row = 0; row < rows; row++) CHECK((single ? totals.floats[row] : totals.doubles[row]) == expected[row]);
}

int main(void) {
    const char *names[] = {"portable", "AVX2", "AVX-512"};
    for (int set = PORTABLE; set <= best_instruction_set(); set++) {
        for (int trial = 0; trial < 300; trial++) {
            check_masks(loops_for(set));
            check_trees(loops_for(set));
        }
        printf("The %s loops agree with their twins.\n", names[set]);
    }
    return 0;
}
