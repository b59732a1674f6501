from libc.stdint cimport int64_t, uint64_t

cdef enum:
    SIZE_CLASSES = 256
    MOST_LOANS = 256

cdef struct Shelf:
    void** blocks
    int64_t count, capacity, block_bytes
    int64_t borrowed  # blocks in use that came from a larger class
    int64_t dropped  # blocks that were released for lack of `allowance`
    int64_t offered  # blocks at its bottom that the system may take back
    uint64_t last_use

cdef struct Loan:
    void* block
    Shelf* lender


cdef class Allocator:
    cdef uint64_t clock
    cdef readonly int64_t allocated, cached, cache_limit, ever_allocated, ever_obtained
    cdef public int64_t peak_allocated, peak_reserved
    cdef int64_t limit, resident_limit  # of `cached`
    cdef int64_t allowance, address_room, next_review, most_needed
    cdef int64_t loan_count, surplus  # what borrowed blocks hold beyond their borrowers' classes
    cdef str device_name
    cdef Shelf shelves[SIZE_CLASSES]
    cdef Loan loans[MOST_LOANS]

    cdef void* take(self, int64_t nbytes) except NULL
    cdef void give_back(self, void* block, int64_t nbytes) noexcept
    cdef void* obtain(self, int64_t nbytes) except? NULL
    cdef void release(self, void* block, int64_t nbytes) noexcept
