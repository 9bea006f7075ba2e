"""Runs a program on blocks of rows. _kernels/program.py describes its arrays.

A workspace holds the constants, then a register of one block for each value that is still needed, and then room for
the arguments and results of calls. Registers are reused, so that a block stays in the cache from input to output.
"""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from arithmetic cimport Operand, Operation, choose, combine_all, first_refused, rank, take
from driver cimport drive
from matrix cimport Matrix, address, view_doubles
from routine cimport Routine, accept, offer
from vectorised cimport vectorised_void


cdef extern from *:
    """
    /* Each inline function must be compiled anew for its caller's constant arguments. */
    #ifdef __GNUC__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """

cdef extern from "numpy/ndarraytypes.h":
    ctypedef Py_ssize_t npy_intp

cdef extern from "numpy/ufuncobject.h":
    ctypedef void (*PyUFuncGenericFunction)(char**, const npy_intp*, const npy_intp*, void*) noexcept nogil
    ctypedef struct PyUFuncObject:
        PyUFuncGenericFunction* functions
        void** data


cdef enum:
    FEWEST_BLOCK_ROWS = 256
    MOST_WORKSPACE = 1 << 21  # numbers, unless one row needs more
    GAP = 16  # between a function's arguments, since NumPy takes another path for arrays that touch
    OUT_OF_MEMORY = 1
    REFUSED = 2


cdef struct Step:
    int32_t operation, a, b, c, out


cdef struct Function:
    # NumPy's or SciPy's own inner loop, so that the results are those of the ufunc to the last bit.
    PyUFuncGenericFunction loop
    void* data
    int arity
    bint single


cdef struct Source:
    # One input column. With a table, it holds places in that, where -1 is the last.
    const char* data
    Py_ssize_t stride
    char format
    const double* table
    Py_ssize_t table_size


cdef struct Code:
    const Step* steps
    const int32_t* arguments
    const int32_t* outputs
    const double* constants
    const double* tables
    const Routine** routines
    Function* functions
    Py_ssize_t n_steps, n_constants, n_registers, n_outputs, n_passed


cdef struct Job:
    const Code* code
    const Source* sources  # or NULL, and then the inputs are the columns of X
    const Matrix* X
    Py_ssize_t rows, block
    double* out
    bint refused  # threads only ever set it
    Py_ssize_t refused_step, refused_row


cdef inline void load(const Job* job, Py_ssize_t column, Py_ssize_t first, Py_ssize_t rows, double* out) noexcept nogil:
    cdef Source source
    cdef Py_ssize_t row
    cdef size_t place
    if job.sources == NULL:
        source = Source(address(job.X, 0, column), job.X.row_stride, b"f" if job.X.single else b"d", NULL, 0)
    else:
        source = job.sources[column]
    cdef const char* data = source.data + first * source.stride
    if source.format == b"d" and source.stride == sizeof(double) and rows > 1:
        memcpy(out, data, rows * sizeof(double))
    elif source.format == b"d":
        for row in range(rows):
            out[row] = (<const double*>(data + row * source.stride))[0]
    elif source.format == b"f":
        for row in range(rows):
            out[row] = (<const float*>(data + row * source.stride))[0]
    elif source.table == NULL:
        for row in range(rows):
            out[row] = (<const int64_t*>(data + row * source.stride))[0]
    else:
        for row in range(rows):
            place = <size_t>(<const int32_t*>(data + row * source.stride))[0]
            out[row] = source.table[min(place, <size_t>source.table_size - 1)]


cdef inline double* place_of(const Code* code, double* space, Py_ssize_t block, Py_ssize_t slot) noexcept nogil:
    return space + slot + (block - 1) * max(slot - code.n_constants, 0)


cdef inline Operand operand(const Code* code, double* space, Py_ssize_t block, Py_ssize_t slot) noexcept nogil:
    return Operand(place_of(code, space, block, slot), slot >= code.n_constants)


cdef void apply(
    const Function* function, Operand a, Operand b, double* out, Py_ssize_t rows, double* spare
) noexcept nogil:
    cdef char* places[3]
    cdef npy_intp[3] strides
    cdef npy_intp count = rows
    cdef Py_ssize_t row, at, size = sizeof(float) if function.single else sizeof(double)
    cdef Operand source
    for at in range(function.arity + 1):
        places[at], strides[at] = <char*>(spare + at * (rows + GAP)), size
    for at in range(function.arity):
        source = b if at else a
        strides[at] *= source.step
        for row in range(rows if source.step else 1):
            if function.single:
                (<float*>places[at])[row] = <float>source.values[row]
            else:
                (<double*>places[at])[row] = source.values[row]
    cdef char* results = places[function.arity]
    function.loop(places, &count, strides, function.data)
    for row in range(rows):
        out[row] = (<float*>results)[row] if function.single else (<double*>results)[row]


