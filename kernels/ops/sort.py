"""Sorting and searching along the last axis. NaN counts as larger than every number."""

from dygrad.kernels.core.dtype import REALS, int64
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec, along, flip
from dygrad.kernels.ops.copy import clone, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast, reshape


def _infer_argsort(x: Tensor, stable: bool) -> Spec:
    if x.ndim == 0:
        raise AxisError("argsort: x must have an axis to sort, but it is 0-d.")
    return x._shape, int64


def _precedes(x: Tensor, y: Tensor) -> Tensor:
    return (x < y) | ((y != y) & (x == x))


def _bitonic(x: Tensor, stable: bool) -> Tensor:
    """A sorting network whose comparators all ascend, so that those reaching past the end can be left out."""
    axis, size = x.ndim - 1, x._shape[-1]
    places = arange(size, int64, x._device)
    order: Tensor = clone(broadcast(places, x._shape))
    for level in range(max(size - 1, 0).bit_length()):
        for distance in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]:
            partners = where((places ^ distance) < size, places ^ distance, places)
            other, other_order = take(x, partners, axis), take(order, partners, axis)
            less, greater = _precedes(other, x), _precedes(x, other)
            swap = (less | (~greater & (other_order < order))) == (places < partners)
            x, order = where(swap, other, x), where(swap, other_order, order)
    return order


# The positions that put each row in ascending order. If `stable`, ties keep their order.
argsort = general(
    "argsort", "x", "stable", REALS, infer=_infer_argsort, composite=_bitonic, precision=UNTOUCHED
)


def _infer_top_positions(x: Tensor, count: int, descending: bool) -> Spec:
    if x.ndim == 0 or not 0 <= count <= x._shape[-1]:
        raise InvalidArgumentError(f"top_positions: the last axis of {x.shape} has no {count} elements.")
    return (*x._shape[:-1], count), int64


def _top_positions(x: Tensor, count: int, descending: bool) -> Tensor:
    if descending:
        return x._shape[-1] - 1 - along(flip(argsort(flip(x, -1), True), -1), -1, 0, count)
    return along(argsort(x, True), -1, 0, count)


# The first `count` positions of each row in sorted order. Ties keep their order, in either direction.
top_positions = general(
    "top_positions",
    "x",
    "count, descending",
    REALS,
    infer=_infer_top_positions,
    composite=_top_positions,
    precision=UNTOUCHED,
)


def _infer_insertion_points(rows: Tensor, values: Tensor, right: bool) -> Spec:
    if not rows.ndim == values.ndim == 2 or (rows._shape[0], rows.dtype) != (values._shape[0], values.dtype):
        raise InvalidArgumentError(
            "insertion_points: rows and values must be matrices of one dtype and height, but they are "
            f"{rows.dtype.name} {rows.shape} and {values.dtype.name} {values.shape}."
        )
    return values._shape, int64


def _binary_search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    (height, size), device = rows._shape, rows._device
    starts = reshape(arange(height, int64, device) * size, (height, 1))
    found: Tensor = full(values._shape, 0, int64, device)
    elements = reshape(rows, (rows._numel,))
    while size:
        middle = take(elements, found + (starts + size // 2), 0)
        is_after = ~_precedes(values, middle) if right else _precedes(middle, values)
        found = where(is_after, found + (size - size // 2), found)
        size //= 2
    return found


# For each value, how many elements of its sorted row precede it or, with `right`, do not follow it.
insertion_points = general(
    "insertion_points",
    "rows, values",
    "right",
    REALS,
    infer=_infer_insertion_points,
    composite=_binary_search,
    precision=UNTOUCHED,
)
