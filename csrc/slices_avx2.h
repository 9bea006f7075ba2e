/* The operations that slices_loops.h needs, in AVX2. slices_portable.h says what they mean. */

#define NAMED(name) name##_avx2
#define FEATURES TARGET("avx2")
#define MOST_PAGED_LEAVES 0

typedef __m256i bits_avx2;
#define EACH_WORD(word) _mm256_set1_epi16((short)(word))
#define AND _mm256_and_si256
#define OR _mm256_or_si256
#define XOR _mm256_xor_si256
#define AND_NOT(a, b) _mm256_andnot_si256(b, a)
#define SHIFT_UP _mm256_slli_epi64
#define SHIFT_DOWN _mm256_srli_epi64

#define LANES 8
typedef __m256 floats_avx2;
typedef __m256i places_avx2;
#define LOAD_FLOATS _mm256_loadu_ps
#define FIRST_PLACES _mm256_setzero_si256()
#define LOOK_UP look_up_avx2
#define DESCEND(at, value, pivot) \
    _mm256_sub_epi32(_mm256_add_epi32(at, at), _mm256_castps_si256(_mm256_cmp_ps(value, pivot, _CMP_GT_OQ)))
#define ANY_EQUAL(value, pivot) _mm256_movemask_ps(_mm256_cmp_ps(value, pivot, _CMP_EQ_OQ))
#define STORE_PLACES(ranks, at) \
    _mm_storeu_si128((__m128i *)(ranks), _mm_packus_epi32(_mm256_castsi256_si128(at), _mm256_extracti128_si256(at, 1)))

#define BY_BIT(bit, low, high) _mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32(at, 31 - bit)))
#define AMONG_8(first) _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + first), at)
#define AMONG_16(first) BY_BIT(3, AMONG_8(first), AMONG_8(first + 8))
#define AMONG_32(first) BY_BIT(4, AMONG_16(first), AMONG_16(first + 16))

FEATURES INLINE __m256 look_up_avx2(const float *table, int level, __m256i at) {
    if (level <= 3) return AMONG_8(0);
    if (level == 4) return AMONG_16(0);
    if (level == 5) return AMONG_32(0);
    if (level == 6) return BY_BIT(5, AMONG_32(0), AMONG_32(32));
    return _mm256_i32gather_ps(table, at, 4);
}

#undef BY_BIT
#undef AMONG_8
#undef AMONG_16
#undef AMONG_32
