from cpython.object cimport PyObject

from dygrad.kernels.core.op cimport Op

cdef int record_op(Op op, PyObject** args, Py_ssize_t count, object outputs) except -1
