"""How CatBoost finds the statistics of categories: a hash of each label, and tables keyed by combined hashes."""

import numpy as np

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc

from matrix cimport Matrix, address, cell
from routine cimport Routine, offer
from vectorised cimport vectorised_void


# The labels' hash is the first release of CityHash64, by Geoff Pike and Jyrki Alakuijala. These are its multipliers.
cdef uint64_t K0 = 0xc3a5c85c97cb3127ULL, K1 = 0xb492b66fbe98f273ULL, K2 = 0x9ae16a3b2f90404fULL
cdef uint64_t K3 = 0xc949d7c7509e6557ULL, K_PAIR = 0x9ddfea08eb382d69ULL
cdef uint64_t K_COMBINE = 0x4906ba494954cb65ULL  # CatBoost's own, for the parts of a key

cdef enum:
    BLOCK_ROWS = 128  # whose keys are made together, so that their waits for memory overlap
    FEWEST_VECTOR_ROWS = 8


cdef struct Pair:
    uint64_t low, high


cdef inline uint64_t word(const uint8_t* text, int width=8) noexcept nogil:
    """Little-endian, on any processor."""
    cdef uint64_t value = 0
    cdef int at
    for at in range(width):
        value |= <uint64_t>text[at] << 8 * at
    return value


cdef inline uint64_t turn(uint64_t value, int bits) noexcept nogil:
    return value >> bits | value << (64 - bits)


cdef inline uint64_t fold(uint64_t value) noexcept nogil:
    return value ^ value >> 47


cdef inline uint64_t merge(uint64_t low, uint64_t high) noexcept nogil:
    return fold((high ^ fold((low ^ high) * K_PAIR)) * K_PAIR) * K_PAIR


cdef inline Pair digest_half(const uint8_t* text, uint64_t start, uint64_t last) noexcept nogil:
    """Of one end of a text of 33 to 64 bytes, from the running sums of its words."""
    cdef uint64_t second = start + word(text + 8), third = second + word(text + 16)
    return Pair(third + last, turn(start + last, 52) + turn(start, 37) + turn(second, 7) + turn(third, 31))


cdef inline Pair digest_block(const uint8_t* text, uint64_t low, uint64_t high) noexcept nogil:
    """Of 32 bytes of a longer text."""
    cdef uint64_t first = low + word(text), third = first + word(text + 8) + word(text + 16), last = word(text + 24)
    return Pair(third + last, turn(high + first + last, 21) + turn(third, 44) + first)


cdef uint64_t hash_long(const uint8_t* text, uint64_t size) noexcept nogil:
    """The end of the text seeds a state, which then takes in every whole 64 bytes before the last byte."""
    cdef const uint8_t* end = text + size
    cdef uint64_t seed = word(end - 16) ^ K1
    cdef Pair front = digest_block(end - 64, size, seed), back = digest_block(end - 32, size * K1, K0)
    cdef uint64_t carried = (word(end - 56) ^ K0) + fold(front.high) * K1
    cdef uint64_t mixed = turn(carried + word(text), 39) * K1, running = turn(seed, 33) * K1
    while end - text > 64:
        mixed, carried = (
            turn(carried ^ back.low, 33), turn(mixed + running + front.low + word(text + 16), 37) * K1 ^ back.high
        )
        running = turn(running + front.high + word(text + 48), 42) * K1 ^ front.low
        front = digest_block(text, front.high * K1, carried + back.low)
        back = digest_block(text + 32, mixed + back.high, running)
        text += 64
    return merge(merge(front.low, back.low) + fold(running) * K1 + carried, merge(front.high, back.high) + mixed)


