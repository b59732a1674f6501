"""Reading and writing chosen places: flat positions, masks, slices and diagonals."""

from collections.abc import Sequence

from dygrad._binding.api import TensorMethods, api, inplace
from dygrad._binding.arguments import Integers, existing_axis, on_axis, tensor_list
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DTypeLike, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes, parse_axis, parse_int
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import index as ops, reduction, view
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import as_column
from dygrad.kernels.ops.checks import checked, greatest, reads_are_slow
from dygrad.kernels.ops.copy import cast, clone_for, concat, embed, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip
from dygrad.kernels.ops.scan import cumsum
from dygrad.tensor._algorithms.positions import flat, index_dtype, index_vector
from dygrad.tensor.search import take_along_axis
from dygrad.tensor.slicing import diagonal, strided_slice

__all__ = [
    "argwhere", "block_diag", "diag_embed", "diagonal_scatter", "fill_diagonal_", "fill_diagonal_tensor",
    "fill_diagonal_tensor_", "index_fill", "index_fill_", "masked_scatter", "masked_scatter_",
    "select_scatter", "slice_scatter", "take", "take_along_dim", "tril_indices", "triu_indices",
]  # fmt: skip

take_along_dim = take_along_axis


class _OtherSpellings(TensorMethods):
    take_along_dim = take_along_axis


@api(method=True, owns_errors=True)
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the nonzero elements, as int64 [count, rank]."""
    return ops.nonzero(require_tensor(input, "argwhere", "input"))


@api(method=True)
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """The elements at row-major positions. One out of range may "raise", "wrap" around, or "clip"."""
    size, index = require_tensor(x, "take", "x")._numel, in_dtype(ops.require_index(index, "take"), int64)
    if choice(mode, "take", "mode", "raise", "wrap", "clip") != "raise" and size:
        index = index % size if mode == "wrap" else clip(index, 0, size - 1)
    return ops.take(flat(x), index, 0)


@api(method=True, owns_errors=True)
def index_fill(
    x: Tensor, index: Tensor, axis: int, value: complex | Tensor, name: str | None = None
) -> Tensor:
    """x with one value in the entries of an axis that a vector of indices names."""
    axis = existing_axis(x, axis, "index_fill")
    if getattr(value, "ndim", 0):
        raise InvalidArgumentError("index_fill: value must be a number or a 0-d tensor.")
    result = clone_for(x, index, value)
    result[(slice(None),) * axis + (flat(index_vector(index, "index_fill")),)] = value
    return result


index_fill_ = inplace(index_fill)


@api(method=True, owns_errors=True)
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """x with the first elements of `value`, in order, where `mask` is true. x and `mask` broadcast."""
    require_tensor(x, "masked_scatter", "x")
    if require_tensor(mask, "masked_scatter", "mask").dtype is not bool_:
        raise InvalidTypeError(f"masked_scatter: mask must be bool, but it is {mask.dtype.name}.")
    x = view.broadcast(x, broadcast_shapes("masked_scatter", x._shape, mask._shape))
    mask = view.broadcast(mask, x._shape)
    # Inside vmap, each example may have another number of positions.
    is_unread = reads_are_slow(mask) and current_tracer() is None
    positions = None if mask._device.level or is_unread else ops.flat_nonzero(mask)
    if is_unread:
        count = require_tensor(value, "masked_scatter", "value")._numel
        message = f"masked_scatter: value needs more elements for the mask than its {count}."
        checked(mask, reduction.sum(mask, None, False) > count, message)
    else:
        count = greatest(reduction.sum(mask, None, False)) if positions is None else positions._numel
    if require_tensor(value, "masked_scatter", "value")._numel < count:
        raise InvalidArgumentError(
            f"masked_scatter: value needs {count} elements for the mask, but it is {value.shape}."
        )
    if positions is None:
        turns = view.reshape(cumsum(cast(flat(mask), int64), 0), x._shape)
        values = concat(full((1,), 0, x.dtype, x._device), along(flat(value), 0, 0, count), 0)
        return where(mask, ops.take(values, turns, 0), x)
    return view.reshape(
        ops.index_put(flat(x), positions, along(flat(value), 0, 0, positions._numel), 0), x._shape
    )


masked_scatter_ = inplace(masked_scatter)


def _written(op: str, result: Tensor, part: Tensor, values: Tensor) -> Tensor:
    assign(part, require_tensor(values, op, "the values"))
    return result


@api(method=True, owns_errors=True)
def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Integers,
    starts: Integers,
    ends: Integers,
    strides: Integers,
    name: str | None = None,
) -> Tensor:
    """x with `value` in the place of what `strided_slice` selects."""
    result = clone_for(x, value)
    return _written("slice_scatter", result, strided_slice(result, axes, starts, ends, strides), value)


@api(method=True, owns_errors=True)
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None) -> Tensor:
    """x with `values` in the place of one entry of an axis."""
    key = on_axis(existing_axis(x, axis, "select_scatter"), parse_int(index, "select_scatter", "index"))
    result = clone_for(x, values)
    return _written("select_scatter", result, view.subscript(result, key), values)


@api(method=True, owns_errors=True)
def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """x with y in the place of what `diagonal` selects."""
    result = clone_for(x, y)
    return _written("diagonal_scatter", result, diagonal(result, offset, axis1, axis2), y)


@api(method=True, owns_errors=True)
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """The same as `diagonal_scatter`."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


