"""The caching allocators. One serves each device, always under the GIL."""

cimport cython
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport realloc
from libc.string cimport memmove

import gc
import struct
from operator import methodcaller

from dygrad.kernels.core.errors import ResourceExhaustedError
from dygrad.kernels.core.memory import ALWAYS_POSSIBLE, address_room, host_limit


cdef extern from "allocator.h":
    int dg_size_class(int64_t nbytes)
    int64_t dg_class_bytes(int size_class)
    void* dg_obtain_block(int64_t nbytes)
    void dg_release_block(void* block, int64_t nbytes)
    bint dg_is_mapped(int64_t nbytes)
    void dg_offer_block(void* block, int64_t nbytes)
    bint DG_CHECKS_BLOCKS
    void* dg_exact_block(void* block, int64_t nbytes)
    void dg_close_block(void* block, int64_t nbytes)


cdef enum:
    FIRST_ALLOWANCE = 1 << 30
    ALWAYS_KEPT = 1 << 25
    SMALLEST_LOAN = 1 << 16
    LENDER_CLASSES = 8  # so a borrowed block is at most four times too large
    SHARES = 16  # The cache holds on to one such share of the memory that the process may have.
    # Of BlockAllocator:
    GRANULE = 256  # the alignment of the driver's own allocations
    LARGEST_SMALL = 1 << 20
    RED_ZONE = 4096

cdef object SHRINK = methodcaller("keep_to_limit")


cdef class Allocator:
    """Keeps freed host blocks by size class.

    All blocks together stay within twice the most that tensors have needed. The cache is also bounded by the
    user's `cache_limit`, by its share of a limited address space, and by an allowance. That grows whenever a
    block that it ruled out is needed again, so a loop keeps what it uses and a passing peak is released.
    """

    def __init__(self, str device_name, int64_t cache_limit):
        self.device_name = device_name
        self.allowance = FIRST_ALLOWANCE
        self.address_room = self.resident_limit = INT64_MAX
        self.set_cache_limit(cache_limit)

    cdef void* take(self, int64_t nbytes) except NULL:
        cdef int size_class = dg_size_class(nbytes)
        cdef Shelf* shelf = &self.shelves[size_class]
        cdef void* block
        if shelf.count:
            block = pop(self, shelf)
        else:
            shelf.block_bytes = dg_class_bytes(size_class)
            block = borrow_or_grow(self, size_class, nbytes)
        self.allocated += shelf.block_bytes
        self.ever_allocated += nbytes
        if self.allocated > self.peak_allocated:
            self.peak_allocated = self.allocated
        if DG_CHECKS_BLOCKS and type(self) is Allocator:
            block = dg_exact_block(block, nbytes)
        return block

    cdef void give_back(self, void* block, int64_t nbytes) noexcept:
        cdef Shelf* shelf = &self.shelves[dg_size_class(nbytes)]
        cdef void** larger
        self.allocated -= shelf.block_bytes
        if shelf.borrowed:
            shelf = end_loan(self, shelf, block)
        if shelf.count == shelf.capacity:
            larger = <void**>realloc(shelf.blocks, (2 * shelf.capacity + 16) * sizeof(void*))
            if larger != NULL:
                shelf.blocks = larger
                shelf.capacity = 2 * shelf.capacity + 16
        if shelf.count == shelf.capacity or shelf.block_bytes > self.limit:
            shelf.dropped += self.limit == self.allowance
            self.release(block, shelf.block_bytes)
            return
        if DG_CHECKS_BLOCKS and type(self) is Allocator:
            dg_close_block(block, nbytes)
        shelf.blocks[shelf.count] = block
        shelf.count += 1
        self.clock += 1
        shelf.last_use = self.clock
        self.cached += shelf.block_bytes
        if dg_is_mapped(shelf.block_bytes) and type(self) is Allocator:
            offer_excess(self, shelf - self.shelves)
        if self.cached > self.limit:
            shrink_to(self, self.limit)

    cdef void* obtain(self, int64_t nbytes) except? NULL:
        """A new block, or NULL when memory is short."""
        if self.ever_obtained + nbytes >= self.next_review:
            self.next_review = self.ever_obtained + ALWAYS_POSSIBLE
            possible, room = host_limit(), address_room()
            if nbytes > max(possible, ALWAYS_POSSIBLE):
                return NULL
            # Others, such as NumPy, cannot empty the cache when they run short.
            self.resident_limit = possible // SHARES
            self.address_room = INT64_MAX if room is None else (room + self.reserved) // SHARES
            apply_limits(self)
        return dg_obtain_block(nbytes)

    cdef void release(self, void* block, int64_t nbytes) noexcept:
        dg_release_block(block, nbytes)

    @property
    def reserved(self):
        return self.allocated + self.surplus + self.cached

    def empty_cache(self):
        shrink_to(self, 0)
        self.most_needed = self.next_review = 0

    def set_cache_limit(self, int64_t nbytes):
        self.cache_limit = max(nbytes, 0)
        apply_limits(self)


