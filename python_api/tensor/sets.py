"""Distinct values and membership. A NaN equals nothing, itself included."""

import math
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import DTypeLike, bool_, int64, promote
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction, view
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_put, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.sort import argsort, insertion_points
from dygrad.tensor._algorithms.positions import flat, index_dtype

__all__ = ["isin", "unique", "unique_consecutive"]


def _distinct(
    op: str, x: Tensor, axis: int | None, sort: bool, dtype: object, wanted: tuple[bool, ...]
) -> Any:
    """The distinct slices, then those of (first positions, inverse, counts) that are wanted."""
    dtype, device = index_dtype(dtype, op), require_tensor(x, op, "x")._device
    axis = None if axis is None else parse_axis(axis, x.ndim, op)
    x, axis = (flat(x), 0) if axis is None or x.ndim == 0 else (x, axis)
    others = [one for one in range(x.ndim) if one != axis]
    size, width = x._shape[axis], math.prod(x._shape[one] for one in others)
    keys = view.reshape(view.transpose(x.detach(), (*others, axis)), (width, size))
    order = arange(size, int64, device)
    if sort and size:
        for row in reversed(range(width)):  # stable sorts, from the last key to the first
            is_last = row == width - 1
            ranks = argsort(keys[row] if is_last else take(keys[row], order, 0), True)
            order = ranks if is_last else take(order, ranks, 0)
        keys = take(keys, order, 1)
    differs = reduction.sum(along(keys, 1, 1) != along(keys, 1, 0, -1), 0, False) > 0
    is_first = concat(full((min(size, 1),), True, bool_, device), differs, 0)
    starts = flat_nonzero(is_first)
    firsts = take(order, starts, 0)
    extras = [firsts] if wanted[0] else []
    if wanted[1]:
        extras.append(index_put(order, order, cumsum(cast(is_first, int64), 0) - 1, 0))
    if wanted[2]:
        extras.append(along(concat(starts, full((1,), size, int64, device), 0), 0, 1) - starts)
    values = take(x, firsts, axis)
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
