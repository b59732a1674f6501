"""The memory behind tensors, with the version counter that all its views share."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.capi cimport dg_keep_spares, dg_park, dg_reuse, dg_salvage, dg_spares
from dygrad.kernels.core.device cimport Device, host

cdef uint64_t last_serial = 0


@cython.final
@cython.no_gc
cdef class Storage:
    def __dealloc__(self):
        free_block(self)

    @property
    def buffer(self):
        """The object that the device's back end allocated; None on the host."""
        return None if self.block == NULL or self.device.is_host else <object>self.block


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
    cdef Storage storage = blank(nbytes, device)
    storage.block = device.allocator.take(nbytes)
    return storage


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
