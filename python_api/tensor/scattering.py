"""Writing elements by index.

Where an index repeats, additions happen in order and the last assignment wins.
"""

from collections.abc import Sequence
from typing import Any

from dygrad._binding.api import api, inplace
from dygrad._binding.arguments import (
    Integers,
    axis_may_come_first,
    existing_axis,
    into,
    pytorch_form,
    real_number,
)
from dygrad._binding.numbers import choice
from dygrad.kernels.core.dtype import bfloat16, float16, float32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import advanced_indexing, copy, index as ops, view
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import maximum, minimum, multiply
from dygrad.tensor._algorithms.positions import along_axis, flat, index_vector, of_coordinates, put_combined

__all__ = [
    "index_add",
    "index_add_",
    "index_put",
    "index_put_",
    "put_along_axis",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_nd",
    "scatter_nd_add",
    "scatter_reduce",
]

_COMBINING_OPS = {"mul": multiply, "multiply": multiply, "amin": minimum, "amax": maximum}


def _filled(like: Tensor, value: int) -> Tensor:
    return copy.full(like._shape, value, like.dtype, like._device)


def _reduced(x: Tensor, positions: Tensor, values: Tensor, reduce: str, include_self: bool) -> Tensor:
    if reduce == "assign":
        return ops.index_put(x, positions, values, 0)
    if reduce != "add" and x.dtype in (float16, bfloat16):
        wide = _reduced(copy.cast(x, float32), positions, copy.cast(values, float32), reduce, include_self)
        return copy.cast(wide, x.dtype)
    if reduce in _COMBINING_OPS:
        return put_combined(_COMBINING_OPS[reduce], x, flat(positions), flat(values), include_self)
    start = x if include_self else ops.index_put(x, positions, _filled(values, 0), 0)
    if reduce == "add":
        return ops.index_add(start, positions, values, 0)
    counts = copy.full(x._shape, int(include_self), int64, x._device)
    ops.index_add.inplace(counts, positions, _filled(positions, 1), 0)
    counts = where(counts == 0, 1, counts)
    if x.dtype.is_floating_point or x.dtype.is_complex:
        return ops.index_add(start, positions, values, 0) / counts
    return copy.cast(
        ops.index_add(copy.cast(start, int64), positions, copy.cast(values, int64), 0) // counts, x.dtype
    )


@api(method=True, owns_errors=True)
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | complex,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """A copy of `arr` with `values` at the places that take_along_axis would read.

    `reduce` is "assign", "add", "mul", "mean", "amin" or "amax", and `include_self` says whether the old
    element takes part in it. Without `broadcast`, `values` may be larger than `indices`, and its leading part
    is used.
    """
    choice(reduce, "put_along_axis", "reduce", "assign", "add", "mean", *_COMBINING_OPS)
    positions = along_axis(arr, indices, axis, broadcast, "put_along_axis")
    if not isinstance(values, Tensor):
        values = values if isinstance(values, complex) else real_number(values, "put_along_axis", "values")
    elif not broadcast and values.ndim == positions.ndim:
        values = view.subscript(values, tuple(slice(size) for size in positions._shape))
    fitted = advanced_indexing.fitted(values, positions._shape, arr)
    return view.reshape(_reduced(flat(arr), positions, fitted, reduce, bool(include_self)), arr._shape)


put_along_axis_ = inplace(put_along_axis)


