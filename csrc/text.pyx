"""Numbers the distinct strings of a column, straight from its Arrow buffers.

The structs are those of the Arrow C data and stream interfaces, whose layout never changes.
"""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy

from driver cimport drive


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data


cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    void* get_last_error
    void* release
    void* private_data


cdef enum Layout:
    OFFSETS_32
    OFFSETS_64
    VIEWS


cdef dict LAYOUTS = {b"u": OFFSETS_32, b"U": OFFSETS_64, b"vu": VIEWS}


cdef struct Text:
    # Up to 16 bytes are told apart by their length and their first and last 8.
    uint64_t head, tail
    const char* start
    uint32_t size
    int32_t number  # from 1, so that 0 is an empty slot


cdef struct Column:
    Layout layout
    ArrowArray* chunks
    Py_ssize_t n_chunks
    int32_t* places
    Text* slots  # a hash table, which is at most a quarter full while it is small, and half full afterwards
    int shift
    Py_ssize_t distinct


cdef inline Text text_of(const char* start, uint32_t size, const char* end) noexcept nogil:
    """Bytes up to `end` may be read, which spares short texts a branch on their length."""
    cdef Text text = Text(0, 0, start, size, 0)
    cdef uint64_t mask
    if start + 8 <= end:
        memcpy(&text.head, start, 8)
        memcpy(&mask, &MASKS[8 - min(size, 8)], 8)
        memcpy(&text.tail, start + max(size, 8) - 8, 8)
        text.head, text.tail = text.head & mask, text.tail & mask
    elif size:
        memcpy(&text.head, start, size)
        text.tail = text.head
    return text


cdef uint8_t[16] MASKS = [255, 255, 255, 255, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0, 0, 0]


