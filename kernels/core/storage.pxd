from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.device cimport Device


cdef class Storage:
    cdef void* block  # a host address, or a device's buffer object
    cdef readonly int64_t nbytes
    cdef readonly Device device
    cdef object lender  # keeps memory alive that another library owns
    cdef bint read_only
    cdef readonly bint exposed  # whether its address has ever left the dispatcher
    cdef int sharers  # how many other libraries may write to it unseen
    cdef readonly uint64_t serial  # grows with each new storage
    cdef readonly uint64_t version  # grows with each write
    cdef void* snapshots  # the first in a list of those that still read this memory

cdef Storage new_storage(int64_t nbytes, Device device)
cdef Storage borrowed_storage(void* address, int64_t nbytes, object lender, bint read_only)
