"""Quantized ops. They give ONNX's results, but are computed in wide types, and so are no faster."""

from typing import Any

import dygrad
from dygrad._binding.arguments import whole_range
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.dtype import DType, float32, float64, int32, uint8
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import along_axis, axis_of, counting
from dygrad.onnx._ops.table import maps
from dygrad.onnx._ops.windows import conv


def _spread(setting: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for all of x, for each slice of it, or for each block."""
    if all(is_fixed(size) and size == 1 for size in setting.shape):
        return reshape(setting, ())
    axis = axis_of(axis, x.ndim)
    if block_size:
        return take(setting, counting(x.shape[axis]) // block_size, axis)
    return along_axis(setting, axis, x.ndim) if setting.ndim == 1 else setting


def _centred(x: Tensor, zero: Tensor | None, dtype: DType, axis: int, block_size: int = 0) -> Tensor:
    wide = in_dtype(x, dtype)
    return wide if zero is None else wide - in_dtype(_spread(zero, x, axis, block_size), dtype)


def _saturated(x: Tensor, zero: Tensor | int, dtype: DType) -> Tensor:
    limits, steps = whole_range(dtype), ops.round(x if x.dtype is float64 else in_dtype(x, float32))
    return in_dtype(ops.clip(steps + zero, *limits), dtype)


@maps("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Tensor:
    """`saturate` concerns only 8-bit floats."""
    precision = precision or (scale.dtype if scale.dtype.is_floating_point else float64)
    steps = in_dtype(x, precision) / in_dtype(_spread(scale, x, axis, block_size), precision)
    if zero is None:
        return _saturated(steps, 0, output_dtype or uint8)
    return _saturated(steps, _spread(zero, x, axis, block_size), zero.dtype)


@maps("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    values = _centred(x, zero, float32, axis, block_size) * _spread(scale, x, axis, block_size)
    return in_dtype(values, output_dtype or scale.dtype)


@maps("DynamicQuantizeLinear")
def quantize_to_range(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low = ops.minimum(reduction.min(x, None, False), 0)
    high = ops.maximum(reduction.max(x, None, False), 0)
    scale = where(high == low, 1.0, (high - low) / 255)
    zero = _saturated(-low / scale, 0, uint8)
    return _saturated(x / scale, zero, uint8), scale, zero


def _sums(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    """In float64, which holds them exactly."""
    return dygrad.matmul(_centred(a, a_zero, float64, -2), _centred(b, b_zero, float64, -1))


@maps("MatMulInteger")
def integer_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return in_dtype(_sums(a, b, a_zero, b_zero), int32)


@maps("QLinearMatMul")
def quantized_product(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    sums = _sums(a, b, a_zero, b_zero)
    factor = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / _spread(scale, sums, -2)
    return _saturated(sums * factor, _spread(zero, sums, -2), zero.dtype)


@maps("ConvInteger", attributes_of=conv)
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **settings: Any
) -> Tensor:
    sums = conv(_centred(x, x_zero, float64, 1), _centred(w, w_zero, float64, 0), **settings)
    return in_dtype(ops.round(sums), int32)  # Winograd's method leaves them a little off.


@maps("QLinearConv", attributes_of=conv)
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **settings: Any,
) -> Tensor:
    sums = integer_conv(x, w, x_zero, w_zero, **settings)
    sums = in_dtype(sums if bias is None else sums + along_axis(bias, 1, sums.ndim), float64)
    return _saturated(sums * (x_scale * _spread(w_scale, sums, 1) / scale), zero, zero.dtype)
