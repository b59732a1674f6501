from dygrad.kernels.core.allocator cimport Allocator


cdef class Device:
    cdef readonly str name, kind
    cdef readonly object place, backend
    cdef readonly Allocator allocator
    cdef readonly bint is_host
    cdef int table_row

cdef Device host
cdef int table_row_of(str kind) except -1
cpdef Device current_device()
cpdef Device as_device(object value)
