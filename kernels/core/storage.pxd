from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.device cimport Device


cdef class Storage:
    cdef void* block  # a host address, or a device's buffer object
    cdef readonly int64_t nbytes
    cdef readonly Device device
    cdef object lender  # keeps memory alive that another library owns
    cdef bint read_only
    cdef readonly int exposed  # 1 once its address has left the dispatcher, plus 2 for each live host view
    cdef int sharers  # how many other libraries may write to it unseen
    cdef readonly uint64_t serial  # grows with each new storage
    cdef readonly uint64_t version  # grows with each write
    cdef void* snapshots  # the first in a list of those that still read this memory
    cdef object expression  # what will give its values, while it has no block
    cdef public object payload  # its values, on a virtual device
    cdef int readers  # references to it from expressions


cdef class Scheduler:
    cdef object defer(self, kernel, op, const dg_array* shape, int dtype, PyObject** args, Py_ssize_t count)
    cdef int run_kernel(self, kernel, op, PyObject** args, Py_ssize_t count) except -1
    cdef int compute(self, Storage storage) except -1
    cdef int compute_all(self, list storages) except -1
    cdef int run_readers(self, Storage storage, list snapshots) except -1
    cdef int relieve(self, bint all) except -1

cdef Scheduler scheduler
cdef int64_t fusion_size  # the fewest elements for which an op waits
cdef int set_scheduler(Scheduler instance, int64_t size) except -1

cdef Storage new_storage(int64_t nbytes, Device device)
cdef Storage allocated_storage(int64_t nbytes, Device device)
cdef Storage waiting_storage(int64_t nbytes, Device device)
cdef int expose_storage(Storage storage, bint for_good) except -1
cdef Storage borrowed_storage(void* address, int64_t nbytes, object lender, bint read_only)
