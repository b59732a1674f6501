"""The memory behind tensors, with the version counter that all its views share."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.capi cimport dg_keep_spares, dg_park, dg_reuse, dg_salvage, dg_spares
from dygrad.kernels.core.device cimport Device, host

cdef uint64_t last_serial = 0

cdef enum:
    LARGE_BYTES = 1 << 17


cdef class Scheduler:
    """What the layers below ask of fusion. dispatch/fusion/scheduler.pyx fills the slot `scheduler`."""

    cdef object defer(self, kernel, op, const dg_array* shape, int dtype, PyObject** args, Py_ssize_t count):
        """A tensor that waits for the kernel's result, or None if the kernel must run now."""

    cdef int run_kernel(self, kernel, op, PyObject** args, Py_ssize_t count) except -1:
        """Run a kernel of which some arguments wait."""

    cdef int compute(self, Storage storage) except -1:
        """Give a waiting storage its values."""

    cdef int compute_all(self, list storages) except -1:
        """The same for several, in as few passes as may be."""

    cdef int run_readers(self, Storage storage, list snapshots) except -1:
        """Finish the expressions that read it through those snapshots, or with None through any."""

    cdef int relieve(self, bint all) except -1:
        """Compute expressions that keep more memory alive than their results take: all, or a sample."""


scheduler, fusion_size = Scheduler(), INT64_MAX


cdef int set_scheduler(Scheduler instance, int64_t size) except -1:
    global scheduler, fusion_size
    scheduler, fusion_size = instance, size
    return 0


@cython.final
@cython.no_gc
cdef class Storage:
    def __dealloc__(self):
        free_block(self)

    @property
    def buffer(self):
        """The object that the device's back end allocated; None on the host."""
        if self.expression is not None:
            scheduler.compute(self)
        return None if self.block == NULL or self.device.is_host else <object>self.block

    def expose(self):
        """Say that its address leaves the dispatcher."""
        expose_storage(self, True)


cdef int expose_storage(Storage storage, bint for_good) except -1:
    # Writes through the address are not seen, so no expression may wait to read it.
    storage.exposed = storage.exposed | 1 if for_good else storage.exposed + 2
    return scheduler.run_readers(storage, None) if storage.readers else 0


cdef inline void free_block(Storage storage) noexcept:
    if storage.block != NULL and storage.lender is None:
        storage.device.allocator.give_back(storage.block, storage.nbytes)
    storage.block = NULL


cdef dg_spares spares


cdef void recycle(PyObject* dying) noexcept:
    if not dg_salvage(&spares, dying):
        return
    free_block(<Storage>dying)
    (<Storage>dying).version = (<Storage>dying).sharers = (<Storage>dying).read_only = 0
    (<Storage>dying).exposed = False
    if (<Storage>dying).lender is not None:
        (<Storage>dying).lender = None
    if (<Storage>dying).expression is not None or (<Storage>dying).payload is not None:
        (<Storage>dying).expression = (<Storage>dying).payload = None
    dg_park(&spares, dying)


dg_keep_spares(&spares, Storage, recycle)


cdef inline Storage blank(int64_t nbytes, Device device):
    global last_serial
    cdef Storage storage = <Storage>dg_reuse(&spares) if spares.count else Storage.__new__(Storage)
    last_serial += 1
    storage.serial = last_serial
    storage.nbytes = nbytes
    storage.device = device
    return storage


cdef Storage new_storage(int64_t nbytes, Device device):
    # What waits must not raise the peak. Freeing its inputs takes room for a result first.
    if (
        nbytes >= LARGE_BYTES
        and not device.level
        and (device.allocator.peak_allocated - device.allocator.allocated) // 2 < nbytes
    ):
        scheduler.relieve(False)
    return allocated_storage(nbytes, device)


cdef Storage allocated_storage(int64_t nbytes, Device device):
    cdef Storage storage = blank(nbytes, device)
    storage.block = device.allocator.take(nbytes)
    return storage


cdef Storage waiting_storage(int64_t nbytes, Device device):
    return blank(nbytes, device)


cdef Storage borrowed_storage(void* address, int64_t nbytes, object lender, bint read_only):
    cdef Storage storage = blank(nbytes, host)
    storage.block = address
    storage.lender = lender
    storage.sharers = storage.exposed = 1
    storage.read_only = read_only
    return storage


def newest_serial():
    """Storages made after this call have a greater serial."""
    return last_serial
