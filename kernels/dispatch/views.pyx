"""Ops that give a new layout on the same memory. They need no kernel."""

cimport cython
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_GetIndicesEx
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport (
    DG_BOOL,
    DG_MAX_RANK,
    dg_array,
    dg_broadcasts_to,
    dg_copy_layout,
    dg_itemsize,
    dg_make_contiguous,
    dg_update_layout,
)
from dygrad.kernels.core.dtype cimport DType, as_dtype
from dygrad.kernels.core.layout cimport (
    check_rank,
    check_size,
    int_tuple,
    parse_axis,
    parse_int,
    read_ints,
    read_shape,
    shape_list,
)
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport (
    Tensor,
    bind_memory,
    may_need_gradient,
    recorder,
    require_tensor,
    root_of,
    tensor_over,
)
from dygrad.kernels.core.tracing cimport Symbol
from dygrad.kernels.dispatch.op cimport Op, converted, is_recorded

from operator import index

import numpy as np

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.kernels.core.memory import TENSOR_BYTES, require_room


cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* error) except? -1


cdef Tensor view_of(Tensor source, dg_array* layout):
    layout.dtype = source.array.dtype
    dg_update_layout(layout)
    if layout.numel == 0:
        layout.offset = source.array.offset
    cdef Tensor view = tensor_over(source.storage, layout)
    cdef Tensor root = root_of(source)
    view.base = root
    view.epoch = root.epoch
    view.generation = root.generation
    view.is_constant = source.is_constant and source is not root
    if may_need_gradient(<PyObject*>source) and thread_state().no_grad:
        view.is_constant = True
    return view


cdef class View(Op):
    def __init__(self, str name, str attrs):
        Op.__init__(self, name, "x", attrs, ALL)
        self.needs_kernel = False

    cdef object recorded(self, object out, Tensor x, object attr, object second=None, object third=None):
        """The attributes are in the plain form that the rule gets."""
        cdef PyObject* args[4]
        args[:] = [<PyObject*>x, <PyObject*>attr, <PyObject*>second, <PyObject*>third]
        if is_recorded(self, args, self.arity):
            recorder.record(self, args, self.arity, out)
        return out


@cython.final
cdef class Reshape(View):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x"), out
        cdef dg_array layout
        resolve_shape(&x.array, <object>args[1], &layout)
        layout.offset = x.array.offset
        if x.array.contiguous or restride(&x.array, &layout):
            return self.recorded(view_of(x, &layout), x, None)
        out = converted(x, x.array.dtype)
        dg_make_contiguous(&layout)
        layout.offset, layout.dtype = 0, x.array.dtype
        return self.recorded(tensor_over(out.storage, &layout), x, None)


cdef int resolve_shape(const dg_array* source, object sizes, dg_array* out) except -1:
    cdef int axis, unknown = -1
    cdef bint valid = True
    out.rank = read_ints(sizes, out.shape, "reshape", "shape")
    for axis in range(out.rank):
        if out.shape[axis] == -1 and unknown < 0:
            unknown, out.shape[axis] = axis, 1
        valid &= out.shape[axis] >= 0
    if valid:
        check_size(out, "reshape")
        dg_make_contiguous(out)
        if unknown >= 0 and out.numel:
            out.shape[unknown] = source.numel // out.numel
            dg_make_contiguous(out)
        elif unknown >= 0:
            valid = False
    if valid and out.numel == source.numel:
        return 0
    if unknown >= 0:
        out.shape[unknown] = -1
    raise InvalidArgumentError(
        f"reshape: x is {shape_list(source)}, and its {source.numel} elements cannot take the shape "
        f"{shape_list(out)}. The sizes must multiply to that number, and one at most can be -1."
    )


cdef bint restride(const dg_array* source, dg_array* out) noexcept:
    """Find strides that give out's shape on the source's memory, by peeling axes off evenly spaced runs."""
    cdef int axis, old = source.rank - 1
    cdef int64_t run = 1, step = 1
    for axis in range(out.rank - 1, -1, -1):
        while run % out.shape[axis]:
            if old < 0:
                return False
            if run == 1:
                step = source.strides[old]
            elif source.shape[old] != 1 and source.strides[old] != step * run:
                return False
            run *= source.shape[old]
            old -= 1
        out.strides[axis] = step
        step *= out.shape[axis]
        run //= out.shape[axis]
    return True


@cython.final
cdef class Transpose(View):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef int64_t order[DG_MAX_RANK]
        cdef dg_array layout
        cdef unsigned seen = 0
        cdef int axis
        layout.rank = read_ints(<object>args[1], order, self.name, "perm")
        layout.offset = x.array.offset
        for axis in range(layout.rank):
            order[axis] = parse_axis(order[axis], x.array.rank, self.name)
            seen |= 1u << order[axis]
            layout.shape[axis] = x.array.shape[order[axis]]
            layout.strides[axis] = x.array.strides[order[axis]]
        perm = int_tuple(order, layout.rank)
        if layout.rank != x.array.rank or seen + 1 != 1u << layout.rank:
            raise InvalidArgumentError(
                f"transpose: perm must name each axis of x once, but x is {x.shape} and perm is {list(perm)}."
            )
        return self.recorded(view_of(x, &layout), x, perm)


