"""Gradients of elementwise arithmetic and elementary functions."""

from __future__ import annotations

import math

from dygrad.eager.rule import rule, twin_rule, unchanged
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops, math_grad as fused
from dygrad.kernels.ops.copy import zeros_like
from dygrad.kernels.ops.logic import isinf, signbit, where

rule(ops.add, x=unchanged, y=unchanged)
rule(ops.subtract, x=unchanged, y=ops.negative)
rule(ops.multiply, x=(ops.multiply, "y"), y=(ops.multiply, "x"))
twin_rule(ops.multiply, fused.square_grad)
rule(ops.divide, x=(ops.divide, "y"), y=fused.divisor_grad)
rule(ops.remainder, x=unchanged, y=lambda g, x, y: -g * (x // y))
rule(ops.negative, x=ops.negative)
rule(ops.abs, x=lambda g, x: g * ops.sign(x))
rule(ops.reciprocal, x=lambda g, out: -g * out * out)
rule(ops.sqrt, x=lambda g, out: fused.sqrt_grad(g, out))
rule(ops.rsqrt, x=lambda g, out: fused.rsqrt_grad(g, out))
rule(ops.square, x=fused.square_grad)
rule(fused.square_grad, g=lambda gg, x: fused.square_grad(gg, x), x=lambda gg, g: fused.square_grad(gg, g))
rule(ops.multiply_add, x=lambda g, scale: g * scale, scale=lambda g, x: g * x, bias=unchanged)
rule(
    ops.lerp,
    x=lambda g, weight: g * (1 - weight),
    y=lambda g, weight: g * weight,
    weight=lambda g, x, y: g * (y - x),
)


def _base_grad(g: Tensor, x: Tensor | float, y: Tensor | float) -> Tensor:
    return fused.square_grad(g, x) if isinstance(y, int | float) and y == 2 else fused.base_grad(g, x, y)


rule(ops.pow, x=_base_grad, y=lambda g, x, y: fused.exponent_grad(g, x, y))

# Step functions have a gradient of zeros rather than none, as in Paddle.
for _step in ops.floor, ops.ceil, ops.trunc, ops.round, ops.sign:
    rule(_step, x=lambda g: zeros_like(g))
rule(ops.floor_divide, x=lambda g: zeros_like(g), y=lambda g: zeros_like(g))


def _copysign_grad(g: Tensor, x: Tensor | float, out: Tensor) -> Tensor:
    return where(signbit(out), -g, g) * ops.sign(x)


rule(ops.copysign, x=_copysign_grad, y=lambda g: zeros_like(g))
rule(
    ops.maximum, x=lambda g, x, y: fused.maximum_grad(g, x, y), y=lambda g, x, y: fused.maximum_grad(g, y, x)
)
rule(
    ops.minimum, x=lambda g, x, y: fused.maximum_grad(g, y, x), y=lambda g, x, y: fused.maximum_grad(g, x, y)
)
rule(
    ops.clip,
    x=lambda g, x, low, high: fused.clip_grad(g, x, low, high),
    low=lambda g, x, low, high: where((x < low) & (low <= high), g, 0),
    high=lambda g, x, low, high: where((x > high) | (low > high), g, 0),
)

rule(ops.exp, x=lambda g, out: g * out)
rule(ops.expm1, x=lambda g, x: g * ops.exp(x))
rule(ops.log, x=lambda g, x: g / x)
rule(ops.log1p, x=lambda g, x: g / (1 + x))
rule(ops.log2, x=lambda g, x: g / (x * math.log(2)))
rule(ops.log10, x=lambda g, x: g / x / math.log(10))
rule(
    ops.logaddexp,
    x=lambda g, x, y: fused.logaddexp_grad(g, x, y),
    y=lambda g, x, y: fused.logaddexp_grad(g, y, x),
)


def _divisor(radius: Tensor) -> Tensor:
    """The radius, made infinite at the origin, so that quotients give the zero subgradient there."""
    return where(radius == 0, math.inf, radius)


def _angle_grad(g: Tensor, x: Tensor | float, y: Tensor | float, side: Tensor | float) -> Tensor:
    radius = _divisor(ops.hypot(x, y))
    return g * (where(isinf(radius), 0, side / radius) / radius)


rule(ops.hypot, x=lambda g, x, out: g * (x / _divisor(out)), y=lambda g, y, out: g * (y / _divisor(out)))
rule(ops.atan2, x=lambda g, x, y: _angle_grad(g, x, y, y), y=lambda g, x, y: _angle_grad(g, x, y, -x))
rule(ops.sin, x=lambda g, x: g * ops.cos(x))
rule(ops.cos, x=lambda g, x: -g * ops.sin(x))
rule(ops.tan, x=lambda g, out: g * ops.multiply_add(out, out, 1))
rule(ops.asin, x=lambda g, x: g * ops.rsqrt((1 - x) * (1 + x)))
rule(ops.acos, x=lambda g, x: -g * ops.rsqrt((1 - x) * (1 + x)))
rule(ops.atan, x=lambda g, x: g / ops.multiply_add(x, x, 1))
rule(ops.sinh, x=lambda g, x: g * ops.cosh(x))
rule(ops.cosh, x=lambda g, x: g * ops.sinh(x))
rule(ops.asinh, x=lambda g, x: g / ops.hypot(x, 1))
rule(ops.acosh, x=lambda g, x: g * (ops.rsqrt(x - 1) * ops.rsqrt(x + 1)))
rule(ops.atanh, x=lambda g, x: g / ((1 - x) * (1 + x)))

_ERF_SLOPE = 2 / math.sqrt(math.pi)
rule(ops.erf, x=lambda g, x: g * (_ERF_SLOPE * ops.exp(-x * x)))
rule(ops.erfc, x=lambda g, x: g * (-_ERF_SLOPE * ops.exp(-x * x)))
rule(ops.normal_cdf, x=lambda g, x: g * (ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)))
