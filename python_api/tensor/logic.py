"""Comparisons, logical and bitwise functions, and selection by a mask."""

from __future__ import annotations

import math
from typing import Any

from dygrad._binding.api import TensorMethods, api, inplace
from dygrad._binding.arguments import into
from dygrad._binding.operands import in_dtype, is_exact, number
from dygrad.kernels.core.dtype import bool_, float64, uint8
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import logic as ops, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.index import nonzero
from dygrad.kernels.ops.view import subscript

__all__ = [
    "allclose", "bitwise_and", "bitwise_and_", "bitwise_invert", "bitwise_invert_", "bitwise_left_shift",
    "bitwise_left_shift_", "bitwise_not", "bitwise_not_", "bitwise_or", "bitwise_or_", "bitwise_right_shift",
    "bitwise_right_shift_", "bitwise_xor", "bitwise_xor_", "eq", "equal", "equal_", "equal_all", "ge",
    "greater", "greater_equal", "greater_equal_", "greater_than", "greater_than_", "gt", "isclose",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "le", "less", "less_", "less_equal", "less_equal_",
    "less_than", "less_than_", "logical_and", "logical_and_", "logical_not", "logical_not_", "logical_or",
    "logical_or_", "logical_xor", "logical_xor_", "lt", "masked_fill", "masked_fill_", "ne", "not_equal",
    "not_equal_", "signbit", "where", "where_",
]  # fmt: skip


@api(method=True, op=ops.equal)
def equal(x: Tensor, y: Tensor | complex, name: str | None = None) -> Tensor:
    """`x == y`, for each element. This is PyTorch's `eq`; `equal_all` compares whole tensors.

    Args:
        x: The input.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.

    Returns:
        A bool tensor of the broadcast shape.

    Examples:
        >>> dygrad.equal(dygrad.to_tensor([1, 2]), 2).tolist()
        [False, True]
    """
    return ops.equal(x, y)


@api(method=True, op=ops.not_equal)
def not_equal(x: Tensor, y: Tensor | complex, name: str | None = None) -> Tensor:
    """x != y, as a bool tensor."""
    return ops.not_equal(x, y)


