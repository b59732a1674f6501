cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor
from dygrad.kernels.dispatch.op cimport Kernel, Op

cdef enum:
    MOST_VALUES = 192
    MOST_OPERANDS = 5


@cython.final
cdef class Value:
    cdef readonly Op op
    cdef readonly Kernel kernel
    cdef readonly Tensor tensor, output
    cdef readonly object number
    cdef int count
    cdef int args[MOST_OPERANDS]
    cdef bint is_whole  # `tensor` shows all of its storage, in order
    cdef bint is_stored, is_needed
    cdef int own_references  # to its storage, from the chain and its expressions
    cdef int visitor


@cython.final
cdef class Chain:
    cdef readonly list values
    cdef readonly int64_t numel
    cdef Storage obstacle
    cdef int op_count
    # A kernel that takes the last value as its first input, with its output and its attributes.
    cdef readonly Kernel consumer
    cdef readonly Op consumer_op
    cdef readonly tuple consumer_args
    cdef bint keeps_gil
    cdef long thread

    cdef int add_storage(self, Storage storage) except -2
    cdef int add_argument(self, Tensor tensor, const dg_array* like) except -2
    cdef int add_launch(self, Kernel kernel, Op op, PyObject** args, Py_ssize_t count) except -2
    cdef void choose_stored(self) noexcept
    cdef Tensor spare_input(self)
