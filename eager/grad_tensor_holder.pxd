from cpython.object cimport PyObject

from dygrad.eager.grad_node cimport SlotMeta


cdef class GradTensorHolder:
    cdef PyObject** gradients
    cdef Py_ssize_t count

    cdef int reserve(self, Py_ssize_t count) except -1
    cdef int add(self, Py_ssize_t place, PyObject** incoming) except -1

cdef int conform(PyObject** gradient, const SlotMeta* meta, object giver, bint may_sum) except -1
cdef int finish(PyObject** gradient, const SlotMeta* meta, bint keeps_rows) except -1
cdef int replace(PyObject** place, object value) except -1
