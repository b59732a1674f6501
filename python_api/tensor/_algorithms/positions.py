"""Turns the index forms of the gather and scatter functions into positions along one axis."""

import math

from dygrad.kernels.core.dtype import DType, as_dtype, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.along_axis import flat as flat
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add, ravel_index, require_index, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import broadcast, reshape, subscript


def index_vector(index: Tensor, op: str) -> Tensor:
    """An index of rank 0 or 1. A column counts as a vector."""
    shape = require_index(index, op)._shape
    if len(shape) > 1 and shape[1:] != (1,):
        raise InvalidArgumentError(f"{op}: index must be a vector or a column, but it is {index.shape}.")
    return flat(index) if shape else index


def leading_part(x: Tensor, index: Tensor, axis: int, op: str) -> Tensor:
    """What an index that does not broadcast reaches of x: as much as it has on the axes other than `axis`."""
    shape, counts = x._shape, require_index(index, op)._shape
    sizes = counts[:axis] + shape[axis : axis + 1] + counts[axis + 1 :]
    if len(counts) == len(shape):
        if sizes == shape:
            return x
        if all(size <= whole for size, whole in zip(sizes, shape)):
            return subscript(x, tuple(slice(size) for size in sizes))
    raise InvalidArgumentError(
        f"{op}: the index must have the rank of the tensor and not exceed it on the axes other than {axis}, "
        f"but they are {index.shape} and {x.shape}."
    )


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


def tally(bins: Tensor, count: int) -> Tensor:
    """How often each of `count` bins is named, as int64."""
    ones = broadcast(full((), 1, int64, bins._device), bins._shape)
    return index_add(full((count,), 0, int64, bins._device), bins, ones, 0)


def run_numbers(ends: Tensor, total: int) -> Tensor:
    """For each of `total` elements, the number of its run. It goes up by one wherever a run ends."""
    return cumsum(subscript(tally(ends, total + 1), (slice(total),)), 0)


def runs(counts: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """For runs of these int64 lengths, `total` in all: each element's run, and its place in that."""
    ends = cumsum(counts, 0)
    numbers = run_numbers(ends, total)
    return numbers, arange(total, int64, counts._device) - take(ends - counts, numbers, 0)