def _scatter_along(
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | float | None = None,
    reduce: str | None = None,
    *,
    value: float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    values = value if src is None else src
    if values is None or (src is not None and value is not None):
        raise InvalidTypeError("scatter: with dim, give exactly one of src and value.")
    return into(out, put_along_axis(x, index, values, dim, reduce or "assign", broadcast=False), "scatter")


def _scatter_along_(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    assign(x, _scatter_along(x, *args, **kwargs))
    return x


def _rows_to_write(x: Tensor, index: Tensor, updates: Tensor) -> tuple[Tensor, Tensor]:
    existing_axis(x, 0, "scatter")
    index, rows = index_vector(index, "scatter"), require_tensor(updates, "scatter", "updates")
    if index.ndim and rows.ndim and rows._shape[0] > index._numel:
        rows = view.subscript(rows, (slice(index._numel),))
    _require_values(x, rows, "scatter", "updates", index._shape + x._shape[1:])
    return index, rows


def _require_values(x: Tensor, values: Tensor, op: str, arg: str, shape: tuple[int, ...]) -> None:
    if require_tensor(values, op, arg)._shape != shape:
        raise InvalidArgumentError(f"{op}: {arg} must have shape {list(shape)}, but it is {values.shape}.")
    if values.dtype is not x.dtype:
        raise InvalidTypeError(f"{op}: {arg} must be {x.dtype.name}, like x, but it is {values.dtype.name}.")


@api(method=True, owns_errors=True)
@pytorch_form(_scatter_along)
def scatter(
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A copy of x with the rows that `index` names replaced by the rows of `updates`.

    Without `overwrite`, a row becomes the sum of its updates. scatter(x, dim, index, src), or any call with
    `dim=`, is PyTorch's scatter: put_along_axis without broadcasting.
    """
    index, rows = _rows_to_write(x, index, updates)
    if overwrite:
        return into(out, ops.index_put(x, index, rows, 0), "scatter")
    cleared = ops.index_put(x, index, _filled(rows, 0), 0)
    return into(out, ops.index_add.inplace(cleared, index, rows, 0), "scatter")


@api(method=True, owns_errors=True)
@pytorch_form(_scatter_along_)
def scatter_(
    x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: str | None = None
) -> Tensor:
    """As scatter, but it writes into x and returns it."""
    index, rows = _rows_to_write(x, index, updates)
    if overwrite:
        return ops.index_put.inplace(x, index, rows, 0)
    # Copies, because the first write may change the arguments if they are views of x.
    index, rows = copy.clone(index), copy.clone(rows)
    return ops.index_add.inplace(ops.index_put.inplace(x, index, _filled(rows, 0), 0), index, rows, 0)


@api(method=True, owns_errors=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """put_along_axis with reduce="add" and no broadcasting, in PyTorch's order of arguments."""
    return put_along_axis(input, index, src, dim, "add", broadcast=False)


scatter_add_ = inplace(scatter_add)


@api(method=True, owns_errors=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As scatter_add, where `reduce` is "sum", "prod", "mean", "amin" or "amax"."""
    reduce = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


@api(method=True, owns_errors=True)
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """A copy of x with `updates` added at the coordinates that the last axis of `index` holds."""
    rows, positions = of_coordinates(x, index, "scatter_nd_add")
    _require_values(x, updates, "scatter_nd_add", "updates", positions._shape + rows._shape[1:])
    return view.reshape(ops.index_add(rows, positions, updates, 0), x._shape)


@api(method=True, owns_errors=True)
def scatter_nd(index: Tensor, updates: Tensor, shape: Integers, name: str | None = None) -> Tensor:
    """scatter_nd_add on zeros of `shape`."""
    require_tensor(updates, "scatter_nd", "updates")
    return scatter_nd_add(
        copy.full(parse_shape(shape, "scatter_nd"), 0, updates.dtype, updates._device), index, updates
    )


def _addends(x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float) -> tuple[Tensor, Tensor, int]:
    axis, index = existing_axis(x, axis, "index_add"), flat(index_vector(index, "index_add"))
    _require_values(x, value, "index_add", "value", x._shape[:axis] + index._shape + x._shape[axis + 1 :])
    factor = real_number(alpha, "index_add", "alpha")
    scaled = value if factor == 1 else value * factor
    if scaled.dtype is not x.dtype:
        raise InvalidTypeError(f"index_add: alpha must be a value of {x.dtype.name}, but it is {factor}.")
    return index, scaled, axis


@api(method=True, owns_errors=True)
@axis_may_come_first
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: str | None = None
) -> Tensor:
    """A copy of x with alpha * value added to the entries of an axis that `index` names."""
    return ops.index_add(x, *_addends(x, index, axis, value, alpha))


@api(method=True, owns_errors=True)
@axis_may_come_first
def index_add_(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: str | None = None
) -> Tensor:
    """As index_add, but it writes into x and returns it. Only the named entries are touched."""
    return ops.index_add.inplace(x, *_addends(x, index, axis, value, alpha))


@api(method=True, owns_errors=True)
def index_put_(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """x[indices] = value, or with `accumulate` an addition for each index. Returns x."""
    if not isinstance(indices, (list, tuple)):
        raise InvalidTypeError(
            f"index_put_: indices must be a tuple of tensors, but it is a {type(indices).__name__}."
        )
    require_tensor(value, "index_put_", "value")
    advanced_indexing.put(require_tensor(x, "index_put_", "x"), tuple(indices), value, bool(accumulate))
    return x


@api(method=True, owns_errors=True)
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """As index_put_, on a copy of x."""
    return index_put_(copy.clone(x), indices, value, accumulate)
