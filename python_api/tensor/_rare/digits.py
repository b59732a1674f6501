"""The divisors of integers, and the exponents and neighbours of floats."""

import math

from dygrad._binding.api import api, inplace
from dygrad._binding.operands import floating, in_dtype, matched
from dygrad.kernels.core.dtype import default_dtype, float64, int16, int32, int64
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import update
from dygrad.kernels.ops import math as ops, special
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import cast, contiguous
from dygrad.kernels.ops.logic import isfinite, signbit, where
from dygrad.kernels.ops.view import bitcast
from dygrad.tensor._rare.rebinding import cast_

__all__ = ["frexp", "gcd", "gcd_", "lcm", "lcm_", "ldexp", "ldexp_", "nextafter"]


@api(method=True, owns_errors=True)
def gcd(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The greatest common divisor of integers. That of two zeros is 0."""
    x, y = matched(x, y, "gcd")
    if not x.dtype.is_integer:
        raise InvalidTypeError(f"gcd: x and y must be integers, but they promote to {x.dtype.name}.")
    wide = int64 if x.dtype is int64 else int32
    return in_dtype(special.gcd(in_dtype(x, wide), in_dtype(y, wide)), x.dtype)


@api(method=True, owns_errors=True)
def lcm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The least common multiple of integers, or 0 if either is 0."""
    divisor = gcd(x, y)
    return abs(x // where(divisor == 0, 1, divisor) * y)


def _real(x: Tensor, op: str, arg: str = "x") -> Tensor:
    x = floating(x, op, arg)
    if x.dtype.is_complex:
        raise InvalidTypeError(f"{op}: {arg} must be real, but it is {x.dtype.name}.")
    return x


def _scaled(x: Tensor, exponent: Tensor) -> Tensor:
    """x * 2^exponent in three factors, each of which the dtype holds."""
    whole, limit, bias, digits = (int64, 2200, 1023, 52) if x.dtype is float64 else (int32, 300, 127, 23)
    exponent = ops.clip(exponent, -limit, limit)
    nearest = ops.round(exponent.detach())
    third = ops.trunc(nearest / 3)
    # Written as bits, since pow is slow.
    factor, last = (bitcast((cast(n, whole) + bias) << digits, x.dtype) for n in (third, nearest - 2 * third))
    return x * factor * factor * (last * ops.exp((exponent - nearest) * math.log(2)))


@api(method=True, owns_errors=True)
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x * 2^y, in float64 if either is, and otherwise in the default dtype."""
    x, y = _real(x, "ldexp"), _real(y, "ldexp", "y")
    dtype = float64 if float64 in (x.dtype, y.dtype) else default_dtype()
    wide = widen(in_dtype(x, dtype))
    return in_dtype(_scaled(wide, in_dtype(y, wide.dtype)), dtype)


@api(method=True, owns_errors=True)
def ldexp_(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """As ldexp, but writes the result into x, which takes its dtype, and returns that."""
    result = ldexp(x, y)
    return update("ldexp_", lambda _: result, (cast_(x, result.dtype),), {})


@api(method=True, owns_errors=True)
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The m and e of x = m * 2^e, with |m| in [0.5, 1). Both are floats. Zero, inf and NaN have e = 0."""
    x = _real(x, "frexp")
    size = abs(widen(x.detach()))
    is_plain = isfinite(size) & (size != 0)
    # The logarithm may be rounded across a whole number, so the nearest power of two decides.
    exponent = ops.round(ops.log2(where(is_plain, size, 1)))
    mantissa = _scaled(widen(x), -exponent)
    is_above = is_plain & (abs(mantissa) >= 1)
    return in_dtype(where(is_above, mantissa / 2, mantissa), x.dtype), in_dtype(exponent + is_above, x.dtype)


@api(method=True, owns_errors=True)
def nextafter(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The float next to x in the direction of y. It has no gradient."""
    x, y = matched(_real(x, "nextafter").detach(), _real(y, "nextafter", "y").detach(), "nextafter")
    # The bits of floats of one sign count up with their size.
    start, whole = where(x == 0, ops.copysign(x, y), x), {2: int16, 4: int32, 8: int64}[x.dtype.itemsize]
    steps = cast((x < y) != signbit(start), whole) * 2 - 1
    moved = bitcast(bitcast(contiguous(start), whole) + steps, x.dtype)
    return where((x < y) | (x > y), moved, where(x == y, y, x + y))


gcd_ = inplace(gcd)
lcm_ = inplace(lcm)
