from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from dygrad.eager.grad_node cimport GradNode
from dygrad.kernels.core.tensor cimport Tensor


cdef class AccumulationNode(GradNode):
    cdef object gradient
    cdef bint is_zero  # cleared to zeros that are made only if someone reads them
    cdef Tensor wide  # the float32 sum behind a half gradient
    cdef uint64_t wide_version
    cdef bint keeps_wide  # the gradient of a half tensor is itself float32
    cdef unsigned long writer, writer_forks
    cdef public dict _reduce_hooks
    cdef public uint64_t _first_serial  # of the storage of the sum's first term, or 0. GradScaler reads it.

    cdef int receive(self, PyObject* incoming) except -1
    cdef int add(self, PyObject* incoming) except -1
    cdef int wait_for_writer(self) except -1
    cdef object read(self)

cpdef AccumulationNode accumulator_of(Tensor tensor)
cdef AccumulationNode new_accumulator(Tensor tensor)
