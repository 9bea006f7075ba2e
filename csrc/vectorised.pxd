# Cython has no syntax for C attributes, so this one travels with the return type.

cdef extern from "vectorised.h":
    ctypedef void vectorised_void "VECTORISED void"

    void prefetch "PREFETCH"(const void* address, Py_ssize_t offset) noexcept nogil
