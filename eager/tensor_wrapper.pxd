from libc.stdint cimport uint64_t

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor


cdef class TensorWrapper:
    cdef Storage storage
    cdef uint64_t version
    cdef int slot  # which input or output of its node the tensor was
    cdef bint is_output
    cdef dg_array layout

    cpdef Tensor unwrap(self, str op, str name)

cpdef TensorWrapper wrap(Tensor tensor, int slot, bint is_output)
