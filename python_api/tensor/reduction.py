"""Reductions and scans.

`axis` is an integer or a list of them, and None or an empty list means every axis. `keepdim` leaves the
reduced axes in the result, with size 1. A `dtype` is the result's, and the input is cast to it first.
"""

import builtins
import math
import numbers

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, into
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, bool_, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axes, parse_axis
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.write import adopt, update
from dygrad.kernels.ops import reduction as ops, scan, softmax as softmax_ops
from dygrad.kernels.ops._axes import merge_axes, reduced_count, reduced_shape, widen
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import squared_error
from dygrad.kernels.ops.math import sqrt
from dygrad.kernels.ops.view import reshape, subscript
from dygrad.tensor._algorithms.positions import index_dtype

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumprod_",
    "cumsum",
    "cumsum_",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "softmax",
    "std",
    "sum",
    "var",
]

_Axes = Integers | None


def _accumulate(op: Op, x: Tensor, dtype: object, *attrs: object) -> Tensor:
    """Run an op whose only integer type is int64. Products of int32 stay int32, and sums widen."""
    result = require_tensor(x, op.name, "x").dtype if dtype is None else as_dtype(dtype)
    x = in_dtype(x, result)
    if not result.is_integer and result is not bool_:
        return op(x, *attrs)
    if dtype is None and (result is not int32 or op is scan.cumsum):
        result = int64
    return in_dtype(op(in_dtype(x, int64), *attrs), result)


@api(method=True, displaced=("dtype", "keepdim"))
def sum(
    x: Tensor,
    axis: _Axes = None,
    dtype: DTypeLike | bool | None = None,
    keepdim: bool | DTypeLike = False,
    name: str | None = None,
) -> Tensor:
    """The sum over some axes.

    PyTorch's order of arguments, `(x, axis, keepdim, dtype)`, works too.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        dtype: The result's dtype, to which `x` is cast first. Bools and integers give int64 by default.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.

    Returns:
        A tensor without the reduced axes.

    Examples:
        >>> x = dygrad.to_tensor([[1, 2], [3, 4]])
        >>> x.sum().item(), x.sum(axis=1, keepdim=True).tolist()
        (10, [[3], [7]])
    """
    if dtype is None:
        return ops.sum(x, axis, keepdim)
    if isinstance(dtype, bool) and keepdim is not True:
        return sum(x, axis, None if isinstance(keepdim, bool) else keepdim, dtype)
    dtype = as_dtype(dtype)
    return in_dtype(ops.sum(in_dtype(require_tensor(x, "sum", "x"), dtype), axis, keepdim), dtype)


@api(method=True)
def mean(
    x: Tensor,
    axis: _Axes = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The mean over some axes. The mean of no elements is NaN.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.
        dtype: A float dtype to cast `x` to first. Bools and integers get the default one.

    Returns:
        A tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 2], [3, 4]]).mean(axis=0).tolist()
        [2.0, 3.0]
    """
    if dtype is not None:
        dtype = as_dtype(dtype)
        if dtype.is_integer or dtype is bool_:
            raise InvalidTypeError(f"mean: dtype must be a floating type, but it is {dtype.name}.")
        x = in_dtype(require_tensor(x, "mean", "x"), dtype)
    return ops.mean(floating(x, "mean"), axis, keepdim)


@api(method=True)
def prod(
    x: Tensor,
    axis: _Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product over some axes.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        dtype: The result's dtype, to which `x` is cast first. Bools and integers other than int32 give int64.
        out: A tensor to write the result into.
        name: Unused.

    Returns:
        A tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 2], [3, 4]]).prod(axis=1).tolist()
        [2, 12]
    """
    return into(out, _accumulate(ops.prod, x, dtype, axis, keepdim), "prod")


# With `dim=`, PyTorch's max and min also return positions. Paddle refuses that spelling, and so do these.
@api(method=True, aliases=False)
def max(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The largest value over some axes, or NaN if there is one. Ties share the gradient evenly.

    Unlike PyTorch's, it never returns positions, and refuses `dim=`. See `argmax` and `maximum`.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.

    Returns:
        A tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 5], [3, 2]]).max(axis=1).tolist()
        [5, 3]
    """
    return ops.max(x, axis, keepdim)


@api(method=True, aliases=False)
def min(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The smallest value over some axes, or NaN if there is one. Ties share the gradient evenly.

    Unlike PyTorch's, it never returns positions, and refuses `dim=`. See `argmin` and `minimum`.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.

    Returns:
        A tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 5], [3, 2]]).min(axis=1).tolist()
        [1, 2]
    """
    return ops.min(x, axis, keepdim)


