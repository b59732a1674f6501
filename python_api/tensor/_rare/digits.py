"""The divisors of integers, and the exponents and neighbours of floats."""

import math

from dygrad._binding.api import api, inplace
from dygrad._binding.operands import floating, in_dtype, matched
from dygrad.kernels.core.dtype import default_dtype, float64, int32, int64
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import update
from dygrad.kernels.ops import digits, math as ops, special
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.logic import where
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


@api(method=True, owns_errors=True)
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x * 2^y, in float64 if either is, and otherwise in the default dtype."""
    x, y = _real(x, "ldexp"), _real(y, "ldexp", "y")
    dtype = float64 if float64 in (x.dtype, y.dtype) else default_dtype()
    wide = widen(in_dtype(x, dtype))
    exponent = ops.clip(in_dtype(y, wide.dtype), -9999, 9999)
    whole = ops.trunc(exponent.detach())
    return in_dtype(digits.ldexp(wide, whole) * ops.exp((exponent - whole) * math.log(2)), dtype)


@api(method=True, owns_errors=True)
def ldexp_(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """As ldexp, but writes the result into x, which takes its dtype, and returns that."""
    result = ldexp(x, y)
    return update("ldexp_", lambda _: result, (cast_(x, result.dtype),), {})


@api(method=True, owns_errors=True)
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The m and e of x = m * 2^e, with |m| in [0.5, 1). Both are floats. Zero, inf and NaN have e = 0."""
    x = _real(x, "frexp")
    exponent = digits.frexp_exponent(widen(x.detach()))
    return in_dtype(digits.ldexp(widen(x), -exponent), x.dtype), in_dtype(exponent, x.dtype)


@api(method=True, owns_errors=True)
def nextafter(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The float next to x in the direction of y. It has no gradient."""
    x, y = matched(_real(x, "nextafter").detach(), _real(y, "nextafter", "y").detach(), "nextafter")
    return digits.step_toward(x, y) if x.dtype.itemsize == 2 else digits.nextafter(x, y)


gcd_ = inplace(gcd)
lcm_ = inplace(lcm)