@cython.final
cdef class Subscript(View):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef dg_array layout
        cdef tuple key = plain_key(<tuple>args[1]) if type(<object>args[1]) is tuple else None
        if key is None:
            raise InvalidTypeError("subscript: key takes only integers, slices, None and the ellipsis.")
        apply_key(&x.array, key, &layout)
        return self.recorded(view_of(x, &layout), x, key)


cdef inline bint is_plain_bound(object bound) noexcept:
    return bound is None or type(bound) is int


cdef tuple plain_key(tuple key):
    """The key with Python ints for all its integers, or None if it needs advanced indexing."""
    cdef list plain = None
    cdef Py_ssize_t position
    for position, item in enumerate(key):
        if is_plain_bound(item) or item is Ellipsis:
            continue
        if type(item) is slice:
            start, stop, step = (<slice>item).start, (<slice>item).stop, (<slice>item).step
            if is_plain_bound(start) and is_plain_bound(stop) and is_plain_bound(step):
                continue
            bounds = start, stop, step
            item = slice(
                *[None if bound is None else parse_int(bound, "index", "a slice") for bound in bounds]
            )
        elif isinstance(item, (int, np.integer)) and type(item) is not bool:
            item = index(item)
        elif isinstance(item, Symbol):
            item = parse_int(item, "index", "an index")
        else:
            return None
        plain = plain or list(key)
        plain[position] = item
    return key if plain is None else tuple(plain)


cdef inline int add_axis(dg_array* out, int64_t size, int64_t stride) except -1:
    if out.rank == DG_MAX_RANK:
        check_rank(DG_MAX_RANK + 1, "index")
    out.shape[out.rank] = size
    out.strides[out.rank] = stride
    out.rank += 1
    return 0


cdef int apply_key(const dg_array* source, tuple key, dg_array* out) except -1:
    """Lay out the part of `source` that a plain key selects."""
    cdef Py_ssize_t used = 0, ellipses = 0, start, stop, step, length, axis = 0
    cdef int64_t size
    for item in key:
        ellipses += item is Ellipsis
        used += item is not Ellipsis and item is not None
    if ellipses > 1:
        raise OutOfRangeError("index: there can be only one ellipsis.")
    if used > source.rank:
        raise OutOfRangeError(f"index: {used} indices are too many for shape {shape_list(source)}.")
    out.rank, out.offset, out.dtype = 0, source.offset, source.dtype
    for item in key:
        if item is None:
            add_axis(out, 1, 1)
        elif item is Ellipsis:
            for _ in range(source.rank - used):
                add_axis(out, source.shape[axis], source.strides[axis])
                axis += 1
        elif type(item) is slice:
            if (<slice>item).step is not None and (<slice>item).step == 0:
                raise InvalidArgumentError("index: the step of a slice cannot be zero.")
            PySlice_GetIndicesEx(item, source.shape[axis], &start, &stop, &step, &length)
            out.offset += start * source.strides[axis]
            add_axis(out, length, source.strides[axis] * (step if length > 1 else 1))
            axis += 1
        else:
            size = source.shape[axis]
            start = PyNumber_AsSsize_t(item, NULL)  # which clamps
            if not -size <= start < size:
                raise OutOfRangeError(
                    f"index: {item} is out of range for axis {axis} of shape {shape_list(source)}."
                )
            out.offset += (start + size if start < 0 else start) * source.strides[axis]
            axis += 1
    while axis < source.rank:
        add_axis(out, source.shape[axis], source.strides[axis])
        axis += 1
    dg_update_layout(out)
    if out.numel == 0:
        out.offset = source.offset
    return 0


@cython.final
cdef class Broadcast(View):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef dg_array layout
        cdef int axis, old
        read_shape(<object>args[1], &layout, self.name, "shape")
        if not dg_broadcasts_to(&x.array, layout.rank, layout.shape):
            raise InvalidArgumentError(
                f"broadcast: x is {x.shape}, which cannot expand to {shape_list(&layout)}."
            )
        layout.offset = x.array.offset
        for axis in range(layout.rank):
            old = axis - layout.rank + x.array.rank
            layout.strides[axis] = x.array.strides[old] if old >= 0 and x.array.shape[old] != 1 else 0
        return self.recorded(view_of(x, &layout), x, None)


