cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.capi cimport refcount
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor
from dygrad.kernels.dispatch.op cimport Kernel, Op

cdef enum:
    MOST_OPS = 64  # in one chain


@cython.final
cdef class Expression:
    cdef Op op
    cdef Kernel kernel
    cdef tuple operands  # snapshots and numbers
    cdef void* storage  # which owns it; NULL once that has its values
    cdef void* older
    cdef void* newer
    cdef int size  # at least the number of ops that computing it takes
    cdef double spent  # on computing it without keeping it, in additions for each element
    cdef uint64_t walk  # the last one that reached it
    cdef bint reorders  # See "Note: reordered tensors" in reordering.pxi.
    cdef dg_array layout

    cdef void release(self) noexcept


cdef Tensor waiting_tensor(Kernel kernel, Op op, const dg_array* layout, PyObject** args, Py_ssize_t count)
cdef int count_ops(PyObject** args, Py_ssize_t count) noexcept
cdef bint wastes_memory(Storage storage) noexcept
cdef list sample_of_waiting(int64_t count)


cdef inline bint is_held(void* storage) noexcept:
    # Whether anything but an expression can still ask for its values.
    return refcount(<PyObject*>storage) > (<Storage>storage).readers
