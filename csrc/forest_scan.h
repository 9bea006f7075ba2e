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
} scan_test;

/* Makes a split by category an ordinary test, by writing it a column with -1 for left and 0 for right. */
typedef struct {
    uint32_t codes, sides; /* the offsets of the columns read and written */
    uint8_t set[SET_BYTES];
} scan_lookup;

typedef struct {
    void (*look_up)(const scan_lookup *lookup, uint8_t *bins);
    void (*find_leaves)(const scan_test *tests, int count, const uint8_t *bins, uint8_t *labels);
} scan_loops;

/* Compilers can vectorise the portable loops, since no branch, shift or index varies by row. */
static void look_up_portable(const scan_lookup *lookup, uint8_t *bins) {
    const uint8_t *codes = bins + lookup->codes;
    uint8_t bytes[SCAN_ROWS] = {0};
    for (int place = 0; place < SET_BYTES; place++) {
        const uint8_t byte = lookup->set[place], first_code = (uint8_t)(8 * place);
        if (!byte) continue;
        for (int row = 0; row < SCAN_ROWS; row++)
            bytes[row] |= (uint8_t)(-((uint8_t)(codes[row] & 0xF8) == first_code) & byte);
    }
    for (int row = 0; row < SCAN_ROWS; row++) {
        const uint8_t code = codes[row];
        const uint8_t bit = (code & 1 ? 0xAA : 0x55) & (code & 2 ? 0xCC : 0x33) & (code & 4 ? 0xF0 : 0x0F);
        bytes[row] = (uint8_t)(bytes[row] & bit) ? 0xFF : 0;
    }
    memcpy(bins + lookup->sides, bytes, SCAN_ROWS);
}

static void find_leaves_portable(const scan_test *tests, int count, const uint8_t *bins, uint8_t *labels) {
    uint8_t held[SCAN_ROWS] = {0};
    for (int k = 0; k < count; k++) {
        /* volatile, or GCC merges the loops of two tests into one that it then cannot vectorise */
        const volatile uint32_t offset = tests[k].column;
        const uint8_t *column = bins + offset;
        const uint8_t label = (uint8_t)tests[k].label, change = (uint8_t)(label ^ (k + 1));
        const int8_t limit = (int8_t)tests[k].limit;
        for (int row = 0; row < SCAN_ROWS; row++)
            held[row] ^= (uint8_t)(-(held[row] == label) & -((int8_t)column[row] >= limit) & change);
    }
    memcpy(labels, held, SCAN_ROWS);
}

static const scan_loops portable_loops = {look_up_portable, find_leaves_portable};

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

TARGET("avx2") static void look_up_avx2(const scan_lookup *lookup, uint8_t *bins) {
    const __m256i powers = _mm256_set1_epi64x((long long)0x8040201008040201ull);
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)lookup->set));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)lookup->set + 1));
    const __m256i *codes = (const __m256i *)(bins + lookup->codes);
    __m256i *sides = (__m256i *)(bins + lookup->sides);
    for (int v = 0; v < SCAN_ROWS / 32; v++) {
        __m256i code = _mm256_loadu_si256(codes + v);
        __m256i place = _mm256_and_si256(_mm256_srli_epi16(code, 3), _mm256_set1_epi8(15));
        __m256i bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(code, _mm256_set1_epi8(7)));
        __m256i byte =
            _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), code);
        _mm256_storeu_si256(sides + v, _mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit));
    }
}

/* Eight named vectors, so that every compiler keeps the whole block's labels in registers. */
#define EACH_VECTOR(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define START(v) __m256i held##v = _mm256_setzero_si256();
#define GOES_LEFT(v) _mm256_cmpgt_epi8(limit, _mm256_loadu_si256(column + v))
#define MOVES(v) _mm256_andnot_si256(GOES_LEFT(v), _mm256_cmpeq_epi8(held##v, label))
#define RELABEL(v) held##v = _mm256_blendv_epi8(held##v, fresh, MOVES(v));
#define FINISH(v) _mm256_storeu_si256((__m256i *)labels + v, held##v);

TARGET("avx2")
static void find_leaves_avx2(const scan_test *tests, int count, const uint8_t *bins, uint8_t *labels) {
    __m256i fresh = _mm256_setzero_si256();
    EACH_VECTOR(START)
    for (int k = 0; k < count; k++) {
        const __m256i *column = (const __m256i *)(bins + tests[k].column);
        const __m256i limit = _mm256_set1_epi32((int)tests[k].limit);
        const __m256i label = _mm256_set1_epi32((int)tests[k].label);
        fresh = _mm256_add_epi8(fresh, _mm256_set1_epi8(1));
        EACH_VECTOR(RELABEL)
    }
    EACH_VECTOR(FINISH)
}

static const scan_loops avx2_loops = {look_up_avx2, find_leaves_avx2};

static const scan_loops *fastest_loops(void) { return has_avx2() ? &avx2_loops : &portable_loops; }

#else
static const scan_loops *fastest_loops(void) { return &portable_loops; }
#endif

#endif