cdef inline void* pop(Allocator self, Shelf* shelf) noexcept:
    shelf.count -= 1
    self.cached -= shelf.block_bytes
    return shelf.blocks[shelf.count]


cdef void* borrow_or_grow(Allocator self, int size_class, int64_t nbytes) except NULL:
    cdef Shelf* shelf = &self.shelves[size_class]
    cdef int64_t needed = self.allocated + shelf.block_bytes
    cdef void* block
    self.most_needed = max(self.most_needed, needed)
    if shelf.dropped:
        shelf.dropped -= 1
        self.allowance += shelf.block_bytes
        apply_limits(self)
    cdef int64_t room = max(2 * self.most_needed - needed - self.surplus, <int64_t>ALWAYS_KEPT)
    if self.cached > room:
        block = borrow(self, size_class)
        if block != NULL:
            return block
        shrink_to(self, room)
    block = self.obtain(shelf.block_bytes)
    if block == NULL:
        gc.collect()
        shrink_to(self, 0)
        block = self.obtain(shelf.block_bytes)
    if block == NULL:
        raise exhausted(self, nbytes)
    self.ever_obtained += shelf.block_bytes
    self.peak_reserved = max(self.peak_reserved, needed + self.surplus + self.cached)
    return block


cdef object exhausted(Allocator self, int64_t nbytes):
    gaps = f" Another {self.cached:,} lie in gaps between them." if self.cached else ""
    return ResourceExhaustedError(
        f"cannot allocate {nbytes:,} bytes on {self.device_name}, even with the cache emptied. "
        f"Tensors there hold {self.allocated:,} bytes, and the peak was {self.peak_allocated:,}.{gaps} "
        "Use a smaller batch, or free tensors that are no longer needed."
    )


cdef void* borrow(Allocator self, int size_class) noexcept:
    """The smallest cached block of a larger class, or NULL."""
    cdef Shelf* shelf = &self.shelves[size_class]
    cdef Shelf* lender
    cdef int i
    if DG_CHECKS_BLOCKS or shelf.block_bytes < SMALLEST_LOAN or self.loan_count == MOST_LOANS:
        return NULL
    for i in range(size_class + 1, min(size_class + 1 + LENDER_CLASSES, <int>SIZE_CLASSES)):
        lender = &self.shelves[i]
        if lender.count and self.surplus + lender.block_bytes - shelf.block_bytes <= self.most_needed:
            self.loans[self.loan_count] = Loan(pop(self, lender), lender)
            self.loan_count += 1
            self.surplus += lender.block_bytes - shelf.block_bytes
            shelf.borrowed += 1
            return self.loans[self.loan_count - 1].block
    return NULL


cdef Shelf* end_loan(Allocator self, Shelf* shelf, void* block) noexcept:
    """The shelf on which the block belongs."""
    cdef Shelf* lender
    cdef int64_t i
    for i in reversed(range(self.loan_count)):
        if self.loans[i].block == block:
            lender = self.loans[i].lender
            self.loan_count -= 1
            self.loans[i] = self.loans[self.loan_count]
            self.surplus -= lender.block_bytes - shelf.block_bytes
            shelf.borrowed -= 1
            return lender
    return shelf


cdef void offer_excess(Allocator self, int refilled) noexcept:
    """Offer the blocks that have been unused the longest, since it is costly to reuse one that was."""
    cdef int64_t resident = self.cached
    cdef Shelf* shelves = self.shelves
    cdef int i, oldest
    shelves[refilled].offered = min(shelves[refilled].offered, shelves[refilled].count - 1)
    if resident <= self.resident_limit:
        return
    for i in range(SIZE_CLASSES):
        resident -= min(shelves[i].offered, shelves[i].count) * shelves[i].block_bytes
    while resident > self.resident_limit:
        oldest = -1
        for i in range(SIZE_CLASSES):
            if shelves[i].offered < shelves[i].count and dg_is_mapped(shelves[i].block_bytes):
                oldest = i if oldest < 0 or shelves[i].last_use < shelves[oldest].last_use else oldest
        if oldest < 0:
            return
        dg_offer_block(shelves[oldest].blocks[shelves[oldest].offered], shelves[oldest].block_bytes)
        shelves[oldest].offered += 1
        resident -= shelves[oldest].block_bytes


