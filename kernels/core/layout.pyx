"""The one place where sizes and axes are parsed."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport DG_MAX_RANK, dg_array
from dygrad.kernels.core.modes cimport tracer_or_none
from dygrad.kernels.core.tracing cimport Symbol

from dygrad.kernels.core.errors import (
    AxisError,
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
)
from dygrad.kernels.core.memory import INTEGER_BYTES, require_room


cdef extern from *:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t* product)

MAX_RANK = DG_MAX_RANK

# Leaves room to multiply by the widest itemsize and round up to a size class.
cdef int64_t MAX_ELEMENTS = <int64_t>1 << 57


cpdef object parse_int(object value, str op, str arg):
    """An int, or while tracing perhaps a Symbol."""
    if tracer_or_none() is not None:
        value = tracer_or_none().integer(value)
        if isinstance(value, Symbol):
            return value
    return read_int(value, op, arg)


cdef int64_t read_int(object value, str op, str arg) except? -1:
    cdef int overflow = 0
    if type(value) is not int:
        try:
            value = PyNumber_Index(value)
        except TypeError:
            raise InvalidTypeError(f"{op}: {arg} takes integers, but got {describe(value)}.") from None
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        raise InvalidArgumentError(f"{op}: {arg} must fit in 64 bits, but got a larger integer.")
    return number


cdef str describe(object value):
    return repr(value) if isinstance(value, (float, str, type(None))) else f"a {type(value).__name__}"


cdef object as_sequence(object values, str op, str arg):
    if type(values) is list or type(values) is tuple or isinstance(values, (list, tuple)):
        return values
    if type(values) is range:
        require_room(len(values), INTEGER_BYTES, op, arg)
        return values
    if type(values) is not int and getattr(values, "ndim", 0) == 1:
        return values.tolist()
    return (values,)


cpdef tuple parse_ints(object values, str op, str arg):
    """An integer, or a list, tuple, array or tensor of them, as a tuple of ints."""
    return tuple([parse_int(value, op, arg) for value in as_sequence(values, op, arg)])


cdef int read_ints(object values, int64_t* out, str op, str arg) except -1:
    """As parse_ints, into room for one per axis. Returns how many there are."""
    cdef int count = 0
    values = as_sequence(values, op, arg)
    for value in values:
        if count == DG_MAX_RANK:
            check_rank(max(len(values), count + 1), op)
        out[count] = read_int(value, op, arg)
        count += 1
    return count


cdef int read_shape(object values, dg_array* out, str op, str arg) except -1:
    cdef int axis
    out.rank = read_ints(values, out.shape, op, arg)
    for axis in range(out.rank):
        if out.shape[axis] < 0:
            raise InvalidArgumentError(
                f"{op}: {arg} cannot hold a negative size, but it is {shape_list(out)}."
            )
    return check_size(out, op)


cpdef tuple parse_shape(object values, str op, str arg="shape"):
    cdef dg_array array
    if tracer_or_none() is not None:
        values = parse_ints(values, op, arg)
        # The op that takes the shape checks the other sizes, when the program runs.
        read_shape([1 if isinstance(size, Symbol) else size for size in values], &array, op, arg)
        return values
    read_shape(values, &array, op, arg)
    return int_tuple(array.shape, array.rank)


cdef int check_size(const dg_array* array, str op) except -1:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(array.rank):
        if multiply_overflows(count, max(array.shape[axis], 1), &count) or count > MAX_ELEMENTS:
            raise ResourceExhaustedError(
                f"{op}: a tensor of shape {shape_list(array)} is too large to exist."
            )
    return 0


cdef int check_rank(Py_ssize_t rank, str op) except -1:
    if rank > DG_MAX_RANK:
        raise InvalidArgumentError(f"{op}: a tensor has at most {MAX_RANK} axes, but this one needs {rank}.")
    return 0


cpdef int parse_axis(object axis, int rank, str op) except -1:
    """An axis counted from the front. A 0-d tensor takes 0 and -1."""
    cdef int64_t index = read_int(axis, op, "axis")
    cdef int count = max(rank, 1)
    if not -count <= index < count:
        raise AxisError(
            f"{op}: axis must be in [{-count}, {count - 1}] for a tensor of rank {rank}, but it is {index}."
        )
    return index + count if index < 0 else index


cpdef tuple parse_axes(object axes, int rank, str op):
    """Distinct axes in increasing order. None and an empty list mean all."""
    cdef unsigned mask = 0, bit
    cdef int64_t found[DG_MAX_RANK]
    cdef int count = 0, index
    if axes is not None:
        axes = as_sequence(axes, op, "axis")
        for axis in axes:
            bit = 1u << parse_axis(axis, rank, op)
            if mask & bit:
                raise InvalidArgumentError(f"{op}: axis names an axis twice: {list(axes)}.")
            mask |= bit
    for index in range(rank):
        if mask == 0 or mask >> index & 1:
            found[count] = index
            count += 1
    return int_tuple(found, count)


cdef bint broadcast_into(dg_array* out, int rank, const int64_t* shape) noexcept:
    """Widen out's shape so that `shape` broadcasts to it. False if they conflict."""
    cdef int axis, added = rank - out.rank
    cdef int64_t* size
    if added > 0:
        for axis in range(rank - 1, -1, -1):
            out.shape[axis] = out.shape[axis - added] if axis >= added else 1
        out.rank = rank
    for axis in range(rank):
        size = &out.shape[out.rank - rank + axis]
        if size[0] == 1:
            size[0] = shape[axis]
        elif shape[axis] != 1 and shape[axis] != size[0]:
            return False
    return True


def broadcast_shapes(str op, *shapes):
    cdef dg_array out, one
    if tracer_or_none() is not None:
        return tracer_or_none().broadcast_shapes(op, shapes)
    out.rank = 0
    for shape in shapes:
        read_shape(shape, &one, op, "shape")
        if not broadcast_into(&out, one.rank, one.shape):
            listed = " and ".join([str(list(shape)) for shape in shapes])
            raise InvalidArgumentError(f"{op}: the shapes {listed} cannot be broadcast together.")
    check_size(&out, op)
    return int_tuple(out.shape, out.rank)


cdef tuple int_tuple(const int64_t* values, int count):
    cdef tuple result = PyTuple_New(count)
    cdef object item
    cdef int i
    for i in range(count):
        item = values[i]
        Py_INCREF(item)
        PyTuple_SET_ITEM(result, i, item)
    return result
