/* Finds the leaves of one small tree for a block of rows, by putting every test to every row at once.
 *
 * A row carries a label, at first 0. Test k applies to the rows that carry its label, and gives those that it
 * sends right the new label k + 1. Parents come before children, so the last label names the leaf.
 */
#ifndef RISKBOUND_FOREST_SCAN_H
#define RISKBOUND_FOREST_SCAN_H

#include <stdint.h>
#include <string.h>

#define SCAN_ROWS 256
#define SET_BYTES 32

/* limit and label hold one byte four times over, since a 32-bit broadcast is a plain load. */
typedef struct {
    uint32_t column; /* the offset of its bins */
    uint32_t limit;  /* bins below this, as signed bytes, go left */
    uint32_t label;
    int32_t set; /* the bit set of the bins that go left, or -1 if limit decides */
} scan_test;

typedef void (*leaf_finder)(const scan_test *tests, int count, const uint8_t *bins, const uint8_t *sets,
                            uint8_t *labels);

/* Written so that compilers vectorise it for whatever every processor of the target has. */
static void find_leaves_portable(const scan_test *tests, int count, const uint8_t *bins, const uint8_t *sets,
                                 uint8_t *labels) {
    uint8_t held[SCAN_ROWS] = {0};
    for (int k = 0; k < count; k++) {
        const uint8_t *column = bins + tests[k].column;
        const uint8_t label = (uint8_t)tests[k].label, change = (uint8_t)(label ^ (k + 1));
        const int8_t limit = (int8_t)tests[k].limit;
        if (tests[k].set < 0) {
            for (int row = 0; row < SCAN_ROWS; row++)
                held[row] ^= (uint8_t)(-(held[row] == label) & -((int8_t)column[row] >= limit) & change);
        } else {
            const uint8_t *set = sets + (size_t)tests[k].set * SET_BYTES;
            for (int row = 0; row < SCAN_ROWS; row++)
                if (held[row] == label && !(set[column[row] >> 3] >> (column[row] & 7) & 1)) held[row] ^= change;
        }
    }
    memcpy(labels, held, SCAN_ROWS);
}

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <immintrin.h>

#if defined(__GNUC__) || defined(__clang__)
#include <cpuid.h>
#define TARGET(features) __attribute__((target(features)))
#define CPUID(leaf, words) __cpuid_count(leaf, 0, words[0], words[1], words[2], words[3])
#else
#include <intrin.h>
#define TARGET(features)
#define CPUID(leaf, words) __cpuidex((int *)words, leaf, 0)
#endif

TARGET("xsave") static int has_avx2(void) {
    const unsigned osxsave_and_avx = 3u << 27, avx2 = 1u << 5, saves_wide_registers = 6;
    unsigned highest[4], basic[4], extended[4];
    CPUID(0, highest);
    CPUID(1, basic);
    if (highest[0] < 7 || (basic[2] & osxsave_and_avx) != osxsave_and_avx) return 0;
    CPUID(7, extended);
    return (extended[1] & avx2) && (_xgetbv(0) & saves_wide_registers) == saves_wide_registers;
}

TARGET("avx2") static inline __m256i in_set(__m256i bins, __m256i low_half, __m256i high_half) {
    const __m256i powers = _mm256_set1_epi64x((long long)0x8040201008040201ull);
    __m256i place = _mm256_and_si256(_mm256_srli_epi16(bins, 3), _mm256_set1_epi8(15));
    __m256i bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(bins, _mm256_set1_epi8(7)));
    __m256i byte =
        _mm256_blendv_epi8(_mm256_shuffle_epi8(low_half, place), _mm256_shuffle_epi8(high_half, place), bins);
    return _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit);
}

/* Eight named vectors, so that every compiler keeps the whole block's labels in registers. */
#define EACH_VECTOR(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define BINS(v) _mm256_loadu_si256(column + v)
#define RELABEL(v, left) \
    held##v = _mm256_blendv_epi8(held##v, fresh, _mm256_andnot_si256(left, _mm256_cmpeq_epi8(held##v, label)));
#define START(v) __m256i held##v = _mm256_setzero_si256();
#define BY_LIMIT(v) RELABEL(v, _mm256_cmpgt_epi8(limit, BINS(v)))
#define BY_SET(v) RELABEL(v, in_set(BINS(v), low_half, high_half))
#define FINISH(v) _mm256_storeu_si256((__m256i *)labels + v, held##v);

TARGET("avx2")
static void find_leaves_avx2(const scan_test *tests, int count, const uint8_t *bins, const uint8_t *sets,
                             uint8_t *labels) {
    __m256i fresh = _mm256_setzero_si256();
    EACH_VECTOR(START)
    for (int k = 0; k < count; k++) {
        const __m256i *column = (const __m256i *)(bins + tests[k].column);
        const __m256i label = _mm256_set1_epi32((int)tests[k].label);
        fresh = _mm256_add_epi8(fresh, _mm256_set1_epi8(1));
        if (tests[k].set < 0) {
            const __m256i limit = _mm256_set1_epi32((int)tests[k].limit);
            EACH_VECTOR(BY_LIMIT)
        } else {
            const __m128i *set = (const __m128i *)(sets + (size_t)tests[k].set * SET_BYTES);
            const __m256i low_half = _mm256_broadcastsi128_si256(_mm_loadu_si128(set));
            const __m256i high_half = _mm256_broadcastsi128_si256(_mm_loadu_si128(set + 1));
            EACH_VECTOR(BY_SET)
        }
    }
    EACH_VECTOR(FINISH)
}

static leaf_finder fastest_leaf_finder(void) { return has_avx2() ? find_leaves_avx2 : find_leaves_portable; }

#else
static leaf_finder fastest_leaf_finder(void) { return find_leaves_portable; }
#endif

#endif