cdef void apply_limits(Allocator self) noexcept:
    self.limit = min(self.cache_limit, self.address_room, self.allowance)
    shrink_to(self, self.limit)


cdef void shrink_to(Allocator self, int64_t limit) noexcept:
    """Release blocks of the sizes that have gone unused the longest."""
    cdef Shelf* oldest
    cdef int i
    while self.cached > limit:
        oldest = NULL
        for i in range(SIZE_CLASSES):
            if self.shelves[i].count and (oldest == NULL or self.shelves[i].last_use < oldest.last_use):
                oldest = &self.shelves[i]
        while oldest.count and self.cached > limit:
            oldest.dropped += limit == self.allowance
            self.release(pop(self, oldest), oldest.block_bytes)


cdef class BufferAllocator(Allocator):
    """The same cache over a device's opaque buffers, which are freed by dropping them."""

    cdef object allocate

    def __init__(self, str device_name, int64_t cache_limit, allocate):
        super().__init__(device_name, cache_limit)
        self.allocate = allocate

    cdef void* obtain(self, int64_t nbytes) except? NULL:
        try:
            buffer = self.allocate(nbytes)
        except MemoryError:
            return NULL
        Py_INCREF(buffer)
        return <void*>buffer

    cdef void release(self, void* block, int64_t nbytes) noexcept:
        Py_XDECREF(<PyObject*>block)


@cython.final
@cython.no_gc
@cython.freelist(64)
@cython.auto_pickle(False)
cdef class Block:
    """A range of a device's addresses. `lender` keeps memory alive that another library owns."""

    cdef readonly size_t ptr
    cdef readonly int64_t size
    cdef object lender


cpdef Block block_at(size_t ptr, int64_t size, object lender):
    cdef Block block = Block.__new__(Block)
    block.ptr, block.size, block.lender = ptr, size, lender
    return block


cdef struct Span:
    int64_t ptr, size


cdef struct FreeList:
    Span* by_ptr
    Span* by_size  # and then by address
    Py_ssize_t count, capacity
    Py_ssize_t taken  # Each block in use may add a span when it is freed, which must not fail.


cdef Py_ssize_t position(FreeList* free, bint by_size, Span span) noexcept:
    """Of the first span that does not sort before this one."""
    cdef Span* spans = free.by_size if by_size else free.by_ptr
    cdef Py_ssize_t low = 0, high = free.count, i
    while low < high:
        i = (low + high) >> 1
        if spans[i].size < span.size if by_size and spans[i].size != span.size else spans[i].ptr < span.ptr:
            low = i + 1
        else:
            high = i
    return low


cdef void set_listed(FreeList* free, Span span, bint listed) noexcept:
    cdef Span* place
    cdef Py_ssize_t i
    cdef int by_size
    for by_size in range(2):
        i = position(free, by_size, span)
        place = (free.by_size if by_size else free.by_ptr) + i
        memmove(place + listed, place + 1 - listed, (free.count - i - 1 + listed) * sizeof(Span))
        if listed:
            place[0] = span
    free.count += 1 if listed else -1


cdef int64_t merge(FreeList* free, Span span) noexcept:
    """Add a span, joined with those that it touches. Returns the joint size."""
    cdef Py_ssize_t i = position(free, False, span)
    if i < free.count and free.by_ptr[i].ptr == span.ptr + span.size:
        span.size += free.by_ptr[i].size
        set_listed(free, free.by_ptr[i], False)
    if i and free.by_ptr[i - 1].ptr + free.by_ptr[i - 1].size == span.ptr:
        span = Span(free.by_ptr[i - 1].ptr, free.by_ptr[i - 1].size + span.size)
        set_listed(free, free.by_ptr[i - 1], False)
    set_listed(free, span, True)
    return span.size


cdef void split(FreeList* free, Span whole, int64_t ptr, int64_t size) noexcept:
    """Remove a part of a listed span."""
    set_listed(free, whole, False)
    if ptr > whole.ptr:
        set_listed(free, Span(whole.ptr, ptr - whole.ptr), True)
    if ptr + size < whole.ptr + whole.size:
        set_listed(free, Span(ptr + size, whole.ptr + whole.size - ptr - size), True)


cdef int make_room(FreeList* free) except -1:
    """For one more span, or one more block in use."""
    cdef Py_ssize_t capacity = 2 * free.capacity + 64
    cdef Span* spans
    if free.count + free.taken >= free.capacity:
        spans = <Span*>realloc(free.by_ptr, 2 * capacity * sizeof(Span))
        if spans == NULL:
            raise MemoryError()
        memmove(spans + capacity, spans + free.capacity, free.count * sizeof(Span))
        free.by_ptr, free.by_size, free.capacity = spans, spans + capacity, capacity
    return 0


