"""Every way to change a tensor that already exists."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport (
    DG_BOOL,
    DG_UINT8,
    dg_broadcasts_to,
    dg_copy_layout,
    dg_extent,
    dg_is_inexact,
    dg_itemsize,
    dg_may_overlap_itself,
    dg_same_shape,
)
from dygrad.kernels.core.capi cimport pack, refcount
from dygrad.kernels.core.dtype cimport COMPLEX_KIND, INTEGER_KIND, dtype_of, kind_of
from dygrad.kernels.core.modes cimport thread_modes, tracer_or_none
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, is_stale, may_need_gradient, recorder, require_tensor, root_of
from dygrad.kernels.dispatch.interop cimport from_data, moved
from dygrad.kernels.dispatch.op cimport Op, as_number, converted, copy_into
from dygrad.kernels.dispatch.snapshot cimport before_write

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.dispatch.op import OPS, set_copy_op


cdef int check_writable(Tensor target, str op) except -1:
    if target.storage.read_only:
        raise PreconditionNotMetError(f"{op}: the tensor shares read-only memory. Write to a clone().")
    if dg_may_overlap_itself(&target.array):
        raise PreconditionNotMetError(
            f"{op}: elements of the tensor overlap in memory (shape {target.shape}, "
            f"strides {target.strides}), so a write to it has no single result. Write to a clone()."
        )
    return 0


def prepare_writes(tensors, str op):
    """Do what could fail in a write to each tensor, so that several writes happen all or not at all."""
    for tensor in tensors:
        check_writable(<Tensor?>tensor, op)
        before_write(<Tensor>tensor)


def overlaps_itself(Tensor tensor not None):
    return dg_may_overlap_itself(&tensor.array)


cdef bint may_share_memory(Tensor a, Tensor b) noexcept:
    cdef int64_t a_low, a_high, b_low, b_high
    if a.storage is not b.storage and a.storage.lender is None and b.storage.lender is None:
        return False
    dg_extent(&a.array, &a_low, &a_high)
    dg_extent(&b.array, &b_low, &b_high)
    cdef size_t a_start = <size_t>a.storage.block, b_start = <size_t>b.storage.block
    if a.storage.device is not b.storage.device:
        return False
    if a.storage is not b.storage and not a.storage.device.is_host and a_start and b_start:
        a_start, b_start = (<object>a.storage.block).ptr, (<object>b.storage.block).ptr
    cdef int a_item = dg_itemsize(a.array.dtype), b_item = dg_itemsize(b.array.dtype)
    return (
        a_start + a_low * a_item < b_start + b_high * b_item
        and b_start + b_low * b_item < a_start + a_high * a_item
    )


cdef bint fits(object integer, int dtype) except -1:
    cdef int bits = 8 * dg_itemsize(dtype)
    return (
        0 <= integer <= 255
        if dtype == DG_UINT8
        else (~integer if integer < 0 else integer).bit_length() < bits
    )


cdef object number_for(object number, int dtype, str op):
    """A Python number as a kernel can take it for this dtype."""
    if type(number) is complex and kind_of(dtype) != COMPLEX_KIND:
        raise InvalidTypeError(f"{op}: {number} is complex, but the tensor is {dtype_of(dtype).name}.")
    if type(number) is not int:
        return number
    if kind_of(dtype) == INTEGER_KIND:
        if fits(number, dtype):
            return number
    elif dtype == DG_BOOL:
        return number != 0
    elif number.bit_length() < 1024:
        return number if number.bit_length() < 64 else float(number)
    shown = number if number.bit_length() < 128 else "the integer"
    raise InvalidArgumentError(f"{op}: {shown} does not fit in {dtype_of(dtype).name}.")


cdef object as_source(Tensor target, object value, str op):
    """`value` as a number, or as a tensor that broadcasts to the target."""
    cdef Tensor source
    if not isinstance(value, Tensor):
        number = as_number(value)
        if number is not None:
            return number_for(number, target.array.dtype, op)
        value = from_data(value, target.dtype, target.storage.device)
    source = <Tensor>value
    if source.storage.device.real is not target.storage.device.real:
        raise InvalidArgumentError(
            f"{op}: the tensor is on {target.storage.device.name}, but the value is on "
            f"{source.storage.device.name}. Move one with Tensor.to()."
        )
    while source.array.rank > target.array.rank and source.array.shape[0] == 1:
        source = OPS["subscript"](source, (0,))
    if not dg_broadcasts_to(&source.array, target.array.rank, target.array.shape):
        raise InvalidArgumentError(
            f"{op}: a value of shape {value.shape} cannot be written to shape {target.shape}."
        )
    if source.storage.device.level > target.storage.device.level:
        return source.storage.device.backend.admit(target, source, op)
    return source


cdef int store(Tensor target, object source) except -1:
    if isinstance(source, Tensor) and may_share_memory(target, source):
        source = converted(source, target.array.dtype)
    before_write(target)
    copy_into(target, source)
    target.storage.version += 1
    return 0


cdef bint changes_history(Tensor target, PyObject** args, Py_ssize_t count) except -1:
    cdef Py_ssize_t i
    if recorder is None or thread_state().no_grad or not dg_is_inexact(target.array.dtype):
        return False
    cdef Tensor root = root_of(target)
    if target.differentiable or root.differentiable or root.node is not None:
        return True
    for i in range(count):
        if may_need_gradient(args[i]):
            return True
    return False


cdef int write(Tensor target, object source, str op, bint source_is_private) except -1:
    cdef PyObject* value = <PyObject*>source
    cdef bint recorded = changes_history(target, &value, 1)
    if recorded:
        recorder.check_write(target, op)
    store(target, source)
    if recorded:
        recorder.record_write(target, source, source_is_private)
    return 0


@cython.final
cdef class Copy(Op):
    """Writes a tensor or a number into a tensor. Its kernel is the device's strided copy and cast."""

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor target = require_tensor(<object>args[0], "assign", "target")
        check_writable(target, "assign")
        write(target, as_source(target, <object>args[1], "assign"), "assign", False)
        return target


