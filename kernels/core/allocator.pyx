"""The caching allocators. One serves each device, always under the GIL."""

cimport cython
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport realloc
from libc.string cimport memmove

import gc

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
    PAGE = 2 << 20
    SHARED_SEGMENT = 20 << 20  # for large blocks of up to half of this
    SLACK = 8  # Idle segments are kept while they add at most one such share to the peak.
    RED_ZONE = 4096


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
@cython.auto_pickle(False)
cdef class Block:
    """A range of a device's addresses. `segment` is the allocation that it was cut from."""

    cdef readonly size_t ptr
    cdef readonly int64_t size
    cdef object segment
    cdef PyObject* before  # its neighbours in the segment
    cdef PyObject* after
    cdef bint is_free, is_small


cpdef Block block_at(size_t ptr, int64_t size, object segment):
    cdef Block block = Block.__new__(Block)
    block.ptr, block.size, block.segment = ptr, size, segment
    return block


@cython.final
@cython.auto_pickle(False)
cdef class BlockAllocator(Allocator):
    """Cuts blocks from a device's segments, and joins them with their free neighbours when they are freed.

    A request takes the smallest free block that fits. Small blocks have segments of their own, so that one
    that lives long does not split a large range. `allocate(nbytes)` gives a segment, which has a `ptr` and is
    freed by dropping it. With a `fence`, a gap follows each block, and `fence(ptr, nbytes)` is told which
    bytes may be used, or -1 when none may. The allocator holds one reference to each block.
    """

    cdef object allocate, fence
    cdef PyObject** free  # sorted by pool, size and address
    cdef Py_ssize_t free_count, block_count, capacity
    cdef int64_t gap

    def __init__(self, str device_name, int64_t cache_limit, allocate, fence=None):
        self.allocate, self.fence, self.gap = allocate, fence, 0 if fence is None else RED_ZONE
        super().__init__(device_name, cache_limit)

    cdef void* take(self, int64_t nbytes) except NULL:
        if nbytes > INT64_MAX // 2:
            raise exhausted(self, nbytes)
        cdef int64_t size = rounded(max(nbytes, 1), GRANULE) + self.gap
        cdef Block rest = Block.__new__(Block), block
        # Growing may let other threads run, which may take the new segment.
        while (block := self.best_fit(size)) is None:
            if not self.grow(size):
                raise exhausted(self, nbytes)
        if block.size > size:
            rest.ptr, rest.size, rest.segment = block.ptr + size, block.size - size, block.segment
            rest.is_small, rest.before, rest.after = block.is_small, <PyObject*>block, block.after
            if rest.after != NULL:
                (<Block>rest.after).before = <PyObject*>rest
            block.after = <PyObject*>rest
            self.adopt(rest)
        block.size = size - self.gap
        self.cached -= size
        self.surplus += self.gap
        self.allocated += block.size
        self.ever_allocated += nbytes
        self.peak_allocated = max(self.peak_allocated, self.allocated)
        self.most_needed = max(self.most_needed, self.allocated)
        if self.gap:
            self.fence(block.ptr, nbytes)
        return <void*>block

    cdef void give_back(self, void* given, int64_t nbytes) noexcept:
        cdef Block block = <Block>given
        cdef PyObject* raised[3]
        if self.gap:
            PyErr_Fetch(raised, raised + 1, raised + 2)  # Tensors are also freed while an error unwinds.
            self.fence(block.ptr, -1)
            PyErr_Restore(raised[0], raised[1], raised[2])
        self.allocated -= block.size
        self.surplus -= self.gap
        block.size += self.gap
        self.cached += block.size
        if block.after != NULL and (<Block>block.after).is_free:
            self.join(block, self.unlist(<Block>block.after))
        if block.before != NULL and (<Block>block.before).is_free:
            block = self.join(self.unlist(<Block>block.before), block)
        self.enlist(block)
        if self.cached > self.cache_limit and is_idle(block):
            self.release_idle(self.cache_limit, True)

    cdef Py_ssize_t position(self, bint is_small, int64_t size, size_t ptr) noexcept:
        """Of the first free block that does not sort before such a one."""
        cdef Py_ssize_t low = 0, high = self.free_count, middle
        cdef PyObject* other
        while low < high:
            middle = (low + high) // 2
            other = self.free[middle]
            if (
                (<Block>other).is_small if (<Block>other).is_small != is_small
                else (<Block>other).size < size if (<Block>other).size != size
                else (<Block>other).ptr < ptr
            ):
                low = middle + 1
            else:
                high = middle
        return low

    cdef void enlist(self, Block block) noexcept:
        cdef Py_ssize_t i = self.position(block.is_small, block.size, block.ptr)
        memmove(&self.free[i + 1], &self.free[i], (self.free_count - i) * sizeof(PyObject*))
        self.free[i], block.is_free = <PyObject*>block, True
        self.free_count += 1

    cdef Block unlist(self, Block block):
        cdef Py_ssize_t i = self.position(block.is_small, block.size, block.ptr)
        self.free_count -= 1
        memmove(&self.free[i], &self.free[i + 1], (self.free_count - i) * sizeof(PyObject*))
        block.is_free = False
        return block

    cdef void adopt(self, Block block) noexcept:
        Py_INCREF(block)
        self.block_count += 1
        self.enlist(block)

    cdef void discard(self, Block block) noexcept:
        self.block_count -= 1
        Py_XDECREF(<PyObject*>block)
        block.segment = None  # Last, since freeing a segment lets other threads run.

    cdef Block join(self, Block first, Block second):
        first.size += second.size
        first.after = second.after
        if first.after != NULL:
            (<Block>first.after).before = <PyObject*>first
        self.discard(second)
        return first

    cdef int make_room(self) except -1:
        """The list has room for every block and one more, so that freeing cannot fail."""
        cdef void* larger
        if self.block_count >= self.capacity:
            larger = realloc(self.free, (2 * self.capacity + 64) * sizeof(PyObject*))
            if larger == NULL:
                raise MemoryError()
            self.free, self.capacity = <PyObject**>larger, 2 * self.capacity + 64
        return 0

    cdef Block best_fit(self, int64_t size):
        cdef bint is_small = size <= LARGEST_SMALL
        cdef Py_ssize_t i = self.position(is_small, size, 0)
        self.make_room()
        if i == self.free_count or (<Block>self.free[i]).is_small != is_small:
            return None
        return self.unlist(<Block>self.free[i])

    cdef bint grow(self, int64_t size) except -1:
        """Try to make a free block of that size."""
        cdef bint is_small = size <= LARGEST_SMALL
        cdef int64_t wanted = SHARED_SEGMENT if LARGEST_SMALL < size <= SHARED_SEGMENT // 2 else size
        cdef int64_t peak = max(self.most_needed, self.allocated + size)
        wanted = rounded(wanted, PAGE)
        # Any idle segment is too small for this request. Releasing one waits for the device, but a loop soon
        # stops doing so, since each release makes way for a larger segment.
        if not is_small and self.allocated + self.cached + wanted > peak + peak // SLACK + 2 * ALWAYS_KEPT:
            self.release_idle(0, False)
        if self.add_segment(wanted, is_small):
            return True
        cdef int64_t held = self.allocated
        gc.collect()
        self.release_idle(0, True)
        return self.add_segment(size, is_small) or self.allocated < held

    cdef bint add_segment(self, int64_t size, bint is_small) except -1:
        try:
            segment = self.allocate(size)
        except MemoryError:
            return False
        cdef Block block = block_at(segment.ptr, size, segment)
        block.is_small = is_small
        self.make_room()
        self.adopt(block)
        self.cached += size
        self.ever_obtained += size
        self.peak_reserved = max(self.peak_reserved, self.allocated + self.surplus + self.cached)
        return True

    cdef void release_idle(self, int64_t limit, bint small_too) noexcept:
        """Release segments that hold no tensor, the largest first."""
        cdef Py_ssize_t i = self.free_count
        cdef Block block
        while self.cached > limit and (i := min(i, self.free_count) - 1) >= 0:
            block = <Block>self.free[i]
            if is_idle(block) and (small_too or not block.is_small):
                self.cached -= block.size
                self.discard(self.unlist(block))

    def empty_cache(self):
        self.release_idle(0, True)
        self.most_needed = 0

    def set_cache_limit(self, int64_t nbytes):
        self.cache_limit = max(nbytes, 0)
        self.release_idle(self.cache_limit, True)


cdef inline bint is_idle(Block block) noexcept:
    return block.before == NULL and block.after == NULL


cdef inline int64_t rounded(int64_t size, int64_t unit) noexcept:
    return (size + unit - 1) // unit * unit


cdef class NoAllocator(Allocator):
    """For a virtual device."""

    cdef void* take(self, int64_t nbytes) except NULL:
        return <void*>None

    cdef void give_back(self, void* block, int64_t nbytes) noexcept:
        pass
