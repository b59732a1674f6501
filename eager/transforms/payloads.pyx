"""The values of virtual tensors, as the level below sees them. Every op under a transform passes here."""

cimport cython

from dygrad.kernels.core.array cimport dg_array, dg_itemsize, dg_may_overlap_itself
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor

import math
from functools import lru_cache

from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.ops.copy import cast, clone, full, transfer
from dygrad.kernels.ops.view import as_strided, broadcast, reshape, transpose


@cython.final
cdef class Payload:
    """What a virtual storage holds. `value` has the storage's elements in row-major order, in any shape.

    `extra` is a tangent of that shape, or True if the value has a batch axis in front, or None.
    """

    cdef readonly Payloads level
    cdef public Tensor value
    cdef public object extra
    cdef Storage original  # of x, if this is x[i] for a batched integer: a view, were there no vmap
    cdef unsigned long long original_version

    def __cinit__(self, Payloads level not None, Tensor value not None, extra):
        self.level, self.value, self.extra = level, value, extra

    def stand_for_view(self, Storage original not None):
        self.original, self.original_version = original, original.version


cdef object copy_error(str problem):
    return PreconditionNotMetError(
        f"vmap: with a batched integer i, x[i] is a copy and not a view, so {problem}. Write to x itself, as "
        "in x[i, j] = value, and use x[i].clone() where a copy is meant."
    )


def escape_error(str kind):
    return PreconditionNotMetError(
        f"a tensor was used outside the {kind} that made it: after it returned, or on another thread. "
        "Return the tensor from the function, in place of keeping it elsewhere."
    )


cpdef bint is_whole(Tensor tensor):
    """Whether it shows all of its storage, in order."""
    cdef const dg_array* array = &(<Tensor?>tensor).array
    return array.contiguous and array.numel * dg_itemsize(array.dtype) == tensor.storage.nbytes


cpdef settle(Tensor tensor):
    """A view made under no_grad() shares its base's payload. To be recorded, it needs one with no history."""
    if (<Tensor?>tensor).is_constant and tensor.base is not None and tensor.storage.device.level:
        tensor.storage = (<Tensor>tensor.storage.device.backend.without_history(tensor)).storage
        tensor.storage.read_only = True  # The base would miss the history of a write.
        tensor.base = None


cdef inline tuple shape_of(Tensor tensor):
    return int_tuple(tensor.array.shape, tensor.array.rank)


cdef bint has_shape(Tensor array, tuple lead, Tensor like) except -1:
    cdef int axis, first = len(lead)
    if array.array.rank != first + like.array.rank or first and array.array.shape[0] != lead[0]:
        return False
    for axis in range(like.array.rank):
        if array.array.shape[first + axis] != like.array.shape[axis]:
            return False
    return True


@lru_cache(maxsize=1024)
def _view_steps(tuple lead, count, tuple shape, tuple strides, offset):
    """Ops that take a layout from a storage's elements. They avoid as_strided, whose gradient is slow."""
    own = tuple([1 if stride == 0 else size for size, stride in zip(shape, strides)])
    order = [axis for _, axis in sorted([(-stride, axis) for axis, stride in enumerate(strides)])]
    sizes, long = [own[axis] for axis in order], [axis for axis in order if own[axis] > 1]
    gaps = [axis for axis in long if strides[axis] != math.prod(sizes[order.index(axis) + 1:])]
    if gaps or math.prod(own) != count:
        steps = [(as_strided, lead + own, (count,) * len(lead) + strides, offset)]
    elif long == sorted(long):
        steps = [(reshape, lead + own)]
    else:
        perm = (*range(len(lead)), *[len(lead) + order.index(axis) for axis in range(len(own))])
        steps = [(reshape, (*lead, *sizes)), (transpose, perm)]
    return steps if own == shape else [*steps, (broadcast, lead + shape)]


