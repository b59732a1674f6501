"""Exponentials, logarithms, and trigonometric and hyperbolic functions. Integers become floats."""

from __future__ import annotations

import math

from dygrad._binding.api import api, inplace
from dygrad._binding.operands import computed_wide, floating, number
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import activation, math as ops

__all__ = [
    "acos", "acos_", "acosh", "acosh_", "asin", "asin_", "asinh", "asinh_", "atan", "atan2", "atan_", "atanh",
    "atanh_", "cos", "cos_", "cosh", "cosh_", "deg2rad", "erf", "erf_", "exp", "exp_", "expm1", "expm1_",
    "log", "log10", "log10_", "log1p", "log1p_", "log2", "log2_", "log_", "logaddexp", "logit", "logit_",
    "rad2deg", "sigmoid", "sigmoid_", "sin", "sin_", "sinh", "sinh_", "stanh", "tan", "tan_", "tanh", "tanh_",
]  # fmt: skip


@api(method=True, op=ops.exp)
def exp(x: Tensor, name: str | None = None) -> Tensor:
    """e to the power of each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.exp(dygrad.to_tensor([0.0, 1.0])).numpy().round(3)
        array([1.   , 2.718], dtype=float32)
    """
    return ops.exp(x)


@api(method=True, op=ops.expm1)
def expm1(x: Tensor, name: str | None = None) -> Tensor:
    """exp(x) - 1, accurate near 0."""
    return ops.expm1(x)


@api(method=True, op=ops.log)
def log(x: Tensor, name: str | None = None) -> Tensor:
    """The natural logarithm of each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.log(dygrad.to_tensor([1, 0, -1])).tolist()
        [0.0, -inf, nan]
    """
    return ops.log(x)


@api(method=True, op=ops.log2)
def log2(x: Tensor, name: str | None = None) -> Tensor:
    """The logarithm to base 2."""
    return ops.log2(x)


@api(method=True, op=ops.log10)
def log10(x: Tensor, name: str | None = None) -> Tensor:
    """The logarithm to base 10."""
    return ops.log10(x)


@api(method=True, op=ops.log1p)
def log1p(x: Tensor, name: str | None = None) -> Tensor:
    """log(1 + x), accurate near 0."""
    return ops.log1p(x)


@api(method=True, op=ops.sin)
def sin(x: Tensor, name: str | None = None) -> Tensor:
    """The sine of each element.

    Args:
        x: Angles in radians.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.sin(dygrad.to_tensor([0, dygrad.pi / 6])).numpy().round(3)
        array([0. , 0.5], dtype=float32)
    """
    return ops.sin(x)


@api(method=True, op=ops.cos)
def cos(x: Tensor, name: str | None = None) -> Tensor:
    """The cosine of each element.

    Args:
        x: Angles in radians.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.cos(dygrad.to_tensor([0, dygrad.pi / 3])).numpy().round(3)
        array([1. , 0.5], dtype=float32)
    """
    return ops.cos(x)


@api(method=True, op=ops.tan)
def tan(x: Tensor, name: str | None = None) -> Tensor:
    """The tangent of x radians."""
    return ops.tan(x)


@api(method=True, op=ops.asin)
def asin(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse sine, in radians."""
    return ops.asin(x)


@api(method=True, op=ops.acos)
def acos(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse cosine, in radians."""
    return ops.acos(x)


@api(method=True, op=ops.atan)
def atan(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse tangent, in radians."""
    return ops.atan(x)


@api(method=True, op=ops.sinh)
def sinh(x: Tensor, name: str | None = None) -> Tensor:
    """The hyperbolic sine."""
    return ops.sinh(x)


@api(method=True, op=ops.cosh)
def cosh(x: Tensor, name: str | None = None) -> Tensor:
    """The hyperbolic cosine."""
    return ops.cosh(x)


@api(method=True, op=ops.asinh)
def asinh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return ops.asinh(x)


@api(method=True, op=ops.acosh)
def acosh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return ops.acosh(x)


@api(method=True, op=ops.atanh)
def atanh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return ops.atanh(x)


@api(method=True, op=ops.erf)
def erf(x: Tensor, name: str | None = None) -> Tensor:
    """The error function."""
    return ops.erf(x)


@api(method=True, op=activation.tanh)
def tanh(x: Tensor, name: str | None = None) -> Tensor:
    """The hyperbolic tangent of each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.tanh(dygrad.to_tensor([-20, 0, 20])).tolist()
        [-1.0, 0.0, 1.0]
    """
    return activation.tanh(x)


@api(method=True, op=activation.sigmoid)
def sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`, for each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> F.sigmoid(dygrad.to_tensor([0.0, 30.0])).tolist()
        [0.5, 1.0]
    """
    return activation.sigmoid(x)


@api(method=True, op=ops.atan2)
def atan2(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The angle in [-pi, pi] whose tangent is x / y, in the quadrant of the point (y, x)."""
    return ops.atan2(x, y)


@api(method=True, op=ops.logaddexp)
def logaddexp(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """log(exp(x) + exp(y)), without overflow on the way."""
    return ops.logaddexp(x, y)


@api(method=True)
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """log(x / (1 - x)). With `eps`, x is first clipped to [eps, 1 - eps]."""
    if eps is not None and not number(eps, "logit", "eps") <= 0.5:
        raise InvalidArgumentError(f"logit: eps must be at most 0.5, but got {eps}.")
    return ops.logit(floating(x, "logit"), *((eps, 1 - eps) if eps else (-math.inf, math.inf)))


@api(method=True)
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    inner, outer = number(scale_a, "stanh", "scale_a"), number(scale_b, "stanh", "scale_b")
    return computed_wide(lambda wide: activation.tanh(wide * inner) * outer, floating(x, "stanh"))


@api(method=True)
def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    """Degrees as radians."""
    return ops.multiply(floating(x, "deg2rad"), math.pi / 180)


@api(method=True)
def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    """Radians as degrees."""
    return ops.multiply(floating(x, "rad2deg"), 180 / math.pi)


exp_ = inplace(exp)
expm1_ = inplace(expm1)
log_ = inplace(log)
log2_ = inplace(log2)
log10_ = inplace(log10)
log1p_ = inplace(log1p)
sin_ = inplace(sin)
cos_ = inplace(cos)
tan_ = inplace(tan)
asin_ = inplace(asin)
acos_ = inplace(acos)
atan_ = inplace(atan)
sinh_ = inplace(sinh)
cosh_ = inplace(cosh)
asinh_ = inplace(asinh)
acosh_ = inplace(acosh)
atanh_ = inplace(atanh)
erf_ = inplace(erf)
tanh_ = inplace(tanh)
sigmoid_ = inplace(sigmoid)
logit_ = inplace(logit)
