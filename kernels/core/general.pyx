"""Op classes for everything but elementwise ops and views: general ops, reductions, matmul, procedures."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport DG_FLOAT16, dg_array, dg_broadcasts_to
from dygrad.kernels.core.capi cimport NONE, PyObject_Vectorcall, items_of, pack
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport DType, dtype_of, promote_codes
from dygrad.kernels.core.layout cimport (
    broadcast_into,
    check_size,
    parse_axes,
    read_shape,
    shape_list,
)
from dygrad.kernels.core.op cimport Kernel, Op, converted, copy_into, device_of, kernel_for
from dygrad.kernels.core.snapshot cimport before_write
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, new_tensor, require_tensor
from dygrad.kernels.core.write cimport check_writable, may_share_memory

from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.op import OPS, split_names
from dygrad.kernels.core.values import described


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
        self.device_attr = self.attrs.index("device") if not self.inputs else -1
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
        self.launch(kernel, target, items_of(separate), count)
        return True


@cython.final
cdef class Reduction(Op):
    """op(x, axis, keepdim). Kernels, composites and rules get the axes as a sorted tuple."""

    cdef readonly object result
    cdef readonly bint needs_elements

    def __init__(self, str name, dtypes, result, bint needs_elements, composite):
        Op.__init__(self, name, "x", "axes, keepdim", dtypes, composite)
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


@cython.final
cdef class Matmul(Op):
    """alpha * x @ y + beta * addend, on matrices or broadcast batches of them."""

    def __init__(self, str name, dtypes):
        Op.__init__(self, name, "x, y, addend", "transpose_x, transpose_y, alpha, beta", dtypes)

    cdef object call(self, PyObject** args, Py_ssize_t count):
        if not self.is_plain(args):
            plain = self.made_plain(pack(args, count))
            return self.compute(items_of(plain))
        return self.compute(args)

    cdef bint is_plain(self, PyObject** args) noexcept:
        if not (is_tensor(args[0]) and is_tensor(args[1]) and (args[2] == NONE or is_tensor(args[2]))):
            return False
        cdef int dtype = (<Tensor>args[0]).array.dtype
        return (
            dtype >= DG_FLOAT16
            and dtype == (<Tensor>args[1]).array.dtype
            and (args[2] == NONE or dtype == (<Tensor>args[2]).array.dtype)
            and type(<object>args[3]) is bool
            and type(<object>args[4]) is bool
            and type(<object>args[5]) is float
            and type(<object>args[6]) is float
        )

    cdef list made_plain(self, tuple args):
        cdef int dtype = 0
        tensors = [require_tensor(args[0], self.name, "x"), require_tensor(args[1], self.name, "y")]
        if args[2] is not None:
            tensors.append(require_tensor(args[2], self.name, "the addend"))
        for tensor in tensors:
            dtype = promote_codes(dtype, (<Tensor>tensor).array.dtype)
        try:
            attrs = [bool(args[3]), bool(args[4]), float(args[5]), float(args[6])]
        except (TypeError, ValueError, OverflowError):
            raise InvalidTypeError(
                f"{self.name}: the transposes must be bools, and alpha and beta numbers."
            ) from None
        if dtype < DG_FLOAT16 and not (attrs[2].is_integer() and attrs[3].is_integer()):
            raise InvalidArgumentError(
                f"{self.name}: for integer tensors, alpha and beta must be whole numbers."
            )
        promoted = dtype_of(dtype)
        tensors = [
            tensor if tensor.dtype is promoted else OPS["cast"](tensor, promoted) for tensor in tensors
        ]
        return tensors + [None] * (3 - len(tensors)) + attrs

    cdef object compute(self, PyObject** args):
        cdef const dg_array* x = &(<Tensor>args[0]).array
        cdef const dg_array* y = &(<Tensor>args[1]).array
        cdef int flip_x = <object>args[3] is True, flip_y = <object>args[4] is True
        cdef dg_array shape
        if x.rank < 2 or y.rank < 2:
            raise self.shape_error("x and y need at least 2 axes", args)
        if x.shape[x.rank - 1 - flip_x] != y.shape[y.rank - 2 + flip_y]:
            raise self.shape_error("the columns of x must match the rows of y", args)
        shape.rank = 0
        if x.rank > 2:
            broadcast_into(&shape, x.rank - 2, x.shape)
        if y.rank > 2 and not broadcast_into(&shape, y.rank - 2, y.shape):
            raise self.shape_error("the batch sizes of x and y must be equal or 1", args)
        shape.shape[shape.rank] = x.shape[x.rank - 2 + flip_x]
        shape.shape[shape.rank + 1] = y.shape[y.rank - 1 - flip_y]
        shape.rank += 2
        check_size(&shape, self.name)
        if args[2] != NONE and not dg_broadcasts_to(&(<Tensor>args[2]).array, shape.rank, shape.shape):
            raise InvalidArgumentError(
                f"{self.name}: the term to add is {(<Tensor>args[2]).shape}, which does not broadcast to the "
                f"product's shape {shape_list(&shape)}."
            )
        cdef Device device = device_of(self, args, 3)
        return self.dispatch(device, x.dtype, new_tensor(&shape, x.dtype, device), args, 7)

    cdef object shape_error(self, str expected, PyObject** args):
        x, y, _, transpose_x, transpose_y = pack(args, 5)
        return InvalidArgumentError(
            f"{self.name}: {expected}, but x is {x.shape}{' transposed' if transpose_x else ''} and y is "
            f"{y.shape}{' transposed' if transpose_y else ''}."
        )


@cython.final
cdef class Procedure(Op):
    """Changes tensors, or lists of them, in place and with no history, as an optimizer does."""

    cdef readonly tuple writes
    cdef unsigned written

    def __init__(self, str name, str params, dtypes, str writes, composite):
        Op.__init__(self, name, params, "", dtypes, composite, "")
        self.writes = split_names(writes)
        for item in self.writes:
            self.written |= 1 << self.inputs.index(item)

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor first = None
        cdef list targets = []
        cdef Py_ssize_t i
        for i in range(count):
            arg = <object>args[i]
            for item in arg if isinstance(arg, (list, tuple)) else (arg,):
                if not isinstance(item, Tensor):
                    continue
                if first is None:
                    first = item
                elif (<Tensor>item).storage.device is not first.storage.device:
                    raise self.mixed_devices(first.storage.device, (<Tensor>item).storage.device)
                if self.written >> i & 1:
                    check_writable(item, self.name)
                    targets.append(item)
        if first is not None:
            self.run(first, args, count, targets)

    cdef int run(self, Tensor first, PyObject** args, Py_ssize_t count, list targets) except -1:
        cdef Kernel kernel = kernel_for(self, first.storage.device, first.array.dtype)
        cdef Tensor target
        cdef bint no_grad = thread_state().no_grad
        # All copies come first, so that a lack of memory leaves every tensor as it was.
        for target in targets:
            before_write(target)
        if kernel is not None:
            kernel.launch(self, args, count)
        elif not self.dtype_mask >> first.array.dtype & 1:
            raise self.missing_kernel(first.storage.device, first.array.dtype)
        elif self.composite is None:
            self.substitute(first.storage.device, first.array.dtype).launch(self, args, count)
        else:
            thread_state().no_grad = True
            try:
                PyObject_Vectorcall(self.composite, args, count, NULL)
            finally:
                thread_state().no_grad = no_grad
        for target in targets:
            target.storage.version += 1
        return 0
