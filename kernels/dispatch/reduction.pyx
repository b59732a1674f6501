"""Ops that reduce over some axes."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.dtype cimport DType, dtype_of
from dygrad.kernels.core.layout cimport parse_axes
from dygrad.kernels.core.tensor cimport Tensor, new_tensor, require_tensor
from dygrad.kernels.dispatch.op cimport Op

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.values import described


@cython.final
cdef class Reduction(Op):
    """op(x, axis, keepdim). Kernels, composites and rules get the axes as a sorted tuple."""

    cdef readonly object result
    cdef readonly bint needs_elements

    def __init__(self, str name, dtypes, result, bint needs_elements, composite):
        Op.__init__(self, name, "x", "axes: Axes, keepdim", dtypes, composite)
        self.result = result
        self.needs_elements = needs_elements

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef tuple axes = parse_axes(<object>args[1], x.array.rank, self.name)
        cdef unsigned reduced = 0
        cdef int axis
        cdef dg_array shape
        keepdim = <object>args[2]
        if keepdim is not True and keepdim is not False:
            if getattr(keepdim, "size", 1) != 1 or keepdim not in (0, 1):
                raise InvalidTypeError(
                    f"{self.name}: keepdim must be True or False, but it is {described(keepdim)}."
                )
            keepdim = bool(keepdim)
        for axis in axes:
            reduced |= 1u << axis
            if self.needs_elements and x.array.shape[axis] == 0:
                raise InvalidArgumentError(
                    f"{self.name}: axis {axis} of shape {x.shape} is empty, so it has no result."
                )
        shape.rank = 0
        for axis in range(x.array.rank):
            if keepdim or not reduced >> axis & 1:
                shape.shape[shape.rank] = 1 if reduced >> axis & 1 else x.array.shape[axis]
                shape.rank += 1
        cdef int dtype = x.array.dtype
        cdef int out_dtype = dtype if self.result is None else (<DType?>self.result(dtype_of(dtype))).code
        cdef PyObject* plain[3]
        plain[:] = [<PyObject*>x, <PyObject*>axes, <PyObject*>keepdim]
        return self.dispatch(
            x.storage.device, dtype, new_tensor(&shape, out_dtype, x.storage.device), plain, 3
        )