fill_diagonal_tensor_ = inplace(fill_diagonal_tensor)


@api(method=True, owns_errors=True)
def fill_diagonal_(
    x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Tensor:
    """Write a number on a diagonal of a matrix, or where all coordinates of a cube are equal.

    With `wrap`, the diagonal of a tall matrix starts again after one row's gap.
    """
    shape = require_tensor(x, "fill_diagonal_", "x")._shape
    offset = parse_int(offset, "fill_diagonal_", "offset")
    if len(shape) < 2 or (len(shape) > 2 and (len(set(shape)) > 1 or offset)):
        raise InvalidArgumentError(
            f"fill_diagonal_: x must be a matrix, or a cube with offset 0, but it is {x.shape} with "
            f"offset {offset}."
        )
    if len(shape) > 2:
        x[(arange(shape[0], int64, x._device),) * len(shape)] = value
    else:
        for start in range(0, shape[0], shape[1] + 1) if wrap and shape[1] else [0]:
            assign(diagonal(along(x, 0, start, start + shape[1] + 1 if wrap else None), offset), value)
    return x


@api(method=True, owns_errors=True)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices on two new axes, with the last axis of `input` as a diagonal and zeros elsewhere."""
    existing_axis(input, -1, "diag_embed", "input")
    offset, (*shape, length) = parse_int(offset, "diag_embed", "offset"), input._shape
    axes = [parse_axis(axis, input.ndim + 1, "diag_embed") for axis in (dim1, dim2)]
    if axes[0] == axes[1]:
        raise InvalidArgumentError(f"diag_embed: dim1 and dim2 must differ, but both are axis {axes[0]}.")
    side = length + abs(offset)
    if axes == [len(shape), len(shape) + 1]:  # The diagonal is then a slice, whose gradient is a view.
        start = -offset * side if offset < 0 else offset
        key = (..., slice(start, start + length * (side + 1), side + 1))
        return view.reshape(embed(input, (*shape, side * side), key), (*shape, side, side))
    for axis in sorted(axes):
        shape.insert(axis, side)
    result = full(shape, 0, input.dtype, input._device)
    return _written("diag_embed", result, diagonal(result, offset, axes[0], axes[1]), input)


@api(method=True, owns_errors=True)
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The matrix with these matrices along its diagonal. A vector counts as one row."""
    if any(x.ndim > 2 for x in tensor_list(inputs, "block_diag")):
        raise InvalidArgumentError(
            f"block_diag: inputs must be matrices, but they are {[x.shape for x in inputs]}."
        )
    blocks = [view.reshape(x, (1,) * (2 - x.ndim) + x._shape) for x in inputs]
    width, start, rows = sum(block._shape[1] for block in blocks), 0, []
    for block in blocks:
        rows.append(embed(block, (block._shape[0], width), on_axis(1, slice(start, start + block._shape[1]))))
        start += block._shape[1]
    return concat(*rows, 0)


def _triangle_indices(op: str, row: int, col: int | None, offset: int, dtype: object, lower: bool) -> Tensor:
    sizes = integer(row, op, "row", 0), integer(row if col is None else col, op, "col", 0)
    rows, columns = (arange(size, int64, current_device()) for size in sizes)
    numbers, offset = columns - as_column(rows), parse_int(offset, op, "offset")
    found = ops.nonzero(numbers <= offset if lower else numbers >= offset)
    return cast(view.transpose(found, (1, 0)), index_dtype(dtype, op))


@api
def tril_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns, as [2, count], of the elements that `tril` keeps."""
    return _triangle_indices("tril_indices", row, col, offset, dtype, lower=True)


@api
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns, as [2, count], of the elements that `triu` keeps."""
    return _triangle_indices("triu_indices", row, col, offset, dtype, lower=False)
