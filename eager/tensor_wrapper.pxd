from dygrad.kernels.core.tensor cimport Tensor
from dygrad.kernels.dispatch.snapshot cimport Snapshot


cdef class TensorWrapper(Snapshot):
    cdef int slot  # which input or output of its node the tensor was
    cdef bint is_output

    cpdef Tensor unwrap(self, str op, str name)

cpdef TensorWrapper wrap(Tensor tensor, int slot, bint is_output)
