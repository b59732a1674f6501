"""Comparisons, bitwise ops, tests of floats, and `where`."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.dtype import FLOATS, INTEGERS, REALS, bool_, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import binary, elementwise, unary, written_as
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops.copy import cast

where = elementwise(
    "where", "condition: bool, x, y", REALS, body="x if condition else y", primitive=True, linear=True
)

equal = binary("equal", REALS, body="x == y", result=bool_, primitive=True)
less_than = binary("less_than", REALS, body="x < y", result=bool_, primitive=True)
not_equal = binary("not_equal", REALS, body="x != y", result=bool_, composite=written_as("x, y", "~(x == y)"))
less_equal = binary(
    "less_equal", REALS, body="x <= y", result=bool_, composite=written_as("x, y", "(x < y) ^ (x == y)")
)
greater_than = binary("greater_than", REALS, body="y < x", result=bool_)
greater_equal = binary("greater_equal", REALS, body="y <= x", result=bool_)

isnan = unary("isnan", FLOATS, body="x != x", result=bool_, precision=UNTOUCHED)
isinf = unary("isinf", FLOATS, body="abs(x) == inf", result=bool_, precision=UNTOUCHED)
isfinite = unary("isfinite", FLOATS, body="abs(x) < inf", result=bool_, precision=UNTOUCHED)
signbit = unary(
    "signbit",
    FLOATS,
    body="copysign(1, x) < 0",
    result=bool_,
    composite=written_as("x", "x + 1 / x < 0"),
    precision=UNTOUCHED,
)
isclose = elementwise(
    "isclose",
    "x, y, rtol, atol",
    FLOATS,
    body="gap = abs(x - y); (x == y) | (gap <= atol + rtol * abs(y)) & (gap < inf)",
    result=bool_,
)


def _bitwise_not(x: Tensor) -> Tensor:
    return bitwise_xor(x, True) if x.dtype is bool_ else 0 - x - 1


_shift_int64_right = written_as(
    "x, y", "far = (y < 0) | (y > 62); 0 - (x < 0) if far else x // 2 ** (0 if far else y)"
)


def _right_shift(x: Any, y: Any) -> Tensor:
    # In int64, because a narrower type cannot hold the divisor.
    dtype = (x if isinstance(x, Tensor) else y).dtype
    return cast(_shift_int64_right(*(cast(v, int64) if isinstance(v, Tensor) else v for v in (x, y))), dtype)


bitwise_and = binary("bitwise_and", (bool_, *INTEGERS), body="x & y", primitive=True)
bitwise_xor = binary("bitwise_xor", (bool_, *INTEGERS), body="x ^ y", primitive=True)
bitwise_or = binary(
    "bitwise_or", (bool_, *INTEGERS), body="x | y", composite=written_as("x, y", "x ^ y ^ (x & y)")
)
bitwise_not = unary("bitwise_not", (bool_, *INTEGERS), body="~x", composite=_bitwise_not)
left_shift = binary(
    "left_shift", INTEGERS, body="x << y", composite=written_as("x, y", "0 if y < 0 else x * 2 ** y")
)
right_shift = binary("right_shift", INTEGERS, body="x >> y", composite=_right_shift)


def choose(condition: Any, x: Any, y: Any) -> Any:
    """`where` for a condition that may also be a bool, so that one formula serves the host and a device."""
    return where(condition, x, y) if isinstance(condition, Tensor) else x if condition else y
