"""Quantized ops. Products and convolutions run on the integer kernels."""

from typing import Any

import dygrad
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.dtype import DType, float32, float64, int32, uint8
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import quantized as ops
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.view import broadcast, reshape
from dygrad.onnx._ops.common import along_axis, axis_of, counting, filled
from dygrad.onnx._ops.table import maps
from dygrad.onnx._ops.windows import conv_settings


def _spread(setting: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for all of x, for each slice of it, or for each block."""
    if all(is_fixed(size) and size == 1 for size in setting.shape):
        return reshape(setting, ())
    axis = axis_of(axis, x.ndim)
    if block_size:
        return take(setting, counting(x.shape[axis]) // block_size, axis)
    return along_axis(setting, axis, x.ndim) if setting.ndim == 1 else setting


def _quantized(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    if x.dtype is scale.dtype is float32 and zero.dtype in ops.BYTES and scale.ndim == zero.ndim == 0:
        return ops.quantize(x, scale, zero)
    return ops.saturated(x / scale, zero)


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
    zero = filled((), 0, output_dtype or uint8) if zero is None else _spread(zero, x, axis, block_size)
    return _quantized(in_dtype(x, precision), in_dtype(_spread(scale, x, axis, block_size), precision), zero)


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
    step = in_dtype(_spread(scale, x, axis, block_size), float32)
    values = ops.dequantize(x, step, None if zero is None else _spread(zero, x, axis, block_size))
    return in_dtype(values, output_dtype or scale.dtype)


@maps("DynamicQuantizeLinear")
def quantize_to_range(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return tuple(ops.dynamic_quantize(x))


@maps("MatMulInteger")
def integer_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero = None if a_zero is None else _spread(a_zero, a, -2)
    b_zero = None if b_zero is None else _spread(b_zero, b, -1)
    if b.ndim < 2 or (a_zero is not None and a_zero.ndim) or (b_zero is not None and b_zero.ndim > 1):
        return in_dtype(
            dygrad.matmul(ops.centred(a, a_zero, float64), ops.centred(b, b_zero, float64)), int32
        )
    if b.ndim == 2:
        return ops.integer_matmul(a, b, a_zero, b_zero)
    rows = a if a.ndim > 1 else a[None]
    batch = (rows[..., :1, :1] == b[..., :1, :1]).shape[:-2]
    sums = ops.integer_matmul(*[broadcast(x, (*batch, *x.shape[-2:])) for x in (rows, b)], a_zero, b_zero)
    return sums if a.ndim > 1 else sums[..., 0, :]


def _requantized(sums: Tensor, step: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """The ratio of the scales comes first, as in ONNX's reference, which decides how a tie rounds."""
    factor = in_dtype(step / scale, float32)
    return _quantized(in_dtype(sums, float32) * factor, filled((), 1, float32), zero)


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
    sums, step = integer_product(a, b, a_zero, b_zero), _spread(a_scale, a, -2) * _spread(b_scale, b, -1)
    return _requantized(sums, step, _spread(scale, sums, -2), _spread(zero, sums, -2))


@maps("ConvInteger", attributes_of=conv_settings)
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **settings: Any
) -> Tensor:
    x_zero = None if x_zero is None else _spread(x_zero, x, 1)
    w_zero = None if w_zero is None else _spread(w_zero, w, -1)
    return ops.integer_conv(x, w, x_zero, w_zero, *conv_settings(x, w, **settings))


@maps("QLinearConv", attributes_of=conv_settings)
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
    sums = sums if bias is None else sums + along_axis(bias, 1, sums.ndim)
    step = _spread(x_scale, sums, 1) * _spread(w_scale, sums, 1)
    return _requantized(sums, step, _spread(scale, sums, 1), _spread(zero, sums, 1))
