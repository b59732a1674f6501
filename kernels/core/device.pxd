from dygrad.kernels.core.allocator cimport Allocator


cdef class Device:
    cdef readonly str name, kind
    cdef readonly object place, backend
    cdef readonly Allocator allocator
    cdef readonly bint is_host
    cdef int table_row
    # See "Note: virtual devices" in device.pyx.
    cdef readonly int level
    cdef readonly Device real

cdef Device host
cdef int table_row_of(str kind) except -1
cpdef Device joint_device(Device one, Device other)
cpdef Device current_device()
cpdef Device as_device(object value)
