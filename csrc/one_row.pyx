"""Scores one row in one call: reads its values, runs a program, and builds the dict of results."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_Contains, PyDict_Copy
from cpython.float cimport PyFloat_AsDouble, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from libc.stdlib cimport free, malloc

from matrix cimport Matrix
from routine cimport Routine, accept


cdef object ndarray = np.ndarray, absent = object()

cdef double RELEASE_NS = 2e3  # the least cost of a row in a block, at which other threads may run meanwhile


@cython.final
cdef class Reader:
    """How one value becomes a number. `convert` defines that, and the rest spares usual values a call to it."""

    cdef Py_ssize_t position
    cdef object name, convert
    cdef dict known  # the numbers of some labels; without it, a number stands for itself
    cdef double missing

    def __init__(self, position, name, convert, known):
        self.position, self.name, self.convert, self.known = position, name, convert, known
        self.missing = convert(None)

    cdef inline double read(self, value) except? -1:
        cdef int overflow
        cdef long long whole
        cdef double number
        cdef bint is_text = type(value) is str
        if value is None:
            return self.missing
        if not is_text and PyFloat_Check(value):
            number = PyFloat_AsDouble(value)
            if number != number:
                return self.missing
            if self.known is None:
                return number
        if self.known is None:
            if PyLong_Check(value):
                whole = PyLong_AsLongLongAndOverflow(value, &overflow)
                if not overflow:
                    return <double>whole
        elif is_text or PyLong_Check(value):
            found = self.known.get(value)
            if found is not None:
                return PyFloat_AsDouble(found)
        return self.convert(value)


cdef bint has_float(values) except -1:
    for value in values:
        if PyFloat_Check(value):
            return True
    return False


@cython.final
cdef class RowScorer:
    """Each method gives None for a row that is incomplete or refused, which the caller then explains."""

    cdef object machine
    cdef const Routine* routine
    cdef tuple readers, unread, columns, are_flags
    cdef dict blank
    cdef Py_ssize_t width
    cdef bint needs_float  # whether a flat row of nothing but integers is left to the caller

    def __init__(
        self, machine, tuple readers, tuple unread, Py_ssize_t width, tuple columns, tuple are_flags, bint needs_float
    ):
        self.needs_float = needs_float
        self.machine, self.routine = machine, accept(machine.routine)
        self.readers, self.unread, self.width = readers, unread, width
        self.columns, self.are_flags, self.blank = columns, are_flags, dict.fromkeys(columns)
        if len(readers) != self.routine.inputs or not len(columns) == len(are_flags) == self.routine.outputs:
            raise ValueError("The readers and columns do not fit the program.")
        cdef Reader reader
        for reader in readers:
            if not 0 <= reader.position < width:
                raise ValueError("A reader's column does not exist.")

    def of_dict(self, dict row):
        for name in self.unread:
            if not PyDict_Contains(row, name):
                return None
        return self.score(row, NULL)

    def of_values(self, values):
        """For a flat sequence in training order."""
        cdef Py_buffer buffer
        if len(values) != self.width:
            return None
        if type(values) is not ndarray or values.dtype.char not in "fd":
            return None if self.needs_float and not has_float(values) else self.score(values, NULL)
        PyObject_GetBuffer(values, &buffer, PyBUF_RECORDS_RO)
        try:
            return self.score(values, &buffer) if buffer.ndim == 1 and buffer.format[0] in b"fd" else None
        finally:
            PyBuffer_Release(&buffer)

    cdef object score(self, row, const Py_buffer* floats):
        cdef const Routine* routine = self.routine
        cdef double* inputs = <double*>malloc((routine.inputs + routine.outputs) * sizeof(double))
        if inputs == NULL:
            raise MemoryError()
        cdef double* outputs = inputs + routine.inputs
        cdef Matrix X = Matrix(<const char*>inputs, 1, routine.inputs, sizeof(double), sizeof(double), False)
        cdef Py_ssize_t at
        cdef int failed
        try:
            if not self.read(row, floats, inputs):
                return None
            if routine.row_ns < RELEASE_NS:
                failed = routine.run(routine.state, &X, outputs)
            else:
                with nogil:
                    failed = routine.run(routine.state, &X, outputs)
            if failed:
                return None
            results = PyDict_Copy(self.blank)
            for at in range(routine.outputs):
                if self.are_flags[at] is True:
                    (<dict>results)[self.columns[at]] = outputs[at] != 0
                else:
                    (<dict>results)[self.columns[at]] = outputs[at]
            return results
        finally:
            free(inputs)

    cdef bint read(self, row, const Py_buffer* floats, double* inputs) except -1:
        cdef Py_ssize_t at
        cdef Reader reader
        cdef const char* cell
        for at in range(self.routine.inputs):
            reader = <Reader>self.readers[at]
            if floats != NULL and reader.known is None:
                cell = <const char*>floats.buf + reader.position * floats.strides[0]
                inputs[at] = (<const float*>cell)[0] if floats.format[0] == b"f" else (<const double*>cell)[0]
                continue
            value = (<dict>row).get(reader.name, absent) if type(row) is dict else row[reader.position]
            if value is absent:
                return False
            inputs[at] = reader.read(value)
        return True
