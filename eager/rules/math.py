"""Gradients of elementwise arithmetic and elementary functions."""

from __future__ import annotations

import math

from dygrad.eager.rule import rule, twin_rule, unchanged
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops, math_grad as fused
from dygrad.kernels.ops.copy import zeros_like
from dygrad.kernels.ops.logic import signbit, where

rule(ops.add, x=unchanged, y=unchanged)
rule(ops.subtract, x=unchanged, y=ops.negative)
rule(ops.multiply, x=(ops.multiply, "y"), y=(ops.multiply, "x"))
twin_rule(ops.multiply, fused.square_grad)
rule(ops.divide, x=(ops.divide, "y"), y=fused.divisor_grad)
rule(ops.remainder, x=unchanged, y=lambda g, x, y: -g * (x // y))
rule(ops.negative, x=ops.negative)
rule(ops.abs, x=fused.abs_grad)
rule(ops.reciprocal, x=fused.reciprocal_grad)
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


rule(ops.pow, x=_base_grad, y=fused.exponent_grad)

# Step functions have a gradient of zeros rather than none, as in Paddle.
for _step in ops.floor, ops.ceil, ops.trunc, ops.round, ops.round_to, ops.sign:
    rule(_step, x=lambda g: zeros_like(g))
for _step in ops.floor_divide, ops.trunc_divide:
    rule(_step, x=lambda g: zeros_like(g), y=lambda g: zeros_like(g))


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
rule(ops.nan_to_num, x=fused.nan_to_num_grad)
rule(ops.frac, x=unchanged)

rule(ops.exp, x=lambda g, out: g * out)
rule(ops.expm1, x=lambda g, x: g * ops.exp(x))
rule(ops.log, x=lambda g, x: g / x)
rule(ops.log1p, x=lambda g, x: g / (1 + x))
rule(ops.log2, x=lambda g, x: fused.log_grad(g, x, 1 / math.log(2)))
rule(ops.log10, x=lambda g, x: fused.log_grad(g, x, 1 / math.log(10)))
rule(ops.logit, x=fused.logit_grad)
rule(
    ops.logaddexp,
    x=lambda g, x, y: fused.logaddexp_grad(g, x, y),
    y=lambda g, x, y: fused.logaddexp_grad(g, y, x),
)

rule(ops.hypot, x=fused.hypot_grad, y=(fused.hypot_grad, "y", "out"))
rule(
    ops.atan2, x=lambda g, x, y: fused.atan2_grad(g, x, y, 1), y=lambda g, x, y: fused.atan2_grad(g, y, x, -1)
)
rule(ops.sin, x=lambda g, x: g * ops.cos(x))
rule(ops.cos, x=lambda g, x: -g * ops.sin(x))
rule(ops.tan, x=lambda g, out: g * ops.multiply_add(out, out, 1))
rule(ops.asin, x=lambda g, x: fused.asin_grad(g, x, 1))
rule(ops.acos, x=lambda g, x: fused.asin_grad(g, x, -1))
rule(ops.atan, x=fused.atan_grad)
rule(ops.sinh, x=lambda g, x: g * ops.cosh(x))
rule(ops.cosh, x=lambda g, x: g * ops.sinh(x))
rule(ops.asinh, x=lambda g, x: g / ops.hypot(x, 1))
rule(ops.acosh, x=lambda g, x: g * (ops.rsqrt(x - 1) * ops.rsqrt(x + 1)))
rule(ops.atanh, x=lambda g, x: g / ((1 - x) * (1 + x)))

_ERF_SLOPE = 2 / math.sqrt(math.pi)
rule(ops.erf, x=lambda g, x: fused.erf_grad(g, x, _ERF_SLOPE, -1))
rule(ops.erfc, x=lambda g, x: fused.erf_grad(g, x, -_ERF_SLOPE, -1))
rule(ops.normal_cdf, x=lambda g, x: fused.erf_grad(g, x, 1 / math.sqrt(2 * math.pi), -0.5))
rule(ops.bell_curve, x=lambda g, x, out: g * (ops.clip(x, -1000, 1000) * -out))