@api(method=True, op=ops.less_than)
def less_than(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x < y, as a bool tensor."""
    return ops.less_than(x, y)


@api(method=True, op=ops.less_equal)
def less_equal(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x <= y, as a bool tensor."""
    return ops.less_equal(x, y)


@api(method=True, op=ops.greater_than)
def greater_than(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x > y, as a bool tensor."""
    return ops.greater_than(x, y)


@api(method=True, op=ops.greater_equal)
def greater_equal(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x >= y, as a bool tensor."""
    return ops.greater_equal(x, y)


def _truth(x: object, op: str, arg: str) -> Tensor:
    return in_dtype(require_tensor(x, op, arg), bool_)


@api(method=True)
def logical_and(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """True where both `x` and `y` are nonzero.

    Args:
        x: The input.
        y: A tensor that broadcasts with `x`.
        name: Unused.

    Returns:
        A bool tensor of the broadcast shape.

    Examples:
        >>> dygrad.logical_and(dygrad.to_tensor([0, 2, 3]), dygrad.to_tensor([1, 1, 0])).tolist()
        [False, True, False]
    """
    return ops.bitwise_and(_truth(x, "logical_and", "x"), _truth(y, "logical_and", "y"))


@api(method=True)
def logical_or(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """True where x or y is nonzero."""
    return ops.bitwise_or(_truth(x, "logical_or", "x"), _truth(y, "logical_or", "y"))


@api(method=True)
def logical_xor(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """True where exactly one of x and y is nonzero."""
    return ops.bitwise_xor(_truth(x, "logical_xor", "x"), _truth(y, "logical_xor", "y"))


@api(method=True)
def logical_not(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is zero."""
    return ops.bitwise_not(_truth(x, "logical_not", "x"))


@api(method=True, op=ops.bitwise_and)
def bitwise_and(x: Tensor, y: Tensor | int, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x & y, for integers or bools."""
    return into(out, ops.bitwise_and(x, y), "bitwise_and")


@api(method=True, op=ops.bitwise_or)
def bitwise_or(x: Tensor, y: Tensor | int, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x | y, for integers or bools."""
    return into(out, ops.bitwise_or(x, y), "bitwise_or")


@api(method=True, op=ops.bitwise_xor)
def bitwise_xor(x: Tensor, y: Tensor | int, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """x ^ y, for integers or bools."""
    return into(out, ops.bitwise_xor(x, y), "bitwise_xor")


@api(method=True, op=ops.bitwise_not)
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """~x, for integers or bools."""
    return into(out, ops.bitwise_not(x), "bitwise_not")


@api(method=True, op=ops.left_shift)
def bitwise_left_shift(
    x: Tensor, y: Tensor | int, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x << y, which is the same whether arithmetic or not. A negative count moves every bit out."""
    return into(out, ops.left_shift(x, y), "bitwise_left_shift")


@api(method=True, op=ops.right_shift)
def bitwise_right_shift(
    x: Tensor, y: Tensor | int, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x >> y, filled with the sign bit if `is_arithmetic`, else with zeros."""
    result = ops.right_shift(x, y)
    if not is_arithmetic and result.dtype is not uint8:
        width, ones = 8 * result.dtype.itemsize, full((), -1, result.dtype, result._device)
        count = in_dtype(y, result.dtype) if isinstance(y, Tensor) else ones * -y
        filled = ops.where((count < 0) | (count >= width), ones, ops.left_shift(ones, width - count))
        result = result & ~filled
    return into(out, result, "bitwise_right_shift")


@api(method=True, op=ops.isnan)
def isnan(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is NaN."""
    return ops.isnan(x)


@api(method=True, op=ops.isinf)
def isinf(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is infinite."""
    return ops.isinf(x)


@api(method=True, op=ops.isfinite)
def isfinite(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is neither infinite nor NaN."""
    return ops.isfinite(x)


@api(method=True, op=ops.signbit)
def signbit(x: Tensor, name: str | None = None) -> Tensor:
    """True where the sign is negative, as it is for -0.0."""
    return ops.signbit(x)


@api(method=True)
def isposinf(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is +inf."""
    return ops.equal(x, math.inf)


@api(method=True)
def isneginf(x: Tensor, name: str | None = None) -> Tensor:
    """True where x is -inf."""
    return ops.equal(x, -math.inf)


def _close(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool, op: str) -> Tensor:
    x, y = _comparable(require_tensor(x, op, "x")), _comparable(require_tensor(y, op, "y"))
    for arg, tolerance in ("rtol", rtol), ("atol", atol):
        if not number(tolerance, op, arg) >= 0:
            raise InvalidArgumentError(f"{op}: {arg} must not be negative, but got {tolerance}.")
    close = ops.isclose(x, y, rtol, atol)
    return close | ops.isnan(x) & ops.isnan(y) if equal_nan else close


def _comparable(x: Tensor) -> Tensor:
    """Wide enough that the tolerances are not rounded away."""
    return cast(x, float64) if is_exact(x) else widen(x)


def _all(mask: Tensor) -> Tensor:
    return ops.equal(reduction.sum(~mask, None, False), 0)


@api(method=True)
def isclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """True where |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
    return _close(x, y, rtol, atol, equal_nan, "isclose")


@api(method=True)
def allclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d bool tensor."""
    return _all(_close(x, y, rtol, atol, equal_nan, "allclose"))


@api(method=True)
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether x and y have the same shape and values, as a 0-d bool tensor."""
    if require_tensor(x, "equal_all", "x")._shape != require_tensor(y, "equal_all", "y")._shape:
        return full((), False, bool_, x._device)
    return _all(ops.equal(x, y))


@api(method=True, op=ops.where)
def where(
    condition: Tensor,
    x: Tensor | complex | None = None,
    y: Tensor | complex | None = None,
    name: str | None = None,
) -> Any:
    """Take `x` where `condition` is true, and `y` elsewhere.

    Args:
        condition: A bool tensor.
        x: A tensor or a number.
        y: A tensor or a number.
        name: Unused.

    Returns:
        A tensor of the broadcast shape. With only `condition`, a tuple of index vectors, one for each axis.

    Examples:
        >>> x = dygrad.to_tensor([-1, 2, 3])
        >>> dygrad.where(x > 0, x, 0).tolist(), dygrad.where(x > 0)[0].tolist()
        ([0, 2, 3], [1, 2])
    """
    if x is None and y is None:
        places = nonzero(require_tensor(condition, "where", "condition"))
        return tuple(subscript(places, (slice(None), axis)) for axis in range(places.shape[1]))
    if x is None or y is None:
        raise InvalidArgumentError("where: give both x and y, or neither.")
    return ops.where(condition, x, y)


@api
def where_(condition: Tensor, x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """Writes y into x where `condition` does not hold, and returns x."""
    assign(require_tensor(x, "where_", "x"), ops.where(condition, x, y))
    return x


@api(method=True)
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | float, name: str | None = None) -> Tensor:
    """x, with `value` in x's dtype where `mask` is nonzero."""
    require_tensor(x, "masked_fill", "x")
    if isinstance(value, Tensor):
        value = in_dtype(value, x.dtype)
    else:
        value = number(value, "masked_fill", "value")
        value = full((), value, x.dtype, x._device) if is_exact(x) else value
    return ops.where(_truth(mask, "masked_fill", "mask"), value, x)


equal_ = inplace(equal)
not_equal_ = inplace(not_equal)
less_than_ = inplace(less_than)
less_equal_ = inplace(less_equal)
greater_than_ = inplace(greater_than)
greater_equal_ = inplace(greater_equal)
logical_and_ = inplace(logical_and)
logical_or_ = inplace(logical_or)
logical_xor_ = inplace(logical_xor)
logical_not_ = inplace(logical_not)
bitwise_and_ = inplace(bitwise_and)
bitwise_or_ = inplace(bitwise_or)
bitwise_xor_ = inplace(bitwise_xor)
bitwise_not_ = inplace(bitwise_not)
bitwise_left_shift_ = inplace(bitwise_left_shift)
bitwise_right_shift_ = inplace(bitwise_right_shift)
masked_fill_ = inplace(masked_fill)

eq, ne, lt, le, gt, ge = equal, not_equal, less_than, less_equal, greater_than, greater_equal
less, less_, greater = less_than, less_than_, greater_than
bitwise_invert, bitwise_invert_ = bitwise_not, bitwise_not_


class _OtherSpellings(TensorMethods):
    eq, ne, lt, le, gt, ge = equal, not_equal, less_than, less_equal, greater_than, greater_equal
    less, less_, greater = less_than, less_than_, greater_than
    bitwise_invert, bitwise_invert_, where_ = bitwise_not, bitwise_not_, where_