cdef Tensor constant_for(Tensor target, Tensor value):
    """With no history, and on the target's real device."""
    cdef Tensor constant = value.detach()
    if constant.storage.device.real is target.storage.device.real:
        return constant
    return moved(constant, target.storage.device)


@cython.final
cdef class Overwrite(Op):
    """Changes the values, and no history. The value may be on another device."""

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor target = require_tensor(<object>args[0], self.name, "target")
        value = <object>args[1]
        check_writable(target, self.name)
        if isinstance(value, Tensor):
            value = constant_for(target, value)
        store(target, as_source(target, value, self.name))


assign = Copy("copy", "target, value", dtypes=ALL, outputs="")
overwrite = Overwrite("set_value", "target, value", dtypes=ALL, outputs="")
set_copy_op(assign)


def set_value(Tensor target not None, Tensor value not None):
    """Write a constant. A tensor that was computed from others no longer depends on them."""
    if recorder is not None and root_of(target).node is not None:
        assign(target, constant_for(target, value))
    else:
        overwrite(target, value)


def update(str op, function, tuple args, dict keywords):
    """Write `function(*args, **keywords)` into the first argument, and return that."""
    if not args or not isinstance(args[0], Tensor):
        raise InvalidTypeError(f"{op}: the first argument must be the Tensor to change.")
    cdef Tensor target = args[0]
    check_writable(target, op)
    result = function(*args, **keywords)
    cdef bint is_private = refcount(<PyObject*>result) == 1
    if not dg_same_shape(&(<Tensor?>result).array, &target.array):
        raise InvalidArgumentError(
            f"{op}: the result has shape {result.shape}, which cannot be written to shape {target.shape}."
        )
    if kind_of((<Tensor>result).array.dtype) > kind_of(target.array.dtype):
        raise InvalidTypeError(
            f"{op}: the result is {result.dtype.name}, which cannot be written to {target.dtype.name}. "
            "Cast the tensor with astype() first."
        )
    if thread_modes() is not None and thread_modes().mode.sees_calls:
        return assign(target, result)
    write(target, as_source(target, result, op), op, is_private)
    return target


@cython.final
cdef class InPlace(Op):
    """The in-place form of an op."""

    cdef readonly Op op

    def __init__(self, Op op not None):
        Op.__init__(self, op.name + "_", ", ".join(op.inputs), ", ".join(op.attrs), op.dtypes)
        self.op, self.attr_kinds = op, op.attr_kinds

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor target
        if isinstance(<object>args[0], Tensor):
            target = <Tensor>args[0]
            check_writable(target, self.name)
            if not changes_history(target, args, count) and self.op.call_into(target, args, count):
                target.storage.version += 1
                return target
        return update(self.name, self.op, pack(args, count), {})


cdef int take_memory(Tensor target, Tensor source) except -1:
    dg_copy_layout(&target.array, &source.array)
    target.storage = source.storage
    return 0


def rebind(Tensor target not None, Tensor source not None):
    """Make `target` hold the memory, shape, dtype and device of `source`, keeping its place in the graph."""
    if recorder is not None:
        recorder.record_rebind(target, source)
    if tracer_or_none() is not None:
        tracer_or_none().rebind(target, source)
    target.base = None
    target._leave_views()
    take_memory(target, source)


def adopt(Tensor target not None, Tensor view not None):
    """Turn `target` into `view`, which a shape op made from it."""
    if view is target:
        return target
    if recorder is not None:
        if is_stale(target):
            recorder.refresh(target)
        recorder.record_adoption(target, view)
    if view.storage is not target.storage:
        target.base = None
        target._leave_views()
    if tracer_or_none() is not None:
        tracer_or_none().share(target, view)
    take_memory(target, view)
    return target
