"""Ops that only move elements. They need only each device's one copy kernel; the CPU has some more."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport dg_array, dg_copy_layout, dg_same_shape, dg_update_layout
from dygrad.kernels.core.capi cimport items_of, pack
from dygrad.kernels.core.device cimport Device, as_device
from dygrad.kernels.core.dtype cimport as_dtype, promote_codes
from dygrad.kernels.core.layout cimport check_size, parse_axis, parse_int, read_shape, shape_list
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.tensor cimport (
    Tensor,
    is_tensor,
    is_waiting,
    new_tensor,
    recorder,
    require_tensor,
    tensor_over,
)
from dygrad.kernels.dispatch.interop cimport moved
from dygrad.kernels.dispatch.op cimport (
    Kernel,
    Op,
    as_number,
    converted,
    converted_later,
    copy_into,
    device_of,
    is_recorded,
    kernel_for,
    launch_into,
)
from dygrad.kernels.dispatch.views cimport apply_key, plain_key
from dygrad.kernels.dispatch.write cimport number_for

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError


cdef class Copying(Op):
    def __init__(self, str name, str inputs, str attrs):
        Op.__init__(self, name, inputs, attrs, ALL)
        self.needs_kernel = False

    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        raise NotImplementedError

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Py_ssize_t i, inputs = count - self.attr_count
        for i in range(inputs):
            if not is_tensor(args[i]):
                tensors = [require_tensor(<object>args[i], self.name, "x") for i in range(inputs)]
                return self(*tensors, *[<object>args[i] for i in range(inputs, count)])
        cdef Tensor out = self.compute(args, count)
        if is_recorded(self, args, count):
            recorder.record(self, args, count, out)
        return out


@cython.final
cdef class Cast(Copying):
    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        return converted_later(<Tensor>args[0], as_dtype(<object>args[1]).code)


@cython.final
cdef class Clone(Copying):
    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        return converted_later(<Tensor>args[0], (<Tensor>args[0]).array.dtype)


@cython.final
cdef class Transfer(Copying):
    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = <Tensor>args[0]
        cdef Device device = as_device(<object>args[1])
        cdef Device top = device if device.level > x.storage.device.level else x.storage.device
        if not top.level:
            return converted(x, x.array.dtype) if device is top else moved(x, device)
        cdef Tensor out = new_tensor(&x.array, x.array.dtype, top.backend.standing_for(device.real))
        copy_into(out, x)
        return out


@cython.final
cdef class Full(Copying):
    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        cdef dg_array shape
        cdef int dtype = as_dtype(<object>args[2]).code
        read_shape(<object>args[0], &shape, self.name, "shape")
        value = as_number(<object>args[1])
        if value is None:
            raise InvalidTypeError(
                f"full: fill_value must be a number, but it is {type(<object>args[1]).__name__}."
            )
        value = number_for(value, dtype, self.name)
        cdef Tensor out = new_tensor(&shape, dtype, as_device(<object>args[3]))
        copy_into(out, value)
        return out


@cython.final
cdef class Embed(Copying):
    """Zeros, with x written at a basic index: the adjoint of subscript."""

    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = <Tensor>args[0]
        cdef dg_array shape, part
        cdef tuple key = plain_key(<tuple>args[2]) if type(<object>args[2]) is tuple else None
        if key is None:
            raise InvalidTypeError("embed: key takes only integers, slices, None and the ellipsis.")
        read_shape(<object>args[1], &shape, self.name, "shape")
        cdef Tensor out = new_tensor(&shape, x.array.dtype, x.storage.device)
        apply_key(&out.array, key, &part)
        if not dg_same_shape(&part, &x.array):
            raise InvalidArgumentError(
                f"embed: the key selects shape {shape_list(&part)}, but x is {x.shape}."
            )
        cdef Kernel kernel = kernel_for(self, x.storage.device, x.array.dtype)
        cdef tuple operands = (tensor_over(out.storage, &part), x)
        if x.storage.device.level:
            launch_into(kernel, self, out, args, count)
            return out
        if kernel is not None and not is_waiting(args[0]):
            launch_into(kernel, self, out, items_of(operands), 2)
            return out
        if part.numel != out.array.numel:
            copy_into(out, 0)
        copy_into(operands[0], x)
        return out


@cython.final
cdef class Concat(Copying):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        if type(<object>args[count - 1]) is int:
            return Copying.call(self, args, count)
        # The node keeps the axis, so it must not be a tensor that can change.
        return self(*pack(args, count - 1), parse_int(<object>args[count - 1], self.name, "axis"))

    cdef Tensor compute(self, PyObject** args, Py_ssize_t count):
        cdef Py_ssize_t i, pieces = count - 1
        cdef const dg_array* first = &(<Tensor>args[0]).array
        cdef const dg_array* piece
        cdef dg_array layout
        cdef int64_t total = 0
        cdef int dtype = first.dtype
        cdef bint waits = False
        if first.rank == 0:
            raise InvalidArgumentError("concat: 0-d tensors have no axis to join along. Use stack().")
        cdef int axis = parse_axis(<object>args[pieces], first.rank, self.name)
        dg_copy_layout(&layout, first)
        for i in range(pieces):
            piece = &(<Tensor>args[i]).array
            layout.shape[axis] = piece.shape[axis]
            if not dg_same_shape(&layout, piece):
                raise InvalidArgumentError(
                    f"concat: the shapes must agree except on axis {axis}, "
                    f"but x[0] is {shape_list(first)} and x[{i}] is {shape_list(piece)}."
                )
            dtype = promote_codes(dtype, piece.dtype)
            waits |= is_waiting(args[i])
            total += piece.shape[axis]
            layout.shape[axis] = total
            check_size(&layout, self.name)
        cdef Tensor out = new_tensor(&layout, dtype, device_of(self, args, pieces))
        cdef Kernel kernel = kernel_for(self, out.storage.device, dtype)
        # A piece that waits is computed straight into its place.
        if kernel is not None and not waits:
            launch_into(kernel, self, out, args, count)
            return out
        dg_copy_layout(&layout, &out.array)
        for i in range(pieces):
            layout.shape[axis] = (<Tensor>args[i]).array.shape[axis]
            dg_update_layout(&layout)
            if layout.numel:
                copy_into(tensor_over(out.storage, &layout), <Tensor>args[i])
            layout.offset += layout.shape[axis] * layout.strides[axis]
        return out


def are_alike(tensors):
    """Whether it is a list or tuple of tensors of one shape. False under a mode, which may want to know."""
    if interceptions or type(tensors) is not list and type(tensors) is not tuple:
        return False
    cdef PyObject** items = items_of(tensors)
    cdef Py_ssize_t i
    for i in range(len(tensors)):
        if not is_tensor(items[i]) or not dg_same_shape(&(<Tensor>items[i]).array, &(<Tensor>items[0]).array):
            return False
    return len(tensors) > 0
