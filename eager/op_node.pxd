from cpython.object cimport PyObject

from dygrad.kernels.dispatch.op cimport Op

cdef int record_op(Op op, PyObject** args, Py_ssize_t count, object outputs) except -1
