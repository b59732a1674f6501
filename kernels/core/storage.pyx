"""The memory behind tensors, with the version counter that all its views share."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.device cimport Device, host

cdef uint64_t last_serial = 0


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Storage:
    def __dealloc__(self):
        if self.block != NULL and self.lender is None:
            self.device.allocator.give_back(self.block, self.nbytes)

    @property
    def buffer(self):
        """The object that the device's back end allocated; None on the host."""
        return None if self.block == NULL or self.device.is_host else <object>self.block


cdef inline Storage blank(int64_t nbytes, Device device):
    global last_serial
    cdef Storage storage = Storage.__new__(Storage)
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
    storage.read_only = read_only
    return storage


def newest_serial():
    """Storages made after this call have a greater serial."""
    return last_serial
