"""Ops that apply one expression at every position of their broadcast inputs."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport frexp, ldexp, rint

from dygrad.kernels.core.array cimport (
    DG_BOOL,
    DG_FLOAT16,
    DG_FLOAT32,
    DG_INT32,
    DG_INT64,
    dg_array,
    dg_copy_layout,
    dg_is_half,
    dg_make_contiguous,
    dg_same_elements,
    dg_same_shape,
)
from dygrad.kernels.core.capi cimport items_of, pack
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport (
    BOOL_KIND,
    COMPLEX_KIND,
    FLOAT_KIND,
    INTEGER_KIND,
    DType,
    Kind,
    default_code,
    dtype_of,
    kind_of,
    promote_codes,
)
from dygrad.kernels.core.layout cimport broadcast_into, check_size
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport fusion_size, scheduler
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, new_tensor, recorder, require_tensor
from dygrad.kernels.dispatch.interop cimport from_data
from dygrad.kernels.dispatch.op cimport Kernel, Op, as_number, device_of, is_recorded, kernel_for, launch_into
from dygrad.kernels.dispatch.snapshot cimport before_write
from dygrad.kernels.dispatch.write cimport fits, may_share_memory, number_for

import numpy as np

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.dispatch.op import OPS, split_names


@cython.final
cdef class Elementwise(Op):
    """Operands are tensors or Python numbers. One declared as `name: bool` takes no part in promotion."""

    cdef readonly str body, integer_body
    cdef readonly tuple operands
    cdef readonly DType result
    cdef public object integer_check  # raises for integer operands that have no result
    cdef unsigned conditions

    def __init__(self, str name, str inputs, dtypes, str body, str integer_body, DType result, composite):
        Op.__init__(self, name, inputs, "", dtypes, composite)
        self.operands = split_names(inputs)
        self.body = body
        self.integer_body = integer_body
        self.result = result
        for position, operand in enumerate(self.operands):
            if operand.endswith("bool"):
                self.conditions |= 1 << position

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef int dtype = self.plain_dtype(args, count)
        return self.compute(dtype, args, count) if dtype >= 0 else self.promote_and_compute(pack(args, count))

    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1:
        cdef dg_array shape
        cdef Py_ssize_t i
        cdef Tensor operand
        cdef int dtype = self.plain_dtype(args, count)
        if dtype != target.array.dtype or self.result is not None:
            return False
        if device_of(self, args, count) is not target.storage.device:
            return False
        cdef Kernel kernel = kernel_for(self, target.storage.device, dtype)
        if kernel is None or not dg_same_shape(self.result_shape(args, count, &shape), &target.array):
            return False
        for i in range(1, count):
            if is_tensor(args[i]):
                operand = <Tensor>args[i]
                if may_share_memory(target, operand) and not (
                    operand.storage is target.storage and dg_same_elements(&operand.array, &target.array)
                ):
                    return False
        self.check(dtype, args, count)
        before_write(target)
        launch_into(kernel, self, target, args, count)
        return True

    cdef inline int plain_dtype(self, PyObject** args, Py_ssize_t count) except -2:
        """The dtype to compute in, if the kernel can take the operands as they are; else -1."""
        cdef int dtype = -1
        cdef bint has_number = False, has_float = False
        cdef Py_ssize_t i
        for i in range(count):
            if not is_tensor(args[i]):
                if self.conditions >> i & 1 or not is_small_number(<object>args[i]):
                    return -1
                has_number = True
                has_float |= type(<object>args[i]) is float
            elif self.conditions >> i & 1:
                if (<Tensor>args[i]).array.dtype != DG_BOOL:
                    return -1
            elif dtype < 0:
                dtype = (<Tensor>args[i]).array.dtype
            elif dtype != (<Tensor>args[i]).array.dtype:
                return -1
        if dtype < 0 or not self.dtype_mask >> dtype & 1:
            return -1
        if (dtype == DG_INT64 or dtype == DG_INT32) and not has_float:
            return dtype
        if has_number and (dtype < DG_FLOAT16 or dg_is_half(dtype) and self.result is not None):
            return -1
        return dtype

    cdef inline object compute(self, int dtype, PyObject** args, Py_ssize_t count):
        cdef dg_array shape
        cdef Device device = device_of(self, args, count)
        cdef int out_dtype = dtype if self.result is None else self.result.code
        cdef const dg_array* result = self.result_shape(args, count, &shape)
        if result.numel >= fusion_size:
            dg_copy_layout(&shape, result)
            return self.compute_large(device, dtype, &shape, args, count)
        cdef Tensor out = new_tensor(result, out_dtype, device)
        self.check(dtype, args, count)
        return self.dispatch(device, dtype, out, args, count)

    cdef object compute_large(
        self, Device device, int dtype, dg_array* shape, PyObject** args, Py_ssize_t count
    ):
        cdef int out_dtype = dtype if self.result is None else self.result.code
        cdef bint recorded = is_recorded(self, args, count)
        out = None
        self.check(dtype, args, count)
        if not (recorded and self.rule is None):
            out = scheduler.defer(kernel_for(self, device, dtype), self, shape, out_dtype, args, count)
        if out is None:
            return self.dispatch(device, dtype, new_tensor(shape, out_dtype, device), args, count)
        if recorded:
            recorder.record(self, args, count, out)
        return out

    cdef inline int check(self, int dtype, PyObject** args, Py_ssize_t count) except -1:
        # The check waits for the device, and a composite has no need of it: its own op was checked.
        if dtype < DG_FLOAT16 and self.integer_check is not None and not thread_state().composite_depth:
            if not device_of(self, args, count).level:  # The op on the real tensors checks.
                self.integer_check(self.name, *pack(args, count))
        return 0

    cdef inline const dg_array* result_shape(
        self, PyObject** args, Py_ssize_t count, dg_array* room
    ) except NULL:
        cdef const dg_array* shape = NULL
        cdef const dg_array* operand
        cdef Py_ssize_t i
        for i in range(count):
            if not is_tensor(args[i]):
                continue
            operand = &(<Tensor>args[i]).array
            if shape == NULL:
                shape = operand
            elif not dg_same_shape(shape, operand):
                if shape != room:
                    dg_copy_layout(room, shape)
                    shape = room
                if not broadcast_into(room, operand.rank, operand.shape):
                    raise self.shape_error(pack(args, count))
                check_size(room, self.name)
                dg_make_contiguous(room)
        return shape

    cdef object shape_error(self, tuple args):
        shapes = [f"{name} is {arg.shape}" for name, arg in zip(self.inputs, args) if isinstance(arg, Tensor)]
        return InvalidArgumentError(
            f"{self.name}: the shapes cannot be broadcast together: {' and '.join(shapes)}. "
            "Counted from the last axis, sizes must be equal or 1."
        )

    cdef object promote_and_compute(self, tuple args):
        cdef list operands = self.as_operands(args)
        cdef list values = [operands[i] for i in range(len(operands)) if not self.conditions >> i & 1]
        cdef int promoted = promoted_dtype(values)
        if (
            promoted < DG_FLOAT16
            and not self.dtype_mask >> DG_INT64 & 1
            and self.dtype_mask >> DG_FLOAT32 & 1
        ):
            promoted = default_code(FLOAT_KIND)
        cdef int dtype = self.working_dtype(promoted, values)
        cdef Py_ssize_t position
        cast = OPS["cast"]
        for position, operand in enumerate(operands):
            if self.conditions >> position & 1:
                continue
            if not isinstance(operand, Tensor):
                operand = number_for(operand, dtype, self.name)
                if self.result is not None and dg_is_half(promoted):
                    operand = rounded_to_half(operand, promoted)
            elif (<Tensor>operand).array.dtype != dtype:
                operand = cast(operand, dtype_of(dtype))
            operands[position] = operand
        out = self.compute(dtype, items_of(operands), len(operands))
        return out if dtype == promoted or self.result is not None else cast(out, dtype_of(promoted))

    cdef list as_operands(self, tuple args):
        cdef Device device = device_of(self, items_of(args), len(args))
        cdef list operands = []
        cdef bint has_tensor = False
        for position, (name, arg) in enumerate(zip(self.inputs, args)):
            operand = arg if isinstance(arg, Tensor) else as_number(arg)
            is_condition = self.conditions >> position & 1
            if isinstance(arg, (np.ndarray, list, tuple)) or is_condition and operand is arg is not None:
                operand = arg if isinstance(arg, Tensor) else from_data(arg, None, device)
            elif operand is None:
                operand = require_tensor(arg, self.name, name)
            if is_condition and getattr(operand, "dtype", None) is not dtype_of(DG_BOOL):
                raise InvalidTypeError(
                    f"{self.name}: {name} must be a bool tensor. Make one with a comparison."
                )
            has_tensor |= isinstance(operand, Tensor)
            operands.append(operand)
        if not has_tensor:
            require_tensor(args[0], self.name, self.inputs[0])
        return operands

    cdef int working_dtype(self, int promoted, list values) except -1:
        """The promoted dtype, or a wider one where casting an operand to it would lose the operand."""
        cdef int dtype = promoted, other
        for value in values:
            if isinstance(value, Tensor):
                other = (<Tensor>value).array.dtype
                if dg_is_half(promoted) and other != promoted and other != DG_BOOL:
                    return DG_FLOAT32
                if kind_of(promoted) == INTEGER_KIND:
                    dtype = promote_codes(dtype, other)
            elif self.result is not None and kind_of(promoted) == INTEGER_KIND and not fits(value, promoted):
                dtype = DG_INT64
        return dtype


cdef inline bint is_small_number(object value) noexcept:
    return type(value) is float or type(value) is int and -(1 << 29) < value < (1 << 29)


cdef int promoted_dtype(list values) except -1:
    """Tensors with axes decide. 0-d tensors, then numbers, count only if they are of a higher kind."""
    cdef int shaped = -1, zero_d = -1, dtype
    cdef Kind number_kind = BOOL_KIND
    for value in values:
        if isinstance(value, Tensor):
            dtype = (<Tensor>value).array.dtype
            if (<Tensor>value).array.rank:
                shaped = dtype if shaped < 0 else promote_codes(shaped, dtype)
            else:
                zero_d = dtype if zero_d < 0 else promote_codes(zero_d, dtype)
        elif type(value) is not bool:
            number_kind = max(
                number_kind,
                INTEGER_KIND if type(value) is int else FLOAT_KIND if type(value) is float else COMPLEX_KIND,
            )
    return outranked(outranked(shaped, zero_d), default_code(number_kind))


cdef inline int outranked(int strong, int weak) noexcept:
    if strong < 0 or weak < 0:
        return max(strong, weak)
    return promote_codes(strong, weak) if kind_of(weak) > kind_of(strong) else strong


cdef double rounded_to_half(double value, int dtype) noexcept:
    """So that a half tensor equals the number it was filled with. The range is left unbounded."""
    cdef int exponent = 0
    frexp(value, &exponent)
    cdef int last_bit = max(exponent - 11, -24) if dtype == DG_FLOAT16 else max(exponent - 8, -133)
    return ldexp(rint(ldexp(value, -last_bit)), last_bit)
