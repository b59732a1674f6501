from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.device cimport Device


cdef class Storage:
    cdef void* block  # a host address, or a device's buffer object
    cdef readonly int64_t nbytes
    cdef readonly Device device
    cdef object lender  # keeps memory alive that another library owns
    cdef bint read_only
    cdef readonly uint64_t serial  # grows with each new storage
    cdef readonly uint64_t version, hard_version
    cdef int pending_writes  # while an in-place op runs, tensor wrappers must save copies

cdef Storage new_storage(int64_t nbytes, Device device)
cdef Storage borrowed_storage(void* address, int64_t nbytes, object lender, bint read_only)


cdef inline void mark_written(Storage storage, bint soft) noexcept:
    # Every write passes here. A soft one, by an optimizer or set_value, only warns in backward.
    storage.version += 1
    if not soft:
        storage.hard_version = storage.version
