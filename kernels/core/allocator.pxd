from libc.stdint cimport int64_t, uint64_t

cdef enum:
    SIZE_CLASSES = 256

cdef struct Shelf:
    void** blocks
    int64_t count, capacity, block_bytes
    uint64_t last_use


cdef class Allocator:
    cdef Shelf shelves[SIZE_CLASSES]
    cdef uint64_t clock
    cdef str device_name
    cdef readonly int64_t allocated, cached, cache_limit, ever_allocated
    cdef public int64_t peak_allocated, peak_reserved

    cdef void* take(self, int64_t nbytes) except NULL
    cdef void give_back(self, void* block, int64_t nbytes) noexcept
    cdef void* grow(self, int64_t block_bytes, int64_t nbytes) except NULL
    cdef void shrink_to(self, int64_t limit) noexcept
    cdef void* obtain(self, int64_t nbytes) except? NULL
    cdef void release(self, void* block) noexcept
