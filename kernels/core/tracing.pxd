cdef class Symbol:
    pass
