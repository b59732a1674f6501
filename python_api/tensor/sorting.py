"""Sorting and searching. NaN counts as larger than every number, and ties keep their order."""

import math
from typing import NamedTuple

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer
from dygrad._binding.operands import in_dtype, is_exact
from dygrad.kernels.core.dtype import DTypeLike, int32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axis, parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction, view
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.scan import running_extreme
from dygrad.kernels.ops.sort import insertion_points, top_positions
from dygrad.tensor._algorithms.lines import Lines, pick
from dygrad.tensor._algorithms.positions import flat, index_dtype
from dygrad.tensor.search import take_along_axis

__all__ = [
    "argsort", "bucketize", "cummax", "cummin", "kthvalue", "mode", "msort", "searchsorted", "sort", "topk",
]  # fmt: skip


class Selection(NamedTuple):
    values: Tensor
    indices: Tensor


@api(method=True, owns_errors=True)
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """The positions that sort the values along an axis. NaN counts as largest.

    Args:
        x: The input.
        axis: The axis to sort along.
        descending: Whether the largest comes first.
        stable: Has no effect, as equal values always keep their order.
        name: Unused.

    Returns:
        An int64 tensor shaped like `x`.

    Examples:
        >>> dygrad.to_tensor([30, 10, 20]).argsort().tolist()
        [1, 2, 0]
    """
    lines = Lines(x, axis, "argsort")
    return lines.restore(top_positions(lines.data, lines.size, bool(descending)))


# With `dim=`, PyTorch's sort also returns positions. Paddle refuses that spelling, and so does this.
@api(method=True, aliases=False, owns_errors=True)
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """Sort the values along an axis. NaN counts as largest.

    Unlike PyTorch's, it returns no positions, and refuses `dim=`. See `argsort`.

    Args:
        x: The input.
        axis: The axis to sort along.
        descending: Whether the largest comes first.
        stable: Has no effect, as equal values always keep their order.
        name: Unused.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.to_tensor([3, 1, 2]).sort(descending=True).tolist()
        [3, 2, 1]
    """
    lines = Lines(x, axis, "sort")
    return lines.restore(pick(lines.data, top_positions(lines.data, lines.size, bool(descending))))


@api(method=True, owns_errors=True)
def msort(input: Tensor) -> Tensor:
    """`sort` along the first axis."""
    return sort(input, 0)


def _count(op: str, k: object, lowest: int, lines: Lines) -> int:
    count = parse_int(k, op, "k")
    if not lowest <= count <= lines.size:
        raise InvalidArgumentError(
            f"{op}: k must be in [{lowest}, {lines.size}], the size of axis {lines.axis}, but it is {count}."
        )
    return count


@api(method=True, owns_errors=True)
def topk(
    x: Tensor,
    k: Integer,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> Selection:
    """The `k` largest values along an axis, and their positions. Of equal values, the earlier comes first.

    Args:
        x: The input.
        k: How many to take.
        axis: The axis to search, by default the last.
        largest: False takes the smallest.
        sorted: Has no effect, as the result is always sorted.
        name: Unused.

    Returns:
        A named tuple of `values` and int64 `indices`, each of size `k` on `axis`.

    Examples:
        >>> values, indices = dygrad.to_tensor([1, 9, 4]).topk(2)
        >>> values.tolist(), indices.tolist()
        ([9, 4], [1, 2])
    """
    lines = Lines(x, -1 if axis is None else axis, "topk")
    positions = top_positions(lines.data, _count("topk", k, 0 if x.ndim else 1, lines), bool(largest))
    return Selection(lines.restore(pick(lines.data, positions)), lines.restore(positions))


def _selected(lines: Lines, position: Tensor, keepdim: bool) -> Selection:
    return Selection(lines.reduced(pick(lines.data, position), keepdim), lines.reduced(position, keepdim))


@api(method=True, owns_errors=True)
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> Selection:
    """The k-th smallest value along `axis`, by default the last, and its position. k counts from 1."""
    lines = Lines(x, -1 if axis is None else axis, "kthvalue")
    positions = top_positions(lines.data, _count("kthvalue", k, 1, lines), False)
    return _selected(lines, clone(along(positions, -1, -1)), keepdim)


@api(method=True, owns_errors=True)
def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None) -> Selection:
    """The most frequent value along `axis`, the smallest if several are, and its last position."""
    lines = Lines(x, axis, "mode")
    lines.require_elements()
    order = top_positions(lines.data, lines.size, False)
    rows = view.reshape(pick(lines.data.detach(), order), (-1, lines.size))
    run_lengths = arange(lines.size, int64, x._device) - insertion_points(rows, rows, False)
    longest = reduction.argmax(view.reshape(run_lengths, order._shape), -1, True)
    return _selected(lines, pick(order, longest), keepdim)


