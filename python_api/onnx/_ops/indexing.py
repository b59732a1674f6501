"""Gathering, scattering and selecting."""

import math
from collections.abc import Callable
from typing import Literal

from dygrad._capture.known import Known, as_tensor
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops._axes import flip
from dygrad.kernels.ops.index import flat_nonzero, index_add, index_put, nonzero, ravel_index, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sort import argsort, top_positions
from dygrad.kernels.ops.view import broadcast, reshape
from dygrad.onnx._ops.common import along_axis, at, axis_of, counting, filled, flat, moved, require
from dygrad.onnx._ops.table import Number, Unconverted, maps
from dygrad.tensor.scattering import put_along_axis
from dygrad.tensor.sets import unique

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


@maps("Gather")
def gather(x: Tensor, indices: Unconverted, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.ndim)
    if type(indices) is Known and not indices.shape:
        return at(x, axis, indices.items()[0])
    return take(x, as_tensor(indices), axis)


def _positions(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Where in the flat x each index points: it gives the coordinate on `axis`, and its place the others."""
    require(indices.ndim == x.ndim, "the data and the indices must have the same number of axes")
    axis, rank = axis_of(axis, x.ndim), x.ndim
    coordinates = [indices if i == axis else counting(n, rank - i - 1) for i, n in enumerate(indices.shape)]
    return ravel_index(*coordinates, tuple(x.shape))


@maps("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take(flat(x), _positions(x, indices, axis), 0)


def _rows(x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor]:
    """x with its indexed axes merged, and the positions along that axis."""
    rank = indices.ndim - 1
    require(0 <= batch_dims <= rank, "the indices must have more axes than batch_dims")
    used = batch_dims + indices.shape[-1]
    require(used <= x.ndim, f"the indices must name at most the {x.ndim} axes of the data")
    coordinates = [counting(size, rank - i - 1) for i, size in enumerate(indices.shape[:batch_dims])]
    coordinates += [at(indices, rank, i) for i in range(indices.shape[-1])]
    rows = reshape(x, (math.prod(x.shape[:used]), *x.shape[used:]))
    if not coordinates:
        return rows, filled(indices.shape[:-1], 0, int64)
    return rows, ravel_index(*coordinates, tuple(x.shape[:used]))


@maps("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return take(*_rows(x, indices, batch_dims), 0)


def _scattered(x: Tensor, positions: Tensor, values: Tensor, how: str) -> Tensor:
    """Along the first axis. Where positions repeat, index_put keeps the last value."""
    if how in ("none", "add"):
        return (index_put if how == "none" else index_add)(x, positions, values, 0)
    require(values.shape == positions.shape + x.shape[1:], "the updates must have the shape that is indexed")
    count = math.prod(positions.shape)
    index, rows = reshape(positions, (count,) + (1,) * (x.ndim - 1)), reshape(values, (count, *x.shape[1:]))
    return put_along_axis(x, index, rows, 0, {"max": "amax", "min": "amin"}.get(how, how))


@maps("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    return reshape(_scattered(flat(x), _positions(x, indices, axis), updates, reduction), tuple(x.shape))


@maps("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    return reshape(_scattered(*_rows(x, indices, 0), updates, reduction), tuple(x.shape))


@maps("TensorScatter")
def write_to_cache(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    require(axis > 0, "axis must not be that of the batch")
    places = counting(update.shape[axis], cache.ndim - axis - 1)
    if starts is not None:
        places = places + along_axis(starts, 0, cache.ndim)
    if mode == "circular":
        places = ops.remainder(places, cache.shape[axis])
    return scatter_elements(cache, broadcast(places, tuple(update.shape)), update, axis=axis)


@maps("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    require(batch_axis != time_axis and x.ndim > 1, "the input must have an axis each for batch and time")
    times, ends = counting(x.shape[time_axis], batch_axis), along_axis(lengths, batch_axis, 2)
    sources = where(times < ends, ends - 1 - times, times)
    coordinates = (counting(x.shape[batch_axis], time_axis), sources)[:: 1 if time_axis else -1]
    rows = reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))
    return take(rows, ravel_index(*coordinates, tuple(x.shape[:2])), 0)


@maps("TopK")
def top_k(
    x: Tensor, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """Without `sorted`, any order will do."""
    axis, last = axis_of(axis, x.ndim), x.ndim - 1
    indices = moved(top_positions(moved(x, axis, last), k, bool(largest)), last, axis)
    return gather_elements(x, indices, axis=axis), indices


def _extreme_position(op: Op) -> Callable[..., Tensor]:
    def position(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        if select_last_index:
            return ops.subtract(x.shape[axis] - 1, op(flip(x, axis), axis, bool(keepdims)))
        return op(x, axis, bool(keepdims))

    return position


maps("ArgMax")(_extreme_position(reduction.argmax))
maps("ArgMin")(_extreme_position(reduction.argmin))


@maps("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return moved(nonzero(x), 1, 0)


@maps("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if axis is None:
        return take(flat(x), flat_nonzero(condition), 0)
    return take(x, flat_nonzero(condition), axis_of(axis, x.ndim))


@maps("Unique")
def distinct(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    """Without `sorted`, they come in the order in which they first occur."""
    values, firsts, inverse, counts = unique(x, True, True, True, axis)
    if sorted:
        return values, firsts, inverse, counts
    order = argsort(firsts, True)
    values = take(values, order, 0 if axis is None else axis_of(axis, x.ndim))
    return values, take(firsts, order, 0), take(argsort(order, True), inverse, 0), take(counts, order, 0)