@api(method=True)
def amax(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The same as `max`."""
    return ops.max(x, axis, keepdim)


@api(method=True)
def amin(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The same as `min`."""
    return ops.min(x, axis, keepdim)


def _truth(name: str, op: Op, if_empty: bool, x: Tensor, axis: _Axes, keepdim: bool) -> Tensor:
    axes = parse_axes(axis, require_tensor(x, name, "x").ndim, name)
    if x._numel == 0:
        return full(reduced_shape(x._shape, axes, keepdim), if_empty, bool_, x._device)
    return op(in_dtype(x, bool_), axes, keepdim)


@api(method=True)
def all(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether every element is nonzero, over some axes. True if there are none.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.

    Returns:
        A bool tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 0], [1, 1]]).all(axis=1).tolist()
        [False, True]
    """
    return _truth("all", ops.min, True, x, axis, keepdim)


@api(method=True)
def any(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether some element is nonzero, over some axes. False if there are none.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.

    Returns:
        A bool tensor without the reduced axes.

    Examples:
        >>> dygrad.to_tensor([[1, 0], [0, 0]]).any(axis=1).tolist()
        [True, False]
    """
    return _truth("any", ops.max, False, x, axis, keepdim)


@api(method=True)
def count_nonzero(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """How many elements are nonzero, as int64. NaN counts."""
    axes = parse_axes(axis, require_tensor(x, "count_nonzero", "x").ndim, "count_nonzero")
    return ops.sum(in_dtype(x, bool_), axes, keepdim)


def _position(op: Op, x: Tensor, axis: int | None, keepdim: bool, dtype: object) -> Tensor:
    rank, dtype = require_tensor(x, op.name, "x").ndim, index_dtype(dtype, op.name)
    lines, along = (reshape(x, (x._numel,)), 0) if axis is None else (x, parse_axis(axis, rank, op.name))
    if dtype is int32 and rank and lines._shape[along] > 2**31:
        raise InvalidArgumentError(f"{op.name}: int32 cannot hold every position in {x.shape}. Use int64.")
    result = in_dtype(op(lines, along, bool(keepdim)), dtype)
    return reshape(result, (1,) * rank) if axis is None and keepdim else result


@api(method=True)
def argmax(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The position of the largest value. The first of several wins, and NaN counts as largest.

    Args:
        x: The input.
        axis: The axis to search. None searches the flattened tensor.
        keepdim: Whether the reduced axes stay, with size 1.
        dtype: "int64" or "int32".
        name: Unused.

    Returns:
        The positions, without the reduced axes.

    Examples:
        >>> x = dygrad.to_tensor([[1, 5], [7, 7]])
        >>> x.argmax(axis=1).tolist(), x.argmax().item()
        ([1, 0], 2)
    """
    return _position(ops.argmax, x, axis, keepdim, dtype)


@api(method=True)
def argmin(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The first position of the smallest value, or of a NaN. With no axis it counts through all of `x`."""
    return _position(ops.argmin, x, axis, keepdim, dtype)


@api(method=True)
def logsumexp(x: Tensor, axis: _Axes = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """log(sum(exp(x))), with no overflow. An entry of -inf adds nothing, and gets zero gradient."""
    x = floating(x, "logsumexp")
    axes = parse_axes(axis, x.ndim, "logsumexp")
    if len(axes) == 1:
        return softmax_ops.logsumexp(x, axes[0], bool(keepdim))
    result = softmax_ops.logsumexp(*merge_axes(x, axes), False)
    return reshape(result, reduced_shape(x._shape, axes, True)) if keepdim else result


@api(method=True)
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """PyTorch's form of `nn.functional.softmax`. With no `dim`, ranks 0, 1 and 3 use axis 0, and others 1."""
    rank = require_tensor(input, "softmax", "input").ndim
    axis = (0 if rank in (0, 1, 3) else 1) if dim is None else parse_axis(dim, rank, "softmax")
    return softmax_ops.softmax(input if dtype is None else in_dtype(input, as_dtype(dtype)), axis)


def _scan(op: Op, x: Tensor, axis: int | None, dtype: object) -> Tensor:
    rank = require_tensor(x, op.name, "x").ndim
    if axis is None:
        return _accumulate(op, reshape(x, (x._numel,)), dtype, 0)
    return _accumulate(op, x, dtype, parse_axis(axis, rank, op.name))


@api(method=True)
def cumsum(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Running sums along an axis.

    Args:
        x: The input.
        axis: The axis to sum along. None flattens `x` first.
        dtype: The result's dtype, to which `x` is cast first. Bools and integers give int64 by default.
        name: Unused.

    Returns:
        A tensor shaped like `x`, or a vector if `axis` is None.

    Examples:
        >>> dygrad.to_tensor([[1, 2], [3, 4]]).cumsum(axis=1).tolist()
        [[1, 3], [3, 7]]
    """
    return _scan(scan.cumsum, x, axis, dtype)


@api(method=True)
def cumprod(
    x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Running products along `dim`, or through the flattened tensor."""
    return _scan(scan.cumprod, x, dim, dtype)


def _scan_in_place(name: str, op: Op, x: Tensor, axis: int | None, dtype: object) -> Tensor:
    update(name, lambda x: reshape(_scan(op, x, axis, dtype), x._shape), (x,), {})
    return adopt(x, reshape(x, (x._numel,))) if axis is None and x.ndim != 1 else x


@api(method=True)
def cumsum_(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """As cumsum, but writes the result into x and returns that. With no axis, x becomes flat."""
    return _scan_in_place("cumsum_", scan.cumsum, x, axis, dtype)


@api(method=True)
def cumprod_(
    x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """As cumprod, but writes the result into x and returns that. With no `dim`, x becomes flat."""
    return _scan_in_place("cumprod_", scan.cumprod, x, dim, dtype)


def _variance(
    op: str, x: Tensor, axis: _Axes, unbiased: bool | None, correction: float, keepdim: bool
) -> Tensor:
    """The variance of a float tensor, in float32 for the half types."""
    if not isinstance(correction, numbers.Real) or not math.isfinite(correction):
        raise InvalidTypeError(f"{op}: correction must be a finite number, but it is {correction!r}.")
    if unbiased is not None and correction != 1:
        raise InvalidArgumentError(f"{op}: give either unbiased or correction, not both.")
    correction = float(correction if unbiased is None else bool(unbiased))
    axes = parse_axes(axis, x.ndim, op)
    # Measuring from one of the values makes the variance of equal values exactly zero.
    first = subscript(x.detach(), tuple([slice(1 if i in axes else None) for i in range(x.ndim)]))
    offsets = widen(x) - first
    squares = ops.sum(squared_error(offsets, ops.mean(offsets, axes, True)), axes, keepdim)
    return squares / builtins.max(reduced_count(x._shape, axes) - correction, 0)


@api(method=True)
def var(
    x: Tensor,
    axis: _Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance over some axes: the sum of squared deviations, divided by `n - correction`.

    Args:
        x: The input.
        axis: An axis or a list of axes. None means all.
        unbiased: False is the same as `correction=0`.
        keepdim: Whether the reduced axes stay, with size 1.
        name: Unused.
        correction: What to subtract from the number of elements, `n`.

    Returns:
        A float tensor without the reduced axes.

    Examples:
        >>> x = dygrad.to_tensor([1.0, 3.0])
        >>> x.var().item(), x.var(unbiased=False).item()
        (2.0, 1.0)
    """
    x = floating(x, "var")
    return in_dtype(_variance("var", x, axis, unbiased, correction, keepdim), x.dtype)


@api(method=True)
def std(
    x: Tensor,
    axis: _Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The square root of `var`. Where all values are equal, the gradient is zero."""
    x = floating(x, "std")
    variance = _variance("std", x, axis, None if unbiased else unbiased, correction, keepdim)
    flat = variance == 0
    return in_dtype(where(flat, 0.0, sqrt(where(flat, 1.0, variance))), x.dtype)
