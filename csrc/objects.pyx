"""Reads a column of Python objects in one pass."""

import numpy as np

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AsDouble, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.string cimport memcpy, memset


cdef enum:
    RECENT = 256  # objects that are known by their address, since a column of labels repeats a few


cdef struct Column:
    const char* data
    Py_ssize_t rows, stride


cdef Column view_objects(array) except *:
    """A memoryview of objects cannot be read-only, and pandas' columns are."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if buffer.ndim != 1 or buffer.format[0] != b"O":
            raise ValueError("The kernel needs a column of objects.")
        return Column(<const char*>buffer.buf, buffer.shape[0], buffer.strides[0])
    finally:
        PyBuffer_Release(&buffer)


cdef inline object item(Column column, Py_ssize_t row):
    cdef PyObject* address
    memcpy(&address, column.data + row * column.stride, sizeof(address))
    return None if address == NULL else <object>address


def plain_floats(array):
    """The column as float64, with NaN for None. It is None if some value is no float and no integer of 64 bits."""
    cdef Column column = view_objects(array)
    result = np.empty(column.rows)
    cdef double[::1] numbers = result
    cdef Py_ssize_t row
    cdef int overflow = 0
    for row in range(column.rows):
        value = item(column, row)
        if PyFloat_Check(value):
            numbers[row] = PyFloat_AsDouble(value)
        elif PyLong_Check(value):
            numbers[row] = PyLong_AsLongLongAndOverflow(value, &overflow)
        elif value is None:
            numbers[row] = NAN
        else:
            return None
        if overflow:
            return None
    return result


def distinct_objects(array):
    """The values that a dict tells apart, in order of first appearance, and each row's place among them."""
    cdef Column column = view_objects(array)
    result = np.empty(column.rows, np.intp)
    cdef Py_ssize_t[::1] places = result
    cdef Py_ssize_t row, slot
    cdef PyObject* addresses[RECENT]
    cdef Py_ssize_t[RECENT] recent
    cdef dict found = {}
    memset(addresses, 0, sizeof(addresses))
    for row in range(column.rows):
        value = item(column, row)
        slot = (<size_t><PyObject*>value >> 4) % RECENT
        if addresses[slot] != <PyObject*>value:
            addresses[slot], recent[slot] = <PyObject*>value, found.setdefault(value, len(found))
        places[row] = recent[slot]
    return list(found), result
