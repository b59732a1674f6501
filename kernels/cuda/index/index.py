"""Launches reads and writes by index. The card checks the indices: see indices.cuh."""

import math
from typing import Any

from dygrad.kernels.core import flags
from dygrad.kernels.core.dtype import ALL, FLOATS, bool_, float32, float64, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype, by_itemsize, kernel
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.index.sort import sort_pairs
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.reduce.scan import cumsum
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import broadcast_strides, dense_strides, layout, power_of_two
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.view import reshape, subscript

FILE = "index/index.cu"

_CHECK, _WINNERS = kernel(FILE, "check_indices<Unsigned>"), kernel(FILE, "find_winners<Unsigned>")
_KEYS, _TRUE_POSITIONS = kernel(FILE, "index_keys<Unsigned>"), kernel(FILE, "true_positions<bool>")
_RAVEL = kernel(FILE, "ravel<Int>")
_TAKE, _PUT = by_itemsize(FILE, "take<{}>"), by_itemsize(FILE, "put<{}>")
_ADD_ATOMICALLY = by_dtype(FILE, "add_atomically<{}>", (int32, int64, float32, float64))
_ADD_IN_ORDER = by_dtype(FILE, "add_in_order<{}>", ALL)


def _walk(shape: Shape, strides: Shape, axis: int, index_shape: Shape) -> tuple[Shape, Shape, Shape]:
    """The shape that indexing a table gives, with the strides of the table and of dense indices in it."""
    before, after = slice(axis), slice(axis + 1, None)
    return (
        shape[before] + index_shape + shape[after],
        strides[before] + (0,) * len(index_shape) + strides[after],
        (0,) * axis + dense_strides(index_shape) + (0,) * len(shape[after]),
    )


def _take(op: str, out: Tensor, x: Tensor, index: Tensor, axis: int, wraps: bool, padding: int) -> None:
    backend, index, shape, strides = backend_of(out), dense(index), x._shape, x._strides
    indices = backend.indices(op, index, shape[axis], wraps)
    if not out._numel:
        backend.launch_checking(_CHECK, index._numel, indices, index._numel, 0)
        return
    itemsize, count, table = x.dtype.itemsize, out._numel, address(x)
    row_bytes = math.prod(shape[axis + 1 :]) * itemsize
    if x.is_contiguous() and row_bytes % 16 == 0 and table % 16 == 0:  # whole rows move as vectors
        shape = (*shape[: axis + 1], row_bytes // 16)
        strides, count, itemsize = dense_strides(shape), count * itemsize // 16, 16
    walk = layout(*_walk(shape, strides, axis, (index._numel,)))
    backend.launch_checking(
        _TAKE[itemsize], count, walk, count, indices, padding, table, strides[axis], address(out)
    )


def put(op: str, table: Tensor, index: Tensor, values: Tensor, axis: int, wraps: bool) -> None:
    backend, index, count, size = backend_of(table), dense(index), values._numel, table._shape[axis]
    indices = backend.indices(op, index, size, wraps)
    # Only the entries that an index names are ever touched.
    winners = scratch(table, int64, size if count else 0)
    backend.launch_checking(_CHECK, index._numel, indices, index._numel, address(winners) if count else 0)
    if not count:
        return
    backend.launch(_WINNERS, index._numel, indices, index._numel, address(winners))
    walk = layout(*_walk(table._shape, table._strides, axis, index._shape), values._strides)
    operands = address(winners), address(table), table._strides[axis], address(values)
    backend.launch(_PUT[table.dtype.itemsize], count, walk, count, indices, *operands)


def add(op: str, table: Tensor, index: Tensor, values: Tensor, axis: int, wraps: bool, scale: float) -> None:
    backend, index, count, dtype = backend_of(table), dense(index), values._numel, table.dtype
    indices = backend.indices(op, index, table._shape[axis], wraps)
    target = (address(table), table._strides[axis])
    repeatable = dtype.is_floating_point and flags.get("FLAGS_cudnn_deterministic")
    if not count or (dtype in _ADD_ATOMICALLY and not repeatable):
        backend.launch_checking(_CHECK, index._numel, indices, index._numel, 0)
        if count:
            walk = layout(*_walk(table._shape, table._strides, axis, index._shape), values._strides)
            backend.launch(
                _ADD_ATOMICALLY[dtype], count, walk, count, indices, *target, address(values), scale
            )
        return
    values, padded = dense(values), power_of_two(index._numel)
    keys, order = scratch(table, int64, padded), scratch(table, int64, padded)
    backend.launch_checking(_KEYS, padded, indices, index._numel, padded, address(keys), address(order))
    sort_pairs(keys, order)
    shape, *strides = _walk(table._shape, table._strides, axis, (index._numel,))
    steps = dense_strides(shape)
    walk = layout(shape, *strides, (*steps[:axis], 0, *steps[axis + 1 :]))
    runs = index._numel, address(keys), address(order)
    backend.launch(
        _ADD_IN_ORDER[dtype], count, walk, count, indices, *runs, *target, address(values), steps[axis], scale
    )


def _ravel_index(out: Tensor, *args: Any) -> None:
    backend, shape, count = backend_of(out), out._shape, out._numel
    for axis, (index, size) in enumerate(zip(args[:-1], args[-1], strict=True)):
        walk = layout(shape, broadcast_strides(index._shape, index._strides, len(shape)))
        indices = backend.indices("ravel_index", index, int(size), True)
        backend.launch_checking(_RAVEL, count, walk, count, indices, int(axis == 0), address(out))


def _true_positions(out: Tensor, mask: Tensor, count: int) -> None:
    """This waits for the card, as its caller has just done to learn `count`."""
    backend_of(out).needs_python()
    mask, ranks = dense(mask), scratch(mask, int64, mask._numel)
    copy(reshape(ranks, mask._shape), mask)
    cumsum(ranks, ranks, 0)
    found = int(subscript(ranks, (-1,))) if mask._numel else 0
    if found != out._numel:
        raise InvalidArgumentError(
            f"true_positions: count is {count}, but the mask has {found} true elements."
        )
    backend_of(out).launch(
        _TRUE_POSITIONS, mask._numel, address(mask), address(ranks), mask._numel, address(out)
    )


OPS["true_positions"].register(KIND, [bool_], _true_positions)
OPS["ravel_index"].register(KIND, (int32, int64), _ravel_index)
OPS["take"].register(KIND, ALL, lambda out, x, index, axis: _take("take", out, x, index, int(axis), True, -1))
OPS["embedding"].register(
    KIND,
    FLOATS,
    lambda out, table, ids, padding, _: _take("embedding", out, table, ids, 0, False, int(padding)),
)
OPS["index_put"].register(
    KIND, ALL, lambda out, _, index, values, axis: put("index_put", out, index, values, int(axis), True)
)
OPS["index_add"].register(
    KIND, ALL, lambda out, _, index, values, axis: add("index_add", out, index, values, int(axis), True, 1.0)
)
