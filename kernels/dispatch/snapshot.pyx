"""Snapshots: a tensor's values at one moment, which cost no copy until a write would change them.

Note: copy on write. A snapshot is in a list on the storage that it reads. A write first moves the snapshots
that it may touch to a copy. The live memory never moves, so views and optimizers stay valid. Memory that
another library shares is copied at once, since its writes are not seen. A snapshot that an
expression reads is not moved: the expression is computed.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t

from dygrad.kernels.core.array cimport dg_array, dg_copy_layout, dg_extent, dg_itemsize, dg_make_contiguous
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport Storage, scheduler
from dygrad.kernels.core.tensor cimport Tensor, tensor_over
from dygrad.kernels.dispatch.op cimport converted

# Looking at a snapshot costs about as much as copying this many bytes.
cdef int64_t BYTES_PER_MISS = 64


@cython.no_gc_clear
cdef class Snapshot:
    def __init__(self, Tensor tensor not None):
        detach(self)
        capture(self, tensor)

    def __dealloc__(self):
        detach(self)

    def read(self):
        """The values, as a tensor with no history."""
        return tensor_over(self.storage, &self.layout)


cdef inline void move(Snapshot snapshot, Storage old, Storage new, const dg_array* layout) noexcept:
    # Another thread may have moved it while the copy was made.
    if snapshot.storage is old:
        detach(snapshot)
        attach(snapshot, new, layout)


cdef Tensor kept_copy(Tensor values):
    # On a virtual device, the copy must keep the history that the values have outside the transform.
    cdef bint no_grad = thread_state().no_grad
    thread_state().no_grad = False
    try:
        return converted(values, values.array.dtype)
    finally:
        thread_state().no_grad = no_grad


cdef int copy_out(Snapshot snapshot) except -1:
    cdef Tensor values = tensor_over(snapshot.storage, &snapshot.layout)
    cdef Tensor copy = kept_copy(values)
    move(snapshot, values.storage, copy.storage, &copy.array)
    return 0


cdef list in_the_way(Tensor target):
    """The snapshots that a write may touch, and those that have cost more to pass over than to copy.

    The second kind keeps a loop of `out[t] = f(out[t - 1])` linear.
    """
    cdef list found = []
    cdef int64_t start, end, low, high, size = dg_itemsize(target.array.dtype)
    cdef Snapshot snapshot
    dg_extent(&target.array, &start, &end)
    start, end = start * size, end * size
    cdef void* following = target.storage.snapshots
    while following != NULL:
        snapshot = <Snapshot>following
        following = snapshot.next
        size = dg_itemsize(snapshot.layout.dtype)
        dg_extent(&snapshot.layout, &low, &high)
        snapshot.misses += 1
        if (
            low * size < end and start < high * size
            or snapshot.misses > snapshot.layout.numel * size // BYTES_PER_MISS
        ):
            found.append(snapshot)
    return found


cdef int preserve(Tensor target) except -1:
    """Move snapshots out of the way of a write: each to its own copy, or all to one if that is smaller."""
    cdef Storage storage = target.storage
    cdef Snapshot snapshot
    if storage.readers:
        scheduler.run_readers(storage, in_the_way(target))
    cdef list snapshots = [snapshot for snapshot in in_the_way(target) if snapshot.reader == NULL]
    cdef int64_t low, high, start = INT64_MAX, end = 0
    cdef double elements = 0
    cdef bint one_dtype = True
    cdef dg_array layout
    for snapshot in snapshots:
        dg_extent(&snapshot.layout, &low, &high)
        start, end = min(start, low), max(end, high)
        elements += snapshot.layout.numel
        one_dtype &= snapshot.layout.dtype == target.array.dtype
    if not (one_dtype and 0 < end - start <= elements):
        for snapshot in snapshots:
            copy_out(snapshot)
        return 0
    layout.rank, layout.dtype, layout.offset = 1, target.array.dtype, start
    layout.shape[0] = end - start
    dg_make_contiguous(&layout)
    cdef Tensor copy = kept_copy(tensor_over(storage, &layout))
    for snapshot in snapshots:
        dg_copy_layout(&layout, &snapshot.layout)
        layout.offset -= start
        move(snapshot, storage, copy.storage, &layout)
    return 0
