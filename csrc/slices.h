/* The vector loops of the bit-sliced tree kernel, and the choice among instruction sets.
 *
 * A mask has one bit for each row of a block. Bit j of its 16-bit word i stands for row 32j + i, which is
 * the order in which shifts and logic alone turn 16 masks into a number for each row, and back.
 *
 * slices_loops.h holds the logic. It is compiled once after each slices_<instruction set>.h.
 */
#ifndef RISKBOUND_SLICES_H
#define RISKBOUND_SLICES_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define BLOCK_ROWS 512
#define MASK_BYTES (BLOCK_ROWS / 8)
#define MOST_PLANES 16   /* ranks and leaf numbers have 16 bits */
#define SHALLOW_DEPTH 6  /* the most levels of a SHALLOW tree */
#define TREES_AT_ONCE 8  /* whose leaves are added in one pass over the rows */
#define LEAVES_A_PAGE 64 /* see most_paged_leaves */
#define SPARE_MASKS 8    /* that find_leaves needs beyond one for each leaf */

/* Always aligned to its size. */
typedef struct {
    uint16_t words[BLOCK_ROWS / 16];
} row_mask;

enum tree_form {
    SYMMETRIC, /* one test for each level; a leaf's number is its path, with the root as the highest bit */
    SHALLOW,   /* filled out to a complete tree, with tests level by level; leaves as above */
    GENERAL    /* test k moves rows from the leaf number labels[k] to k + 1; parents come first */
};

typedef struct {
    int64_t form, depth, first_test, first_leaf, leaves, stage;
} sliced_tree;

typedef struct {
    /* A tree with no more leaves than this has them in pages: the lowest 16 bits of LEAVES_A_PAGE values,
     * then their next 16 bits, and so on. Other trees have a plain array. */
    int most_paged_leaves;
    /* Whether any magnitude is above the largest. Unless allowed, NaN counts as one that is. */
    int (*exceeds)(const char *numbers, ptrdiff_t stride, int single, ptrdiff_t count, double largest, int allow_nan);
    /* Rounds a column to float32, and says whether it holds a NaN. */
    int (*read_column)(const char *column, ptrdiff_t stride, int single, int rows, float *values);
    /* How many of 2^levels - 1 edges lie below each value. Level l of their search tree starts at pivots[2^l].
     * If asked to watch for ties, returns 0 only when no value equals an edge. */
    int (*rank)(const float *values, int rows, const float *pivots, int levels, int watch, uint16_t *ranks);
    /* masks[k] becomes the rows whose rank is above k, for k below count. No rank exceeds count. */
    void (*mask_ranks)(const uint16_t *ranks, int count, int levels, row_mask *masks);
    /* Adds the rows with NaN to each mask whose flag is set. */
    void (*mask_missing)(const float *values, const uint8_t *flags, int count, row_mask *masks);
    /* The rows that are in an even number of the listed masks. */
    void (*mask_parity)(const row_mask *masks, const uint16_t *terms, ptrdiff_t count, row_mask *result);
    /* Each row's leaf number. A test is the number of the mask of the rows that it sends right. */
    void (*find_leaves)(const sliced_tree *tree, const uint16_t *tests, const uint16_t *labels,
                        const row_mask *masks, row_mask *work, uint16_t *numbers);
    /* Adds up to TREES_AT_ONCE trees to the totals, in order. Leaves and totals are float if single. */
    void (*add_leaves)(const sliced_tree *trees, int count, const void *leaves, int single,
                       const uint16_t *numbers, int rows, void *totals);
} slice_loops;

#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define TARGET(features) __attribute__((target(features)))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define INLINE static __forceinline
#define TARGET(features)
#define UNROLLED
#endif

#include "slices_portable.h"
#include "slices_loops.h"

enum instruction_set { PORTABLE, AVX2, AVX512 };

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <immintrin.h>

#include "slices_avx2.h"
#include "slices_loops.h"

#include "slices_avx512.h"
#include "slices_loops.h"

#if defined(__GNUC__) || defined(__clang__)
#include <cpuid.h>
#define CPUID(leaf, words) __cpuid_count(leaf, 0, words[0], words[1], words[2], words[3])
#else
#include <intrin.h>
#define CPUID(leaf, words) __cpuidex((int *)words, leaf, 0)
#endif

TARGET("xsave") static inline int best_instruction_set(void) {
    const unsigned osxsave_and_avx = 3u << 27, avx2 = 1u << 5, avx512_f_and_bw = 1u << 16 | 1u << 30;
    const unsigned saves_256_bits = 0x06, saves_512_bits = 0xE6;
    unsigned highest[4], basic[4], extended[4], saved;
    CPUID(0, highest);
    CPUID(1, basic);
    if (highest[0] < 7 || (basic[2] & osxsave_and_avx) != osxsave_and_avx) return PORTABLE;
    CPUID(7, extended);
    saved = (unsigned)_xgetbv(0);
    if (!(extended[1] & avx2) || (saved & saves_256_bits) != saves_256_bits) return PORTABLE;
    if ((extended[1] & avx512_f_and_bw) != avx512_f_and_bw || (saved & saves_512_bits) != saves_512_bits)
        return AVX2;
    return AVX512;
}

static inline const slice_loops *loops_for(int set) {
    return set == AVX512 ? &loops_avx512 : set == AVX2 ? &loops_avx2 : &loops_portable;
}

#else
static inline int best_instruction_set(void) { return PORTABLE; }
static inline const slice_loops *loops_for(int set) { return (void)set, &loops_portable; }
#endif

#endif
