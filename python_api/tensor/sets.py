"""Distinct values and membership. A NaN equals nothing, itself included."""

import math
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import DTypeLike, bool_, int64, promote
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction, view
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_put, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.sort import argsort, insertion_points
from dygrad.tensor._algorithms.positions import flat, index_dtype, tally

__all__ = ["isin", "unique", "unique_consecutive"]


def _counted(x: Tensor, wanted: tuple[bool, ...]) -> list[Tensor] | None:
    """For many integers in a narrow range, a table of counts takes the place of the sort."""
    if not x.dtype.is_integer or current_tracer() is not None or x._numel < 1000 or wanted[0]:
        return None
    low, high = (int(extreme(x, None, False)) for extreme in (reduction.min, reduction.max))
    low = 0 if 0 <= low <= high < x._numel else low
    if high - low > 2 * x._numel:
        return None
    bins = in_dtype(x, int64) - low if low else in_dtype(x, int64)
    counts = tally(bins, high - low + 1)
    used = flat_nonzero(counts)
    found = [in_dtype(used + low, x.dtype)]
    if wanted[1]:
        found.append(take(index_put(counts, used, arange(used._numel, int64, x._device), 0), bins, 0))
    return [*found, take(counts, used, 0)] if wanted[2] else found


def _compared(x: Tensor, axis: int, sort: bool, wanted: tuple[bool, ...]) -> list[Tensor]:
    others, device = [one for one in range(x.ndim) if one != axis], x._device
    size, width = x._shape[axis], math.prod(x._shape[one] for one in others)
    keys = x.detach()
    if others:
        keys = view.reshape(view.transpose(keys, (*others, axis)), (width, size))
    order = None
    if sort:  # by stable sorts, from the last key to the first
        for key in (keys[row] for row in reversed(range(width if size else 0))) if others else [keys]:
            order = (
                argsort(key, True) if order is None else take(order, argsort(take(key, order, 0), True), 0)
            )
    if order is not None:
        keys = take(keys, order, keys.ndim - 1)
    differs = along(keys, -1, 1) != along(keys, -1, 0, -1)
    if others:
        differs = reduction.sum(differs, 0, False) > 0
    is_first = concat(full((min(size, 1),), True, bool_, device), differs, 0)
    starts = flat_nonzero(is_first)
    firsts = starts if order is None else take(order, starts, 0)
    found = [take(x, firsts, axis), *[firsts] * bool(wanted[0])]
    if wanted[1]:
        ranks = cumsum(cast(is_first, int64), 0) - 1
        found.append(ranks if order is None else index_put(order, order, ranks, 0))
    if wanted[2]:
        found.append(along(concat(starts, full((1,), size, int64, device), 0), 0, 1) - starts)
    return found


def _distinct(
    op: str, x: Tensor, axis: int | None, sort: bool, dtype: object, wanted: tuple[bool, ...]
) -> Any:
    """The distinct slices, then those of (first positions, inverse, counts) that are wanted."""
    dtype, rank = index_dtype(dtype, op), require_tensor(x, op, "x").ndim
    axis = None if axis is None else parse_axis(axis, rank, op)
    x, axis = (flat(x), 0) if axis is None or rank == 0 else (x, axis)
    values, *extras = (sort and x.ndim == 1 and _counted(x, wanted)) or _compared(x, axis, sort, wanted)
    return (values, *[in_dtype(extra, dtype) for extra in extras]) if extras else values


@api(method=True, owns_errors=True)
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements, or slices along `axis`, always in ascending order.

    On request it also gives where each first occurs, which of them each input is, and how often each occurs.
    """
    return _distinct("unique", x, axis, True, dtype, (return_index, return_inverse, return_counts))


@api(method=True, owns_errors=True)
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """As `unique`, but it only merges neighbours, and does not sort."""
    return _distinct("unique_consecutive", x, axis, False, dtype, (False, return_inverse, return_counts))


@api(method=True, owns_errors=True)
def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: str | None = None
) -> Tensor:
    """Whether each element occurs in `test_x`. `assume_unique` changes nothing."""
    dtype = promote(require_tensor(x, "isin", "x").dtype, require_tensor(test_x, "isin", "test_x").dtype)
    x, known = in_dtype(x.detach(), dtype), in_dtype(flat(test_x.detach()), dtype)
    if known._numel == 0:
        return full(x._shape, bool(invert), bool_, x._device)
    known = take(known, argsort(known, True), 0)
    # Without the largest, so that every position found is inside.
    found = insertion_points(known[None, :-1], view.reshape(x, (1, x._numel)), False)
    nearest = take(known, view.reshape(found, x._shape), 0)
    return nearest != x if invert else nearest == x
