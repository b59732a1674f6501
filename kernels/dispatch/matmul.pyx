"""The matrix product."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport DG_FLOAT16, dg_array, dg_broadcasts_to
from dygrad.kernels.core.capi cimport NONE, items_of, pack
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport dtype_of, promote_codes
from dygrad.kernels.core.layout cimport broadcast_into, check_size, shape_list
from dygrad.kernels.core.tensor cimport (
    Tensor,
    is_tensor,
    may_need_gradient,
    new_tensor,
    recorder,
    require_tensor,
)
from dygrad.kernels.dispatch.op cimport Op, device_of, is_recorded, kernel_for, launch_into

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.dispatch.op import OPS


@cython.final
cdef class Matmul(Op):
    """alpha * x @ y + beta * addend, on matrices or broadcast batches of them."""

    cdef Op as_layer, gradient_op

    def __init__(self, str name, dtypes):
        Op.__init__(self, name, "x, y, addend", "transpose_x, transpose_y, alpha, beta", dtypes)

    def record_layers(self, Op as_layer not None, Op gradient_op not None):
        """Where `gradient_op` has a kernel, a linear layer that trains gets the rule of `as_layer`."""
        self.as_layer, self.gradient_op = as_layer, gradient_op

    cdef bint trains_layer(self, Device device, const dg_array* out, PyObject** args) except -1:
        if not (may_need_gradient(args[1]) and may_need_gradient(args[2]) and is_recorded(self, args, 7)):
            return False
        cdef const dg_array* bias = &(<Tensor>args[2]).array
        return (
            self.as_layer is not None
            and kernel_for(self.gradient_op, device, bias.dtype) is not None
            and (<Tensor>args[1]).array.rank == 2
            and bias.rank == 1
            and bias.numel == out.shape[out.rank - 1]
            and <object>args[3] is False
            and <double><object>args[5] == <double><object>args[6] == 1
        )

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
        cdef Tensor out = new_tensor(&shape, x.dtype, device)
        if device.is_host or device.level or not self.trains_layer(device, &shape, args):
            return self.dispatch(device, x.dtype, out, args, 7)
        launch_into(kernel_for(self, device, x.dtype), self, out, args, 7)
        recorder.record(self.as_layer, args, 7, out)
        return out

    cdef object shape_error(self, str expected, PyObject** args):
        x, y, _, transpose_x, transpose_y = pack(args, 5)
        return InvalidArgumentError(
            f"{self.name}: {expected}, but x is {x.shape}{' transposed' if transpose_x else ''} and y is "
            f"{y.shape}{' transposed' if transpose_y else ''}."
        )