cdef uint64_t city_hash(const uint8_t* text, uint64_t size) noexcept nogil:
    cdef const uint8_t* end = text + size
    cdef uint64_t head, tail
    cdef Pair front, back
    if size > 64:
        return hash_long(text, size)
    if size > 32:
        front = digest_half(text, word(text) + (size + word(end - 16)) * K0, word(text + 24))
        back = digest_half(end - 32, word(text + 16) + word(end - 32), word(end - 8))
        return fold(fold((front.low + back.high) * K2 + (back.low + front.high) * K0) * K0 + front.high) * K2
    if size > 16:
        head, tail = word(text) * K1, word(end - 8) * K2
        return merge(
            turn(head - word(text + 8), 43) + turn(tail, 30) + word(end - 16) * K0,
            head + turn(word(text + 8) ^ K3, 20) - tail + size,
        )
    if size > 8:
        return merge(word(text), turn(word(end - 8) + size, size)) ^ word(end - 8)
    if size > 3:
        return merge(size + 8 * word(text, 4), word(end - 4, 4))
    if size > 0:
        return fold((text[0] + 256 * <uint64_t>text[size // 2]) * K2 ^ (size + 4 * <uint64_t>text[size - 1]) * K3) * K2
    return K2


def hash_text(bytes text not None):
    """The low 32 bits of the hash, with a sign."""
    return <int32_t>city_hash(text, len(text))


cdef struct Slot:
    uint64_t key
    int32_t row  # of the table's values, or 0 if the slot is free: that row is for keys that are not there
    int32_t overflowed  # all bits are set if some key had to move on to the next slot


cdef struct Table:
    const int64_t* columns
    const uint8_t* values
    Slot* slots
    Py_ssize_t n_columns, n_values
    int bits  # of a slot's number


cdef struct Job:
    Table* tables
    Py_ssize_t n_tables, outputs


cdef void insert(Table* table, uint64_t key, int32_t row) noexcept nogil:
    """A product's high bits are its best mixed, so they choose the first slot."""
    cdef uint64_t at = key >> (64 - table.bits)
    while table.slots[at].row:
        table.slots[at].overflowed = -1
        at = (at + 1) & ((1ULL << table.bits) - 1)
    table.slots[at] = Slot(key, row, 0)


cdef inline Py_ssize_t find(const Table* table, uint64_t key) noexcept nogil:
    """The key's row. Whether a key is there cannot be foreseen, so the only branch is on the rare overflow."""
    cdef uint64_t at = key >> (64 - table.bits)
    while (table.slots[at].key ^ key) & <uint64_t><int64_t>table.slots[at].overflowed:
        at = (at + 1) & ((1ULL << table.bits) - 1)
    return table.slots[at].row & -<int32_t>(table.slots[at].key == key)


cdef inline uint64_t combine(uint64_t key, double part) noexcept nogil:
    """A part is a flag or a label's hash. Any other number belongs to a row that is refused."""
    return K_COMBINE * (key + K_COMBINE * <uint64_t><int32_t>(part if fabs(part + 0.5) < 2.0**31 else 0))


cdef inline uint64_t key_of(const Table* table, const Matrix* X, Py_ssize_t row) noexcept nogil:
    cdef uint64_t key = 0
    cdef Py_ssize_t at
    for at in range(table.n_columns):
        key = combine(key, cell(X, row, table.columns[at]))
    return key


cdef vectorised_void make_keys(
    const Table* table, const Matrix* X, Py_ssize_t first, Py_ssize_t rows, uint64_t* keys
) noexcept nogil:
    """For float64 columns that are contiguous, as a program passes them."""
    cdef const double* parts
    cdef Py_ssize_t row, at
    for row in range(rows):
        keys[row] = 0
    for at in range(table.n_columns):
        parts = <const double*>address(X, first, table.columns[at])
        for row in range(rows):
            keys[row] = combine(keys[row], parts[row])


cdef inline void look_up(
    Table table, const uint64_t* keys, Py_ssize_t rows, uint8_t* out, Py_ssize_t stride
) noexcept nogil:
    cdef const uint8_t* values
    cdef Py_ssize_t row, at
    if table.n_values == 1:  # as most tables have
        for row in range(rows):
            out[row * stride] = table.values[find(&table, keys[row])]
        return
    for row in range(rows):
        values = table.values + find(&table, keys[row]) * table.n_values
        for at in range(table.n_values):
            out[row * stride + at] = values[at]


cdef vectorised_void widen(const uint8_t* values, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(count):
        out[at] = values[at]


cdef int run_routine(void* state, const Matrix* X, double* out) noexcept nogil:
    """Each table fills a few columns. As bytes, a block of all of them stays in the cache until it is complete."""
    cdef const Job* job = <const Job*>state
    cdef uint64_t keys[BLOCK_ROWS]
    cdef Py_ssize_t block, first, rows, row, at, column
    cdef uint8_t* found = <uint8_t*>malloc(min(<Py_ssize_t>BLOCK_ROWS, X.rows) * job.outputs)
    if found == NULL:
        return 1
    for block in range((X.rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        first, column = block * BLOCK_ROWS, 0
        rows = min(<Py_ssize_t>BLOCK_ROWS, X.rows - first)
        for at in range(job.n_tables):
            if rows >= FEWEST_VECTOR_ROWS and X.row_stride == sizeof(double) and not X.single:
                make_keys(job.tables + at, X, first, rows, keys)
            else:
                for row in range(rows):
                    keys[row] = key_of(job.tables + at, X, first + row)
            look_up(job.tables[at], keys, rows, found + column, job.outputs)
            column += job.tables[at].n_values
        widen(found, rows * job.outputs, out + first * job.outputs)
    free(found)
    return 0


@cython.final
cdef class Finder:
    """`tables` has the columns, the keys and the (keys + 1, outputs) values of each, which are trusted."""

    cdef Job job
    cdef Routine serial
    cdef list kept

    def __init__(self, list tables, Py_ssize_t inputs):
        cdef const int64_t[::1] columns
        cdef const uint64_t[::1] keys
        cdef const uint8_t[:, ::1] values
        cdef Table* table
        cdef Py_ssize_t at, row
        self.kept = [tables]
        self.job = Job(<Table*>self.zeros(len(tables) * sizeof(Table)), len(tables), 0)
        for at, (columns, keys, values) in enumerate(tables):
            table = self.job.tables + at
            table.columns, table.n_columns = &columns[0], columns.shape[0]
            table.values, table.n_values = &values[0, 0], values.shape[1]
            # At least half of the slots stay free, and more in a small table, where that costs little.
            table.bits = int(2 * keys.shape[0] + min(6 * keys.shape[0], 1024) + 1).bit_length()
            table.slots = <Slot*>self.zeros(sizeof(Slot) << table.bits)
            for row in range(keys.shape[0]):
                insert(table, keys[row], <int32_t>(row + 1))
            self.job.outputs += table.n_values
        self.serial = Routine(
            run_routine, &self.job, inputs, self.job.outputs, BLOCK_ROWS, 3.0 * len(tables) + self.job.outputs
        )

    cdef void* zeros(self, Py_ssize_t size) except NULL:
        cdef uint64_t[::1] words = np.zeros(size // 8 + 1, np.uint64)
        self.kept.append(words)
        return &words[0]

    @property
    def routine(self):
        return offer(&self.serial)