@cython.final
cdef class AsStrided(View):
    """Strides and offset count the elements of x in row-major order."""

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef dg_array layout
        cdef int axis
        read_shape(<object>args[1], &layout, self.name, "shape")
        shape = int_tuple(layout.shape, layout.rank)
        strides = int_tuple(layout.strides, read_ints(<object>args[2], layout.strides, self.name, "stride"))
        offset = parse_int(<object>args[3], self.name, "offset")
        cdef bint is_empty = 0 in shape
        low = high = offset  # in Python integers, which cannot overflow
        for axis in range(min(layout.rank, len(strides))):
            if layout.strides[axis] < 0:
                low += strides[axis] * (shape[axis] - 1)
            else:
                high += strides[axis] * (shape[axis] - 1)
        if len(strides) != len(shape) or not is_empty and (low < 0 or high >= x.array.numel):
            raise InvalidArgumentError(
                f"as_strided: shape {list(shape)}, stride {list(strides)} and offset {offset} must have a "
                f"stride for each axis, and stay within the {x.array.numel} elements of x."
            )
        for axis in range(layout.rank):
            if layout.shape[axis] == 1 or is_empty:
                layout.strides[axis] = 1
        cdef Tensor source = x
        layout.offset = 0 if is_empty else offset
        if not (x.array.contiguous or is_empty or follow_strides(&x.array, &layout)):
            source = converted(x, x.array.dtype)
        layout.offset += source.array.offset
        cdef Tensor out = view_of(source, &layout)
        if source is not x:
            out.base = None
        return self.recorded(out, x, shape, strides, offset)


cdef bint follow_strides(const dg_array* source, dg_array* out) noexcept:
    """Restate row-major strides and offset in the source's own. False if a step would wrap around an axis."""
    cdef int64_t reach[DG_MAX_RANK]
    cdef int64_t steps[DG_MAX_RANK + 1]
    cdef int64_t rest, repeats
    cdef int axis, old
    for old in range(source.rank):
        reach[old] = 0
    for axis in range(out.rank + 1):
        rest = out.offset if axis == out.rank else out.strides[axis]
        repeats = 1 if axis == out.rank else out.shape[axis] - 1
        if rest < 0:
            return False
        steps[axis] = 0
        for old in range(source.rank - 1, -1, -1):
            steps[axis] += rest % source.shape[old] * source.strides[old]
            reach[old] += rest % source.shape[old] * repeats
            rest //= source.shape[old]
            if reach[old] >= source.shape[old]:
                return False
    for axis in range(out.rank):
        out.strides[axis] = steps[axis]
    out.offset = steps[out.rank]
    return True


@cython.final
cdef class Unbind(View):
    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef int axis = parse_axis(<object>args[1], x.array.rank, self.name)
        cdef dg_array layout
        cdef list pieces = []
        cdef int64_t position
        if x.array.rank == 0:
            raise InvalidArgumentError("unbind: a 0-d tensor has no axis to split along.")
        if x.array.shape[axis] > 1024:
            require_room(x.array.shape[axis], TENSOR_BYTES, self.name, "the axis")
        leading = (slice(None),) * axis
        for position in range(x.array.shape[axis]):
            apply_key(&x.array, leading + (position,), &layout)
            pieces.append(view_of(x, &layout))
        return self.recorded(tuple(pieces), x, axis)


@cython.final
cdef class Bitcast(View):
    """The same bytes as another dtype. Like detach(), it shares memory but no history."""

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor x = require_tensor(<object>args[0], self.name, "x")
        cdef DType dtype = as_dtype(<object>args[1])
        cdef int64_t old = dg_itemsize(x.array.dtype), new = dtype.itemsize
        cdef dg_array layout
        cdef int axis, last = x.array.rank - 1
        dg_copy_layout(&layout, &x.array)
        layout.dtype = dtype.code
        if dtype.code == DG_BOOL and x.array.dtype != DG_BOOL:
            raise InvalidTypeError("view: most bytes are not a bool. Compare with 0 instead.")
        if old == new:
            return reinterpreted(x, &layout)
        cdef size_t address = <size_t>bind_memory(x) if x.storage.device.is_host else 0
        cdef bint whole = last >= 0 and (layout.strides[last] == 1 or layout.shape[last] <= 1)
        if whole:
            whole = not (layout.offset * old % new or layout.shape[last] * old % new or address % new)
            for axis in range(last):
                whole &= layout.strides[axis] * old % new == 0
                layout.strides[axis] = layout.strides[axis] * old // new
        if not whole:
            raise InvalidArgumentError(
                f"view: the last axis of {x.dtype.name} {x.shape} must be contiguous, "
                f"and divide into {dtype.name}."
            )
        layout.shape[last], layout.strides[last] = layout.shape[last] * old // new, 1
        layout.offset = layout.offset * old // new
        dg_update_layout(&layout)
        return reinterpreted(x, &layout)


cdef object reinterpreted(Tensor x, const dg_array* layout):
    cdef Tensor out = tensor_over(x.storage, layout)
    return x.storage.device.backend.bitcast(x, out.dtype) if x.storage.device.level else out
