/* The operations that slices_loops.h needs, in AVX-512 F and BW. slices_portable.h says what they mean. */

#define NAMED(name) name##_avx512
#define FEATURES TARGET("avx512f,avx512bw")
#define MOST_PAGED_LEAVES 640

typedef __m512i bits_avx512;
#define EACH_WORD(word) _mm512_set1_epi16((short)(word))
#define AND _mm512_and_si512
#define OR _mm512_or_si512
#define XOR _mm512_xor_si512
#define AND_NOT(a, b) _mm512_andnot_si512(b, a)
#define SELECT(choice, unset, set) _mm512_ternarylogic_epi64(unset, choice, set, 0xB8)
#define SHIFT_UP _mm512_slli_epi64
#define SHIFT_DOWN _mm512_srli_epi64

#define LANES 16
typedef __m512 floats_avx512;
typedef __m512i places_avx512;
#define LOAD_FLOATS _mm512_loadu_ps
#define FIRST_PLACES _mm512_setzero_si512()
#define LOOK_UP look_up_avx512
#define DESCEND descend_avx512
#define ANY_EQUAL(value, pivot) _mm512_cmp_ps_mask(value, pivot, _CMP_EQ_OQ)
#define STORE_PLACES(ranks, at) _mm256_storeu_si256((__m256i *)(ranks), _mm512_cvtepi32_epi16(at))

#define BY_BIT(bit, low, high) _mm512_mask_blend_ps(_mm512_test_epi32_mask(at, _mm512_set1_epi32(1 << bit)), low, high)
#define AMONG_32(first) _mm512_permutex2var_ps(_mm512_loadu_ps(table + first), at, _mm512_loadu_ps(table + first + 16))
#define AMONG_64(first) BY_BIT(5, AMONG_32(first), AMONG_32(first + 32))
#define AMONG_128(first) BY_BIT(6, AMONG_64(first), AMONG_64(first + 64))
#define AMONG_256(first) BY_BIT(7, AMONG_128(first), AMONG_128(first + 128))

FEATURES INLINE __m512 look_up_avx512(const float *table, int level, __m512i at) {
    if (level <= 4) return _mm512_permutexvar_ps(at, _mm512_loadu_ps(table));
    if (level == 5) return AMONG_32(0);
    if (level == 6) return AMONG_64(0);
    if (level == 7) return AMONG_128(0);
    if (level == 8) return AMONG_256(0);
    return _mm512_i32gather_ps(at, table, 4);
}

#undef BY_BIT
#undef AMONG_32
#undef AMONG_64
#undef AMONG_128
#undef AMONG_256

FEATURES INLINE __m512i descend_avx512(__m512i at, __m512 value, __m512 pivot) {
    const __m512i left = _mm512_add_epi32(at, at);
    return _mm512_mask_add_epi32(left, _mm512_cmp_ps_mask(value, pivot, _CMP_GT_OQ), left, _mm512_set1_epi32(1));
}

/* One instruction looks up 16 bits of a leaf for 32 rows. `words` is 2 for float leaves and 4 for double. */
FEATURES INLINE void look_up_pages(const __m512i *pages, int leaves, int words, __m512i at, __m512i *found) {
    UNROLLED for (int w = 0; w < words; w++) found[w] = _mm512_permutex2var_epi16(pages[2 * w], at, pages[2 * w + 1]);
    for (int first = LEAVES_A_PAGE; first < leaves; first += LEAVES_A_PAGE) {
        const __mmask32 reached = _mm512_cmpge_epu16_mask(at, EACH_WORD(first));
        pages += 2 * words;
        UNROLLED for (int w = 0; w < words; w++) found[w] =
            _mm512_mask_mov_epi16(found[w], reached, _mm512_permutex2var_epi16(pages[2 * w], at, pages[2 * w + 1]));
    }
}

/* Joins the words of 32 leaves, and adds them to as many vectors of totals as a leaf has words. */
FEATURES INLINE void add_words(const __m512i *found, int words, __m512i *sums) {
    const __m512i low[2] = {_mm512_unpacklo_epi16(found[0], found[1]), _mm512_unpackhi_epi16(found[0], found[1])};
#define ADD(kind, sum, term) \
    sum = _mm512_cast##kind##_si512(_mm512_add_##kind(_mm512_castsi512_##kind(sum), _mm512_castsi512_##kind(term)))
    if (words == 2) {
        UNROLLED for (int half = 0; half < 2; half++) ADD(ps, sums[half], low[half]);
    } else {
        const __m512i high[2] = {_mm512_unpacklo_epi16(found[2], found[3]), _mm512_unpackhi_epi16(found[2], found[3])};
        UNROLLED for (int half = 0; half < 2; half++) {
            ADD(pd, sums[2 * half], _mm512_unpacklo_epi32(low[half], high[half]));
            ADD(pd, sums[2 * half + 1], _mm512_unpackhi_epi32(low[half], high[half]));
        }
    }
#undef ADD
}

FEATURES INLINE void add_paged_leaves(const sliced_tree *trees, int count, const void *leaves, int words,
                                      const uint16_t *numbers, int rows, __m512i *totals) {
    /* Joining words works within each quarter of a vector. This order of the rows makes up for that. */
    const __m512i order = words == 2 ? _mm512_setr_epi32(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
                                     : _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (int row = 0; row < rows; row += 128, totals += 4 * words) {
        __m512i sums[16], found[4];
        UNROLLED for (int v = 0; v < 4 * words; v++) sums[v] = totals[v];
        for (int tree = 0; tree < count; tree++) {
            const __m512i *pages = (const __m512i *)((const uint16_t *)leaves + trees[tree].first_leaf * words);
            const __m512i *at = (const __m512i *)(numbers + tree * BLOCK_ROWS + row);
            const int size = (int)trees[tree].leaves;
#define ADD_128_ROWS(size)                                                                \
    UNROLLED for (int v = 0; v < 4; v++) {                                                \
        look_up_pages(pages, size, words, _mm512_permutexvar_epi32(order, at[v]), found); \
        add_words(found, words, sums + v * words);                                        \
    }
            if (size <= LEAVES_A_PAGE) {
                ADD_128_ROWS(LEAVES_A_PAGE)
            } else {
                ADD_128_ROWS(size)
            }
#undef ADD_128_ROWS
        }
        UNROLLED for (int v = 0; v < 4 * words; v++) totals[v] = sums[v];
    }
}
