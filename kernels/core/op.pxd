from cpython.object cimport PyObject

from dygrad.kernels.core.capi cimport vectorcall_function
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.tensor cimport Tensor

cdef enum:
    MAX_ARGUMENTS = 32


cdef class Kernel:
    cdef int launch(self, Op op, PyObject** args, Py_ssize_t count) except -1


cdef class Op:
    cdef vectorcall_function entry
    cdef readonly str name
    cdef readonly tuple inputs, attrs, outputs, dtypes
    cdef readonly bint variadic, needs_kernel
    cdef public object composite, rule, inplace
    cdef public bint constant
    cdef Py_ssize_t attr_count, arity
    cdef unsigned dtype_mask
    cdef list kernels

    cdef object call(self, PyObject** args, Py_ssize_t count)
    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1
    cdef Kernel kernel_for(self, Device device, int dtype)
    cdef bint is_recorded(self, PyObject** args, Py_ssize_t count) noexcept
    cdef Device device_of(self, PyObject** args, Py_ssize_t count)
    cdef object dispatch(self, Device device, int dtype, object outputs, PyObject** args, Py_ssize_t count)
    cdef int launch(self, Kernel kernel, object outputs, PyObject** args, Py_ssize_t count) except -1
    cdef Kernel substitute(self, Device device, int dtype)
    cdef object missing_kernel(self, Device device, int dtype)


cdef Op copy_op
cdef object invoke(Op op, PyObject** args, Py_ssize_t count)
cdef int copy_into(Tensor out, object source) except -1
cdef Tensor converted(Tensor source, int dtype)
cdef bint is_exclusive(PyObject* tensor) noexcept
cdef object as_number(object value)
