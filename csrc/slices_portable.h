/* The operations that slices_loops.h needs, in plain C. GCC and clang make SSE2 or NEON of them. */

#define NAMED(name) name##_portable
#define FEATURES
#define MOST_PAGED_LEAVES 0

#define FOUR_TIMES(word) (UINT64_C(0x0001000100010001) * (word))

/* Part of a mask. Shifts may work on lanes of any width from 16 bits up. */
#if defined(__GNUC__) || defined(__clang__)
typedef uint64_t bits_portable __attribute__((vector_size(16), may_alias));
#define EACH_WORD(word) ((bits_portable){FOUR_TIMES(word), FOUR_TIMES(word)})
#else
typedef uint64_t bits_portable;
#define EACH_WORD(word) FOUR_TIMES(word)
#endif
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))
#define AND_NOT(a, b) ((a) & ~(b))
#define SHIFT_UP(a, count) ((a) << (count))
#define SHIFT_DOWN(a, count) ((a) >> (count))

/* Values, and their places in one level of a search tree. */
#define LANES 1
typedef float floats_portable;
typedef size_t places_portable;
#define LOAD_FLOATS(values) (*(values))
#define FIRST_PLACES 0
#define LOOK_UP(table, level, at) ((table)[at])
#define DESCEND(at, value, pivot) (2 * (at) + ((value) > (pivot)))
#define ANY_EQUAL(value, pivot) 1 /* looking would cost more than a second pass does */
#define STORE_PLACES(ranks, at) (*(ranks) = (uint16_t)(at))