cdef inline int call(
    const Code* code, const Step* step, double* space, Py_ssize_t block, Py_ssize_t rows, double* spare
) noexcept nogil:
    """A call's arguments list the slots of its inputs, and from `step.c` on those of its results."""
    cdef const Routine* routine = code.routines[step.a]
    cdef double* results = spare + routine.inputs * rows
    cdef Matrix X = Matrix(<const char*>spare, rows, routine.inputs, sizeof(double), rows * sizeof(double), False)
    cdef Py_ssize_t column, row
    cdef Operand source
    cdef double* target
    for column in range(routine.inputs):
        source = operand(code, space, block, code.arguments[step.b + column])
        if source.step and rows > 1:
            memcpy(spare + column * rows, source.values, rows * sizeof(double))
        else:
            for row in range(rows):
                spare[column * rows + row] = source.values[0]
    cdef int failed = routine.run(routine.state, &X, results)
    for column in range(0 if failed else routine.outputs):
        target = place_of(code, space, block, code.arguments[step.c + column])
        for row in range(rows):
            target[row] = results[row * routine.outputs + column]
    return failed


cdef inline int run_block(
    Job* job, double* space, Py_ssize_t block, Py_ssize_t first, Py_ssize_t rows
) noexcept nogil:
    cdef Code code = job.code[0]
    cdef double* spare = space + code.n_constants + code.n_registers * block
    cdef const Step* step
    cdef double* out
    cdef Operand a, b
    cdef Py_ssize_t at, row
    cdef int failed
    for at in range(code.n_steps):
        step = code.steps + at
        out = place_of(&code, space, block, step.out)
        if step.operation == Operation.INPUT:
            load(job, step.a, first, rows, out)
        elif step.operation == Operation.CALL:
            failed = call(&code, step, space, block, rows, spare)
            if failed:
                return failed
        elif step.operation == Operation.TAKE:
            take(operand(&code, space, block, step.a), code.tables + step.b, step.c, out, rows)
        elif step.operation == Operation.RANK:
            rank(operand(&code, space, block, step.a), code.tables + step.b, step.c, out, rows)
        else:
            a, b = operand(&code, space, block, step.a), operand(&code, space, block, step.b)
            if step.operation == Operation.REQUIRE_WITHIN or step.operation == Operation.REFUSE_BEYOND:
                row = first_refused(a, b.values[0], step.operation == Operation.REFUSE_BEYOND, rows)
                if row < rows:
                    job.refused_step, job.refused_row = at, first + row
                    return REFUSED
            elif step.operation == Operation.ABSOLUTE:
                combine_all(Operation.ABSOLUTE, a, b, out, rows)
            elif step.operation == Operation.NARROW:
                combine_all(Operation.NARROW, a, b, out, rows)
            elif step.operation == Operation.ADD:
                combine_all(Operation.ADD, a, b, out, rows)
            elif step.operation == Operation.SUBTRACT:
                combine_all(Operation.SUBTRACT, a, b, out, rows)
            elif step.operation == Operation.MULTIPLY:
                combine_all(Operation.MULTIPLY, a, b, out, rows)
            elif step.operation == Operation.DIVIDE:
                combine_all(Operation.DIVIDE, a, b, out, rows)
            elif step.operation == Operation.MINIMUM:
                combine_all(Operation.MINIMUM, a, b, out, rows)
            elif step.operation == Operation.MAXIMUM:
                combine_all(Operation.MAXIMUM, a, b, out, rows)
            elif step.operation == Operation.LESS:
                combine_all(Operation.LESS, a, b, out, rows)
            elif step.operation == Operation.LESS_EQUAL:
                combine_all(Operation.LESS_EQUAL, a, b, out, rows)
            elif step.operation == Operation.EQUAL:
                combine_all(Operation.EQUAL, a, b, out, rows)
            elif step.operation == Operation.NOT_EQUAL:
                combine_all(Operation.NOT_EQUAL, a, b, out, rows)
            elif step.operation == Operation.FILL:
                combine_all(Operation.FILL, a, b, out, rows)
            elif step.operation == Operation.WHERE:
                choose(a, b, operand(&code, space, block, step.c), out, rows)
            else:
                apply(code.functions + (step.operation - <int>Operation.FIRST_FUNCTION), a, b, out, rows, spare)
    for at in range(code.n_outputs):
        a = operand(&code, space, block, code.outputs[at])
        for row in range(rows):
            job.out[(first + row) * code.n_outputs + at] = a.values[row * a.step]
    return 0


