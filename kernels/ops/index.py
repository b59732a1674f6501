"""Reading and writing by index tensors. take, index_add and index_put are the primitives.

An index is int32 or int64, of any rank, and counts from the end where it is negative.
"""

from dygrad.kernels.core.dtype import ALL, FLOATS, bool_, int32, int64
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes, parse_axis, parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import logic, reduction, scan
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import reshape, subscript

NO_PADDING = -1


def require_index(index: object, op: str, arg: str = "index") -> Tensor:
    tensor = require_tensor(index, op, arg)
    if tensor.dtype is not int64 and tensor.dtype is not int32:
        raise InvalidTypeError(f"{op}: {arg} must be int32 or int64, but it is {tensor.dtype.name}.")
    return tensor


def check_indexing(op: str, x: Tensor, index: Tensor, axis: int) -> Shape:
    """Returns the shape of x."""
    shape = x._shape
    if index.dtype is not int64:
        require_index(index, op)
    if type(axis) is int and 0 <= axis < len(shape):
        return shape
    if not shape:
        raise AxisError(f"{op}: x must have an axis to index, but it is 0-d.")
    if parse_axis(axis, len(shape), op) != axis:
        raise AxisError(f"{op}: axis must count from the front, but it is {axis}.")
    return shape


def check_values(op: str, x: Tensor, index: Tensor, values: Tensor, axis: int, expected: Shape) -> Spec:
    """Returns the result of an update."""
    if values._shape != expected:
        raise InvalidArgumentError(
            f"{op}: values must have shape {list(expected)}, for x {x.shape} and index {index.shape} "
            f"on axis {axis}, but it is {values.shape}."
        )
    if values.dtype is not x.dtype:
        raise InvalidTypeError(f"{op}: values must be {x.dtype.name}, like x, but it is {values.dtype.name}.")
    return x._shape, x.dtype


def _infer_take(x: Tensor, index: Tensor, axis: int, op: str = "take") -> Spec:
    shape = check_indexing(op, x, index, axis)
    return shape[:axis] + index._shape + shape[axis + 1 :], x.dtype


def _infer_update(op: str, x: Tensor, index: Tensor, values: Tensor, axis: int) -> Spec:
    return check_values(op, x, index, values, axis, _infer_take(x, index, axis, op)[0])


take = general("take", "x, index", "axis: Axis", ALL, infer=_infer_take, precision=UNTOUCHED, linear=True)

# In place, both check every index before they write. Repeated indices add in order, or the last one wins.
index_add = general(
    "index_add",
    "x, index, values",
    "axis: Axis",
    ALL,
    infer=lambda *args: _infer_update("index_add", *args),
    updates=True,
    linear=True,
)
index_put = general(
    "index_put",
    "x, index, values",
    "axis: Axis",
    ALL,
    infer=lambda *args: _infer_update("index_put", *args),
    updates=True,
    linear=True,
)


def _infer_ravel_index(*args: Tensor | Shape) -> Spec:
    shapes = [require_index(index, "ravel_index")._shape for index in args[:-1]]
    sizes = parse_shape(args[-1], "ravel_index", "sizes")
    if not shapes or len(sizes) != len(shapes):
        raise InvalidArgumentError(
            f"ravel_index: sizes must have one entry for each of the {len(shapes)} indices, and there must "
            f"be at least one, but it is {list(sizes)}."
        )
    return broadcast_shapes("ravel_index", *shapes), int64


def _ravel_index(*args: Tensor | Shape) -> Tensor:
    shape, _ = _infer_ravel_index(*args)
    indices = [require_index(index, "ravel_index") for index in args[:-1]]
    position: Tensor = full(shape, 0, int64, indices[0]._device)
    if position._numel:
        for index, size in zip(indices, parse_shape(args[-1], "ravel_index"), strict=True):
            position = position * size + take(arange(size, int64, index._device), index, 0)
    return position


