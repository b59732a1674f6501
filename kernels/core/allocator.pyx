"""The caching allocator. One serves each device, always under the GIL."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t
from libc.stdlib cimport free, realloc

import gc

from dygrad.kernels.core.errors import ResourceExhaustedError
from dygrad.kernels.core.memory import ALWAYS_POSSIBLE, host_limit


cdef extern from "allocator.h":
    int dg_size_class(int64_t nbytes)
    int64_t dg_class_bytes(int size_class)
    void* dg_host_block(int64_t nbytes)
    bint DG_CHECKS_BLOCKS
    void* dg_exact_block(void* block, int64_t nbytes)
    void dg_close_block(void* block, int64_t nbytes)


cdef class Allocator:
    """Keeps freed host blocks by size class, up to `cache_limit` bytes."""

    def __init__(self, str device_name, int64_t cache_limit):
        self.device_name = device_name
        self.cache_limit = cache_limit

    cdef void* take(self, int64_t nbytes) except NULL:
        cdef int size_class = dg_size_class(nbytes)
        cdef Shelf* shelf = &self.shelves[size_class]
        cdef void* block
        if shelf.count:
            shelf.count -= 1
            block = shelf.blocks[shelf.count]
            self.cached -= shelf.block_bytes
        else:
            shelf.block_bytes = dg_class_bytes(size_class)
            block = self.grow(shelf.block_bytes, nbytes)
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
        if shelf.count == shelf.capacity:
            larger = <void**>realloc(shelf.blocks, (2 * shelf.capacity + 16) * sizeof(void*))
            if larger != NULL:
                shelf.blocks = larger
                shelf.capacity = 2 * shelf.capacity + 16
        if shelf.count == shelf.capacity or shelf.block_bytes > self.cache_limit:
            self.release(block)
            return
        if DG_CHECKS_BLOCKS and type(self) is Allocator:
            dg_close_block(block, nbytes)
        shelf.blocks[shelf.count] = block
        shelf.count += 1
        self.clock += 1
        shelf.last_use = self.clock
        self.cached += shelf.block_bytes
        if self.cached > self.cache_limit:
            self.shrink_to(self.cache_limit)

    cdef void* grow(self, int64_t block_bytes, int64_t nbytes) except NULL:
        cdef void* block = self.obtain(block_bytes)
        if block == NULL:
            gc.collect()
            self.shrink_to(0)
            block = self.obtain(block_bytes)
        if block == NULL:
            raise ResourceExhaustedError(
                f"cannot allocate {nbytes:,} bytes on {self.device_name}, even with the cache emptied. "
                f"Tensors there hold {self.allocated:,} bytes, and the peak was {self.peak_allocated:,}. "
                "Use a smaller batch, or free tensors that are no longer needed."
            )
        self.peak_reserved = max(self.peak_reserved, self.allocated + self.cached + block_bytes)
        return block

    cdef void shrink_to(self, int64_t limit) noexcept:
        """Release blocks of the sizes that have gone unused the longest."""
        cdef Shelf* oldest
        cdef int i
        while self.cached > limit:
            oldest = NULL
            for i in range(SIZE_CLASSES):
                if self.shelves[i].count and (oldest == NULL or self.shelves[i].last_use < oldest.last_use):
                    oldest = &self.shelves[i]
            while oldest.count and self.cached > limit:
                oldest.count -= 1
                self.cached -= oldest.block_bytes
                self.release(oldest.blocks[oldest.count])

    cdef void* obtain(self, int64_t nbytes) except? NULL:
        """A new block, or NULL when memory is short."""
        return NULL if nbytes > ALWAYS_POSSIBLE and nbytes > host_limit() else dg_host_block(nbytes)

    cdef void release(self, void* block) noexcept:
        free(block)

    @property
    def reserved(self):
        return self.allocated + self.cached

    def empty_cache(self):
        self.shrink_to(0)

    def set_cache_limit(self, int64_t nbytes):
        self.cache_limit = max(nbytes, 0)
        self.shrink_to(self.cache_limit)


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

    cdef void release(self, void* block) noexcept:
        Py_XDECREF(<PyObject*>block)