cdef vectorised_void run_rows(Job* job, double* space, Py_ssize_t first, int* failed) noexcept nogil:
    failed[0] = run_block(job, space, job.block, first, min(job.block, job.rows - first))


cdef int run_blocks(Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Code* code = job.code
    cdef Py_ssize_t at, size = code.n_constants + (code.n_registers + code.n_passed) * job.block + 3 * GAP
    cdef double* space = <double*>malloc(size * sizeof(double))
    cdef int failed = 0
    if space == NULL:
        return OUT_OF_MEMORY
    memcpy(space, code.constants, code.n_constants * sizeof(double))
    for at in range(start, stop):
        if job.block == 1:  # compiled apart, so that it has no loops over rows
            failed = run_block(job, space, 1, at, 1)
        else:
            run_rows(job, space, at * job.block, &failed)
        if failed:
            break
    free(space)
    return failed


cdef int run_share(void* shared, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Job job = (<Job*>shared)[0]
    cdef int failed = 0 if job.refused else run_blocks(&job, start, stop)
    if failed == REFUSED:
        (<Job*>shared).refused = True
    return failed == OUT_OF_MEMORY


cdef int run_routine(void* code, const Matrix* X, double* out) noexcept nogil:
    cdef Job job = Job(<const Code*>code, NULL, X, X.rows, X.rows, out, False, 0, 0)
    return run_blocks(&job, 0, 1)


cdef Source view_column(column, Py_ssize_t rows) except *:
    cdef Py_buffer buffer
    cdef Source source = Source(NULL, 0, 0, NULL, 0)
    if type(column) is tuple:
        table, column = column
        source.table_size = len(table)
        source.table = view_doubles(table, source.table_size)
    PyObject_GetBuffer(column, &buffer, PyBUF_RECORDS_RO)
    try:
        if source.table != NULL:
            fits = buffer.format[0] in b"il" and buffer.itemsize == 4 and source.table_size > 0
        else:
            fits = buffer.format[0] in b"fd" or (buffer.format[0] in b"lq" and buffer.itemsize == 8)
        if not fits or buffer.ndim != 1 or buffer.shape[0] != rows:
            raise ValueError(f"The kernel needs aligned columns of {rows} numbers.")
        source.data, source.stride, source.format = <const char*>buffer.buf, buffer.strides[0], buffer.format[0]
        return source
    finally:
        PyBuffer_Release(&buffer)


cdef object empty = np.empty


@cython.final
cdef class Machine:
    """The arrays are those that `assign_registers` gives, and are trusted."""

    cdef Code code
    cdef Routine serial
    cdef list kept

    def __init__(
        self, steps, arguments, outputs, registers, constants, tables, routines, functions, Py_ssize_t inputs
    ):
        self.kept = [routines]
        self.code.steps, self.code.n_steps = <const Step*>self.keep(steps), len(steps)
        self.code.arguments = <const int32_t*>self.keep(arguments)
        self.code.outputs, self.code.n_outputs = <const int32_t*>self.keep(outputs), len(outputs)
        self.code.constants, self.code.n_constants = <const double*>self.keep(constants), len(constants)
        self.code.tables, self.code.n_registers, self.code.n_passed = <const double*>self.keep(tables), registers, 3
        self.code.routines = <const Routine**>self.keep(empty(len(routines), np.intp))
        self.code.functions = <Function*>self.keep(empty(len(functions) * sizeof(Function), np.uint8))
        self.serial = Routine(run_routine, &self.code, inputs, len(outputs), FEWEST_BLOCK_ROWS, 0.4 * len(steps) + 1)
        cdef const Routine* routine
        cdef Py_ssize_t at, loop
        for at, owner in enumerate(routines):
            routine = self.code.routines[at] = accept(owner.routine)
            self.code.n_passed = max(self.code.n_passed, routine.inputs + routine.outputs)
            self.serial.block_rows = max(self.serial.block_rows, routine.block_rows)
            self.serial.row_ns += routine.row_ns
        self.serial.block_rows = max(1, min(self.serial.block_rows, MOST_WORKSPACE // (registers + self.code.n_passed)))
        for at, (ufunc, letter) in enumerate(functions):
            if not isinstance(ufunc, np.ufunc) or ufunc.nin > 2:
                raise TypeError(f"{ufunc} is not a ufunc of one or two numbers.")
            loop = ufunc.types.index(f"{letter * ufunc.nin}->{letter}")
            self.code.functions[at] = Function(
                (<PyUFuncObject*>ufunc).functions[loop], (<PyUFuncObject*>ufunc).data[loop], ufunc.nin, letter == "f"
            )

    cdef void* keep(self, values) except NULL:
        cdef unsigned char[::1] view = np.append(np.ravel(values).view(np.uint8), np.uint8(0))
        self.kept.append(view)
        return &view[0]

    @property
    def routine(self):
        return offer(&self.serial)

    def run(self, list columns, Py_ssize_t rows):
        """The (rows, outputs) results and None, or else None and the first (step, row) that refuses."""
        cdef Py_ssize_t at, block = min(self.serial.block_rows, rows)
        if len(columns) != self.serial.inputs:
            raise ValueError(f"The program needs {self.serial.inputs} columns.")
        result = empty((rows, self.code.n_outputs))
        if rows == 0:
            return result, None
        cdef Py_ssize_t blocks = (rows + block - 1) // block
        cdef double* out = view_doubles(result, rows * self.code.n_outputs)
        cdef Source* sources = <Source*>malloc((len(columns) + 1) * sizeof(Source))
        cdef Job job = Job(&self.code, sources, NULL, rows, block, out, False, 0, 0)
        if sources == NULL:
            raise MemoryError()
        try:
            for at, column in enumerate(columns):
                sources[at] = view_column(column, rows)
            drive(run_share, &job, blocks, self.serial.row_ns * block)
            if not job.refused:
                return result, None
            with nogil:  # in order, so that the row named does not depend on the threads
                run_blocks(&job, 0, blocks)
            return None, (job.refused_step, job.refused_row)
        finally:
            free(sources)


def shape_of(owner):
    """The numbers of inputs and outputs of an object's `routine`."""
    cdef const Routine* routine = accept(owner.routine)
    return routine.inputs, routine.outputs


def assign_registers(
    const int32_t[:, ::1] steps, const int32_t[::1] arguments, const int32_t[::1] outputs,
    const int32_t[::1] arities, const int32_t[::1] results, Py_ssize_t constants,
):
    """The steps, arguments and outputs with a slot of the workspace for each value, and the number of registers.

    Step i reads `arities[i]` values and gives `results[i]`. A value that is read before it is made is an error.
    """
    cdef Py_ssize_t at, k, value, made = constants, free_count = 0, slots = constants, listed = 0
    cdef Py_ssize_t values = constants + np.sum(results, dtype=np.int64)
    cdef int32_t[::1] last_use = np.full(values + 1, -1, np.int32), slot = np.arange(values + 1, dtype=np.int32)
    cdef int32_t[::1] unused = np.empty(values + 1, np.int32)
    cdef int32_t[:, ::1] placed = np.zeros((steps.shape[0], 5), np.int32)
    cdef int32_t[::1] placed_arguments = np.zeros(np.sum(arities, dtype=np.int64) + values + 1, np.int32)
    cdef const int32_t* read
    cdef int32_t* written
    cdef bint calls
    for at in range(steps.shape[0]):
        read = &arguments[steps[at, 2]] if steps[at, 0] == Operation.CALL else &steps[at, 1]
        for k in range(arities[at]):
            if not 0 <= read[k] < made:
                raise ValueError("The model is damaged: a step reads a value that is not made yet.")
            last_use[read[k]] = at
        made += results[at]
    for at in range(outputs.shape[0]):
        if not 0 <= outputs[at] < values:
            raise ValueError("The model is damaged: an output does not exist.")
        last_use[outputs[at]] = steps.shape[0]
    made = constants
    for at in range(steps.shape[0]):
        calls = steps[at, 0] == Operation.CALL
        for k in range(4):
            placed[at, k] = steps[at, k]
        if calls:
            read, written = &arguments[steps[at, 2]], &placed_arguments[listed]
            placed[at, 2], placed[at, 3] = listed, listed + arities[at]
            listed += arities[at] + results[at]
        else:
            read, written = &steps[at, 1], &placed[at, 1]
            if arities[at] == 1 and steps[at, 0] > Operation.RANK:
                placed[at, 2] = 0  # it is loaded and not used
        for k in range(results[at]):  # before the operands are freed, so that no loop writes what it reads
            if free_count:
                free_count -= 1
                slot[made + k] = unused[free_count]
            else:
                slot[made + k], slots = slots, slots + 1
            if calls:
                written[arities[at] + k] = slot[made + k]
            placed[at, 4] = slot[made + k]
        for k in range(arities[at] + results[at]):
            value = read[k] if k < arities[at] else made + k - arities[at]
            if k < arities[at]:
                written[k] = slot[value]
            if value >= constants and last_use[value] in (at, -1):
                unused[free_count], last_use[value] = slot[value], -2
                free_count += 1
        made += results[at]
    return np.asarray(placed), np.asarray(placed_arguments[:listed]), np.asarray(slot)[outputs], slots - constants