@cython.auto_pickle(False)
cdef class BlockAllocator(Allocator):
    """Cuts blocks from free spans of a device's addresses, and joins them with their neighbours when freed.

    A request takes the smallest span that fits. Small blocks have a pool of their own, so that one that lives
    long does not split a large span. A subclass gets the memory, and may let other threads run meanwhile:
    `grow(is_small, size)` tries to `add` such a span, and `shrink(limit)` to `cut` and release the cache.
    With a `fence`, a gap follows each block, and `fence(ptr, nbytes)` says which bytes may be used, or -1.
    """

    cdef FreeList pools[2]
    cdef object fence
    cdef int64_t gap

    def __init__(self, str device_name, int64_t cache_limit, fence=None):
        self.device_name, self.cache_limit = device_name, max(cache_limit, 0)
        self.fence, self.gap = fence, 0 if fence is None else RED_ZONE

    cdef void* take(self, int64_t nbytes) except NULL:
        if nbytes > INT64_MAX // 2:
            raise exhausted(self, nbytes)
        cdef int64_t size = ((max(nbytes, 1) + GRANULE - 1) & -GRANULE) + self.gap
        cdef bint is_small = size <= LARGEST_SMALL, has_collected = False
        cdef FreeList* free = &self.pools[is_small]
        cdef Block block = block_at(0, size - self.gap, None)
        cdef Py_ssize_t i
        while (i := position(free, True, Span(0, size))) == free.count:
            if self.grow(is_small, size):
                continue
            if has_collected:
                raise exhausted(self, nbytes)
            gc.collect()
            self.shrink(0)
            has_collected = True
        make_room(free)
        block.ptr = free.by_size[i].ptr
        split(free, free.by_size[i], block.ptr, size)
        free.taken += 1
        self.cached -= size
        self.surplus += self.gap
        self.allocated += block.size
        self.ever_allocated += nbytes
        self.peak_allocated = max(self.peak_allocated, self.allocated)
        if self.gap:
            self.fence(block.ptr, nbytes)
        Py_INCREF(block)
        return <void*>block

    cdef void give_back(self, void* block, int64_t nbytes) noexcept:
        cdef Span span = Span((<Block>block).ptr, (<Block>block).size + self.gap)
        cdef FreeList* free = &self.pools[span.size <= LARGEST_SMALL]
        Py_XDECREF(<PyObject*>block)
        if self.gap:
            call_aside(self.fence, (span.ptr, -1))
        self.allocated -= span.size - self.gap
        self.surplus -= self.gap
        self.cached += span.size
        free.taken -= 1
        if merge(free, span) > LARGEST_SMALL and self.cached > self.cache_limit:
            call_aside(SHRINK, (self,))

    def keep_to_limit(self):
        self.shrink(self.cache_limit)

    def empty_cache(self):
        self.shrink(0)

    def set_cache_limit(self, int64_t nbytes):
        self.cache_limit = max(nbytes, 0)
        self.keep_to_limit()

    def spans(self, bint is_small):
        """The address and the size of each free span, by address."""
        cdef FreeList* free = &self.pools[is_small]
        cdef bytes spans = (<char*>free.by_ptr)[:free.count * sizeof(Span)]
        return list(struct.iter_unpack("2q", spans))

    def add(self, bint is_small, int64_t ptr, int64_t size):
        make_room(&self.pools[is_small])
        merge(&self.pools[is_small], Span(ptr, size))
        self.cached += size
        self.ever_obtained += size
        self.peak_reserved = max(self.peak_reserved, self.allocated + self.surplus + self.cached)

    def cut(self, bint is_small, int64_t ptr, int64_t size):
        """Give up these addresses if they are all free, and say whether they were."""
        cdef FreeList* free = &self.pools[is_small]
        cdef Py_ssize_t i = position(free, False, Span(ptr + 1, 0)) - 1
        if i < 0 or free.by_ptr[i].ptr + free.by_ptr[i].size < ptr + size:
            return False
        make_room(free)
        split(free, free.by_ptr[i], ptr, size)
        self.cached -= size
        return True


cdef void call_aside(function, tuple args) noexcept:
    """A tensor may be freed while an exception is being raised."""
    cdef PyObject* error[3]
    PyErr_Fetch(&error[0], &error[1], &error[2])
    call_unraisable(function, args)
    PyErr_Restore(error[0], error[1], error[2])


cdef void call_unraisable(function, tuple args) noexcept:
    function(*args)


cdef class NoAllocator(Allocator):
    """For a virtual device."""

    cdef void* take(self, int64_t nbytes) except NULL:
        return <void*>None

    cdef void give_back(self, void* block, int64_t nbytes) noexcept:
        pass
