"""The ops of PaddleSlim and `paddle.quantization`. A scale is the size that the largest integer stands for.

Paddle holds the integers in float32. Here they become bytes where they can, for the integer kernels.
"""

from typing import Any, Literal

import dygrad
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import as_tensor
from dygrad._capture.table import Metadata, Unconverted
from dygrad._paddle_programs.ops.table import maps
from dygrad.kernels.core.dtype import float32, int8, uint8
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import quantized as ops
from dygrad.kernels.ops.copy import full
from dygrad.nn.quant.format import SMALLEST_SCALE, largest_integer


class _Bytes:
    """Whole numbers, with 128 added. It is no tensor, so that only `dequantize` can take it."""

    def __init__(self, values: Tensor) -> None:
        self.values = values


def _is_weight(x: Tensor) -> bool:
    return (tracer := current_tracer()) is not None and not tracer.holds_traced(x)


def _steps(scale: Tensor, x: Tensor, axis: int, limit: int) -> Tensor:
    shape = () if axis < 0 or scale.size == 1 else (-1, *(1,) * (x.ndim - 1 - axis))
    return in_dtype(scale.detach(), float32).reshape(shape).clip(SMALLEST_SCALE) / limit


def _middle(like: Tensor) -> Tensor:
    return full((), 128, uint8, like._device)


# Paddle's kernels ignore the zero point. The two operands after it are statistics for training.
@maps("quantize_linear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Metadata = None,
    total: Metadata = None,
    count: Metadata = None,
    *,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmin: int | None = None,
    qmax: int | None = None,
    round_type: Literal[0, 1] = 0,
    moving_rate: float = 0,
    is_test: Literal[True] = True,
    only_observer: bool = False,
) -> Any:
    """`round_type` 1 leaves out the lowest integer."""
    if only_observer:
        return x
    high = qmax or largest_integer(bit_length, "quantize_linear")
    low, steps = -high if round_type else qmin or -high - 1, _steps(scale, x, quant_axis, high)
    x, is_byte = x.detach(), -128 <= low <= high <= 127
    if steps.ndim or not is_byte or _is_weight(x):
        return in_dtype((x / steps).round().clip(low, high), x.dtype)
    x = x if (low, high) == (-128, 127) else x.clip(steps * low, steps * high)
    return _Bytes(ops.quantize(in_dtype(x, float32), steps, _middle(x)))


@maps("dequantize_linear", attributes_of=quantize)
def dequantize(
    x: Unconverted,
    scale: Tensor,
    zero: Metadata = None,
    total: Metadata = None,
    count: Metadata = None,
    **settings: Any,
) -> Any:
    if settings.get("only_observer"):
        return x
    whole = x.values if type(x) is _Bytes else as_tensor(x).detach()
    limit = settings.get("qmax") or largest_integer(settings.get("bit_length", 8), "dequantize_linear")
    steps = _steps(scale, whole, settings.get("quant_axis", 0), limit)
    if type(x) is _Bytes:
        return ops.dequantize(whole, steps, _middle(whole))
    if _is_weight(whole) and dygrad.equal_all(in_dtype(in_dtype(whole, int8), whole.dtype), whole):
        return ops.dequantize(in_dtype(whole, int8), steps, None)
    return in_dtype(whole, float32) * steps


@maps("fake_quantize_dequantize_moving_average_abs_max")
def rounded(
    x: Tensor,
    scale: Tensor,
    total: Metadata = None,
    count: Metadata = None,
    *,
    quant_axis: int = -1,
    bit_length: int = 8,
    round_type: Literal[0, 1] = 1,
    moving_rate: float = 0,
    is_test: Literal[True] = True,
) -> Any:
    whole = quantize(x, scale, quant_axis=quant_axis, bit_length=bit_length, round_type=round_type)
    return dequantize(whole, scale, quant_axis=quant_axis, bit_length=bit_length)


@maps("fake_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max")
def rounded_to_own_range(
    x: Tensor, *, quant_axis: int = -1, bit_length: int = 8, round_type: Literal[0, 1] = 1
) -> Any:
    scale = x.detach().abs().max([axis for axis in range(x.ndim) if axis != quant_axis])
    return rounded(x, scale, quant_axis=quant_axis, bit_length=bit_length, round_type=round_type)
