from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport dg_array, dg_copy_layout
from dygrad.kernels.core.modes cimport ModeStack, thread_modes
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor


cdef class Snapshot:
    cdef Storage storage
    cdef void* next
    cdef void** link  # the pointer that leads here; NULL while it is in no list
    cdef void* reader  # the expression whose operand it is, or NULL
    cdef int64_t misses  # writes that have looked at it, and not touched it
    cdef dg_array layout

cdef int copy_out(Snapshot snapshot) except -1
cdef int preserve(Tensor target) except -1


cdef inline void attach(Snapshot snapshot, Storage storage, const dg_array* layout) noexcept:
    dg_copy_layout(&snapshot.layout, layout)
    snapshot.misses = 0
    snapshot.next = storage.snapshots
    if snapshot.next != NULL:
        (<Snapshot>snapshot.next).link = &snapshot.next
    snapshot.link = &storage.snapshots
    storage.snapshots = <void*>snapshot
    snapshot.storage = storage  # Last, since freeing the old storage can run any code.


cdef inline void detach(Snapshot snapshot) noexcept:
    if snapshot.link != NULL:
        snapshot.link[0] = snapshot.next
        if snapshot.next != NULL:
            (<Snapshot>snapshot.next).link = snapshot.link
        snapshot.link = NULL


cdef inline int capture(Snapshot snapshot, Tensor tensor) except -1:
    attach(snapshot, tensor.storage, &tensor.array)
    return copy_out(snapshot) if tensor.storage.sharers else 0


cdef inline int before_write(Tensor target) except -1:
    # Every write to a tensor that already exists passes here, and afterwards raises its storage's version.
    cdef ModeStack stack = thread_modes()
    while stack is not None:
        stack.mode.before_write(target)
        stack = stack.below
    return 0 if target.storage.snapshots == NULL and not target.storage.readers else preserve(target)
