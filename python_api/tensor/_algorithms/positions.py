"""Turns the index forms of the gather and scatter functions into positions along one axis."""

import math
from collections.abc import Callable

from dygrad._binding.arguments import existing_axis
from dygrad.kernels.core.dtype import DType, as_dtype, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_add, index_put, ravel_index, require_index, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.view import reshape, subscript


def flat(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, (x._numel,))


def index_vector(index: Tensor, op: str) -> Tensor:
    """An index of rank 0 or 1. A column counts as a vector."""
    shape = require_index(index, op)._shape
    if len(shape) > 1 and shape[1:] != (1,):
        raise InvalidArgumentError(f"{op}: index must be a vector or a column, but it is {index.shape}.")
    return flat(index) if shape else index


def along_axis(x: Tensor, index: Tensor, axis: int, broadcast: bool, op: str) -> Tensor:
    """Row-major positions in x: `index` gives the coordinate on `axis`, and its own place the others."""
    axis, rank = existing_axis(x, axis, op), x.ndim
    pairs = list(zip(x._shape, require_index(index, op)._shape, strict=False))
    others = pairs[:axis] + pairs[axis + 1 :]
    if broadcast:
        fits = all(size == count or 1 in (size, count) for size, count in others)
    else:
        fits = all(count <= size for size, count in others)
    if index.ndim != rank or not fits:
        raise InvalidArgumentError(
            f"{op}: the index must have the rank of the tensor and "
            f"{'broadcast with' if broadcast else 'not exceed'} it on the axes other than {axis}, but they "
            f"are {index.shape} and {x.shape}."
        )
    coordinates = [
        index
        if own == axis
        else reshape(arange(size if broadcast else count, int64, x._device), (-1,) + (1,) * (rank - own - 1))
        for own, (size, count) in enumerate(pairs)
    ]
    return ravel_index(*coordinates, x._shape)


def of_coordinates(x: Tensor, index: Tensor, op: str) -> tuple[Tensor, Tensor]:
    """x with the axes that the last axis of `index` addresses merged into one, and the positions along it."""
    shape = require_tensor(x, op, "x")._shape
    if require_index(index, op).ndim == 0 or index._shape[-1] > len(shape):
        raise InvalidArgumentError(
            f"{op}: the last axis of index must hold at most {len(shape)} coordinates, as x is {x.shape}, "
            f"but index is {index.shape}."
        )
    depth = index._shape[-1]
    rows = reshape(x, (math.prod(shape[:depth]), *shape[depth:]))
    if depth == 0:
        return rows, full(index._shape[:-1], 0, int64, x._device)
    return rows, ravel_index(*[subscript(index, (..., axis)) for axis in range(depth)], shape[:depth])


def index_dtype(dtype: object, op: str) -> DType:
    result = as_dtype(dtype)
    if result is not int64 and result is not int32:
        raise InvalidArgumentError(f"{op}: dtype must be int32 or int64, but it is {result.name}.")
    return result


def run_numbers(ends: Tensor, total: int) -> Tensor:
    """For each of `total` elements, the number of its run. It goes up by one wherever a run ends."""
    steps = full((total + 1,), 0, int64, ends._device)
    index_add.inplace(steps, ends, full(ends._shape, 1, int64, ends._device), 0)
    return cumsum(subscript(steps, (slice(total),)), 0)


def runs(counts: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """For runs of these int64 lengths, `total` in all: each element's run, and its place in that."""
    ends = cumsum(counts, 0)
    numbers = run_numbers(ends, total)
    return numbers, arange(total, int64, counts._device) - take(ends - counts, numbers, 0)


def put_combined(
    combine: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    positions: Tensor,
    rows: Tensor,
    include_self: bool,
) -> Tensor:
    """x, where each row that `positions` names is the combination of all the `rows` for it.

    Sorted by position, the rows form runs. A scan with doubling steps leaves each run's result in its last
    row, which is the one that index_put keeps.
    """
    order = argsort(positions, True)
    positions, rows, step = take(positions, order, 0), take(rows, order, 0), 1
    while (earlier := flat_nonzero(along(positions, 0, step) == along(positions, 0, 0, -step)))._numel:
        pairs = combine(take(rows, earlier, 0), take(rows, earlier + step, 0))
        rows, step = index_put(rows, earlier + step, pairs, 0), 2 * step
    return index_put(x, positions, combine(take(x, positions, 0), rows) if include_self else rows, 0)
