"""Writing elements by index.

Where an index repeats, additions happen in order and the last assignment wins.
"""

from collections.abc import Callable, Sequence
from functools import partial

from dygrad._binding.api import api
from dygrad._binding.arguments import (
    Integers,
    axis_may_come_first,
    existing_axis,
    into,
    pytorch_form,
    real_number,
)
from dygrad._binding.numbers import choice
from dygrad._binding.operands import in_dtype, is_exact
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import larger, smaller
from dygrad.kernels.dispatch.fusion.expression import uncopied
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import advanced_indexing, copy, index as ops, view
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.along_axis import add_along, extreme_along, multiply_along, named_shape, put_along
from dygrad.kernels.ops.math import maximum
from dygrad.tensor._algorithms.positions import flat, index_vector, leading_part, of_coordinates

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

_REDUCTIONS = ("assign", "add", "mean", "mul", "multiply", "amin", "amax")
_IN_ONE_STEP = {"assign": put_along, "add": add_along, "mul": multiply_along, "multiply": multiply_along}


def _filled(like: Tensor, value: int) -> Tensor:
    return view.broadcast(copy.full((), value, like.dtype, like._device), like._shape)


def _counts(x: Tensor, index: Tensor, axis: int, include_self: bool) -> Tensor:
    """How many values meet at each place, but at least 1. Where the index repeats, one count serves all."""
    shape = x._shape
    if current_tracer() is None:
        repeats = [own != axis and shape[own] > 1 and step == 0 for own, step in enumerate(index._strides)]
        index = view.subscript(index, tuple(slice(1 if one else None) for one in repeats))
    sizes = [
        size if own == axis else smaller(size, larger(index._shape[own], 1)) for own, size in enumerate(shape)
    ]
    counts = copy.full(sizes, int(include_self), int64, x._device)
    ones = view.broadcast(
        copy.full((), 1, int64, x._device), named_shape("put_along_axis", counts, index, axis)
    )
    return maximum(add_along(counts, index, ones, axis), 1)


def _reduced(x: Tensor, index: Tensor, values: Tensor, axis: int, reduce: str, include_self: bool) -> Tensor:
    if reduce in ("amin", "amax"):
        return extreme_along(x, index, values, axis, reduce == "amax", include_self)
    if not include_self and reduce != "assign":
        x = put_along(x, index, _filled(values, int(reduce.startswith("mul"))), axis)
    if reduce != "mean":
        return _IN_ONE_STEP[reduce](x, index, values, axis)
    counts = _counts(x, index, axis, include_self)
    if is_exact(x):
        return in_dtype(
            add_along(in_dtype(x, int64), index, in_dtype(values, int64), axis) // counts, x.dtype
        )
    return in_dtype(add_along(widen(x), index, widen(values), axis) / counts, x.dtype)


def _operands(
    arr: Tensor, indices: Tensor, values: Tensor | complex, axis: int, reduce: str, broadcast: bool
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The part of `arr` that can change, and the other arguments of the op."""
    op = "put_along_axis"
    choice(reduce, op, "reduce", *_REDUCTIONS)
    axis = existing_axis(arr, axis, op)
    part = arr if broadcast else leading_part(arr, indices, axis, op)
    shape = named_shape(op, part, ops.require_index(indices, op), axis)
    if not isinstance(values, Tensor):
        values = values if isinstance(values, complex) else real_number(values, op, "values")
    elif not broadcast and values.ndim == len(shape):
        values = view.subscript(values, tuple(map(slice, shape)))
    return part, uncopied(indices), advanced_indexing.fitted(values, shape, arr), axis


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
    is used. Values that tie for "amin" or "amax" share the gradient evenly.
    """
    part, indices, values, axis = _operands(arr, indices, values, axis, reduce, broadcast)
    result = _reduced(part, indices, values, axis, reduce, bool(include_self))
    if part is arr:
        return result
    whole = copy.clone_for(arr, result)
    assign(leading_part(whole, indices, axis, "put_along_axis"), result)
    return whole


@api(method=True, owns_errors=True)
def put_along_axis_(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | complex,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """As put_along_axis, but writes the result into arr and returns that."""
    operands = _operands(arr, indices, values, axis, reduce, broadcast)
    if reduce == "assign" or (include_self and reduce in _IN_ONE_STEP):
        _IN_ONE_STEP[reduce].inplace(*operands)
    else:
        assign(operands[0], _reduced(*operands, reduce, bool(include_self)))
    return arr


def _scatter_along(
    put: Callable[..., Tensor],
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
    return into(out, put(x, index, values, dim, reduce or "assign", broadcast=False), "scatter")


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
@pytorch_form(partial(_scatter_along, put_along_axis))
def scatter(
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Replace whole rows in a copy of `x`.

    `scatter(x, dim, index, src)`, or any call with `dim=`, is PyTorch's `scatter`, which writes single
    elements.

    Args:
        x: The input.
        index: A vector of row numbers.
        updates: A new row for each index.
        overwrite: If a row is named twice, True keeps the last update, and False their sum. The old row is
            dropped either way.
        name: Unused.
        out: A tensor to write the result into.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> x, index = dygrad.to_tensor([9, 9, 9]), dygrad.to_tensor([0, 0])
        >>> dygrad.scatter(x, index, dygrad.to_tensor([1, 2]), overwrite=False).tolist()
        [3, 9, 9]
    """
    index, rows = _rows_to_write(x, index, updates)
    if overwrite:
        return into(out, ops.index_put(x, index, rows, 0), "scatter")
    cleared = ops.index_put(x, index, _filled(rows, 0), 0)
    return into(out, ops.index_add.inplace(cleared, index, rows, 0), "scatter")


@api(method=True, owns_errors=True)
@pytorch_form(partial(_scatter_along, put_along_axis_))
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


@api(method=True, owns_errors=True)
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As scatter_add, but writes the result into input and returns that."""
    return put_along_axis_(input, index, src, dim, "add", broadcast=False)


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
    listed = indices if isinstance(indices, (list, tuple)) else ()
    result = copy.clone_for(require_tensor(x, "index_put", "x"), value, *listed)
    return index_put_(result, indices, value, accumulate)