def _running_extreme(op: str, x: Tensor, axis: int | None, dtype: object, largest: bool) -> Selection:
    wanted, rank = index_dtype(dtype, op), require_tensor(x, op, "x").ndim
    place = 0 if axis is None else parse_axis(axis, rank, op)
    lines = flat(x) if axis is None or not rank else x
    values, positions = running_extreme(in_dtype(lines, int64) if is_exact(x) else lines, place, largest)
    if axis is not None and not rank:
        values, positions = view.reshape(values, ()), view.reshape(positions, ())
    return Selection(in_dtype(values, x.dtype), in_dtype(positions, wanted))


@api(method=True, owns_errors=True)
def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Selection:
    """The largest value so far along `axis`, or through the flattened tensor, and its position."""
    return _running_extreme("cummax", x, axis, dtype, largest=True)


@api(method=True, owns_errors=True)
def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Selection:
    """The smallest value so far along `axis`, or through the flattened tensor, and its position."""
    return _running_extreme("cummin", x, axis, dtype, largest=False)


@api(owns_errors=True)
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in an ascending row: before its equals or, with `right`, after them.

    A vector serves all values. Otherwise each row serves the same row of `values`. `sorter` holds the
    positions that sort an unsorted sequence.
    """
    shape = require_tensor(sorted_sequence, "searchsorted", "sorted_sequence")._shape
    require_tensor(values, "searchsorted", "values")
    if not shape or (len(shape) > 1 and shape[:-1] != values._shape[:-1]):
        raise InvalidArgumentError(
            "searchsorted: the sequence must be a vector, or match values on all axes but the last, but they "
            f"are {list(shape)} and {values.shape}."
        )
    if side not in (None, "left", "right") or (side == "left" and right):
        raise InvalidArgumentError(f"searchsorted: side cannot be {side!r} when right is {right}.")
    if sorter is not None:
        if require_tensor(sorter, "searchsorted", "sorter")._shape != shape:
            raise InvalidArgumentError(
                f"searchsorted: sorter must be {list(shape)}, but it is {sorter.shape}."
            )
        sorted_sequence = take_along_axis(sorted_sequence, sorter, -1)
    dtype, height = promote(sorted_sequence.dtype, values.dtype), math.prod(shape[:-1])
    rows = view.reshape(in_dtype(sorted_sequence, dtype), (height, shape[-1]))
    sought = view.reshape(in_dtype(values, dtype), (height, values._numel // max(height, 1)))
    found = insertion_points(rows, sought, bool(right) or side == "right")
    return in_dtype(view.reshape(found, values._shape), int32 if out_int32 else int64)


@api(method=True, owns_errors=True)
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None
) -> Tensor:
    """The bucket of each element, between the ascending boundaries in a vector."""
    if require_tensor(sorted_sequence, "bucketize", "sorted_sequence").ndim != 1:
        raise InvalidArgumentError(
            f"bucketize: sorted_sequence must be a vector, but it is {sorted_sequence.shape}."
        )
    return searchsorted(sorted_sequence, require_tensor(x, "bucketize", "x"), out_int32, right)