cdef inline Text* slot_for(Text* slots, int shift, const Text* text) noexcept nogil:
    cdef uint64_t word, mixed = (text.head + text.size) * 0x9E3779B97F4A7C15ULL + text.tail
    cdef Py_ssize_t at = 8
    cdef Text* slot
    while at + 8 < text.size:
        memcpy(&word, text.start + at, 8)
        mixed, at = (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15ULL + word, at + 8
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93ULL >> shift
    while True:
        slot = slots + mixed
        if (slot.head == text.head) & (slot.tail == text.tail) & (slot.size == text.size):
            if text.size <= 16 or memcmp(slot.start, text.start, text.size) == 0:
                return slot
        if slot.number == 0:
            return slot
        mixed = (mixed + 1) & (<uint64_t>-1 >> shift)


cdef int grow(Column* column) noexcept nogil:
    cdef Py_ssize_t at, size = <Py_ssize_t>1 << (64 - column.shift)
    cdef Text* larger = <Text*>calloc(2 * size, sizeof(Text))
    if larger == NULL:
        return 1
    column.shift -= 1
    for at in range(0 if column.slots == NULL else size):
        if column.slots[at].number:
            slot_for(larger, column.shift, column.slots + at)[0] = column.slots[at]
    free(column.slots)
    column.slots = larger
    return 0


cdef inline Text text_at(const ArrowArray* chunk, Layout layout, int64_t row) noexcept nogil:
    cdef const int32_t* narrow = <const int32_t*>chunk.buffers[1]
    cdef const int64_t* wide = <const int64_t*>chunk.buffers[1]
    cdef const char* data
    cdef int64_t last = chunk.offset + chunk.length
    if layout == VIEWS:  # a length, and then up to 12 bytes, or else 4 of them, a buffer and an offset
        narrow += 4 * row
        if narrow[0] <= 12:
            return text_of(<const char*>(narrow + 1), narrow[0], <const char*>(narrow + 4))
        data = <const char*>chunk.buffers[2 + narrow[2]] + narrow[3]
        return text_of(data, narrow[0], data + narrow[0])
    data = <const char*>chunk.buffers[2]
    if layout == OFFSETS_32:
        return text_of(data + narrow[row], narrow[row + 1] - narrow[row], data + narrow[last])
    return text_of(data + wide[row], <uint32_t>(wide[row + 1] - wide[row]), data + wide[last])


cdef int number_column(Column* column) noexcept nogil:
    cdef int32_t* places = column.places
    cdef ArrowArray chunk
    cdef const uint8_t* valid
    cdef Text text
    cdef Text* slot
    cdef int64_t at, row
    if grow(column):
        return 1
    for at in range(column.n_chunks):
        chunk = column.chunks[at]
        valid = <const uint8_t*>chunk.buffers[0] if chunk.null_count else NULL
        for row in range(chunk.offset, chunk.offset + chunk.length):
            places[0] = -1
            if valid == NULL or valid[row >> 3] >> (row & 7) & 1:
                text = text_at(&chunk, column.layout, row)
                slot = slot_for(column.slots, column.shift, &text)
                if slot.number:
                    places[0] = slot.number - 1
                else:
                    places[0], text.number = <int32_t>column.distinct, <int32_t>column.distinct + 1
                    slot[0], column.distinct = text, column.distinct + 1
                    if column.distinct << (2 if column.shift > 52 else 1) >> (64 - column.shift) and grow(column):
                        return 1
            places += 1
    return 0


cdef int number_columns(void* columns, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(start, stop):
        if number_column((<Column**>columns)[at]):
            return 1
    return 0


@cython.final
cdef class Exported:
    """Holds a column's chunks until its labels have been read."""

    cdef Column column
    cdef object places

    cdef bint open(self, capsule) except -1:
        """False if the column is not plain text."""
        cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
        cdef ArrowSchema schema
        cdef ArrowArray* chunks
        cdef Py_ssize_t rows = 0
        if stream.get_schema(stream, &schema):
            raise ValueError("A column could not be exported as Arrow data.")
        layout = LAYOUTS.get(<bytes>schema.format)
        schema.release(&schema)
        if layout is None:
            return False
        while True:
            chunks = <ArrowArray*>realloc(self.column.chunks, (self.column.n_chunks + 1) * sizeof(ArrowArray))
            if chunks == NULL:
                raise MemoryError()
            self.column.chunks = chunks
            if stream.get_next(stream, chunks + self.column.n_chunks):
                raise ValueError("A column could not be exported as Arrow data.")
            if chunks[self.column.n_chunks].release == NULL:
                break
            rows += chunks[self.column.n_chunks].length
            self.column.n_chunks += 1
        cdef int32_t[::1] places = np.empty(rows + 1, np.int32)
        self.column.layout, self.column.places, self.column.shift = layout, &places[0], 57
        self.places = places.base[:rows]
        return True

    cdef list labels(self):
        cdef list labels = [None] * self.column.distinct
        cdef Py_ssize_t at
        cdef const Text* slot
        for at in range(<Py_ssize_t>1 << (64 - self.column.shift)):
            slot = self.column.slots + at
            if slot.number:
                labels[slot.number - 1] = PyUnicode_DecodeUTF8(<char*>slot.start, slot.size, NULL) if slot.size else ""
        return labels

    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.column.n_chunks):
            self.column.chunks[at].release(self.column.chunks + at)
        free(self.column.chunks)
        free(self.column.slots)


def factorize(list columns):
    """For each object with `__arrow_c_stream__`, its labels in order of appearance and each row's place among them.

    A null has the place -1. A column that is not plain text gives None.
    """
    cdef Py_ssize_t[::1] pointers = np.empty(len(columns) + 1, np.intp)
    cdef Py_ssize_t count = 0, rows = 0
    cdef Exported each
    cdef list opened = []
    for column in columns:
        each = Exported.__new__(Exported)
        if each.open(column.__arrow_c_stream__()):
            pointers[count], count, rows = <Py_ssize_t>&each.column, count + 1, len(each.places)
        opened.append(each)
    drive(number_columns, &pointers[0], count, 100 + 3.0 * rows)
    return [None if each.places is None else (each.labels(), each.places) for each in opened]
