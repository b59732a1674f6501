"""Ops whose shape rule is a Python function."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport dg_array
from dygrad.kernels.core.capi cimport NONE, PyObject_Vectorcall, items_of, pack
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.layout cimport read_shape
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, new_tensor, require_tensor
from dygrad.kernels.dispatch.op cimport Kernel, Op, converted, copy_into, device_of, kernel_for, launch_into
from dygrad.kernels.dispatch.snapshot cimport before_write
from dygrad.kernels.dispatch.write cimport may_share_memory

from dygrad.kernels.core.errors import DygradError, InvalidTypeError
from dygrad.kernels.core.values import described
from dygrad.kernels.dispatch.op import split_names


@cython.final
cdef class General(Op):
    """An op whose `infer` function checks the arguments, and gives each output's shape and dtype."""

    cdef readonly object infer
    cdef readonly bint updates
    cdef unsigned optional
    cdef Py_ssize_t device_attr

    def __init__(self, str name, str inputs, str attrs, dtypes, infer, composite, str outputs, bint updates):
        Op.__init__(self, name, inputs, attrs, dtypes, composite, outputs)
        self.infer = infer
        self.updates = updates
        self.device_attr = self.attr_kinds.index("Device") if not self.inputs else -1
        for position, item in enumerate(split_names(inputs)):
            if item.endswith("?"):
                self.optional |= 1 << position

    cdef bint has_plain_inputs(self, PyObject** args, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        for i in range(count - self.attr_count):
            if not is_tensor(args[i]) and (self.variadic or args[i] != NONE or not self.optional >> i & 1):
                return False
        return True

    cdef list with_plain_inputs(self, tuple args):
        cdef list plain = list(args)
        cdef Py_ssize_t i
        for i in range(len(args) - self.attr_count):
            if self.variadic or args[i] is not None or not self.optional >> i & 1:
                plain[i] = require_tensor(args[i], self.name, self.inputs[0 if self.variadic else i])
        return plain

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Device device
        if not self.has_plain_inputs(args, count):
            plain = self.with_plain_inputs(pack(args, count))
            return self.call(items_of(plain), count)
        if self.inputs:
            device = device_of(self, args, count - self.attr_count)
        elif type(<object>args[self.device_attr]) is Device:
            device = <Device>args[self.device_attr]
        else:
            raise self.attribute_error(args, count)
        specs = self.inferred(args, count)
        if type(specs) is list:
            outputs = tuple([self.allocate(spec, device) for spec in specs])
        else:
            outputs = self.allocate(specs, device)
        first = outputs[0] if type(outputs) is tuple and outputs else outputs
        cdef int dtype = (<Tensor>args[0] if self.inputs else <Tensor?>first).array.dtype
        if self.updates:
            copy_into(first, <Tensor>args[0])
        return self.dispatch(device, dtype, outputs, args, count)

    cdef inline object inferred(self, PyObject** args, Py_ssize_t count):
        try:
            return PyObject_Vectorcall(self.infer, args, count, NULL)
        except TypeError as error:
            if isinstance(error, DygradError) or not self.attrs:
                raise
            raise self.attribute_error(args, count) from error

    cdef object attribute_error(self, PyObject** args, Py_ssize_t count):
        values = pack(args + count - self.attr_count, self.attr_count)
        given = ", ".join([f"{name}={described(value)}" for name, value in zip(self.attrs, values)])
        return InvalidTypeError(f"{self.name}: one of these has the wrong type: {given}.")

    cdef Tensor allocate(self, spec, Device device):
        cdef dg_array shape
        sizes, dtype = spec
        read_shape(sizes, &shape, self.name, "the result's shape")
        if type(dtype) is not DType:
            raise InvalidTypeError(f"{self.name}: dtype must be a dygrad dtype, not {described(dtype)}.")
        return new_tensor(&shape, (<DType>dtype).code, device)

    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1:
        cdef Py_ssize_t i
        if not self.updates or not self.has_plain_inputs(args, count):
            return False
        cdef Device device = device_of(self, args, count - self.attr_count)
        cdef Kernel kernel = kernel_for(self, device, target.array.dtype)
        if kernel is None:
            return False
        self.inferred(args, count)
        cdef list separate = list(pack(args, count))
        for i in range(1, count - self.attr_count):
            if is_tensor(args[i]) and may_share_memory(target, <Tensor>args[i]):
                separate[i] = converted(<Tensor>args[i], (<Tensor>args[i]).array.dtype)
        before_write(target)
        launch_into(kernel, self, target, items_of(separate), count)
        return True