# The row-major positions of broadcast coordinates in a tensor of shape `sizes`. It checks each coordinate
# against its own axis, which take alone could not do afterwards.
ravel_index = general(
    "ravel_index",
    "*indices",
    "sizes",
    (int32, int64),
    infer=_infer_ravel_index,
    composite=_ravel_index,
    precision=UNTOUCHED,
)


def _infer_unravel_index(positions: Tensor, sizes: Shape) -> Spec:
    if positions.ndim != 1:
        raise InvalidArgumentError(f"unravel_index: positions must be a vector, but it is {positions.shape}.")
    return (positions._numel, len(parse_shape(sizes, "unravel_index", "sizes"))), int64


def _unravel_index(positions: Tensor, sizes: Shape) -> Tensor:
    rest = reshape(positions, (positions._numel, 1))
    if not sizes:
        return subscript(rest, (slice(None), slice(0)))
    columns = []
    for size in sizes[:0:-1]:
        quotient = rest // max(size, 1)
        columns.append(rest - quotient * size)
        rest = quotient
    return concat(rest, *reversed(columns), 1)


# The coordinates, as [count, rank], of row-major positions that lie inside a tensor of shape `sizes`.
unravel_index = general(
    "unravel_index",
    "positions",
    "sizes: Shape",
    (int64,),
    infer=_infer_unravel_index,
    composite=_unravel_index,
    precision=UNTOUCHED,
)


def _infer_true_positions(mask: Tensor, count: int) -> Spec:
    return parse_shape((count,), "true_positions", "count"), int64


def _true_positions(mask: Tensor, count: int) -> Tensor:
    flat, device = reshape(mask, (mask._numel,)), mask._device
    # The element with n true ones up to it goes to slot n. Slot 0 takes all the false ones.
    weights = cast(flat, int64)
    slots = scan.cumsum(weights, 0) * weights
    found = index_put(full((count + 1,), 0, int64, device), slots, arange(flat._numel, int64, device), 0)
    return subscript(found, (slice(1, None),))


true_positions = general(
    "true_positions",
    "mask",
    "count",
    (bool_,),
    infer=_infer_true_positions,
    composite=_true_positions,
    precision=UNTOUCHED,
)


def flat_nonzero(x: Tensor) -> Tensor:
    """The row-major positions of the nonzero elements. Their number is read on the host."""
    mask = x if x.dtype is bool_ else cast(x, bool_)
    count, tracer = reduction.sum(mask, None, False), current_tracer()
    return true_positions(mask, int(count) if tracer is None else tracer.count(count))


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the nonzero elements, as int64 [count, rank], in row-major order."""
    return unravel_index(flat_nonzero(x), x._shape)


def _infer_embedding(weight: Tensor, ids: Tensor, padding_idx: int, sparse: bool) -> Spec:
    require_index(ids, "embedding", "the ids in x")
    shape = weight._shape
    if len(shape) != 2:
        raise InvalidArgumentError(f"embedding: weight must be [rows, width], but it is {weight.shape}.")
    if not NO_PADDING <= padding_idx < shape[0]:
        raise InvalidArgumentError(
            f"embedding: padding_idx must name one of the {shape[0]} rows, but it is {padding_idx}."
        )
    return (*ids._shape, shape[1]), weight.dtype


def _embedding(weight: Tensor, ids: Tensor, padding_idx: int, sparse: bool) -> Tensor:
    # take would wrap a negative id, so move those out of its range.
    ids = cast(ids, int64)
    rows: Tensor = take(weight, logic.where(ids < 0, ids - weight._shape[0], ids), 0)
    if padding_idx != NO_PADDING:
        rows = logic.where(reshape(ids == padding_idx, (*ids._shape, 1)), 0, rows)
    return rows


embedding = general(
    "embedding",
    "weight, ids",
    "padding_idx, sparse",
    FLOATS,
    infer=_infer_embedding,
    composite=_embedding,
    precision=UNTOUCHED,
    linear=True,
)
