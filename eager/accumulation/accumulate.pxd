from cpython.object cimport PyObject

cdef object accumulate(PyObject* total, PyObject* incoming)
cdef bint is_private(PyObject* gradient) noexcept
cdef object as_private(PyObject* gradient)