cpdef Tensor seen_through(Tensor tensor, Tensor array, tuple lead):
    """The part of a payload's array that the tensor shows. The array's `lead` axis stays in front."""
    if is_whole(tensor):
        return array if has_shape(<Tensor?>array, lead, tensor) else reshape(array, lead + shape_of(tensor))
    count = tensor.storage.nbytes // dg_itemsize(tensor.array.dtype)
    strides = int_tuple(tensor.array.strides, tensor.array.rank)
    for op, *attributes in _view_steps(lead, count, shape_of(tensor), strides, tensor.array.offset):
        array = op(array, *attributes)
    return array


cdef Tensor fitted(object given, tuple lead, Tensor like, operands):
    """A number or a tensor, broadcast and cast to suit `like`, in memory that no operand shares."""
    cdef Device real = like.storage.device.real
    if not isinstance(given, Tensor):
        return full(lead + shape_of(like), given, like.dtype, real)
    cdef Tensor result = given
    cdef Storage storage = result.storage
    if not has_shape(result, lead, like):
        result = broadcast(result, lead + shape_of(like))
    if storage.device.real is not real:
        result = transfer(result, real)
    if result.array.dtype != like.array.dtype:
        return cast(result, like.dtype)
    if result.storage is not storage:
        return result
    for operand in operands:
        if isinstance(operand, Tensor) and (<Tensor>operand).storage is storage:
            return clone(result)
    return clone(result) if dg_may_overlap_itself(&result.array) else result


cdef class Payloads:
    """The part of a level that takes its tensors apart, and fills new ones."""

    cdef readonly int depth
    cdef readonly tuple lead  # the batch axis, if it has one

    def __init__(self, int depth, tuple lead not None):
        self.depth, self.lead = depth, lead

    cpdef Payload payload_of(self, Tensor tensor):
        cdef Storage storage = (<Tensor?>tensor).storage
        if storage.payload is None:
            count = storage.nbytes // dg_itemsize(tensor.array.dtype)
            storage.payload = Payload(self, full((count,), 0, tensor.dtype, storage.device.real), None)
        if (<Payload>storage.payload).level is not self:
            raise escape_error(storage.device.kind)
        return <Payload>storage.payload

    cpdef tuple unwrap(self, arg):
        """Its value and its extra part. Anything that is not a tensor of this level stays as it is."""
        if not isinstance(arg, Tensor):
            return (<Device>arg).real if type(arg) is Device else arg, None
        if (<Tensor>arg).storage.device.level < self.depth:
            return arg, None
        if (<Tensor>arg).is_constant and not thread_state().no_grad:
            settle(arg)
        cdef Payload payload = self.payload_of(arg)
        # What was saved for backward has no base, and is meant to keep the old values.
        if payload.original is not None and (<Tensor>arg).base is not None:
            if payload.original.version != payload.original_version:
                raise copy_error("it misses a later write to x")
        extra = payload.extra
        if isinstance(extra, Tensor):
            extra = seen_through(arg, extra, ())
        return seen_through(arg, payload.value, self.lead if extra is True else ()), extra

    def unwrap_all(self, tuple args not None):
        """Their values, their extra parts, and whether there is any of those."""
        cdef list values = [], extras = []
        cdef bint has_extra = False
        for arg in args:
            value, extra = self.unwrap(arg)
            values.append(value)
            extras.append(extra)
            has_extra |= extra is not None
        return tuple(values), tuple(extras), has_extra

    def fill(self, Tensor out not None, value, extra, operands):
        """Give a new tensor these parts. False if it has values already, or is only a part of its storage."""
        if out.storage.read_only:  # An in-place op has settled its own target.
            raise PreconditionNotMetError(
                "inside a transform, a view that was made under no_grad() cannot be modified in place while "
                "gradients are recorded. Write to its base, or to a clone()."
            )
        if out.storage.payload is not None and (<Payload>out.storage.payload).original is not None:
            raise copy_error("a write to it cannot reach x")
        if out.storage.payload is not None or not is_whole(out):
            return False
        if isinstance(extra, Tensor):
            extra = fitted(extra, (), out, operands)
        value = fitted(value, self.lead if extra is True else (), out, operands)
        out.storage.payload = Payload(self, value, extra)
        return True
